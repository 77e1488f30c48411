// Numbers for reading: with the sensor's decimals, and never rounded onto or across a limit.

import { t } from "./words.js";

const MOST_DECIMALS = 12;
const SAME_WITHIN = 1e-7; // of a limit: a 32-bit register holds 0.2 as 0.20000000298

/** How one quantity is written. `decimals` are those that its sensor reports, if they are known. */
export class Quantity {
  #symbol;
  #decimals;
  #limits;

  constructor(symbol, decimals = null, limits = []) {
    this.#symbol = (symbol ?? "").replace(/ as (.+)$/, (_, basis) => t("basis", { basis }));
    this.#decimals = decimals;
    this.#limits = limits;
  }

  static of(channel, decimals, limits = channel.limits) {
    return new Quantity(channel.symbol, decimals, [...levels(limits), ...channel.class_limits]);
  }

  get symbol() {
    return this.#symbol;
  }

  /** A mean or a forecast. */
  rounded(value) {
    if (value == null) return "–";
    const most = usefulDecimals(value);
    return this.#written(value, Math.min(this.#decimals ?? ownDecimals(Number(value.toFixed(most))), most));
  }

  /** A reading or a total, which keeps its own digits unless a correction or a formula has made them endless. */
  reading(value) {
    if (value == null || ownDecimals(value) > usefulDecimals(value)) return this.rounded(value);
    return this.#written(value, Math.max(ownDecimals(value), Math.min(this.#decimals ?? 0, usefulDecimals(value))));
  }

  withUnit(text) {
    return `${text} ${this.#symbol}`.trim();
  }

  /** A limit, just as it was configured. */
  exact(value) {
    return this.withUnit(withMinus(String(Number(value.toPrecision(12)))));
  }

  #written(value, decimals) {
    return withMinus(onItsSide(value, decimals, this.#limits));
  }
}

/** The distinct values in a list of rules' `below` and `above`. */
export const levels = (limits) => [...new Set(limits.flatMap(({ below, above }) => [below, above]))].filter((each) => each != null);

export const percent = (share, limits = []) => `${onItsSide(100 * share, 0, limits.map((limit) => 100 * limit))}%`;

/** A forecast is never certain. A chance just short of one half, or of a rule's own, does not read as reaching it. */
export function chance(share, ruleShare) {
  if (share < 0.01 || share > 0.99) return share < 0.01 ? "<1%" : ">99%";
  return percent(share, [0.5, ruleShare].filter((limit) => limit > share));
}

export const megabytes = (size) => (size < 1000 ? `${size} MB` : `${(size / 1000).toFixed(1)} GB`);

/** With the fewest further decimals that leave the value on its own side of every limit. */
function onItsSide(value, decimals, limits) {
  const side = (number, limit) => (Math.abs(number - limit) <= SAME_WITHIN * Math.abs(limit) ? 0 : Math.sign(number - limit));
  const misleads = (text) => limits.some((limit) => side(Number(text), limit) !== side(value, limit));
  while (decimals < MOST_DECIMALS && misleads(value.toFixed(decimals))) decimals++;
  return value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "");
}

/** Millimetres for a level, and four digits for a trace. */
function usefulDecimals(value) {
  const size = Math.abs(value);
  if (size > 0 && size < 1) return Math.min(3 - Math.floor(Math.log10(size)), MOST_DECIMALS);
  return size < 10_000 ? 3 : 1;
}

/** Digits past the seventh are the noise of a 32-bit register, unless they are whole. */
function ownDecimals(value) {
  const [digits, exponent] = value.toExponential(6).split("e");
  return Math.max(0, digits.replace(/0+$/, "").split(".")[1].length - Number(exponent));
}

const withMinus = (text) => text.replace(/^-/, "−");
