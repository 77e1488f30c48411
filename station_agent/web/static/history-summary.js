// The figures above a chart, and what must be said about them.

import { entry, notice } from "./dom.js";
import { Quantity } from "./numbers.js";
import { moment, seconds } from "./times.js";
import { t } from "./words.js";

/** A non-detect is no measured value: it is counted apart, and can only be the lowest. */
export function summary(history, channel) {
  const quantity = Quantity.of(channel, history.decimals);
  const points = history.points.filter((point) => point.count);
  const sum = (list, of) => list.reduce((total, point) => total + of(point), 0);
  const [count, undetected] = [sum(points, (point) => point.count), sum(history.points, (point) => point.undetected)];
  const counts = [
    count + undetected > 0 && entry(t("readings"), (count + undetected).toLocaleString("en")),
    undetected > 0 && entry(t("ND"), undetected.toLocaleString("en")),
  ];
  if (!count) return counts;

  const [low, high] = [Math.min(...points.map((point) => point.low)), Math.max(...points.map((point) => point.high))];
  const beyond = points.some((point) => point.high === high && point.marks.includes(">"));
  const highest = quantity.withUnit(`${beyond ? ">" : ""}${quantity.reading(high)}`);
  if (history.aggregate === "sum") {
    const total = quantity.withUnit(quantity.reading(sum(points, (point) => point.value)));
    return [entry(t("total"), total, history.gaps.length > 0 && t("withGaps")), entry(t("largest"), highest), counts];
  }
  const limit = Math.min(...history.points.filter((point) => point.undetected).map((point) => point.detection_limit ?? -Infinity));
  const lowest = limit > low ? quantity.withUnit(quantity.reading(low)) : Number.isFinite(limit) ? `<${quantity.exact(limit)}` : t("ND");
  const mean = sum(points, (point) => point.value * point.count) / count;
  return [
    entry(t(channel.is_depth ? "shallowest" : "lowest"), lowest),
    entry(t(undetected ? "meanDetected" : "mean"), quantity.withUnit(quantity.rounded(mean))),
    entry(t(channel.is_depth ? "deepest" : "highest"), highest),
    counts,
  ];
}

export function remarks(history, channel) {
  const deleted = history.deleted_until && seconds(history.start) < seconds(history.deleted_until);
  return [
    channel.removed && notice("warning", t("removedChannel", channel)),
    deleted && notice("info", t("deleted", { time: moment(seconds(history.deleted_until)) })),
    history.to_the_hour && notice("info", t("toTheHour")),
    history.provisional && notice("info", t("provisional")),
  ];
}
