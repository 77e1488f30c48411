// The history card: which channel and period are shown, and the controls that change them.
// Both are kept in the address, so that a view can be bookmarked and Back undoes a zoom.

import { address, get } from "./api.js";
import { fill, h, heading, icon, notice } from "./dom.js";
import { DAY_S, HOUR_S, day, fromWallClock, seconds } from "./format.js";
import { drawHistory, summary } from "./history-chart.js";
import { Plot } from "./plot.js";
import { t } from "./words.js";

const RANGES = ["1h", "6h", "1d", "7d", "30d", "365d", "all"];
const YOUNG_RANGES_S = { "1h": HOUR_S, "6h": 6 * HOUR_S, "1d": DAY_S };
const SHORTEST_S = 60;

export class HistoryCard {
  #card;
  #station;
  #plot = new Plot();
  #parts;
  #shown = null;
  #usual = "7d";
  #nowS = 0;
  #loadedS = 0;
  #request = 0;

  constructor(card) {
    this.#card = card;
    addEventListener("hashchange", () => this.#load());
  }

  /** Builds the card anew, for another language, theme or configuration. */
  build(station) {
    this.#station = station;
    this.#card.hidden = !station.channels.length;
    const tool = (name, action) => h("button", { "aria-label": t(name), title: t(name), click: action }, icon(name));
    const date = (name) => h("input", { type: "date", min: "1900-01-01", "aria-label": t(name), change: () => this.#useDates() });
    const parts = (this.#parts = {
      channel: h(
        "select",
        { "aria-label": t("channel"), change: (event) => this.choose(event.target.value) },
        station.channels.map(({ name, label, symbol }) => h("option", { value: name }, symbol ? `${label} (${symbol})` : label)),
      ),
      ranges: RANGES.map((last) => h("button", { value: last, click: () => this.#go({ last }) }, t(last))),
      from: date("from"),
      until: date("until"),
      csv: h("a.button", { download: "" }, icon("download"), t("csv")),
      csvAll: h("a.button", { download: "" }, icon("download"), t("csvAll")),
      summary: h("dl.summary"),
      remark: h("div"),
      key: h("ul.key"),
    });
    const tools = [
      tool("earlier", () => this.#move(-0.5, 1)),
      tool("zoomOut", () => this.#move(0, 3)),
      tool("zoomIn", () => this.#move(0, 1 / 3)),
      tool("later", () => this.#move(0.5, 1)),
    ];
    fill(
      this.#card,
      heading(t("history"), parts.channel, h("div.segments.ranges", null, parts.ranges)),
      parts.summary,
      parts.remark,
      this.#plot.element,
      parts.key,
      h(
        "div.tools",
        null,
        h("div.segments", null, tools),
        h("div.dates", null, parts.from, "–", parts.until),
        h("div.downloads", null, parts.csv, parts.csvAll),
      ),
    );
    this.#load();
  }

  /** A period that ends now follows the station, as often as a new point can appear. */
  tick(nowS) {
    this.#nowS = nowS;
    const due = !this.#shown || nowS - this.#loadedS >= Math.min(this.#shown.step_s, 60);
    if (due && (!this.#shown || this.#view().period.last) && !this.#plot.inUse) this.#load();
  }

  choose(name) {
    const { period, chosen } = this.#view();
    this.#usual = "7d";
    this.#go(chosen ? period : {}, name);
  }

  #view() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const { channels } = this.#station;
    const [from, until, last] = ["from", "until", "last"].map((key) => wanted.get(key));
    return {
      channel: channels.find(({ name }) => name === wanted.get("channel")) ?? channels[0],
      period: from && until ? { from, until } : { last: last ?? this.#usual },
      chosen: Boolean((from && until) || last),
    };
  }

  #go(period, channel = this.#view().channel.name) {
    location.hash = new URLSearchParams({ channel, ...period });
  }

  #show(start, stop) {
    const iso = (time) => new Date(Math.round(time) * 1000).toISOString();
    this.#go({ from: iso(start), until: iso(Math.max(stop, start + SHORTEST_S)) });
  }

  #move(shift, zoom) {
    if (!this.#shown) return;
    const [start, stop] = [seconds(this.#shown.start), seconds(this.#shown.stop)];
    const length = (stop - start) * zoom;
    const end = Math.min((start + stop + length) / 2 + shift * (stop - start), Math.max(stop, this.#nowS));
    this.#show(end - length, end);
  }

  #useDates() {
    const { from, until } = this.#parts;
    if (![from, until].every((input) => input.value && input.validity.valid)) return;
    const [first, last] = [from.valueAsNumber, until.valueAsNumber].sort((a, b) => a - b);
    this.#show(fromWallClock(first), fromWallClock(last + DAY_S * 1000));
  }

  async #load() {
    if (!this.#station?.channels.length) return;
    const { channel, period, chosen } = this.#view();
    const parts = this.#parts;
    const request = ++this.#request;
    parts.channel.value = channel.name;
    for (const button of parts.ranges) button.setAttribute("aria-pressed", button.value === period.last);
    parts.csv.href = address("readings.csv", { channel: channel.name, ...period });
    parts.csvAll.href = address("readings.csv", period);
    this.#card.setAttribute("aria-busy", true);
    const points = Math.max(200, Math.min(800, this.#plot.element.clientWidth));
    const history = await get("history", { channel: channel.name, ...period, points }).catch((error) => error);
    if (request !== this.#request) return;
    if (!chosen && this.#usual === "7d" && history.points?.length) {
      // A channel that began today would be a dot at the end of a week.
      const ageS = seconds(history.stop) - seconds(history.points[0].time);
      this.#usual = Object.keys(YOUNG_RANGES_S).find((last) => ageS < YOUNG_RANGES_S[last]) ?? "7d";
      if (this.#usual !== "7d") return this.#load();
    }
    this.#card.setAttribute("aria-busy", false);
    this.#draw(history instanceof Error ? null : history, channel, history.message);
  }

  #draw(history, channel, problem) {
    const parts = this.#parts;
    [this.#shown, this.#loadedS] = [history, this.#nowS];
    fill(parts.remark, history?.provisional && notice("info", t("provisional")));
    fill(parts.summary, history && summary(history, channel));
    for (const [input, time] of history ? [[parts.from, seconds(history.start)], [parts.until, seconds(history.stop) - 0.001]] : []) {
      if (input !== document.activeElement) input.value = day(time);
    }
    if (history?.points.length || history?.dips.length) {
      fill(parts.key, drawHistory(this.#plot, history, channel, (start, stop) => this.#show(start, stop)));
    } else {
      this.#plot.clear(history ? t("nothingHere") : t("unreadable", { cause: problem }));
      fill(parts.key);
    }
  }
}
