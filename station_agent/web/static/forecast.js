// A forecast's card: its figures, and its fan after the days that led to it.

import { get } from "./api.js";
import { fill, h, heading, icon, notice, update } from "./dom.js";
import { dated, details, figures, interval, isEstimate, kindOf } from "./forecast-figures.js";
import { broken } from "./history-chart.js";
import { Quantity, levels } from "./numbers.js";
import { OutlookChart } from "./outlook.js";
import { colour } from "./pen.js";
import { Plot, keyEntry, roomFor, within } from "./plot.js";
import { DAY_S, HOUR_S, between, day, fromWallClock, seconds } from "./times.js";
import { t } from "./words.js";

const PERIOD_DAYS = { hour: 1 / 24, day: 1, month: 30.44, year: 365.24 };
const WEATHER_SERVICE = "https://open-meteo.com/";
const BANDS = [[7, 1], [6, 2], [5, 3]]; // places in a step's quantiles: 90, 70 and 40%

export class ForecastCard {
  element = h("section.card.forecast");
  #facts;
  #station;
  #plot = new Plot();
  #details = h("details");
  #outlook = new OutlookChart();
  #shown = null;
  #lacksPast = false;

  constructor(facts, station) {
    this.#facts = facts;
    this.#station = station;
  }

  /** `withdrawn` is the reason, if the station no longer stands by its last forecast. */
  async show(forecast, withdrawn, nowS, paused) {
    // Hourly too, because the measured line goes on after the forecast was issued.
    const showing = JSON.stringify([forecast, withdrawn, Math.floor(nowS / HOUR_S)]);
    if (showing === this.#shown && (paused || !this.#lacksPast)) return;
    [this.#shown, this.#lacksPast] = [showing, false];
    if (!forecast || withdrawn) {
      const reason = withdrawn ? notice("warning", t(`withdrawn.${withdrawn}`)) : h("p.empty", null, t("noForecast"));
      fill(this.element, heading(t("forecast"), h("span.quiet", null, this.#facts.name)), reason);
      return;
    }
    const channel = this.#channel(forecast.target, forecast.unit);
    const title = heading(`${t("forecast")} · ${channel.label}`, h("span.quiet", null, t("issued", { date: dated(forecast.issued, forecast) })));
    const [disagreement] = forecast.levels_disagree ? forecast.notes : [];
    // The weather service's licence asks for a link wherever its data are shown, so its note is not folded away.
    const credit = forecast.notes.find((note) => note.includes(WEATHER_SERVICE));
    const notes = forecast.notes.slice(disagreement ? 1 : 0).filter((note) => note !== credit).map((note) => h("p.quiet.aside", null, note));
    if (!forecast.steps.length) {
      fill(this.element, title, notice("warning", t("staleForecast"), " ", disagreement), notes);
      return;
    }
    const fan = fanOf(forecast);
    const history = await measuredBefore(fan, forecast, channel).catch(() => null);
    if (showing !== this.#shown) return;
    this.#lacksPast = !history;
    const quantity = Quantity.of(channel, history?.decimals, this.#facts.limits);
    const degraded = forecast.degraded.filter((name) => !(disagreement && name === forecast.target)).map((name) => this.#channel(name).label);
    const key = h("ul.key");
    update(this.#details, h("summary", null, t("details")), details(forecast, channel, quantity), notes);
    fill(
      this.element,
      title,
      h("dl.summary", null, figures(forecast, channel, quantity, this.#station.rules)),
      disagreement && notice("warning", disagreement),
      degraded.length > 0 && notice("warning", t("degraded", { names: degraded.join(t("comma")) })),
      this.#plot.element,
      key,
      this.#details,
      credit && h("p.quiet.aside", null, h("a", { href: WEATHER_SERVICE, rel: "noreferrer" }, t("weatherCredit"))),
      this.#outlook.element,
    );
    this.#outlook.show(forecast.outlook, channel, quantity);
    fill(key, this.#draw(fan, measuredPoints(history, forecast, nowS), history?.dips ?? [], forecast, channel, quantity));
  }

  #channel(name, symbol) {
    return this.#station.channels.find((each) => each.name === name) ?? { name, label: name, symbol, aggregate: "mean", class_limits: [] };
  }

  /** Returns the entries of the chart's key. */
  #draw(fan, measured, dips, forecast, channel, quantity) {
    // uPlot's series share one time axis. It draws across undefined, and breaks a line at null.
    const points = [...measured, ...fan.points].sort((a, b) => a.at - b.at);
    const data = [
      points.map((point) => point.at),
      ...BANDS.flat().map((place) => points.map((point) => point.step?.quantiles[place])),
      points.map((point) => point.value),
      points.map((point) => point.step?.value),
    ];
    const values = [...data.slice(1).flat(), ...dips.map((dip) => dip.value)];
    const limits = levels(this.#facts.limits);
    const near = within(limits, values);
    const range = roomFor([...values, ...near]);
    const dots = { show: forecast.steps.length <= 31, size: 6, fill: colour("accent") };
    this.#plot.draw({
      label: `${t("forecast")}: ${channel.label}`,
      data,
      series: [
        ...BANDS.flat().map(() => ({ stroke: "transparent", spanGaps: true })),
        { stroke: colour("text"), width: 1.5 },
        { stroke: colour("accent"), width: 2, spanGaps: true, points: dots },
      ],
      bands: BANDS.map((_, at) => ({ series: [2 * at + 1, 2 * at + 2], fill: colour("band") })),
      period: fan.period,
      range,
      downward: channel.is_depth,
      under: () => {},
      over(pen) {
        pen.levels(near.map((limit) => [limit, quantity.exact(limit)]));
        for (const dip of dips) pen.mark("dip", "text", seconds(dip.time), dip.value);
      },
      tip: (index) => tipLines(points[index], forecast, channel, quantity),
    });
    const side = (limit) => (limit > range[1] !== Boolean(channel.is_depth) ? "farAbove" : "farBelow");
    return [
      keyEntry("measured", t("measured")),
      dips.length > 0 && keyEntry(icon("dip"), t("dip")),
      keyEntry("line", `${t("forecast")} · ${kindOf(forecast, channel)}`),
      keyEntry("band", t("intervals")),
      near.length > 0 && keyEntry("limit", t("warningLine")),
      limits.filter((limit) => !near.includes(limit)).map((limit) => keyEntry("limit", t(side(limit), { limit: quantity.exact(limit) }))),
      channel.is_depth && keyEntry(null, t("depthAxis")),
    ];
  }
}

/** Each step at the middle of its period, after the last value that was known; and the period to chart. */
function fanOf(forecast) {
  const periodS = PERIOD_DAYS[forecast.period] * DAY_S;
  const [hour, minute] = dayStarts(forecast).split(":");
  const start = (date) => fromWallClock(Date.parse(date) + (hour * HOUR_S + minute * 60) * 1000);
  // An hour is named for its end.
  const middle = (date) => (forecast.period === "hour" ? seconds(date) - periodS / 2 : start(date) + periodS / 2);
  const { level, issued, steps } = forecast;
  // An estimate is about as uncertain as the first step.
  const quantiles = steps[0].quantiles.map((each) => level + (isEstimate(forecast) ? each - steps[0].value : 0));
  const origin = level == null ? [] : [{ target: issued, value: level, quantiles }];
  const points = [...origin, ...steps].map((step) => ({ at: middle(step.target), step }));
  return { points, period: [middle(issued) - Math.max(14, 2 * steps.length) * periodS, points.at(-1).at + periodS / 3] };
}

const dayStarts = (forecast) => forecast.day_starts.trim().padStart(5, "0");

/** A sum, such as rain, compares with its forecast only when both are of the model's whole days or hours. */
function measuredBefore({ period }, forecast, channel) {
  if (forecast.period === "hour") {
    const [first, last] = period.map((time) => Math.round((time - seconds(forecast.issued)) / HOUR_S));
    const [from, until] = [first, last].map((hours) => new Date((seconds(forecast.issued) + hours * HOUR_S) * 1000).toISOString());
    return get("history", { channel: channel.name, from, until, points: channel.aggregate === "sum" ? last - first : 200 });
  }
  const [from, until] = period.map((time) => day(time + DAY_S));
  const points = channel.aggregate === "sum" ? Math.min((seconds(until) - seconds(from)) / DAY_S, 2000) : 200;
  const starts = dayStarts(forecast);
  return get("history", { channel: channel.name, from: `${from}T${starts}`, until: `${until}T${starts}`, points, day_starts: starts });
}

function measuredPoints(history, forecast, nowS) {
  if (history?.aggregate !== "sum") return history ? broken(history) : [];
  return ["hour", "day"].includes(forecast.period) ? broken(history).filter((point) => !point.stop || seconds(point.stop) <= nowS) : [];
}

function tipLines({ step, value, start, stop }, forecast, channel, quantity) {
  if (!step && value == null) return [];
  const isForecast = Boolean(step?.horizon);
  const when = step ? `${dated(step.target, forecast)} · ${kindOf(forecast, channel)}` : between(seconds(start), seconds(stop));
  return [
    h("span.quiet", null, when),
    [h("b", null, quantity.withUnit(quantity.rounded(step?.value ?? value))), ` ${t(isForecast ? "forecast" : step && isEstimate(forecast) ? "estimated" : "measured")}`],
    isForecast && `${t("interval")} ${interval(step, quantity)}`,
  ];
}
