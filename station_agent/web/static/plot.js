// What the history chart and the forecast fan share: uPlot in the page's colours, and marks drawn over it.

import { SHAPES, fill, h } from "./dom.js";
import { DAY_S, HOUR_S, fromWallClock, number, wallClock } from "./format.js";
import { language } from "./words.js";

const FONT = "12px system-ui, sans-serif";
const MONTH_S = 30.4 * DAY_S;
const TICK_STEPS_S = [
  ...[10, 30, 60, 120, 300, 600, 900, 1800],
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR_S),
  ...[1, 2, 4, 7, 14].map((days) => days * DAY_S),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 2400].map((months) => months * MONTH_S),
];

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** A chart that follows its frame's width, with a tip that shows what is under the pointer. */
export class Plot {
  element = h("div.plot", { role: "img" });
  #tip = h("div.tip", { hidden: "" });
  #chart = null;

  constructor() {
    new ResizeObserver(() => this.#chart?.setSize(this.#size())).observe(this.element);
  }

  clear(reason) {
    this.#chart?.destroy();
    this.#chart = null;
    this.#tip.hidden = true;
    this.element.setAttribute("aria-label", reason);
    fill(this.element, reason && h("p.empty", null, reason));
  }

  get inUse() {
    return !this.#tip.hidden;
  }

  draw({ label, data, series, bands, period, range, downward, under, over, tip, select }) {
    this.clear("");
    this.element.setAttribute("aria-label", label);
    const axis = { stroke: colour("quiet"), font: FONT, ticks: { show: false }, grid: { stroke: colour("grid"), width: 1 } };
    const options = {
      ...this.#size(),
      padding: [8, 20, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: Boolean(select), setScale: false, dist: 8 } },
      scales: { x: { time: false, range: period }, y: { range, dir: downward ? -1 : 1 } },
      axes: [
        { ...axis, size: 28, space: 62, incrs: TICK_STEPS_S, splits: timeTicks, values: timeLabels },
        { ...axis, space: 40, values: valueLabels, size: (_, labels) => 12 + 7 * Math.max(2, ...(labels ?? []).map((each) => each.length)) },
      ],
      series: [{}, ...series.map((each) => ({ points: { show: false }, ...each }))],
      bands,
      hooks: {
        drawClear: [(chart) => under(pen(chart))],
        draw: [(chart) => over(pen(chart))],
        setCursor: [(chart) => this.#showTip(chart, tip)],
        setSelect: [(chart) => select(...[0, chart.select.width].map((x) => chart.posToVal(chart.select.left + x, "x")))],
      },
    };
    this.#chart = new uPlot(options, data, this.element);
    this.#chart.over.append(this.#tip);
  }

  #size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  #showTip(chart, tip) {
    const { left, idx } = chart.cursor;
    const secondsAPixel = (chart.scales.x.max - chart.scales.x.min) / chart.over.clientWidth;
    const lines = left >= 0 && idx != null && tip(idx, chart.posToVal(left, "x"), secondsAPixel);
    this.#tip.hidden = !lines;
    if (!lines) return;
    fill(this.#tip, lines.map((line) => line && h("div", null, line)));
    const width = this.#tip.offsetWidth;
    const beside = left > chart.over.clientWidth / 2 ? left - width - 12 : left + 12;
    this.#tip.style.left = `${Math.max(0, Math.min(beside, chart.over.clientWidth - width))}px`;
  }
}

/** From the lowest value to the highest, with room around them. */
export function roomFor(values) {
  const known = values.filter((value) => value != null);
  if (!known.length) return [0, 1];
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const margin = (high - low) * 0.12 || Math.abs(high) * 0.01 || 1;
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

/** One entry of a chart's key. The sample is an icon, or the name of a swatch in the style sheet. */
export function keyEntry(sample, text) {
  return h("li", null, typeof sample === "string" ? h(`i.swatch.${sample}`) : sample, text);
}

function timeTicks(_chart, _axis, start, stop, step) {
  const months = Math.round(step / MONTH_S);
  const first = wallClock(start);
  const wallMs = months
    ? (at) => Date.UTC(2000, (Math.floor(((first.getUTCFullYear() - 2000) * 12 + first.getUTCMonth()) / months) + at) * months)
    : (at) => (Math.floor(first / 1000 / step) + at) * step * 1000;
  const ticks = Array.from({ length: (stop - start) / step + 3 }, (_, at) => fromWallClock(wallMs(at)));
  return [...new Set(ticks)].filter((tick) => tick >= start && tick <= stop);
}

function timeLabels(_chart, ticks, _axis, _space, step) {
  return ticks.map((tick) => {
    const date = wallClock(tick);
    const named = (fields) => date.toLocaleDateString(language === "zh" ? "zh-CN" : "en-GB", { timeZone: "UTC", ...fields });
    if (step >= MONTH_S) return named(date.getUTCMonth() ? { month: "short" } : { year: "numeric" });
    if (date % (DAY_S * 1000) === 0) return named({ month: "short", day: "numeric" });
    return date.toISOString().slice(11, step < 60 ? 19 : 16);
  });
}

function valueLabels(_chart, ticks, _axis, _space, step) {
  const decimals = [...Array(13).keys()].find((count) => Number(step.toFixed(count)) === step);
  return ticks.map((tick) => (decimals == null ? number(tick) : tick.toFixed(decimals).replace("-", "−")));
}

/** Draws in times and values, clipped to the plot. */
function pen(chart) {
  const { ctx, bbox } = chart;
  const px = uPlot.pxRatio;
  const x = (time) => chart.valToPos(time, "x", true);
  const y = (value) => chart.valToPos(value, "y", true);
  const clipped = (left, width, draw) => {
    ctx.save();
    ctx.beginPath();
    ctx.rect(left, bbox.top, width, bbox.height);
    ctx.clip();
    ctx.beginPath();
    ctx.setLineDash([]);
    draw();
    ctx.restore();
  };
  const within = (start, stop, draw) => {
    const left = Math.max(x(start), bbox.left);
    const width = Math.max(Math.min(x(stop), bbox.left + bbox.width) - left, 2 * px);
    clipped(left, width, () => draw(left, width));
  };

  return {
    secondsAPixel: ((chart.scales.x.max - chart.scales.x.min) / bbox.width) * px,

    shade(start, stop, name) {
      within(start, stop, (left, width) => {
        ctx.fillStyle = colour(name);
        ctx.fillRect(left, bbox.top, width, bbox.height);
      });
    },

    hatch(start, stop) {
      within(start, stop, (left, width) => {
        for (let at = left - bbox.height - (left % (7 * px)); at < left + width; at += 7 * px) {
          ctx.moveTo(at, bbox.top + bbox.height);
          ctx.lineTo(at + bbox.height, bbox.top);
        }
        Object.assign(ctx, { strokeStyle: colour("hatch"), lineWidth: 1.5 * px });
        ctx.stroke();
      });
    },

    level(value, text) {
      clipped(bbox.left, bbox.width, () => {
        Object.assign(ctx, { strokeStyle: colour("critical"), lineWidth: 1.5 * px });
        ctx.setLineDash([6 * px, 4 * px]);
        ctx.moveTo(bbox.left, y(value));
        ctx.lineTo(bbox.left + bbox.width, y(value));
        ctx.stroke();
        ctx.setLineDash([]);
        const place = [text, bbox.left + 6 * px, y(value) + (y(value) > bbox.top + bbox.height - 20 * px ? -9 : 11) * px];
        Object.assign(ctx, { font: `600 ${12 * px}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle" });
        Object.assign(ctx, { fillStyle: colour("critical"), strokeStyle: colour("card"), lineWidth: 4 * px, lineJoin: "round" });
        ctx.strokeText(...place);
        ctx.fillText(...place);
      });
    },

    /** Without a value, the mark stands in a lane along the top. */
    mark(shape, name, time, value) {
      const size = 0.8 * px;
      ctx.save();
      ctx.translate(x(time) - 8 * size, (value == null ? bbox.top + 6 * px : y(value)) - 8 * size);
      ctx.scale(size, size);
      ctx.setLineDash([]);
      Object.assign(ctx, { strokeStyle: colour(name), fillStyle: colour("card"), lineWidth: 2, lineJoin: "round" });
      const outline = new Path2D(SHAPES[shape]);
      ctx.fill(value == null ? new Path2D(SHAPES.good) : outline); // a disc hides the marks beneath
      ctx.stroke(outline);
      ctx.restore();
    },
  };
}
