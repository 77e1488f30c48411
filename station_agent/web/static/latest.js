// A tile for each channel: its latest value, how far to trust it, and the shape of its last day.

import { get } from "./api.js";
import { badge, drawing, fill, h, notice, update } from "./dom.js";
import { ago, number, seconds } from "./format.js";
import { broken } from "./history-chart.js";
import { t } from "./words.js";

const FLAG_SHAPES = { 1: "good", 2: "none", 3: "suspect", 4: "failed", 9: "missing" };
const SKETCH_EVERY_S = 300;
const MOST_IN_A_ROW = 6;

export class Tiles {
  #element;
  #choose;
  #tiles = [];
  #sketchedS = -Infinity;

  constructor(element, choose) {
    this.#element = element;
    this.#choose = choose;
  }

  build(station) {
    this.#sketchedS = -Infinity;
    this.#tiles = station.channels.map((channel) => ({ channel, text: h("span.facts"), sketch: h("span.sketch") }));
    const tiles = this.#tiles.map(({ channel, text, sketch }) => h("button.tile", { click: () => this.#choose(channel.name) }, text, sketch));
    const rows = Math.ceil(tiles.length / MOST_IN_A_ROW);
    this.#element.style.setProperty("--columns", Math.max(3, Math.ceil(tiles.length / rows) || 0));
    fill(this.#element, tiles.length ? tiles : notice("info", t("noChannels")));
  }

  show(status) {
    const open = new Set(status.open_alerts.map((alert) => alert.rule));
    for (const { channel, text } of this.#tiles) {
      const alerting = channel.limits.some(({ rule }) => open.has(rule));
      text.parentElement.classList.toggle("alerting", alerting);
      update(text, facts(channel, status.channels[channel.name] ?? {}, alerting));
    }
    // A young station's first readings should not wait five minutes to be seen.
    const nowS = seconds(status.time);
    if (Math.abs(nowS - this.#sketchedS) >= Math.min(SKETCH_EVERY_S, status.uptime_s / 4)) {
      this.#sketchedS = nowS;
      this.#sketch();
    }
  }

  /** One after the other, to leave the station's few threads to the chart that someone is waiting for. */
  async #sketch() {
    for (const { channel, sketch } of this.#tiles) {
      const history = await get("history", { channel: channel.name, last: "1d", points: 49 }).catch(() => null);
      if (!history || !sketch.isConnected) return;
      fill(sketch, drawing("", "0 0 100 20", outline(history, channel)));
    }
  }
}

function facts(channel, reading, alerting) {
  const { value, flag, marks = [], stale, maintenance } = reading;
  const qualifier = marks.find((mark) => "<>".includes(mark)) ?? "";
  const serviced = maintenance || marks.includes("maintenance");
  const remarks = [
    alerting && badge("warning", t("pastLimit")),
    stale && badge("stale", t("stale")),
    serviced && badge("maintenance", t("maintenance")),
    ...marks.filter((mark) => ["ND", "estimated", "time_unverified"].includes(mark)).map((mark) => badge("info", t(mark))),
  ];
  const doubtful = stale || serviced || flag > 3 || !flag;
  return [
    h("span.label", null, channel.label),
    h(doubtful ? "span.figure.quiet" : "span.figure", null, qualifier, number(value), " ", h("small", null, channel.symbol)),
    h(
      "span.state",
      null,
      flag && !(flag === 1 && (stale || alerting || serviced)) && badge(FLAG_SHAPES[flag], t(`flag${flag}`)),
      remarks,
      h("span.quiet", null, flag ? ago(reading.age_s) : t("noReading")),
    ),
  ];
}

function outline(history, channel) {
  const points = broken(history);
  const values = points.map((point) => point.value).filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const [start, stop] = [seconds(history.start), seconds(history.stop)];
  const level = history.aggregate === "sum" ? 0 : 0.5;
  const steps = points.map(({ at, value }, index) => {
    if (value == null) return "";
    const share = high > low ? (value - low) / (high - low) : level;
    const place = `${(100 * (at - start)) / (stop - start)} ${20 * (channel.is_depth ? share : 1 - share)}`;
    return points[index - 1]?.value == null ? `M${place}h0` : `L${place}`;
  });
  return steps.join("");
}
