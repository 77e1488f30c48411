// Several series over one period. Those that share a unit share a panel, so no axis is ever read in the wrong unit.

import { fill, h } from "./dom.js";
import { barsOf, broken, line, steps } from "./history-chart.js";
import { Quantity } from "./numbers.js";
import { colour } from "./pen.js";
import { Plot, roomFor } from "./plot.js";
import { between, moment, seconds, span } from "./times.js";
import { t } from "./words.js";

const TONES = 10; // in office.css. After them the colours repeat, dashed
const AXIS_PX = 64; // the same in every panel, so that their times line up
const MOST_BANDS = 3; // more would hide each other
const NEAR_PX = 8;

export const toneOf = (at) => `series-${at % TONES}${at < TONES ? "" : ".dashed"}`;

export class Panels {
  element = h("div.panels");
  #plots = [];
  #select;

  constructor(select) {
    this.#select = select;
  }

  get dragging() {
    return this.#plots.some((plot) => plot.dragging);
  }

  /** Returns the period, or null if there is nothing to draw. */
  draw(series, asChange) {
    const panels = new Map();
    for (const each of series.map((each) => prepared(each, asChange))) panels.set(each.panel, [...(panels.get(each.panel) ?? []), each]);
    for (const plot of this.#plots.slice(panels.size)) plot.clear("");
    fill(this.element, [...panels.values()].map((members, at) => [h("h3", null, titleOf(members)), (this.#plots[at] ??= new Plot()).element]));
    this.element.dataset.panels = panels.size;
    if (!series.length) return null;
    const period = [Math.min(...series.map(({ history }) => seconds(history.start))), Math.max(...series.map(({ history }) => seconds(history.stop)))];
    [...panels.values()].forEach((members, at) => drawPanel(this.#plots[at], members, period, this.#select));
    return period;
  }
}

/** The series with the key of its panel, and its points as they are drawn. As a change, a depth turns into a rise. */
function prepared(series, asChange) {
  const { channel, history } = series;
  const quantity = Quantity.of(channel, history.decimals);
  const isSum = history.aggregate === "sum";
  const points = broken(history);
  const changes = asChange && !isSum;
  const first = points.find((point) => point.value != null)?.value;
  const drawn = (value) => (value == null ? null : changes ? (value - first) * (channel.is_depth ? -1 : 1) : value);
  const kind = isSum ? t("totalOf", { step: span(history.step_s) }) : changes ? t("changeSince") : channel.is_depth && t("depthAxis");
  const [tone, dashed] = series.tone.split(".");
  const panel = [quantity.symbol || channel.label, kind].filter(Boolean).join(" · ");
  return { ...series, quantity, isSum, points, changes, drawn, panel, kind, colourName: tone, dashed, downward: channel.is_depth && !changes };
}

function titleOf(members) {
  const labels = [...new Set(members.map(({ channel }) => channel.label))];
  const [{ quantity, kind }] = members;
  const what = `${labels.slice(0, 3).join(t("comma"))}${labels.length > 3 ? " …" : ""}${quantity.symbol && ` (${quantity.symbol})`}`;
  const turned = members.some(({ changes, channel }) => changes && channel.is_depth) && t("turnedOver");
  return [what, [kind, turned].map((text) => text && h("span.quiet", null, ` · ${text}`))];
}

function drawPanel(plot, members, period, select) {
  const [{ isSum, downward }] = members;
  const banded = !isSum && members.length <= MOST_BANDS;
  const columns = banded ? ["high", "low", "value"] : ["value"];
  // uPlot's series share one time axis. It draws across undefined, and breaks a line at null.
  const data = uPlot.join(members.map(({ points, drawn }) => [points.map(({ at }) => at), ...columns.map((key) => points.map((point) => drawn(point[key])))]));
  const places = new Map(data[0].map((time, at) => [time, at]));
  const extremes = data.slice(1).flatMap((values) => {
    const known = values.filter((value) => value != null);
    return known.length ? [Math.min(...known), Math.max(...known)] : [];
  });
  const styled = ({ points, colourName, dashed, channel }) => {
    const own = line(points, colourName);
    const dotted = own.points.filter()?.map((at) => places.get(points[at].at)) ?? null;
    const edge = { stroke: `${colour(colourName)}55`, width: 0.75 };
    const styles = [...(banded ? [edge, edge] : []), { ...own, dash: dashed && [8, 5], points: { ...own.points, filter: () => dotted } }];
    return styles.map((style) => ({ ...style, show: !isSum, ...(channel.held && steps()) }));
  };
  plot.draw({
    label: members.map((each) => each.title).join(t("comma")),
    data,
    series: members.flatMap(styled),
    bands: banded ? members.map(({ colourName }, at) => ({ series: [3 * at + 1, 3 * at + 2], fill: `${colour(colourName)}22` })) : [],
    period,
    range: roomFor(isSum ? [0, ...extremes] : extremes),
    downward,
    select,
    axisWidth: AXIS_PX,
    together: "compare",
    under(pen) {
      // Without a bar, no rain and no data would look alike.
      for (const { history } of isSum || members.length === 1 ? members : []) for (const gap of history.gaps) pen.shade(seconds(gap.start), seconds(gap.stop), "gap");
    },
    over(pen) {
      if (!isSum) return;
      members.forEach(({ history, colourName }, at) => {
        const share = ({ start, stop, point }) => [...[at, at + 1].map((place) => start + ((stop - start) * place) / members.length), point.value];
        pen.bars(barsOf(history).map(share), colourName);
      });
    },
    tip: (_, time, secondsAPixel) => [h("span.quiet", null, moment(time)), ...members.map((each) => tipLine(each, time, NEAR_PX * secondsAPixel))],
  });
}

/** A series gives a figure only where it has one: a reading from before a gap is not carried into it. */
function tipLine({ history, quantity, title, tone, changes, drawn, isSum }, time, nearS) {
  const distance = (point) => Math.max(0, seconds(point.start) - time, time - seconds(point.stop));
  const nearest = history.points.reduce((best, point) => (!best || distance(point) < distance(best) ? point : best), null);
  const inGap = history.gaps.some((gap) => seconds(gap.start) < time && time < seconds(gap.stop));
  const outside = !nearest || time < seconds(history.points[0].start) || time > seconds(history.points.at(-1).stop);
  const point = nearest && (distance(nearest) <= nearS || !(inGap || outside)) ? nearest : null;
  const key = [h(`i.swatch.series.${tone}`), title, " "];
  if (!point?.count) return [key, h("span.quiet", null, t(point?.undetected ? "ND" : "gap"))];
  const figure = quantity.withUnit(point.count > 1 && !isSum ? quantity.rounded(point.value) : quantity.reading(point.value));
  const when = point.count > 1 ? `${t(isSum ? "total" : "mean")} ${between(seconds(point.start), seconds(point.stop))}` : moment(seconds(point.time));
  const moved = changes && ` (${drawn(point.value) > 0 ? "+" : ""}${quantity.rounded(drawn(point.value))})`;
  return [key, h("b", null, figure), moved, " ", h("small.quiet.whole", null, when)];
}
