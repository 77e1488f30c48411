// What every page has: a language and a theme that the browser remembers, and a state that it asks for again and again.

import { Failure } from "./api.js";
import { fill, h, icon, notice, onPhone, update } from "./dom.js";
import { language, speak, t } from "./words.js";

const CURRENT_FOR_MS = 15_000;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export const byId = (id) => document.getElementById(id);

/** A browser may forbid storage. A choice then lasts until the page is closed. */
const choices = {};
function choice(name, chosen) {
  if (chosen) choices[name] = chosen;
  try {
    if (chosen) localStorage.setItem(name, chosen);
    return localStorage.getItem(name);
  } catch {
    return choices[name];
  }
}

/**
 * Keeps a page current while it is in sight. The page gives:
 *   ask()       fetches its state, and returns whether it must be built anew
 *   build()     draws what changes only with the configuration, the language or the theme
 *   show(lostS) draws the rest. `lostS` is how long the server has not answered, or null while it does
 *   language()  the one to speak unless the visitor has chosen
 *   shownFrom() the time of its state in words, once it has one
 */
export class Frame {
  #page;
  #everyMs;
  #heardMs = null; // when the last answer came, by this browser's clock
  #failure = null; // why the last request brought none
  #asking = false;

  constructor(page, everyMs) {
    this.#page = page;
    this.#everyMs = everyMs;
  }

  start() {
    byId("language").addEventListener("click", () => {
      choice("language", language === "zh" ? "en" : "zh");
      this.#build();
    });
    byId("theme").addEventListener("click", () => {
      choice("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
      this.#build();
    });
    prefersDark.addEventListener("change", () => this.#build());
    onPhone.addEventListener("change", () => this.show());
    document.addEventListener("visibilitychange", () => {
      this.show();
      if (!document.hidden) this.refresh();
    });
    setInterval(() => (document.hidden || this.#asking ? this.show() : this.refresh()), this.#everyMs);
    this.#build();
    this.refresh();
  }

  /** While the server does not answer, or the page has been out of sight, its figures grow old and vouch for nothing. */
  show() {
    const silentMs = Math.max(0, Date.now() - (this.#heardMs ?? Date.now()));
    const lost = Boolean(this.#failure) || silentMs > CURRENT_FOR_MS;
    document.body.classList.toggle("unreachable", lost);
    update(byId("connection"), lost && this.#connection());
    this.#page.show(lost ? silentMs / 1000 : null);
  }

  async refresh() {
    // After a refused login, each try would open the browser's login box again.
    if (this.#asking || this.#failure?.status === 401) return this.show();
    this.#asking = true;
    let changed = false;
    try {
      changed = await this.#page.ask();
      [this.#heardMs, this.#failure] = [Date.now(), null];
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      this.#failure = error;
    } finally {
      this.#asking = false;
    }
    if (changed) this.#build();
    else this.show();
  }

  #build() {
    document.documentElement.dataset.theme = choice("theme") ?? (prefersDark.matches ? "dark" : "light");
    speak(choice("language") ?? this.#page.language() ?? "en");
    fill(byId("language"), t("otherLanguage"));
    fill(byId("theme"), icon("theme")).setAttribute("aria-label", t("theme"));
    this.#page.build();
    this.show();
  }

  #connection() {
    const failure = this.#failure;
    const since = this.#heardMs && t("shownFrom", { time: this.#page.shownFrom() });
    if (failure?.status === 401) {
      return notice("critical", h("b", null, t("loginRefused")), " ", since, " ", h("button", { click: () => location.reload() }, t("logIn")));
    }
    if (!failure) return notice("info", since, " ", t("asking"));
    const title = failure.status === 429 ? t("loginRefused") : t("unreachable");
    return notice("critical", h("b", null, title), " ", since, " ", failure.status && failure.reason, " ", t("tryingAgain"));
  }
}
