// The columns of the table of stations: what each shows, and what it sorts by.

import { badge, h, unbroken } from "./dom.js";
import { chanceOfWhat, dated, interval } from "./forecast-figures.js";
import { className, verdictBadges } from "./grade.js";
import { Quantity, chance } from "./numbers.js";
import { NEED_SHAPES, URGENT_FIRST, nameOf, said, stationLink } from "./shared.js";
import { ago } from "./times.js";
import { t } from "./words.js";

const SEASON_SHAPES = { record_low: "warning", much_below: "warning", below: "info", normal: "none", above: "info", much_above: "warning", record_high: "warning" };

const remark = (...content) => h("p.quiet", null, content);
const state = (...content) => h("div.state", null, content);
const most = (numbers) => (numbers.length ? -Math.max(...numbers) : null);

/** A column with `isUsed` is left out where no station has it. `order` gives what sorts first the lowest value. A station without one comes last either way. */
export const COLUMNS = {
  station: { order: nameOf, cell: (station) => [stationLink(station), station.name && remark(station.id)] },
  needs: { order: ({ needs, alerts }) => URGENT_FIRST.indexOf(needs) - 0.5 * alerts.some(({ severity }) => severity === "critical"), cell: needs },
  level: { isUsed: ({ level, unread }) => level || unread, order: ({ level }) => level?.season?.percentile, cell: level },
  grade: { isUsed: ({ grades }) => grades.length, order: ({ grades }) => most(grades.map((grade) => grade.class).filter(Boolean)), cell: ({ grades }) => grades.map((each) => grade(each, grades.length > 1)) },
  forecast: {
    isUsed: ({ forecasts }) => forecasts.length,
    order: ({ forecasts }) => most(forecasts.filter((each) => each.threshold).map((each) => each.threshold.probability)),
    cell: ({ forecasts, heard }) => forecasts.map((each) => forecast(each, heard)),
  },
  newest: { order: ({ data_age_s }) => (data_age_s == null ? null : -data_age_s), cell: newest },
};

function needs(station) {
  return [
    state(badge(NEED_SHAPES[station.needs], t(`needs.${station.needs}`))),
    station.reasons.length > 0 && remark(station.reasons.map(said).join(t("semicolon"))),
    station.lacks.length > 0 && h("p.quiet", { title: station.lacks.map(said).join("\n") }, h("span.tag", null, t("limited"))),
  ];
}

function level({ level, unread }, lostS) {
  if (!level) return unread && remark(t("unread"));
  const { value, label, is_depth, current, season } = level;
  const quantity = Quantity.of(level, level.decimals);
  return [
    state(h(current ? "b" : "span.quiet", null, quantity.withUnit(quantity.reading(value))), h("span.quiet", null, label, is_depth && !/depth|埋深/i.test(label) && t("isDepth"))),
    !current && state(badge("stale", level.age_s == null ? t("noReading") : ago(level.age_s, lostS))),
    season ? standing(season, current && level.season_is_current, quantity) : value != null && !level.way_up && remark(t("wayUnknown")),
    season?.standing && level.way_is_guessed && remark(t(`guessed.${level.way_up}`)),
  ];
}

/** The class speaks of the water, so a depth that is greater than usual is below normal. */
function standing(season, current, quantity) {
  if (!season.standing) return remark(t("tooShort", { years: season.years }));
  const normal = quantity.withUnit(`${quantity.rounded(season.normal_lower)} – ${quantity.rounded(season.normal_upper)}`);
  const gauge = h("span.gauge", { "aria-hidden": true }, h("i"));
  gauge.firstChild.style.left = `${season.percentile}%`;
  return [
    h(current ? "div.state" : "div.state.dated", null, gauge, h(`span.badge.${SEASON_SHAPES[season.standing]}`, null, t(`standing.${season.standing}`))),
    h("p.quiet", { title: t("seasonMean", { mean: quantity.withUnit(quantity.rounded(season.value)) }) }, unbroken(t("normalFor", { month: season.month, normal, years: season.years }))),
  ];
}

function grade(each, named) {
  if (each.class == null) return remark(named && `${each.name}${t("colon")}`, t("noClass"));
  const figure = [h(each.doubt ? "span" : "b", null, className(each.label)), each.doubt && !each.is_worst && h("span.quiet", null, t("orWorse"))];
  return [state(figure, named && h("span.quiet", null, each.name)), state(verdictBadges(each, each.acceptable))];
}

function forecast(each, heard) {
  const { step, threshold } = each;
  if (!step) return state(badge(each.issued ? "stale" : "none", each.issued ? t("noForecastSince", { date: dated(each.issued, each) }) : t("noForecastYet")));
  const quantity = Quantity.of(each, each.decimals);
  const odds = threshold && chance(threshold.probability, each.rule_probability);
  return [
    state(h(heard ? "b" : "span.quiet", null, quantity.withUnit(quantity.rounded(step.value))), h("span.quiet", null, unbroken(`${each.label} · ${dated(step.target, each)}`))),
    threshold
      ? remark(unbroken(chanceOfWhat(threshold, each, each, quantity)), t("colon"), threshold.probability >= (each.rule_probability ?? 0.5) ? badge("warning", odds) : h("b", null, odds))
      : remark(`${t("interval")} ${interval(step, quantity)}`),
    each.has_undated_chance && remark(t("undatedChance")),
    each.doubtful && state(badge("suspect", t("lessCertain"))),
    !heard && state(badge("stale", t("issued", { date: dated(each.issued, each) }))),
  ];
}

function newest(station, lostS) {
  return [
    h(station.heard ? "p" : "p.dated", null, station.data_age_s == null ? t("noReading") : ago(station.data_age_s, lostS)),
    !station.copy_is_current && state(badge("stale", station.copy_age_s == null ? t(station.has_copy ? "copyUndated" : "noCopy") : t("copyAge", { age: ago(station.copy_age_s, lostS) }))),
  ];
}
