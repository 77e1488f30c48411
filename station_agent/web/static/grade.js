// A grade: the class, where it lies on the standard's scale, and the indicators behind it.

import { badge, h, heading, notice, table } from "./dom.js";
import { ago, amount, moment, seconds, span } from "./format.js";
import { language, t } from "./words.js";

const BEYOND = "worse than ";

export function gradeCard(facts, grade, nowS) {
  const title = heading(t("quality"), h("span.quiet", null, `${facts.name} · ${facts.standard}`));
  if (grade?.class == null) return [title, h("p.empty", null, t("noGrade"))];

  const named = (number, usual, beyond) => {
    const label = facts.labels[number - 1] ?? "?";
    if (label.startsWith(BEYOND)) return t(beyond, { label: label.slice(BEYOND.length) });
    return usual ? t(usual, { label }) : label;
  };
  const inFull = (number) => named(number, "class", "beyondClass");
  const inShort = (number) => named(number, null, "beyond");
  const nameOf = (key) => facts.indicators[key]?.[language] || key;
  const limit = { label: inShort(facts.acceptable) };
  const open = !grade.complete && grade.class < facts.labels.length;
  const deciding = grade.class > 1 ? grade.decided_by : [];

  const rows = Object.entries(grade.indicators).map(([key, state]) => [
    [h(deciding.includes(key) ? "b" : "span", null, nameOf(key)), deciding.includes(key) && h("span.tag", null, t("decides"))],
    reading(state, facts.indicators[key]?.symbol ?? state.unit),
    !state.counted ? h("span.quiet", null, t("modelOnly")) : state.class ? inShort(state.class) : "–",
    age(state, nowS),
  ]);
  const model = grade.model_class && t("modelSays", { name: grade.model, label: inFull(grade.model_class), score: grade.model_score.toFixed(2) });
  return [
    title,
    h(
      "div.verdict",
      null,
      h("span.figure", null, inFull(grade.class), " ", open && h("small", null, t("orWorse"))),
      grade.class > facts.acceptable ? badge("warning", t("fails", limit)) : grade.complete && badge("good", t("meets", limit)),
      !grade.complete && badge("stale", t("incomplete")),
      grade.unofficial && badge("info", t("unofficial")),
    ),
    h("p.quiet", null, deciding.length > 0 && `${t("decidedBy", { names: deciding.map(nameOf).join(t("comma")) })} · `, moment(seconds(grade.time))),
    h("ol.scale", null, facts.labels.map((_, at) => h(at < facts.acceptable ? "li" : "li.bad", { "aria-current": at + 1 === grade.class }, inShort(at + 1)))),
    table(["indicator", "value", "classHeading", "age"].map((key) => t(key)), rows),
    model && h("p.quiet.aside", null, model, grade.tendency && ` · ${t(grade.tendency)}`),
    grade.unfamiliar && notice("warning", t("unfamiliar")),
  ];
}

function reading({ value, qualifier, modelled }, symbol) {
  if (qualifier === "ND") return t("ND");
  return value == null ? "–" : [qualifier, amount(value, symbol), modelled && h("span.tag", null, t("estimated"))];
}

function age({ time_ms, fresh }, nowS) {
  if (time_ms == null) return badge("missing", t("flag9"));
  const ageS = Math.max(0, nowS - time_ms / 1000);
  return fresh ? h("span.quiet", null, span(ageS)) : badge("stale", ago(ageS));
}
