// What is drawn under and over a chart's lines: stretches of time, bars, limits and marks.

import { SHAPES } from "./dom.js";

const LABEL_HEIGHT = 15;
const LANE = 7; // from the plot's edge to the middle of a row of marks

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Draws in times and values, clipped to the plot. */
export function pen(chart) {
  const { ctx, bbox } = chart;
  const px = uPlot.pxRatio;
  const [right, bottom] = [bbox.left + bbox.width, bbox.top + bbox.height];
  const x = (time) => Math.max(bbox.left, Math.min(chart.valToPos(time, "x", true), right));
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
  /** However short the stretch, it is wide enough to see, also at the plot's edges. */
  const during = (start, stop, draw) => {
    const width = Math.max(x(stop) - x(start), 2 * px);
    const left = Math.min(x(start), right - width);
    clipped(left, width, () => draw(left, width));
  };

  return {
    secondsAPixel: ((chart.scales.x.max - chart.scales.x.min) / bbox.width) * px,

    shade(start, stop, name) {
      during(start, stop, (left, width) => {
        ctx.fillStyle = colour(name);
        ctx.fillRect(left, bbox.top, width, bbox.height);
      });
    },

    hatch(start, stop, name) {
      during(start, stop, (left, width) => {
        for (let at = left - bbox.height - (left % (7 * px)); at < left + width; at += 7 * px) {
          ctx.moveTo(at, bottom);
          ctx.lineTo(at + bbox.height, bbox.top);
        }
        Object.assign(ctx, { strokeStyle: colour(name), lineWidth: 1.5 * px });
        ctx.stroke();
      });
    },

    /** Each run is a list of times with a low and a high value, and is filled between those. */
    ribbon(runs, name) {
      clipped(bbox.left, bbox.width, () => {
        for (const run of runs) {
          ctx.moveTo(x(run[0].at), y(run[0].low));
          for (const { at, high } of run) ctx.lineTo(x(at), y(high));
          for (const { at, low } of [...run].reverse()) ctx.lineTo(x(at), y(low));
        }
        ctx.fillStyle = colour(name);
        ctx.fill();
      });
    },

    /** A strip along the bottom. */
    underline(start, stop, name) {
      during(start, stop, (left, width) => {
        ctx.fillStyle = colour(name);
        ctx.fillRect(left, bottom - 4 * px, width, 4 * px);
      });
    },

    /** Each is a start, a stop and a value. */
    bars(bars, name = "accent") {
      clipped(bbox.left, bbox.width, () => {
        ctx.fillStyle = colour(name);
        for (const [start, stop, value] of bars) {
          const width = Math.max(0.9 * (x(stop) - x(start)), 1.5 * px);
          ctx.fillRect(Math.min((x(start) + x(stop) - width) / 2, right - width), y(0), width, y(value) - y(0));
        }
      });
    },

    /** Dashed lines, each a value and its label. Labels that would touch move apart, in the order of their lines. */
    levels(levels) {
      const lines = levels.map(([value, text]) => ({ at: y(value), text })).sort((a, b) => a.at - b.at);
      const places = spread(lines.map(({ at }) => at), LABEL_HEIGHT * px, bbox.top, bottom);
      clipped(bbox.left, bbox.width, () => {
        Object.assign(ctx, { font: `600 ${12 * px}px system-ui, sans-serif`, textAlign: "left", textBaseline: "middle" });
        const labelsEnd = bbox.left + 6 * px + Math.max(0, ...lines.map(({ text }) => ctx.measureText(text).width));
        Object.assign(ctx, { strokeStyle: colour("critical"), lineWidth: 1.5 * px });
        ctx.setLineDash([6 * px, 4 * px]);
        lines.forEach(({ at }, index) => {
          ctx.moveTo(labelsEnd + 4 * px, places[index]);
          ctx.lineTo(labelsEnd + 20 * px, at);
          ctx.lineTo(right, at);
        });
        ctx.stroke();
        ctx.setLineDash([]);
        Object.assign(ctx, { fillStyle: colour("critical"), strokeStyle: colour("card"), lineWidth: 4 * px, lineJoin: "round" });
        lines.forEach(({ text }, index) => {
          ctx.strokeText(text, bbox.left + 6 * px, places[index]);
          ctx.fillText(text, bbox.left + 6 * px, places[index]);
        });
      });
    },

    /** `place` is a value, or "top" or "bottom" for a row along that edge. */
    mark(shape, name, time, place) {
      const size = 0.8 * px;
      const lane = { top: bbox.top + LANE * px, bottom: bottom - (LANE + 3) * px }[place];
      ctx.save();
      ctx.translate(x(time) - 8 * size, (lane ?? y(place)) - 8 * size);
      ctx.scale(size, size);
      ctx.setLineDash([]);
      Object.assign(ctx, { strokeStyle: colour(name), fillStyle: colour("card"), lineWidth: 2, lineJoin: "round" });
      const outline = new Path2D(SHAPES[shape]);
      ctx.fill(place === "top" ? new Path2D(SHAPES.good) : outline); // a disc hides the marks beneath
      ctx.stroke(outline);
      ctx.restore();
    },
  };
}

/** Places near the wanted ones, which are in order: at least `height` apart, and between the two ends. */
export function spread(wanted, height, first, last) {
  const pushed = (places, from, way) => places.map((place) => (from = way * Math.max(way * place, way * from + height)));
  const down = (places) => pushed(places, first - height / 2, 1);
  const up = (places) => pushed([...places].reverse(), last + height / 2, -1).reverse();
  const [low, high] = [up(down(wanted)), down(up(wanted))];
  return low.map((place, index) => (place + high[index]) / 2);
}
