// What the history chart and the forecast fan share: uPlot in the page's colours, with a tip and axes in station time.

import { fill, h } from "./dom.js";
import { colour, pen } from "./pen.js";
import { DAY_S, HOUR_S, fromWallClock, wallClock } from "./times.js";
import { language } from "./words.js";

const FONT = "12px system-ui, sans-serif";
const MONTH_S = 30.4 * DAY_S;
const TICK_STEPS_S = [
  ...[10, 30, 60, 120, 300, 600, 900, 1800],
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR_S),
  ...[1, 2, 4, 7, 14].map((days) => days * DAY_S),
  ...[1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 2400].map((months) => months * MONTH_S),
];

/** A chart that follows its frame's width, with a tip that shows what is under the pointer. */
export class Plot {
  element = h("div.plot", { role: "img" });
  #tip = h("div.tip", { hidden: "" });
  #chart = null;
  #dragging = false;
  #marked = null;

  constructor() {
    new ResizeObserver(() => this.#chart?.setSize(this.#size())).observe(this.element);
    // A finger has no hover: the tip follows it while it slides, and stays until it touches something else.
    for (const kind of ["pointerdown", "pointermove"]) {
      this.element.addEventListener(kind, (event) => event.pointerType === "touch" && this.#pointAt(event));
    }
    addEventListener("pointerdown", (event) => {
      if (this.element.contains(event.target)) this.#dragging = event.pointerType !== "touch";
      else this.#chart?.setCursor({ left: -10, top: -10 });
    });
    for (const kind of ["pointerup", "pointercancel", "blur"]) addEventListener(kind, () => (this.#dragging = false));
  }

  clear(reason) {
    this.#chart?.destroy();
    this.#chart = null;
    this.#tip.hidden = true;
    this.element.setAttribute("aria-label", reason);
    fill(this.element, reason && h("p.empty", null, reason));
  }

  /** Drawing anew would drop the stretch that is being selected. */
  get dragging() {
    return this.#dragging;
  }

  /** Shades a stretch, which stays when the chart is drawn anew. */
  mark(stretch) {
    this.#marked = stretch;
    this.#chart?.setSelect({ left: 0, width: 0 }, false);
    this.#chart?.redraw();
  }

  /** Charts that give the same name as `together` point at the same time. */
  draw({ label, data, series, bands, period, range, downward, under, over, tip, select, axisWidth, together }) {
    const pointedAt = !this.#tip.hidden && { left: this.#chart.cursor.left, top: this.#chart.cursor.top };
    this.clear("");
    this.element.setAttribute("aria-label", label);
    const axis = { stroke: colour("quiet"), font: FONT, ticks: { show: false }, grid: { stroke: colour("grid"), width: 1 } };
    const options = {
      ...this.#size(),
      padding: [8, 20, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: Boolean(select), setScale: false, dist: 8 }, ...(together && { sync: { key: together, filters: { pub: (event) => event === "mousemove" } } }) },
      scales: { x: { time: false, range: () => period }, y: { range: () => range, dir: downward ? -1 : 1 } },
      axes: [
        { ...axis, size: 28, space: 62, incrs: TICK_STEPS_S, splits: timeTicks, values: timeLabels },
        { ...axis, space: 40, values: valueLabels, size: (_, labels) => axisWidth ?? 12 + 7 * Math.max(2, ...(labels ?? []).map((each) => each.length)) },
      ],
      series: [{}, ...series.map((each) => ({ points: { show: false }, ...each }))],
      bands,
      hooks: {
        ready: [(chart) => pointedAt && chart.setCursor(pointedAt)],
        drawClear: [(chart) => under(pen(chart)), (chart) => this.#marked && pen(chart).shade(...this.#marked, "band")],
        draw: [(chart) => over(pen(chart))],
        setCursor: [(chart) => this.#showTip(chart, tip)],
        setSelect: [(chart) => select(...[0, chart.select.width].map((x) => chart.posToVal(chart.select.left + x, "x")))],
      },
    };
    this.#chart = new uPlot(options, data, this.element);
    this.#chart.over.append(this.#tip);
  }

  #pointAt({ clientX, clientY }) {
    const box = this.#chart?.over.getBoundingClientRect();
    if (box) this.#chart.setCursor({ left: Math.max(0, Math.min(clientX - box.left, box.width)), top: clientY - box.top });
  }

  #size() {
    return { width: this.element.clientWidth, height: this.element.clientHeight };
  }

  #showTip(chart, tip) {
    const { left, idx } = chart.cursor;
    const secondsAPixel = (chart.scales.x.max - chart.scales.x.min) / chart.over.clientWidth;
    const lines = left < 0 ? [] : tip(idx, chart.posToVal(left, "x"), secondsAPixel).filter(Boolean);
    this.#tip.hidden = !lines.length;
    if (!lines.length) return;
    fill(this.#tip, lines.map((line) => h("div", null, line)));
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

/** The limits that can be drawn with these values. One that lies far from them would flatten them. */
export function within(limits, values) {
  const [low, high] = roomFor(values);
  return limits.filter((limit) => 2 * low - high <= limit && limit <= 2 * high - low);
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
  return ticks.map((tick) => (decimals == null ? tick.toPrecision(4) : tick.toFixed(decimals)).replace(/^-/, "−"));
}
