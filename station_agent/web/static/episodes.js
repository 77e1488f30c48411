// The alert history: an entry for each episode, with its start, acknowledgement and end.

import { GRAVEST_FIRST, nameOf } from "./alerts.js";
import { Failure, get } from "./api.js";
import { arrange, badge, fill, h, heading, notice, update } from "./dom.js";
import { moment, seconds, span } from "./times.js";
import { t } from "./words.js";

const AT_FIRST = 5;
const MOST = 1000;
const PAUSE_MS = 300; // after the last key

export class AlertHistory {
  #card;
  #station;
  #status;
  #list = h("ol.log", { tabindex: 0 });
  #remark = h("div");
  #more = h("button.more", { click: () => this.#showMore() });
  #search = h("input", { type: "search", maxlength: 200, input: () => this.#filterSoon() });
  #kind = h("select", { change: () => this.#filter() });
  #count = AT_FIRST;
  #episodes = null;
  #failure = null;
  #lastAlert = null;
  #request = 0;
  #timer;

  constructor(card) {
    this.#card = card;
  }

  build(station) {
    this.#station = station;
    const chosen = this.#kind.value;
    fill(this.#kind, ["", "open", ...GRAVEST_FIRST].map((value) => h("option", { value }, t(value || "allKinds"))));
    Object.assign(this.#kind, { value: chosen, ariaLabel: t("kind") });
    Object.assign(this.#search, { placeholder: t("search"), ariaLabel: t("search") });
    fill(this.#more, t("more"));
    fill(this.#card, heading(t("alertHistory"), h("div.filter", null, this.#search, this.#kind)), this.#remark, this.#list, this.#more);
  }

  /** The log is read again only when it has grown. */
  show(status, lastAlert, paused) {
    this.#status = status;
    if (lastAlert !== this.#lastAlert || (this.#failure && !paused)) this.#load();
    this.#lastAlert = lastAlert;
    this.#draw();
  }

  #filterSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#filter(), PAUSE_MS);
  }

  async #filter() {
    await this.#load();
    this.#list.scrollTop = 0;
  }

  #showMore() {
    this.#count = Math.min(4 * this.#count, MOST);
    this.#load();
  }

  async #load() {
    const request = ++this.#request;
    const kind = this.#kind.value && { [this.#kind.value === "open" ? "state" : "severity"]: this.#kind.value };
    const answer = await get("episodes", { count: this.#count, search: this.#search.value, ...kind }).catch((failure) => failure);
    if (request !== this.#request) return;
    this.#failure = answer instanceof Failure ? answer : null;
    if (!this.#failure) this.#episodes = answer;
    this.#draw();
  }

  #draw() {
    const episodes = this.#episodes ?? [];
    const open = new Set(this.#status.open_alerts.map((alert) => alert.episode));
    const nowS = seconds(this.#status.time);
    const items = arrange(this.#list, episodes, (each) => each.episode, () => h("li"));
    episodes.forEach((each, at) => update(items[at], entry(each, this.#station, open.has(each.episode), nowS)));
    this.#more.hidden = episodes.length < this.#count || this.#count === MOST;
    update(
      this.#remark,
      this.#failure && notice("warning", t("notRefreshed", { cause: this.#failure.reason })),
      !this.#status.disk.writable && notice("warning", t("logUnsaved")),
      this.#status.disk.writable && this.#episodes?.length === 0 && h("p.empty", null, t(this.#search.value || this.#kind.value ? "noMatch" : "neverAlerted")),
    );
  }
}

function entry({ rule, severity, late, told, start, worsened, reminders, acknowledged, end }, station, isOpen, nowS) {
  const lasted = (until) => ({ age: span(Math.max(0, until - seconds(start.time))) });
  const state = end ? t("lasted", lasted(seconds(end.time))) : isOpen ? t("openFor", lasted(nowS)) : t("endUnknown");
  const events = [
    late && ["toldLate", told],
    acknowledged && ["acknowledged", acknowledged],
    ...worsened.map(({ time, message }) => ["worsened", time, message]),
  ].filter(Boolean);
  const steps = [["started", start.time], ...events.sort((a, b) => seconds(a[1]) - seconds(b[1])), ...(end ? [["ended", end.time, end.message]] : [])];
  return [
    h("div.state", null, badge(severity, t(severity)), h("span", null, nameOf(rule, station)), h(isOpen && !end ? "b.lasted" : "span.quiet.lasted", null, state)),
    h("p.message", null, start.message),
    h(
      "dl.steps",
      null,
      steps.map(([word, time, message]) => [h("dt", null, t(word)), h("dd", null, h("time", null, moment(seconds(time))), " ", message)]),
      reminders > 0 && [h("dt", null, t("reminders")), h("dd", null, String(reminders))],
    ),
  ];
}
