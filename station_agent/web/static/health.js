// The station itself: link, clock, disk and models.

import { badge, h, heading, notice } from "./dom.js";
import { Quantity, megabytes } from "./numbers.js";
import { ago, span } from "./times.js";
import { t } from "./words.js";

const YEARS_OF_ROOM_DAYS = 1000;

/** `sensor` is the battery's. `lostS` is how long the station has not answered, or null while it does. */
export function health(status, station, sensor, lostS) {
  const lost = lostS != null;
  const battery = station.channels.find(({ name }) => name === station.battery);
  const { disk, backlog } = status;
  const aside = (text) => text && h("span.quiet", null, text);
  const verdict = (fine, yes, no) => (fine ? badge(lost ? "none" : "good", t(lost ? "unknown" : yes)) : badge("warning", t(no)));
  const rows = [
    [t("agent"), lost ? badge("none", t("unknown")) : t("runningFor", { age: span(status.uptime_s) })],
    [t("newest"), status.data_age_s == null ? t("noReading") : ago(status.data_age_s, lostS)],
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
    battery && status.battery != null && [t("battery"), charge(battery, sensor)],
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

function charge(channel, { value, decimals, flag, stale }) {
  const quantity = Quantity.of(channel, decimals);
  return [quantity.withUnit(quantity.reading(value)), flag > 3 && badge("failed", t("flag4")), stale && badge("stale", t("stale"))];
}
