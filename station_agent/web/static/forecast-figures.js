// What a forecast says in words and figures: its next value, the chance of passing each warning line, and its skill.

import { badge, entry, h, icon, table } from "./dom.js";
import { chance, percent } from "./numbers.js";
import { t } from "./words.js";

const DATE_LENGTH = { hour: 16, day: 10, month: 7, year: 4 };

export const dated = (date, { period }) => date.slice(0, DATE_LENGTH[period]).replace("T", " ");

/** Between dips, the level on the day of issue is the model's. */
export const isEstimate = ({ last_measured, issued }) => Boolean(last_measured) && last_measured !== issued;

export const interval = (step, quantity) => `${quantity.rounded(step.lower)} – ${quantity.rounded(step.upper)}`;

/** What a step's value is, such as a monthly mean. */
export const kindOf = (forecast, channel) => t(`${forecast.period}.${channel.aggregate}`);

export function figures(forecast, channel, quantity, rules) {
  const [next] = forecast.steps;
  const chances = Object.entries(forecast.thresholds).filter(([, { until }]) => until);
  return [
    isEstimate(forecast) &&
      entry(`${forecast.issued} · ${t("estimated")}`, quantity.withUnit(quantity.rounded(forecast.level)), t("lastMeasured", { date: forecast.last_measured })),
    entry(`${dated(next.target, forecast)} · ${kindOf(forecast, channel)}`, quantity.withUnit(quantity.rounded(next.value)), interval(next, quantity)),
    channel.is_depth && forecast.level != null && movement(forecast, quantity),
    chances.map(([rule, threshold]) => crossing(threshold, rules[rule]?.probability, forecast, channel, quantity)),
    skill(forecast),
  ];
}

export function details(forecast, channel, quantity) {
  const rows = forecast.steps.map((step) => [dated(step.target, forecast), quantity.withUnit(quantity.rounded(step.value)), interval(step, quantity)]);
  const { word, count, coverage } = judgedBy(forecast) ?? {};
  return [
    table([t(forecast.period === "hour" ? "hourEnding" : "date"), kindOf(forecast, channel), t("interval")], rows),
    word && h("p.quiet.aside", null, t(`coverage.${word}`, { count, share: percent(coverage) })),
  ];
}

/** A depth grows as the water falls. */
function movement(forecast, quantity) {
  const last = forecast.steps.at(-1);
  const [from, to] = [forecast.level, last.value].map((depth) => quantity.rounded(depth));
  const way = from === to ? "steady" : last.value > forecast.level ? "falling" : "rising";
  const unsure = way !== "steady" && last.lower < forecast.level && forecast.level < last.upper;
  return entry(
    t("waterBy", { date: dated(last.target, forecast) }),
    [way !== "steady" && icon(way), t(way)],
    quantity.withUnit(t("depthFromTo", { from, to })),
    unsure && t("eitherWay"),
  );
}

/** Each chance is given with the date that it is for. */
export function chanceOfWhat({ below, above, until }, forecast, channel, quantity) {
  const side = below == null ? (channel.is_depth ? "deeper" : "above") : channel.is_depth ? "shallower" : "below";
  return t(`chance.${side}`, { limit: quantity.exact(below ?? above), date: dated(until, forecast) });
}

function crossing({ below, above, probability, until, first_likely, reached }, ruleShare, forecast, channel, quantity) {
  const limit = below ?? above;
  const isPast = (step) => (below == null ? step.value > limit : step.value < limit);
  const later = !first_likely && forecast.steps.find((step) => step.target > until && isPast(step));
  const sooner = reached && dated(reached.by, forecast);
  return entry(
    chanceOfWhat({ below, above, until }, forecast, channel, quantity),
    chance(probability, ruleShare),
    reached && reached.probability < 0.5 && badge("warning", t("chanceBy", { chance: chance(reached.probability), date: sooner })),
    first_likely && badge("warning", t("likelyBy", { date: dated(first_likely, forecast) })),
    later && badge("info", t("passesLater", { date: dated(later.target, forecast) })),
  );
}

/** The running skill once it rests on enough forecasts, and until then that of the model's validation. */
function judgedBy({ skill, validated_skill }) {
  if (skill?.enough && skill.value != null) return { ...skill, word: "running" };
  return validated_skill && { ...validated_skill, word: "validated" };
}

function skill(forecast) {
  const judged = judgedBy(forecast);
  if (!judged) return entry(t("skill.running"), "–", t("skillUnknown"));
  const naive = { naive: t(`naive.${forecast.last_measured ? "dip" : forecast.period}`) };
  const figure = Math.min(judged.value, 0.99).toFixed(2).replace("-", "−"); // no forecast is perfect
  return entry(t(`skill.${judged.word}`), figure, judged.value > 0 ? t("skillBetter", naive) : badge("warning", t("skillWorse", naive)));
}
