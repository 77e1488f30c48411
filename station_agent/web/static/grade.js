// A grade: the class, where it lies on the standard's scale, and the indicators behind it.

import { badge, h, heading, notice, table, unbroken } from "./dom.js";
import { Quantity } from "./numbers.js";
import { ago, moment, seconds, span } from "./times.js";
import { language, t } from "./words.js";

const BEYOND = "worse than ";

function named(label, usual, beyond) {
  if (label.startsWith(BEYOND)) return t(beyond, { label: label.slice(BEYOND.length) });
  return usual ? t(usual, { label }) : label;
}

export const className = (label) => named(label, "class", "beyondClass");

/** Whether the class is acceptable, where that can be said, and why it may be worse. */
export const verdictBadges = ({ doubt, meets }, acceptable) => [
  meets != null && badge(meets ? "good" : "warning", t(meets ? "meets" : "fails", { label: acceptable })),
  doubt && badge(doubt === "bounded" ? "suspect" : "stale", t(`doubt.${doubt}`)),
];

/** `verdict` is the station's word on how far the grade can be relied on now. `sensorOf` gives a channel's state and decimals. */
export function gradeCard(facts, grade, verdict, sensorOf, nowS) {
  const title = heading(t("quality"), h("span.quiet", null, `${facts.name} · ${facts.standard}`));
  if (grade?.class == null) return [title, h("p.empty", null, t("noGrade"))];

  const inFull = (number) => className(facts.labels[number - 1] ?? "?");
  const inShort = (number) => named(facts.labels[number - 1] ?? "?", null, "beyond");
  const classOf = ({ class: best, class_at_worst: worst }) => {
    if (worst > best) return worst === facts.labels.length ? `≥ ${inShort(best)}` : `${inShort(best)} – ${inShort(worst)}`;
    return inShort(best);
  };
  const nameOf = (key) => facts.indicators[key]?.[language] || key;
  const names = (keys) => ({ names: keys.map(nameOf).join(t("comma")) });
  const { doubt, meets } = verdict;
  const deciding = grade.class > 1 ? grade.decided_by : [];
  const bounded = Object.entries(grade.indicators).filter(([, state]) => state.counted && state.class_at_worst > Math.max(grade.class, facts.acceptable));

  const rows = Object.entries(grade.indicators).map(([key, state]) => [
    [h(deciding.includes(key) ? "b" : "span", null, nameOf(key)), deciding.includes(key) && h("span.tag", null, t("decides"))],
    reading(state, facts.indicators[key], sensorOf(state.channel)),
    !state.counted ? h("span.quiet", null, t("modelOnly")) : state.class ? classOf(state) : "–",
    age(state, sensorOf(state.channel).stale, nowS),
  ]);
  const about = [
    deciding.length > 0 && t("decidedBy", names(deciding)),
    meets && grade.class_at_worst > grade.class && t("atWorst", { label: inFull(grade.class_at_worst) }),
    moment(seconds(grade.time)),
  ];
  const model = grade.model_class && t("modelSays", { name: grade.model, label: inFull(grade.model_class), score: grade.model_score.toFixed(2) });
  return [
    title,
    h(
      "div.verdict",
      null,
      h("span.figure", null, inFull(grade.class), " ", doubt && grade.class < facts.labels.length && h("small", null, t("orWorse"))),
      verdictBadges(verdict, inShort(facts.acceptable)),
      grade.unofficial && badge("info", t("unofficial")),
    ),
    h("p.quiet", null, unbroken(about.filter(Boolean).join(" · "))),
    bounded.length > 0 && h("p.quiet", null, t("onlyBounded", { ...names(bounded.map(([key]) => key)), label: inFull(grade.class_at_worst) })),
    h("ol.scale", null, facts.labels.map((_, at) => h(at < facts.acceptable ? "li" : "li.bad", { "aria-current": at + 1 === grade.class }, inShort(at + 1)))),
    table(["indicator", "value", "classHeading", "age"].map((key) => t(key)), rows),
    model && h("p.quiet.aside", null, model, grade.tendency && ` · ${t(grade.tendency)}`),
    grade.unfamiliar && notice("warning", t("unfamiliar")),
  ];
}

function reading({ value, unit, qualifier, modelled }, facts, sensor) {
  if (qualifier === "ND") return t("ND");
  if (value == null) return "–";
  const converted = sensor.unit !== unit && sensor.value !== value;
  const quantity = new Quantity(facts?.symbol ?? unit, converted ? null : sensor.decimals, facts?.limits);
  return [`${qualifier}${quantity.reading(value)} `, h("span.whole", null, quantity.symbol), modelled && h("span.tag", null, t("estimated"))];
}

function age({ time_ms, fresh }, overdue, nowS) {
  if (time_ms == null) return badge("missing", t("flag9"));
  const ageS = Math.max(0, nowS - time_ms / 1000);
  return fresh && !overdue ? h("span.quiet", null, span(ageS)) : badge("stale", ago(ageS));
}
