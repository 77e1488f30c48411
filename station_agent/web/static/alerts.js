// The open alerts, and the names of the agent's own. Their messages are in the station's language, as they were sent.

import { Fold, fill, h, notice, onPhone, update } from "./dom.js";
import { moment, seconds } from "./times.js";
import { has, t } from "./words.js";

export const GRAVEST_FIRST = ["critical", "warning", "info"];

/** What kind of alert this is, in a word or two. The agent's own are named `kind.subject` or `system.kind`. */
export function kindOf(rule, station) {
  const key = Object.hasOwn(station.rules, rule) ? `watches.${station.rules[rule].watches}` : `alert.${partsOf(rule).kind}`;
  return t(has(key) ? key : "alert");
}

export function nameOf(rule, station) {
  const { kind, subject } = partsOf(rule);
  if (!rule.includes(".") || !has(`alert.${kind}`)) return rule;
  const ofChannel = ["failed", "flat"].includes(kind) && station.channels.find(({ name }) => name === subject);
  return [t(`alert.${kind}`), ofChannel ? ofChannel.label : subject].filter(Boolean).join(t("colon"));
}

function partsOf(rule) {
  const [kind, ...rest] = rule.split(".");
  return kind === "system" ? { kind: rule } : { kind, subject: rest.join(".") };
}

export class OpenAlerts {
  /** Gives what to put under an alert, such as the office's button to acknowledge it. */
  action = () => null;
  #list = h("div.notices");
  #fold;

  constructor(element, redraw) {
    this.#fold = new Fold(redraw);
    fill(element, this.#list, this.#fold.button);
  }

  show(standing, station, lost) {
    const alerts = GRAVEST_FIRST.flatMap((severity) => standing.status.open_alerts.filter((alert) => alert.severity === severity));
    const count = this.#fold.shown(alerts.length, onPhone.matches ? 1 : 4, t("allAlerts", { count: alerts.length }), t("fewer"));
    const notices = alerts.slice(0, count).map((alert) => {
      const about = [nameOf(alert.rule, station), moment(seconds(alert.time)), alert.acknowledged && t("acknowledged")];
      return notice(
        alert.severity,
        h("p.message", null, h("b", null, t(alert.severity)), " ", alert.message),
        h("p.quiet", null, about.filter(Boolean).join(" · ")),
        this.action(alert),
      );
    });
    update(this.#list, alerts.length ? notices : quiet(standing, lost));
  }
}

/** No alert is good news only while the station can see, and has nothing else to say. */
function quiet({ status, blind, needs_attention }, lost) {
  if (lost) return notice("info", h("b", null, t("alertsUnknown")));
  const overdue = Object.values(status.channels).filter((channel) => channel.stale).length;
  const reasons = [
    overdue > 0 && t("overdueChannels", { count: overdue }),
    blind.length > 0 && t("blindRules", { names: `${blind.slice(0, 3).join(t("comma"))}${blind.length > 3 ? " …" : ""}` }),
    (status.problems.length > 0 || status.broker_connected === false) && t("problems"),
  ].filter(Boolean);
  const remark = reasons.length ? reasons.join(" ") : needs_attention && t("seeBelow");
  return notice(needs_attention ? "info" : "good", h("b", null, t("noAlerts")), " ", remark);
}
