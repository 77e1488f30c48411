// What the office's pages share.

import { h, notice } from "./dom.js";
import { moment, seconds } from "./times.js";
import { language, t } from "./words.js";

export const URGENT_FIRST = ["visit", "look", "unknown", "ok"];

/** Each need has a shape as well as a colour. */
export const NEED_SHAPES = { visit: "critical", look: "warning", unknown: "none", ok: "good" };

/** A text that the service gave in both languages. */
export const said = (text) => text[language];

export const nameOf = (station) => station.name || station.id;

export const stationAddress = (station) => `stations/${encodeURIComponent(station.id)}/`;

/** A station's page is made from its copy, so without one there is nothing to link to. */
export const stationLink = (station) => (station.has_copy ? h("a", { href: stationAddress(station) }, nameOf(station)) : h("b", null, nameOf(station)));

/** Each series is written as station/channel. */
export const compareAddress = (series) => `compare#${new URLSearchParams(series.map((each) => ["series", each]))}`;

export const officeTime = ({ time }) => `${moment(seconds(time))} UTC${time.slice(-6)}`;

/** The service's own troubles. They come first, because they bear on everything under them. */
export function serviceNotices({ broker, broker_problem, problems }) {
  return [
    broker_problem && notice("critical", h("b", null, said(broker_problem))),
    broker === "reading" && notice("info", t("brokerReading")),
    problems.map((problem) => notice("warning", said(problem))),
  ];
}
