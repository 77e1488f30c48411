// One answer of /api/history as a chart, with its key and its tips.

import { h, icon } from "./dom.js";
import { Quantity, levels } from "./numbers.js";
import { colour } from "./pen.js";
import { keyEntry, roomFor, within } from "./plot.js";
import { DAY_S, between, moment, seconds, span } from "./times.js";
import { t } from "./words.js";

const NEAR_PX = 8;
const FEW_POINTS = 61; // so few are each given a dot

const flagged = (flag) => (point) => point.flags.includes(flag);
const marked = (mark) => (point) => point.marks.includes(mark);

// The gravest comes last, and so is drawn on top.
const MARKS = [
  { word: "<", shape: "undetected", tone: "accent", place: "bottom", on: (point) => point.undetected > 0 },
  { word: ">", shape: "beyond", tone: "warning", place: "top", on: marked(">") },
  { word: "flag9", shape: "missing", tone: "quiet", place: "top", on: flagged(9) },
  { word: "flag3", shape: "suspect", tone: "warning", place: "top", on: flagged(3) },
  { word: "flag4", shape: "failed", tone: "critical", place: "top", on: flagged(4) },
  { word: "rejected", shape: "rejected", tone: "critical", place: "top", on: marked("rejected") },
];

/** The points in time order, with an empty one in each gap to break the line. */
export function broken(history) {
  const breaks = history.gaps.map((gap) => ({ at: (seconds(gap.start) + seconds(gap.stop)) / 2, value: null, flags: [], marks: [] }));
  const points = history.points.map((point) => ({ ...point, at: seconds(point.time) }));
  const inside = breaks.filter(({ at }) => points[0]?.at < at && at < points.at(-1).at);
  return [...points, ...inside].sort((a, b) => a.at - b.at);
}

/** Returns the entries of the chart's key. */
export function drawHistory(plot, history, channel, select) {
  const points = broken(history);
  const period = [seconds(history.start), seconds(history.stop)];
  const quantity = Quantity.of(channel, history.decimals);
  const column = (key) => points.map((point) => point[key] ?? null);
  const isSum = history.aggregate === "sum";
  const thinned = history.points.some((point) => point.count > 1);
  const bars = isSum ? barsOf(history) : [];
  const values = [...(isSum ? [0, ...column("value")] : [...column("low"), ...column("high")]), ...history.dips.map((dip) => dip.value)];
  const measured = values.some((value) => value != null);
  const limits = !measured || (isSum && thinned) ? [] : within(levels(channel.limits), values);
  const marks = MARKS.filter(({ on }) => points.some(on));
  const stretches = stretchesOf(history, points);
  const expected = history.expected.map((each) => ({ ...each, at: seconds(each.time) }));

  plot.draw({
    label: `${channel.label}: ${between(...period)}`,
    data: [column("at"), column("high"), column("low"), column("value")],
    series: [edge(), edge(), line(points)].map((each) => ({ ...each, show: !isSum, ...(channel.held && steps()) })),
    bands: isSum ? [] : [{ series: [1, 2], fill: colour("band") }],
    period,
    range: roomFor(measured ? [...values, ...limits, ...within(expected.flatMap(({ low, high }) => [low, high]), values)] : [0, ...column("detection_limit")]),
    downward: channel.is_depth,
    select,
    under(pen) {
      for (const { start, stop } of stretches.gaps) pen.shade(start, stop, "gap");
      for (const { start, stop } of stretches.events) pen.shade(start, stop, "event");
      pen.ribbon(runsOf(expected), "expected");
      for (const { start, stop } of stretches.rejections) pen.shade(start, stop, "refused");
      for (const { start, stop } of stretches.maintenance) pen.hatch(start, stop, "hatch");
    },
    over(pen) {
      pen.bars(bars.map(({ start, stop, point }) => [start, stop, point.value]));
      for (const { start, stop } of stretches.corrections) pen.underline(start, stop, "corrected");
      pen.levels(limits.map((limit) => [limit, quantity.exact(limit)]));
      for (const { shape, tone, place, on } of marks) {
        let last = -Infinity;
        for (const { at } of points.filter(on)) {
          if (at - last < NEAR_PX * pen.secondsAPixel) continue;
          pen.mark(shape, tone, at, place);
          last = at;
        }
      }
      for (const { start } of stretches.events) pen.mark("warning", "warning", start, "top");
      for (const dip of history.dips) pen.mark("dip", "text", seconds(dip.time), dip.value);
    },
    tip(index, time, secondsAPixel) {
      const near = NEAR_PX * secondsAPixel;
      const point = bars.find(({ start, stop }) => start <= time && time < stop)?.point ?? points[index];
      const besidePoint = point?.time && Math.abs(seconds(point.time) - time) < near / 2;
      const gap = !besidePoint && stretches.gaps.find(({ start, stop }) => start < time && time < stop);
      const dips = history.dips.filter((dip) => Math.abs(seconds(dip.time) - time) < near);
      return [
        ...(gap ? gapLines(gap) : point?.time ? pointLines(point, history, quantity) : []),
        ...expected.filter(({ at, low }) => !gap && low != null && Math.abs(at - point?.at) <= history.step_s / 2).slice(0, 1)
          .map(({ low, high }) => `${t("expected")} ${quantity.reading(low)} – ${quantity.reading(high)}`),
        ...noteLines(stretches, quantity, ({ start, stop }) => start - near < time && time < stop + near),
        ...dips.map((dip) => [icon("dip"), `${t("dip")} ${quantity.withUnit(quantity.reading(dip.value))} ${dip.note}`]),
      ];
    },
  });

  const drawn = history.points.some((point) => point.count);
  return [
    drawn && keyEntry(isSum ? "bar" : "line", thinned ? t(isSum ? "totalOf" : "meanOf", { step: span(history.step_s) }) : t("readings")),
    thinned && !isSum && keyEntry("band", t("extremes")),
    expected.some(({ low }) => low != null) && keyEntry("expected", t("expected")),
    stretches.events.length > 0 && keyEntry("event", t("event")),
    limits.length > 0 && keyEntry("limit", t("limit")),
    marks.map(({ shape, word }) => keyEntry(icon(shape), t(word))),
    history.dips.length > 0 && keyEntry(icon("dip"), t("dip")),
    stretches.corrections.length > 0 && keyEntry("corrected", t("corrected")),
    stretches.maintenance.length > 0 && keyEntry("hatched", t("maintenance")),
    stretches.gaps.length > 0 && keyEntry("gap", t("gap")),
    channel.is_depth && keyEntry(null, t("depthAxis")),
  ];
}

/** The answer's periods in seconds. An instrument's own maintenance has no period, only readings that are marked. */
function stretchesOf(history, points) {
  const timed = (list) => list.map((each) => ({ ...each, start: seconds(each.start ?? history.start), stop: seconds(each.stop ?? history.stop) }));
  const entered = timed(history.maintenance);
  const own = [];
  points.forEach((point, index) => {
    if (!marked("maintenance")(point) || point.count) return;
    const [start, stop] = [seconds(point.start), seconds(point.stop)];
    if (entered.some((period) => period.start < stop && period.stop > start)) return;
    if (own.at(-1)?.index === index - 1) Object.assign(own.at(-1), { stop, index });
    else own.push({ start, stop, index });
  });
  return {
    gaps: timed(history.gaps),
    maintenance: [...entered, ...own],
    rejections: timed(history.rejections),
    corrections: timed(history.corrections),
    events: timed(history.events),
  };
}

/** The expected band's unbroken stretches. */
function runsOf(expected) {
  const runs = [[]];
  for (const each of expected) each.low == null ? runs.push([]) : runs.at(-1).push(each);
  return runs.filter((run) => run.length);
}

/** A bar covers its interval. Where totals come further apart than the intervals, it covers the time since the last. */
export function barsOf(history) {
  const starts = history.points.map((point) => seconds(point.start));
  const pace = Math.min(DAY_S, ...starts.slice(1).map((start, index) => start - starts[index]));
  const sparse = starts.length > 1 && pace > 1.5 * history.step_s;
  const bars = history.points.map((point) => {
    const [start, stop] = [seconds(point.start), seconds(point.stop)];
    if (marked("whole_day")(point) && history.step_s < DAY_S) return { start, stop: start + DAY_S, point };
    if (!sparse) return { start, stop, point };
    return seconds(point.time) === start ? { start, stop: start + pace, point } : { start: stop - pace, stop, point };
  });
  return bars.filter(({ point }) => point.value != null);
}

// A hairline around the band keeps a peak in sight when it is narrower than a pixel.
const edge = () => ({ stroke: colour("edge"), width: 0.75 });

export const steps = () => ({ paths: uPlot.paths.stepped({ align: 1 }) });

export function line(points, tone = "accent") {
  const alone = (at) => points[at].value != null && points[at - 1]?.value == null && points[at + 1]?.value == null;
  const dotted = [...points.keys()].filter((at) => points.length <= FEW_POINTS || alone(at));
  return {
    stroke: colour(tone),
    width: 1.75,
    points: { show: false, filter: () => (dotted.length ? dotted : null), size: 5, fill: colour(tone) },
  };
}

const gapLines = (gap) => [h("span.quiet", null, between(gap.start, gap.stop)), h("b", null, t("gap"))];

/** A point that stands for more than one instant says which interval it covers, and what kind of figure it is. */
function pointLines(point, history, quantity) {
  const isSum = history.aggregate === "sum";
  const several = point.count + point.undetected > 1;
  const covers = several || history.hourly || (isSum && history.step_s >= DAY_S);
  const when = covers ? between(seconds(point.start), seconds(point.stop)) : moment(seconds(point.time), history.step_s < 60);
  const isMean = point.count > 1 && !isSum;
  const figure = `${!several && marked(">")(point) ? ">" : ""}${isMean ? quantity.rounded(point.value) : quantity.reading(point.value)}`;
  const limit = point.detection_limit == null ? t("ND") : `<${quantity.exact(point.detection_limit)}`;
  const remarks = [...point.flags.filter((flag) => flag > 2).map((flag) => `flag${flag}`), ...point.marks];
  return [
    h("span.quiet", null, when),
    point.count > 0 && [h("b", null, quantity.withUnit(figure)), point.count > 1 && ` ${t(isSum ? "totalOfCount" : "meanOfCount", point)}`],
    isMean && `${quantity.reading(point.low)} – ${quantity.reading(point.high)}`,
    point.undetected > 0 && [h("b", null, limit), several && ` × ${point.undetected}`],
    remarks.filter((word) => word !== "ND").map((word) => t(word)).join(t("comma")),
  ];
}

function noteLines({ maintenance, rejections, corrections, events }, quantity, isNear) {
  const signed = (amount) => `${amount > 0 ? "+" : ""}${quantity.withUnit(quantity.reading(amount))}`;
  const amounts = ({ offset, drift }) => (drift ? t("drifting", { from: signed(offset), to: signed(offset + drift) }) : signed(offset));
  const lines = (list, shape, title) => list.filter(isNear).map((each) => [icon(shape), [title(each), each.note].filter(Boolean).join(t("colon"))]);
  return [
    ...lines(maintenance.filter((each) => "note" in each), "maintenance", () => t("maintenance")),
    ...lines(events, "warning", (each) => `${t(`event.${each.kind}`)}${each.normal ? `${t("comma")}${t("calledNormal")}` : ""}`),
    ...lines(rejections, "rejected", () => t("rejected")),
    ...lines(corrections, "correction", (each) => `${t("corrected")} ${amounts(each)}`),
  ];
}
