// The station itself: link, clock, disk and models.

import { badge, h, heading, notice } from "./dom.js";
import { ago, amount, megabytes, span } from "./format.js";
import { t } from "./words.js";

const YEARS_OF_ROOM_DAYS = 1000;

export function health(status, station) {
  const { disk, backlog } = status;
  const aside = (text) => text && h("span.quiet", null, text);
  const verdict = (fine, yes, no) => (fine ? badge("good", t(yes)) : badge("warning", t(no)));
  const rows = [
    [t("agent"), t("runningFor", { age: span(status.uptime_s) })],
    [t("newest"), status.data_age_s == null ? t("noReading") : ago(status.data_age_s)],
    status.broker_connected == null
      ? [t("broker"), aside(t("noBroker"))]
      : [
          t("broker"),
          verdict(status.broker_connected, "connected", "disconnected"),
          aside(backlog.messages && t("waiting", { count: backlog.messages })),
        ],
    [t("clock"), verdict(status.clock_verified, "verified", "unverified")],
    [
      t("disk"),
      !disk.writable && badge("critical", t("unwritable")),
      t("free", { size: megabytes(disk.free_mb) }),
      aside(disk.days_left != null && disk.days_left < YEARS_OF_ROOM_DAYS && t("daysLeft", { count: disk.days_left })),
    ],
    [t("database"), megabytes(disk.database_mb)],
    status.battery != null && [t("battery"), amount(status.battery, station.channels.find(({ name }) => name === station.battery)?.symbol)],
    ...Object.entries(status.models).map(([name, model]) => [
      t("model", { name }),
      `${model.method} ${model.version}`,
      aside(model.trained_until && t("trainedUntil", { date: model.trained_until })),
    ]),
  ];
  return [
    heading(t("health")),
    status.problems.map((problem) => notice("warning", problem)),
    h("dl.rows", null, rows.filter(Boolean).map(([name, ...value]) => [h("dt", null, name), h("dd.state", null, value)])),
  ];
}
