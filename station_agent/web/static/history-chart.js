// One answer of /api/history as a chart, with its key and its summary.

import { h, icon } from "./dom.js";
import { amount, moment, number, seconds, span } from "./format.js";
import { colour, keyEntry, roomFor } from "./plot.js";
import { t } from "./words.js";

// The gravest comes last, and so is drawn on top.
const FLAG_MARKS = [[9, "missing", "quiet"], [3, "suspect", "warning"], [4, "failed", "critical"]];
const NEAR_PX = 8;

/** The points in time order, with an empty one in each gap to break the line. */
export function broken(history) {
  const breaks = history.gaps.map((gap) => ({ at: (seconds(gap.start) + seconds(gap.stop)) / 2, value: null, flags: [], marks: [] }));
  return [...history.points.map((point) => ({ ...point, at: seconds(point.time) })), ...breaks].sort((a, b) => a.at - b.at);
}

export function drawHistory(plot, history, channel, select) {
  const points = broken(history);
  const period = [seconds(history.start), seconds(history.stop)];
  const column = (key) => points.map((point) => point[key] ?? null);
  const isSum = history.aggregate === "sum";
  const extremes = isSum ? [0, ...column("value")] : [...column("low"), ...column("high")];
  const values = [...extremes, ...history.dips.map((dip) => dip.value)];
  const limits = isSum && isThinned(history) ? [] : nearLimits(channel, values);
  const gaps = history.gaps.map((gap) => [seconds(gap.start), seconds(gap.stop)]);
  const serviced = [
    ...history.maintenance.map((each) => [seconds(each.start), each.stop ? seconds(each.stop) : period[1], each.note]),
    ...points.filter((point) => point.marks.includes("maintenance") && !point.count).map(({ at }) => [at - history.step_s / 2, at + history.step_s / 2]),
  ];

  plot.draw({
    label: `${channel.label}: ${moment(period[0])} – ${moment(period[1])}`,
    data: [column("at"), ...(isSum ? [] : [column("high"), column("low")]), column("value")],
    series: isSum ? [bars()] : [edge(), edge(), line(points)].map((each) => ({ ...each, ...(channel.held && steps()) })),
    bands: isSum ? [] : [{ series: [1, 2], fill: colour("band") }],
    period,
    range: roomFor([...values, ...limits]),
    downward: channel.is_depth,
    select,
    under(pen) {
      for (const gap of gaps) pen.shade(...gap, "gap");
      for (const each of serviced) pen.hatch(...each);
    },
    over(pen) {
      for (const limit of limits) pen.level(limit, amount(limit, channel.symbol));
      for (const [flag, ...mark] of FLAG_MARKS) {
        let last = -Infinity;
        for (const { at } of points.filter((point) => point.flags.includes(flag))) {
          if (at - last < NEAR_PX * pen.secondsAPixel) continue;
          pen.mark(...mark, at);
          last = at;
        }
      }
      for (const dip of history.dips) pen.mark("dip", "text", seconds(dip.time), dip.value);
    },
    tip(index, time, secondsAPixel) {
      const near = NEAR_PX * secondsAPixel;
      const gap = gaps.find(([start, stop]) => start + near / 2 < time && time < stop - near / 2);
      const notes = serviced.filter(([start, stop, note]) => note && start - near < time && time < stop + near);
      const dips = history.dips.filter((dip) => Math.abs(seconds(dip.time) - time) < near);
      return [
        ...(gap || !points[index].time ? gapLines(gap) : pointLines(points[index], history, channel)),
        ...notes.map(([, , note]) => [icon("maintenance"), note]),
        ...dips.map((dip) => [icon("dip"), `${t("dip")} ${amount(dip.value, channel.symbol)} ${dip.note}`]),
      ];
    },
  });

  const step = { step: span(history.step_s) };
  const thinned = isThinned(history);
  const flagged = FLAG_MARKS.filter(([flag]) => points.some((point) => point.flags.includes(flag)));
  return [
    keyEntry(isSum ? "bar" : "line", thinned ? t(isSum ? "totalOf" : "meanOf", step) : t("readings")),
    thinned && !isSum && keyEntry("band", t("extremes")),
    limits.length > 0 && keyEntry("limit", t("limit")),
    flagged.map(([flag, shape]) => keyEntry(icon(shape), t(`flag${flag}`))),
    history.dips.length > 0 && keyEntry(icon("dip"), t("dip")),
    serviced.length > 0 && keyEntry("hatched", t("maintenance")),
    gaps.length > 0 && keyEntry("gap", t("gap")),
    channel.is_depth && keyEntry(null, t("depthAxis")),
  ];
}

export function summary(history, channel) {
  const points = history.points.filter((point) => point.count);
  if (!points.length) return [];
  const sum = (of) => points.reduce((total, point) => total + of(point), 0);
  const count = sum((point) => point.count);
  const figures = {
    ...(history.aggregate === "sum"
      ? { total: sum((point) => point.value) }
      : { lowest: Math.min(...points.map((point) => point.low)), mean: sum((point) => point.value * point.count) / count }),
    [history.aggregate === "sum" ? "largest" : "highest"]: Math.max(...points.map((point) => point.high)),
  };
  const entry = (key, text) => h("div", null, h("dt", null, t(key)), h("dd", null, text));
  return [...Object.entries(figures).map(([key, value]) => entry(key, amount(value, channel.symbol))), entry("readings", count.toLocaleString("en"))];
}

const isThinned = (history) => history.points.some((point) => point.count > 1);

/** A limit far from the readings would flatten them, so it is left off. */
function nearLimits(channel, values) {
  const [low, high] = roomFor(values);
  const limits = channel.limits.flatMap(({ below, above }) => [below, above]);
  return [...new Set(limits)].filter((limit) => limit != null && 2 * low - high <= limit && limit <= 2 * high - low);
}

// A hairline around the band keeps a peak in sight when it is narrower than a pixel.
const edge = () => ({ stroke: colour("edge"), width: 0.75 });

const steps = () => ({ paths: uPlot.paths.stepped({ align: 1 }) });

const bars = () => ({ fill: colour("accent"), width: 0, paths: uPlot.paths.bars({ size: [0.9, 24, 1] }) });

function line(points) {
  const alone = (at) => points[at].value != null && points[at - 1]?.value == null && points[at + 1]?.value == null;
  const dotted = [...points.keys()].filter((at) => points.length <= 61 || alone(at));
  return {
    stroke: colour("accent"),
    width: 1.75,
    points: { show: false, filter: () => (dotted.length ? dotted : null), size: 5, fill: colour("accent") },
  };
}

const gapLines = (gap) => [gap && h("span.quiet", null, `${moment(gap[0])} – ${moment(gap[1])}`), h("b", null, t("gap"))];

function pointLines(point, history, channel) {
  const remarks = [...point.flags.filter((flag) => flag > 2).map((flag) => `flag${flag}`), ...point.marks];
  return [
    h("span.quiet", null, moment(point.at, history.step_s < 60)),
    point.value != null && h("b", null, amount(point.value, channel.symbol)),
    point.count > 1 && history.aggregate !== "sum" && `${number(point.low)} – ${number(point.high)}`,
    remarks.map((key) => t(key)).join(t("comma")),
  ];
}
