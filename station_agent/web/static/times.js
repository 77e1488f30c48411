// Times and durations for reading. They are the station's, wherever the browser is and whatever its clock says.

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
      const [, sign, hours = 0, minutes = 0, rest = 0] = names.format(time * 1000).match(/GMT([+-])(\d\d):(\d\d)(?::(\d\d))?/) ?? [];
      return (sign === "-" ? -1 : 1) * (hours * HOUR_S + minutes * 60 + Number(rest));
    };
  } catch {
    // The browser's list of zones is older than the station's. Today's offset will do.
  }
}

/** Before standard time, a zone's offset had seconds, which Date.parse refuses. */
export function seconds(iso) {
  const [, plain = iso, sign, rest = 0] = iso.match(/^(.+([+-])\d\d:\d\d):(\d\d)$/) ?? [];
  return Date.parse(plain) / 1000 - (sign === "-" ? -rest : rest);
}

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

/** From one time to another: as dates if both are midnights, and without saying a date twice. */
export function between(start, stop) {
  const [first, last] = [day(start), day(stop - 1)];
  if (day(start - 1) !== first && day(stop) !== last) return first === last ? first : `${first} – ${last}`;
  const [from, until] = [start, stop].map((time) => moment(time, stop - start < 60));
  return `${from} – ${day(stop) === first ? until.slice(11) : until}`;
}

export function span(lengthS) {
  const units = [["days", DAY_S], ["hours", HOUR_S], ["minutes", 60]];
  const [unit, size] = units.find(([, each]) => lengthS >= 2 * each || lengthS === each) ?? ["seconds", 1];
  return t(unit, { count: Math.round(lengthS / size) });
}

/** `lostS` is how long the station has not answered since it gave the age. Nothing is then "just now". */
export const ago = (ageS, lostS = null) => (ageS < 10 && lostS == null ? t("justNow") : t("ago", { age: span(ageS + lostS) }));
