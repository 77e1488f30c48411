// Review on the overview: acknowledging, the edits that wait or were refused, and the month's approvals.

import { Failure } from "./api.js";
import { fill, h, heading, notice, update } from "./dom.js";
import { byId } from "./frame.js";
import { additions, alertList, frame, reports } from "./overview.js";
import { RequestList, acknowledging } from "./review-lists.js";
import { MonthPanel, Months, monthBadge } from "./review-months.js";
import { Session } from "./review-session.js";
import { said, stationLink } from "./shared.js";
import { t } from "./words.js";

const redraw = () => frame.show();
const session = new Session("", null, redraw);
const months = new Months(session, redraw);
const [requests, panel] = [new RequestList(session, redraw), new MonthPanel(session, months, redraw)];
const [card, title, network, footing] = [h("section.card", { id: "review", hidden: "" }), h("div"), h("div.month"), h("div.review-bar")];
let chosen = {};

fill(card, title, requests.element);
byId("open-alerts").after(card);
byId("stations").after(footing);
fill(reports.annex, panel.element, network);
alertList.action = (station, alert) => acknowledging(session, station.id, alert);
reports.onChoose = (station, month) => {
  chosen = { station, month };
  queueMicrotask(redraw);
};

additions.push({
  show({ stations }, lostS) {
    if (lostS == null && !document.hidden) session.tick();
    const { state, failure } = session;
    update(footing, failure && notice("warning", t("notRefreshed", { cause: failure.reason })), state?.off && h("p.quiet", null, said(state.off)), session.loginButton());
    if (!state) return;
    const linkTo = (id) => stationLink(stations.find((station) => station.id === id) ?? { id });
    const open = state.requests.filter(({ is_open }) => is_open);
    card.hidden = !open.length;
    update(title, heading(t("r.title")));
    requests.show(open, null, linkTo);
    months.begin();
    [panel.element.hidden, network.hidden] = [!chosen.station, Boolean(chosen.station)];
    if (chosen.station) panel.show(chosen.station, chosen.month);
    else if (chosen.month) update(network, ofNetwork(chosen.month, stations.filter((station) => station.has_copy).length, linkTo));
  },
});

/** How many are approved, and each of those that has changed since. */
function ofNetwork(month, all, linkTo) {
  const states = months.get(month);
  if (!states || states instanceof Failure) return states && notice("warning", states.reason);
  const approved = Object.keys(states).filter((id) => states[id] === "approved").map((id) => [id, months.get(month, id)]);
  return [
    h("p.quiet", null, t("r.approvedCount", { count: approved.length, all })),
    approved.filter(([, answer]) => answer && answer.change_count !== 0).map(([id, answer]) => h("p.state", null, linkTo(id), monthBadge(answer))),
    approved.some(([, answer]) => !answer) && h("p", null, monthBadge(null)),
  ];
}
