// A forecast: the fan after the days that led to it, the warning line, and how well such forecasts have done.

import { get } from "./api.js";
import { badge, fill, h, heading, notice, table } from "./dom.js";
import { DAY_S, amount, chance, day, fromWallClock, number, percent, seconds } from "./format.js";
import { broken } from "./history-chart.js";
import { Plot, colour, keyEntry, roomFor } from "./plot.js";
import { t } from "./words.js";

const PERIOD_DAYS = { day: 1, month: 30.44, year: 365.24 };
const DATE_LENGTH = { day: 10, month: 7, year: 4 };
const BANDS = [[7, 1], [6, 2], [5, 3]]; // places in a step's quantiles: 90, 70 and 40%

export class ForecastCard {
  element = h("section.card.forecast");
  #facts;
  #station;
  #plot = new Plot();
  #shown = null;

  constructor(facts, station) {
    this.#facts = facts;
    this.#station = station;
  }

  async show(forecast, nowS) {
    // Hourly too, because the measured line goes on after the forecast was issued.
    const showing = JSON.stringify([forecast, Math.floor(nowS / 3600)]);
    if (showing === this.#shown) return;
    this.#shown = showing;
    if (!forecast) {
      fill(this.element, heading(t("forecast"), h("span.quiet", null, this.#facts.name)), h("p.empty", null, t("noForecast")));
      return;
    }
    const channelOf = (name) => this.#station.channels.find((each) => each.name === name) ?? { name, label: name, symbol: forecast.unit };
    const channel = channelOf(forecast.target);
    const dated = (date) => date.slice(0, DATE_LENGTH[forecast.period]);
    const title = heading(`${t("forecast")} · ${channel.label}`, h("span.quiet", null, t("issued", { date: dated(forecast.issued) })));
    const notes = forecast.notes.map((note) => h("p.quiet.aside", { lang: "en" }, note));
    if (!forecast.steps.length) {
      fill(this.element, title, notice("warning", t("staleForecast")), notes);
      return;
    }
    const limits = [...new Set(this.#facts.limits.map(({ below, above }) => below ?? above))];
    const rows = forecast.steps.map((step) => [dated(step.target), amount(step.value, channel.symbol), interval(step)]);
    const { skill } = forecast;
    fill(
      this.element,
      title,
      h("dl.summary", null, figures(forecast, channel, dated)),
      forecast.degraded.length > 0 && notice("warning", t("degraded", { names: forecast.degraded.map((name) => channelOf(name).label).join(t("comma")) })),
      this.#plot.element,
      h(
        "ul.key",
        null,
        keyEntry("measured", t("measured")),
        keyEntry("line", t("forecast")),
        keyEntry("band", t("intervals")),
        limits.length > 0 && keyEntry("limit", t("warningLine")),
        channel.is_depth && keyEntry(null, t("depthAxis")),
      ),
      h(
        "details",
        null,
        h("summary", null, t("details")),
        table([t("date"), t("forecast"), t("interval")], rows),
        skill && h("p.quiet.aside", null, t("coverage", { count: skill.count, share: percent(skill.coverage) })),
        notes,
      ),
    );
    await this.#drawFan(forecast, channel, limits, dated);
  }

  async #drawFan(forecast, channel, limits, dated) {
    const periodS = PERIOD_DAYS[forecast.period] * DAY_S;
    const middle = (date) => fromWallClock(Date.parse(date)) + periodS / 2;
    const { level } = forecast;
    const origin = level == null ? [] : [{ at: middle(forecast.issued), fan: { value: level, quantiles: Array(9).fill(level) } }];
    const fan = [...origin, ...forecast.steps.map((step) => ({ at: middle(step.target), fan: step }))];
    const period = [middle(forecast.issued) - Math.max(14, 2 * forecast.steps.length) * periodS, fan.at(-1).at + periodS / 3];
    const measured = await this.#measured(channel, period, forecast.period);

    // uPlot's series share one time axis. It draws across undefined, and breaks a line at null.
    const points = [...measured, ...fan].sort((a, b) => a.at - b.at);
    const data = [
      points.map((point) => point.at),
      ...BANDS.flat().map((place) => points.map((point) => point.fan?.quantiles[place])),
      points.map((point) => point.value),
      points.map((point) => point.fan?.value),
    ];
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
      period,
      range: roomFor([...data.slice(1).flat(), ...limits]),
      downward: channel.is_depth,
      under: () => {},
      over: (pen) => limits.forEach((limit) => pen.level(limit, amount(limit, channel.symbol))),
      tip(index) {
        const { at, value, fan: step } = points[index];
        return [
          h("span.quiet", null, `${dated(day(at))} · ${t(step?.target ? "forecast" : "measured")}`),
          h("b", null, amount(step ? step.value : value, channel.symbol)),
          step?.target && `${t("interval")} ${interval(step)}`,
        ];
      },
    });
  }

  /** A sum, such as rain, compares with its forecast only when both are of whole days. */
  async #measured(channel, [start, stop], period) {
    const isSum = channel.aggregate === "sum";
    if (isSum && period !== "day") return [];
    const [from, until] = [day(start + DAY_S), day(stop + DAY_S)];
    const points = isSum ? (seconds(until) - seconds(from)) / DAY_S + 1 : 200;
    try {
      return broken(await get("history", { channel: channel.name, from, until, points: Math.min(points, 2000) }));
    } catch {
      this.#shown = null; // try again at the next refresh
      return [];
    }
  }
}

const interval = (step) => `${number(step.lower)} – ${number(step.upper)}`;

function figures({ steps: [next], thresholds, skill }, channel, dated) {
  const entry = (name, figure, remark) => h("div", null, h("dt", null, name), h("dd", null, figure), remark && h("dd.remark", null, remark));
  const chances = Object.values(thresholds).map(({ below, above, probability, first_likely }) =>
    entry(
      t(below == null ? "chanceAbove" : "chanceBelow", { limit: amount(below ?? above, channel.symbol) }),
      chance(probability),
      first_likely && badge("warning", t("likelyBy", { date: dated(first_likely) })),
    ),
  );
  const verdict = skill?.value > 0 ? t("skillBetter") : badge("warning", t("skillWorse"));
  return [
    entry(dated(next.target), amount(next.value, channel.symbol), interval(next)),
    chances,
    skill?.value == null ? entry(t("skill"), "–", t("skillUnknown")) : entry(t("skill"), number(Number(skill.value.toFixed(2))), verdict),
  ];
}
