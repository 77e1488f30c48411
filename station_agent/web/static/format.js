// Numbers and times for reading. Times are the station's, wherever the browser is and whatever its clock says.

import { t } from "./words.js";

export const HOUR_S = 3600;
export const DAY_S = 24 * HOUR_S;

let offsetAt = () => 0;

export function useZone({ timezone, utc_offset_s }) {
  offsetAt = () => utc_offset_s;
  if (!timezone) return;
  try {
    const names = new Intl.DateTimeFormat("en", { timeZone: timezone, timeZoneName: "longOffset" });
    offsetAt = (time) => {
      const [, sign, hours = 0, minutes = 0] = names.format(time * 1000).match(/GMT([+-])(\d\d):(\d\d)/) ?? [];
      return (sign === "-" ? -1 : 1) * (hours * HOUR_S + minutes * 60);
    };
  } catch {
    // The browser's list of zones is older than the station's. Today's offset will do.
  }
}

export const seconds = (iso) => Date.parse(iso) / 1000;

/** A date whose UTC fields read as the station's clock. */
export const wallClock = (time) => new Date((time + offsetAt(time)) * 1000);

/** The instant at which the station's clock reads like the UTC fields of `wallMs`. */
export function fromWallClock(wallMs) {
  const wall = wallMs / 1000;
  return wall - offsetAt(wall - offsetAt(wall));
}

export const day = (time) => wallClock(time).toISOString().slice(0, 10);

export function moment(time, withSeconds = false) {
  return wallClock(time).toISOString().slice(0, withSeconds ? 19 : 16).replace("T", " ");
}

export function span(lengthS) {
  const units = [["days", DAY_S], ["hours", HOUR_S], ["minutes", 60]];
  const [unit, size] = units.find(([, each]) => lengthS >= 2 * each || lengthS === each) ?? ["seconds", 1];
  return t(unit, { count: Math.round(lengthS / size) });
}

export const ago = (ageS) => (ageS < 10 ? t("justNow") : t("ago", { age: span(ageS) }));

/** Millimetres for a level, and four digits for a trace. */
export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return String(Number(size < 1 ? value.toPrecision(4) : value.toFixed(size < 10_000 ? 3 : 1))).replace("-", "−");
}

export const amount = (value, symbol) => `${number(value)} ${symbol ?? ""}`.trim();

export const percent = (share) => `${Math.round(100 * share)}%`;

/** A forecast is never certain. */
export const chance = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : percent(share));

export const megabytes = (size) => (size < 1000 ? `${size} MB` : `${(size / 1000).toFixed(1)} GB`);
