// A tile for each channel: its latest value, the alerts that are open on it, and the shape of its last day.
// A reading's flag says whether the sensor can be believed, not whether the water is good, so a valid one is not green.

import { GRAVEST_FIRST, kindOf } from "./alerts.js";
import { get } from "./api.js";
import { Fold, arrange, badge, drawing, fill, h, notice, onPhone, update } from "./dom.js";
import { Quantity } from "./numbers.js";
import { DAY_S, ago, seconds } from "./times.js";
import { t } from "./words.js";

const FLAG_SHAPES = { 2: "none", 3: "suspect", 4: "failed", 9: "missing" };
const TOLD_MARKS = ["estimated", "time_unverified", "time_guessed"];
const SKETCH_EVERY_S = 300;
const MOST_IN_A_ROW = 6;
const GAP_AFTER = 2.5; // usual pauses

export class Tiles {
  #grid = h("div.tiles");
  #fold;
  #element;
  #choose;
  #redraw;
  #station;
  #sketches = {};
  #sketchedS = -Infinity;

  constructor(element, choose, redraw) {
    this.#element = element;
    this.#choose = choose;
    this.#redraw = redraw;
    this.#fold = new Fold(redraw);
  }

  build(station) {
    this.#station = station;
    this.#sketchedS = -Infinity;
    fill(this.#element, station.channels.length ? [this.#grid, this.#fold.button] : notice("info", t("noChannels")));
  }

  /** `lostS` is how long the station has not answered, or null while it does. */
  show({ status, alerts_by_channel }, lostS, paused) {
    const open = new Map(status.open_alerts.map((alert) => [alert.rule, alert]));
    const alerts = new Map(Object.entries(alerts_by_channel));
    const all = this.#station.channels.map((channel) => ({
      channel,
      reading: status.channels[channel.name] ?? {},
      alerts: (alerts.get(channel.name) ?? []).map((rule) => open.get(rule)).sort((a, b) => gravity(a) - gravity(b)),
    }));
    const shown = this.#chosen(all);
    const columns = Math.ceil(shown.length / Math.ceil(shown.length / MOST_IN_A_ROW));
    this.#grid.style.setProperty("--columns", Math.max(3, columns || 0));
    const create = ({ channel }) => h("button.tile", { click: () => this.#choose(channel.name) });
    const nowS = seconds(status.time);
    arrange(this.#grid, shown, ({ channel }) => channel.name, create).forEach((tile, at) => {
      const { channel, reading, alerts } = shown[at];
      tile.dataset.alert = alerts[0]?.severity ?? "";
      update(
        tile,
        h("span.facts", null, facts(shown[at], this.#station, this.decimals(channel.name), lostS)),
        h("span.sketch", null, drawing("", "0 0 100 20", outline(this.#sketches[channel.name]?.hours ?? [], channel, reading, nowS))),
      );
    });
    // A young station's first hours should not wait five minutes to be seen.
    if (!paused && Math.abs(nowS - this.#sketchedS) >= Math.min(SKETCH_EVERY_S, (status.uptime_s ?? Infinity) / 4 + 1)) this.#sketch(nowS);
  }

  /** How many decimals the channel's sensor reports, if that is known yet. */
  decimals(name) {
    return this.#sketches[name]?.decimals;
  }

  /** Of many channels, those in trouble and then the first, so that the grade stays near the top of the page. */
  #chosen(all) {
    const count = this.#fold.shown(all.length, onPhone.matches ? 6 : 12, t("allChannels", { count: all.length }), t("fewer"));
    const urgency = ({ alerts, reading }) => (alerts.length ? gravity(alerts[0]) : GRAVEST_FIRST.length + (reading.stale || reading.flag > 2 ? 0 : 1));
    const kept = new Set([...all].sort((a, b) => urgency(a) - urgency(b)).slice(0, count));
    return all.filter((each) => kept.has(each));
  }

  async #sketch(nowS) {
    this.#sketchedS = nowS;
    this.#sketches = await get("sketches").catch(() => this.#sketches);
    this.#redraw();
  }
}

const gravity = (alert) => GRAVEST_FIRST.indexOf(alert.severity);

const setAside = ({ maintenance, marks = [] }) => (marks.includes("rejected") ? "rejected" : (maintenance || marks.includes("maintenance")) && "maintenance");

function facts({ channel, reading, alerts }, station, decimals, lostS) {
  const { value, flag, marks = [], stale, age_s } = reading;
  const quantity = Quantity.of(channel, decimals);
  const aside = setAside(reading);
  const doubtful = stale || aside || flag > 3 || !flag || lostS != null;
  const figure = marks.includes("ND") ? t("ND") : `${marks.find((mark) => "<>".includes(mark)) ?? ""}${quantity.reading(value)}`;
  const kinds = new Map([...alerts].reverse().map((alert) => [kindOf(alert.rule, station), alert.severity]));
  return [
    h("span.label", null, channel.label),
    h(doubtful ? "span.figure.quiet" : "span.figure", null, figure, " ", !marks.includes("ND") && h("small", null, quantity.symbol)),
    kinds.size > 0 && h("span.state", null, [...kinds].reverse().map(([kind, severity]) => badge(severity, kind))),
    h(
      "span.state",
      null,
      aside ? badge(aside, t(aside)) : flag > 1 && badge(FLAG_SHAPES[flag], t(`flag${flag}`)),
      stale && badge("stale", t("stale")),
      marks.filter((mark) => TOLD_MARKS.includes(mark)).map((mark) => badge("info", t(mark))),
      h("span.quiet", null, flag ? [flag === 1 && !doubtful && `${t("flag1")} · `, ago(age_s, lostS)] : t("noReading")),
    ),
  ];
}

/** The hours of the last day and then the latest reading, as the path of a line that breaks at gaps. */
function outline(hours, channel, reading, nowS) {
  const isSum = channel.aggregate === "sum";
  const measured = reading.value != null && reading.flag < 4 && !setAside(reading) && !reading.marks.includes("<");
  const isNew = measured && !isSum && seconds(reading.time) > (hours.at(-1)?.[0] ?? nowS - DAY_S);
  const points = isNew ? [...hours, [seconds(reading.time), reading.value]] : hours;
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values, isSum ? 0 : Infinity), Math.max(...values)];
  const pauses = points.map(([time], at) => (at ? time - points[at - 1][0] : Infinity));
  const usual = [...pauses].sort((a, b) => a - b)[Math.floor((pauses.length - 1) / 2)];
  const steps = points.map(([time, value], at) => {
    const share = high > low ? (value - low) / (high - low) : isSum ? 0 : 0.5;
    const place = `${Math.max(0, 100 + (100 * (time - nowS)) / DAY_S).toFixed(1)} ${(20 * (channel.is_depth ? share : 1 - share)).toFixed(1)}`;
    return at && pauses[at] <= GAP_AFTER * usual ? `L${place}` : `M${place}h0`;
  });
  return steps.join("");
}
