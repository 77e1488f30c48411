// The history card: which channel and period are shown, and the controls that change them.
// Both are kept in the address, so that a view can be bookmarked and Back undoes a zoom.

import { Failure, address, get } from "./api.js";
import { DateFields } from "./date-fields.js";
import { fill, h, heading, icon, notice, update } from "./dom.js";
import { drawHistory } from "./history-chart.js";
import { remarks, summary } from "./history-summary.js";
import { Plot } from "./plot.js";
import { DAY_S, HOUR_S, seconds } from "./times.js";
import { t } from "./words.js";

export const RANGES = ["1h", "6h", "1d", "7d", "30d", "365d", "all"];
const YOUNG_RANGES_S = { "1h": HOUR_S, "6h": 6 * HOUR_S, "1d": DAY_S };
const SHORTEST_S = 60;
const AFTER_A_READING_S = 10; // at the soonest
const ANYWAY_S = 60; // a backlog, an import or a correction can change any period

export class HistoryCard {
  /** A place under the chart for the office's review. */
  annex = h("div");
  /** Is given a stretch that was dragged over, in seconds. If it returns true, the chart does not zoom. */
  onSelect = () => false;
  /** Is given each answer of /api/history that is drawn, and its channel. */
  onDraw = () => {};
  #card;
  #station;
  #plot = new Plot();
  #dates;
  #parts;
  #usual = "7d";
  #shown = null;
  #status = null;
  #loaded = { timeS: 0, newest: null };
  #request = 0;
  #loading = false;
  #typedHash = null;

  constructor(card) {
    this.#card = card;
    addEventListener("hashchange", () => this.#open());
  }

  /** Builds the card anew, for another language, theme or configuration. */
  build(station) {
    this.#station = station;
    this.#card.hidden = !station.channels.length;
    this.#dates?.forget();
    this.#dates = new DateFields((period) => this.#useDates(period));
    const tool = (name, action) => h("button", { "aria-label": t(name), title: t(name), click: action }, icon(name));
    const link = (name, all) => h("a.button", { click: (event) => this.#download(event, all) }, icon("download"), t(name));
    const parts = (this.#parts = {
      channel: h(
        "select",
        { "aria-label": t("channel"), change: (event) => this.choose(event.target.value) },
        station.channels.map(({ name, label, symbol }) => h("option", { value: name }, symbol ? `${label} (${symbol})` : label)),
      ),
      removed: h("option", { disabled: "" }),
      ranges: RANGES.map((last) => h("button", { value: last, click: () => this.#go({ last }) }, t(last))),
      csv: link("csv", false),
      csvAll: link("csvAll", true),
      summary: h("dl.summary"),
      remark: h("div"),
      key: h("ul.key"),
      refusal: h("div", { role: "alert" }),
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
      h("div.tools", null, h("div.segments", null, tools), this.#dates.element, h("div.downloads", null, parts.csv, parts.csvAll)),
      h("div.complaints", null, this.#dates.complaint, parts.refusal),
      this.annex,
    );
    this.#open();
  }

  /** Whatever its period, the chart follows the station. */
  tick(status, paused) {
    this.#status = status;
    if (paused || !this.#station.channels.length || this.#loading || this.#plot.dragging) return;
    const { channel, period } = this.#view();
    const newest = status.channels[channel.name]?.time;
    const inView = newest && this.#shown && (period.last || seconds(newest) <= seconds(this.#shown.stop));
    const waitS = !this.#shown ? 0 : inView && newest !== this.#loaded.newest ? Math.min(AFTER_A_READING_S, this.#shown.step_s) : ANYWAY_S;
    if (Math.abs(seconds(status.time) - this.#loaded.timeS) >= waitS) this.#load();
  }

  /** The name of the channel that is charted, if there is one. */
  get channel() {
    return this.#view().channel?.name;
  }

  reload() {
    this.#load();
  }

  /** Keeps a stretch marked on the chart, as its start and stop in seconds, or with null none. */
  mark(stretch) {
    this.#plot.mark(stretch);
  }

  choose(name) {
    const { period, chosen } = this.#view();
    this.#usual = "7d";
    this.#go(chosen ? period : {}, name);
  }

  /** What the address asks for. A bookmark may name a channel that has since been removed. */
  #view() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const { channels } = this.#station;
    const [name, from, until, last] = ["channel", "from", "until", "last"].map((key) => wanted.get(key));
    const removed = { name, label: name, limits: [], class_limits: [], removed: true };
    return {
      channel: name ? (channels.find((each) => each.name === name) ?? removed) : channels[0],
      period: from && until ? { from, until } : { last: last ?? this.#usual },
      chosen: Boolean((from && until) || last),
    };
  }

  #go(period, channel = this.#view().channel.name) {
    const before = location.hash;
    this.#typedHash = null;
    location.hash = new URLSearchParams({ channel, ...period });
    if (location.hash === before) this.#open();
  }

  /** The dates on the way to the one that is meant leave no trail for Back. */
  #useDates(period) {
    const hash = `#${new URLSearchParams({ channel: this.#view().channel.name, ...period })}`;
    if (location.hash === this.#typedHash) location.replace(hash);
    else location.hash = hash;
    this.#typedHash = location.hash;
  }

  #zoomTo(start, stop) {
    const iso = (time) => new Date(Math.round(time) * 1000).toISOString();
    this.#go({ from: iso(start), until: iso(Math.max(stop, start + SHORTEST_S)) });
  }

  /** Shifts the view by a share of its length and scales it, but not beyond the record. */
  #move(shift, zoom) {
    if (!this.#shown) return;
    const [start, stop] = [seconds(this.#shown.start), seconds(this.#shown.stop)];
    const [first, last] = [Math.min(start, seconds(this.#shown.record_start ?? this.#shown.start)), Math.max(stop, seconds(this.#status.time))];
    const length = (stop - start) * zoom;
    if (length >= last - first) return this.#go({ last: "all" });
    const end = Math.max(first + length, Math.min((start + stop + length) / 2 + shift * (stop - start), last));
    this.#zoomTo(end - length, end);
  }

  #downloadQuery(all) {
    const { channel, period } = this.#view();
    return all ? period : { channel: channel.name, ...period, as: "chart" };
  }

  /** Asks first whether it would work, because a browser gives no reason for a download that is refused. */
  async #download(event, all) {
    event.preventDefault();
    this.#dates.finish();
    if (this.#dates.typed && !this.#dates.period) return;
    const query = this.#downloadQuery(all);
    const answer = await get("download", query).catch((failure) => failure);
    fill(this.#parts.refusal, answer instanceof Failure && notice("warning", answer.reason));
    if (answer instanceof Failure) this.#parts.refusal.scrollIntoView({ block: "nearest" });
    else h("a", { href: address("readings.csv", query), download: answer.name }).click();
  }

  /** Shows the view that the address names. */
  #open() {
    if (!this.#station?.channels.length) return;
    if (location.hash !== this.#typedHash) this.#dates.forget();
    const { channel, period } = this.#view();
    const parts = this.#parts;
    if (channel.removed) parts.channel.append(fill(parts.removed, channel.name));
    else parts.removed.remove();
    parts.removed.value = channel.name;
    parts.channel.value = channel.name;
    for (const button of parts.ranges) button.setAttribute("aria-pressed", button.value === period.last);
    parts.csv.href = address("readings.csv", this.#downloadQuery(false));
    parts.csvAll.href = address("readings.csv", this.#downloadQuery(true));
    fill(parts.refusal);
    this.#card.setAttribute("aria-busy", true);
    this.#load();
  }

  async #load() {
    const { channel, period, chosen } = this.#view();
    const request = ++this.#request;
    const points = Math.max(200, Math.min(800, this.#plot.element.clientWidth));
    const newest = this.#status?.channels[channel.name]?.time;
    this.#loading = true;
    const history = await get("history", { channel: channel.name, ...period, points }).catch((failure) => failure);
    if (request !== this.#request) return;
    this.#loading = false;
    if (!chosen && this.#usual === "7d" && history.points?.length) {
      // A channel that began today would be a dot at the end of a week.
      const ageS = seconds(history.stop) - seconds(history.points[0].time);
      this.#usual = Object.keys(YOUNG_RANGES_S).find((last) => ageS < YOUNG_RANGES_S[last]) ?? "7d";
      if (this.#usual !== "7d") return this.#open();
    }
    const sameView = this.#card.getAttribute("aria-busy") === "false";
    if (sameView && this.#plot.dragging) return;
    this.#card.setAttribute("aria-busy", false);
    if (history instanceof Failure) return this.#fail(history, channel, sameView);
    this.#loaded = { timeS: seconds(this.#status.time), newest };
    this.#draw(history, { symbol: history.unit, ...channel });
  }

  #draw(history, channel) {
    const parts = this.#parts;
    this.#shown = history;
    this.#dates.show(seconds(history.start), seconds(history.stop));
    update(parts.summary, summary(history, channel), !history.points.length && h("div.quiet", null, t("nothingHere")));
    update(parts.remark, remarks(history, channel));
    update(parts.key, drawHistory(this.#plot, history, channel, (start, stop) => this.onSelect(start, stop) || this.#zoomTo(start, stop)));
    this.onDraw(history, channel);
  }

  /** A chart that could not be refreshed stays, and says so. One of another view must not. */
  #fail(failure, channel, sameView) {
    const parts = this.#parts;
    if (sameView && this.#shown) return update(parts.remark, notice("warning", t("notRefreshed", { cause: failure.reason })));
    this.#shown = null;
    for (const part of [parts.summary, parts.remark, parts.key]) fill(part);
    this.#plot.clear(channel.removed && failure.status === 400 ? t("unknownChannel", channel) : failure.reason);
  }
}
