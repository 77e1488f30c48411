// Open alerts and the alert history. Their messages are in the station's language, as they were sent.

import { badge, h, heading, notice } from "./dom.js";
import { moment, seconds } from "./format.js";
import { t } from "./words.js";

const GRAVEST_FIRST = ["critical", "warning", "info"];

export function openAlerts(status) {
  const problems = status.problems.length > 0 && t("problems");
  if (!status.open_alerts.length) return notice(problems ? "info" : "good", h("b", null, t("noAlerts")), " ", problems);
  const alerts = GRAVEST_FIRST.flatMap((severity) => status.open_alerts.filter((alert) => alert.severity === severity));
  return alerts.map((alert) => {
    const about = [alert.rule, moment(seconds(alert.time)), alert.acknowledged && t("acknowledged")];
    return notice(
      alert.severity,
      h("p.message", null, h("b", null, t(alert.severity)), " ", alert.message),
      h("p.quiet", null, about.filter(Boolean).join(" · ")),
    );
  });
}

export function alertHistory(alerts, showMore) {
  const entries = alerts.map((alert) => {
    const event = alert.state === "resolved" ? "resolved" : alert.acknowledged ? "acknowledged" : alert.reminder ? "reminder" : null;
    const shape = { resolved: "good", acknowledged: "info", reminder: "stale" }[event] ?? alert.severity;
    const time = seconds(event === "acknowledged" || event === "reminder" ? alert.sent : alert.time);
    return h(
      "li",
      null,
      h("div.state", null, badge(shape, t(event ?? alert.severity)), h("span.quiet", null, alert.rule), h("time.quiet", null, moment(time))),
      h("p.message", null, alert.message),
    );
  });
  return [
    heading(t("alertHistory")),
    entries.length ? h("ol.log", null, entries) : h("p.empty", null, t("neverAlerted")),
    showMore && h("button.more", { click: showMore }, t("more")),
  ];
}
