// The review's state as the service gives it, the login, and the small forms that change something.

import "./review-words.js";
import { Failure } from "./api.js";
import { fill, h, notice } from "./dom.js";
import { t } from "./words.js";

const PATIENCE_MS = 20_000;
const SOON_MS = 700;
const UNDER_WAY = ["sending", "pulling", "withdrawing"];
const HURRY_FOR_MS = 60_000;

/** There is one for each page. */
export class Session {
  /** The last answer of /review/state, and why there has been none since. */
  state = null;
  failure = null;
  #root;
  #path;
  #redraw;
  #request = 0;
  #askedMs = -Infinity;
  #changedMs = -Infinity;
  #timer = null;

  /** `root` is the way from the page to the overview. */
  constructor(root, station, redraw) {
    this.#root = root;
    this.#path = station ? `state/${encodeURIComponent(station)}` : "state";
    this.#redraw = redraw;
  }

  get loggedIn() {
    return Boolean(this.state?.name);
  }

  /** Asks again, unless it has just done so. */
  tick() {
    if (Math.abs(Date.now() - this.#askedMs) > 2000) this.refresh();
  }

  async refresh() {
    const request = ++this.#request;
    this.#askedMs = Date.now();
    const answer = await this.get(this.#path).catch((failure) => failure);
    if (request !== this.#request) return;
    this.failure = answer instanceof Failure ? answer : null;
    if (!this.failure) this.state = answer;
    clearTimeout(this.#timer);
    const hurry = Date.now() - this.#changedMs < HURRY_FOR_MS && this.state?.requests.some(({ state }) => UNDER_WAY.includes(state));
    if (hurry) this.#timer = setTimeout(() => this.refresh(), SOON_MS);
    this.#redraw();
  }

  async get(path, options) {
    const url = new URL(`${this.#root}review/${path}`, location.href);
    url.username = url.password = "";
    const answer = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => null);
    const content = await answer?.json().catch(() => null);
    if (!answer?.ok || !content) throw new Failure(answer?.status, content?.translations);
    return content;
  }

  async post(path, body = {}) {
    const headers = { "Content-Type": "application/json", "X-Review-Token": this.state?.token ?? "" };
    this.#changedMs = Date.now();
    try {
      await this.get(path, { method: "POST", headers, body: JSON.stringify(body) });
    } finally {
      await this.refresh();
    }
  }

  /** Runs `then` now, or after a login. */
  async asEditor(then) {
    if (!this.loggedIn) {
      const name = h("input", { required: "", autocomplete: "username", autocapitalize: "none" });
      const password = h("input", { type: "password", required: "", autocomplete: "current-password" });
      const fields = [field(t("r.name"), name), field(t("r.password"), password)];
      await ask(t("r.logIn"), fields, t("r.enter"), () => this.post("login", { name: name.value, password: password.value }));
    }
    if (this.loggedIn) return then();
  }

  /** A button that needs no more words. `key` tells it from another that looks the same. */
  button(text, key, path, body) {
    const send = () => this.post(path, body).catch((failure) => ask(text, notice("warning", reasonOf(failure))));
    return h("button.small", { type: "button", "data-for": key, click: () => this.asEditor(send) }, text);
  }

  /** Asks for the reason, and posts it as `note`. */
  withReason(title, about, path, body, required = true) {
    return this.asEditor(() => {
      const note = h("input", { required: required ? "" : null, maxlength: 500 });
      return ask(title, [h("p", null, about), field(t(required ? "r.reason" : "r.note"), note)], title, () => this.post(path, { ...body, note: note.value }));
    });
  }

  loginButton() {
    if (!this.state?.can_log_in) return null;
    if (this.loggedIn) return this.button(t("r.logOut", this.state), "logout", "logout");
    return h("button.small", { type: "button", click: () => this.asEditor(() => {}) }, t("r.logIn"));
  }
}

export const field = (label, input) => h("label.field", null, h("span", null, label), input);

export const reasonOf = (failure) => (failure.status ? failure.reason : t("r.noAnswer"));

/** Runs `send` with the button held down, so that a double click sends once. Returns whether it was taken. */
export async function submitting(button, complaint, send) {
  button.disabled = true;
  fill(complaint);
  try {
    await send();
    return true;
  } catch (failure) {
    if (!(failure instanceof Failure)) throw failure;
    fill(complaint, notice("warning", reasonOf(failure)));
    return false;
  } finally {
    button.disabled = false;
  }
}

/** A dialog, which stays until `send` has worked or it is cancelled. With no `send`, it only tells. */
function ask(title, content, verb, send) {
  const complaint = h("div", { role: "alert" });
  const button = send && h("button.primary", null, verb);
  const submit = async (event) => {
    event.preventDefault();
    if (await submitting(button, complaint, send)) dialog.close();
  };
  const close = h("button", { type: "button", click: () => dialog.close() }, t(send ? "r.cancel" : "r.dismiss"));
  const dialog = h("dialog.review", { "aria-label": title }, h("form", { submit }, h("h2", null, title), content, complaint, h("div.buttons", null, button, close)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.remove())));
}
