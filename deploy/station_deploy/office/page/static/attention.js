// The two lists at the top of the overview: who needs a visit and why, and the open alerts.

import { GRAVEST_FIRST } from "./alerts.js";
import { Fold, arrange, badge, fill, h, heading, notice, onPhone, update } from "./dom.js";
import { said, stationLink } from "./shared.js";
import { ago, seconds, span } from "./times.js";
import { t } from "./words.js";

/** A card with a list that folds when it is long. */
class FoldedList {
  #title = h("div");
  #list = h("ol.log");
  #remark = h("div");
  #fold;

  constructor(card, redraw) {
    this.#fold = new Fold(redraw);
    fill(card, this.#title, this.#remark, this.#list, this.#fold.button);
  }

  draw(title, items, keyOf, entry, remark) {
    const shown = items.slice(0, this.#fold.shown(items.length, onPhone.matches ? 2 : 3, t("showAll", { count: items.length }), t("fewer")));
    update(this.#title, heading(title));
    update(this.#remark, remark);
    arrange(this.#list, shown, keyOf, () => h("li")).forEach((element, at) => update(element, entry(shown[at])));
  }
}

export class VisitList extends FoldedList {
  /** `blind`: the stations cannot be heard now, so an empty list is no good news. */
  show(stations, blind, lostS) {
    const needy = stations.filter((station) => station.needs === "visit");
    const newest = ({ data_age_s }) => h("span.quiet.lasted", null, data_age_s == null ? t("noReading") : t("newestWas", { age: ago(data_age_s, lostS) }));
    const entry = (station) => [h("div.state", null, badge("critical", ""), stationLink(station), newest(station)), h("p", null, station.reasons.map(said).join(t("semicolon")))];
    const unknown = blind || stations.some((station) => station.needs === "unknown");
    const none = !stations.length && !blind ? notice("info", t("noStations")) : notice(unknown ? "info" : "good", t(unknown ? "visitsUnknown" : "noVisits"));
    this.draw(t("count.visit"), needy, (station) => station.id, entry, !needy.length && none);
  }
}

export class AlertList extends FoldedList {
  /** Gives what to put under an alert, such as the button to acknowledge it. */
  action = () => null;

  show(stations, blind, nowS) {
    const all = stations.flatMap((station) => station.alerts.map((alert) => ({ station, alert })));
    const rank = ({ alert }) => 2 * GRAVEST_FIRST.indexOf(alert.severity) + alert.acknowledged;
    all.sort((a, b) => rank(a) - rank(b) || seconds(b.alert.time) - seconds(a.alert.time));
    const entry = ({ station, alert }) => {
      const ageS = nowS - seconds(alert.time);
      const about = [ageS >= 0 && t("openFor", { age: span(Math.max(60, ageS)) }), alert.acknowledged && t("acknowledged"), !station.heard && t("asLastHeard")];
      return [
        h("div.state", null, badge(alert.severity, t(alert.severity)), stationLink(station), h("span.quiet.lasted", null, about.filter(Boolean).join(" · "))),
        h("p.message", null, alert.message || alert.rule),
        this.action(station, alert),
      ];
    };
    this.draw(t("count.alerts"), all, ({ station, alert }) => `${station.id}/${alert.rule}`, entry, remark(stations, all.length, blind));
  }
}

/** No alert is good news only while every station is heard, and has nothing else to say. */
function remark(stations, count, blind) {
  if (blind) return notice("info", t("alertsUnknown"));
  const unheard = stations.filter((station) => !station.heard).length;
  if (count) return unheard > 0 && h("p.quiet.lead", null, t("unheardStations", { count: unheard }));
  const fine = stations.length > 0 && stations.every((station) => station.needs === "ok");
  return notice(fine ? "good" : "info", h("b", null, t("noAlerts")), " ", unheard > 0 && t("unheardStations", { count: unheard }));
}
