// Review on a station's page: editing under the chart, acknowledging, and approving months.

import { fill, h, heading, notice, update } from "./dom.js";
import { byId } from "./frame.js";
import { EditForm } from "./review-form.js";
import { EditList, RequestList, acknowledging } from "./review-lists.js";
import { MonthPanel, Months, monthBadge } from "./review-months.js";
import { Session } from "./review-session.js";
import { said } from "./shared.js";
import { additions, frame, historyCard, openAlerts } from "./station-page.js";
import { day, seconds } from "./times.js";
import { t } from "./words.js";

const MONTHS_OFFERED = 120;

const stationId = decodeURIComponent(location.pathname.split("/").at(-2));
const redraw = () => frame.show();
const session = new Session("../../", stationId, redraw);
const form = new EditForm(session, historyCard, byId("history"), redraw);
const months = new Months(session, redraw);
const [requests, edits, panel] = [new RequestList(session, redraw), new EditList(session, redraw), new MonthPanel(session, months, redraw)];
const [bar, failure, noEdits, login, changedMonths] = [h("div.review-bar"), h("div"), h("p.quiet"), h("div"), h("div.buttons")];
const month = h("select", { change: redraw });
const [reviewCard, approvalCard] = [h("section.card", { id: "review" }), h("section.card", { id: "approval" })];
const cards = h("div.columns", { hidden: "" }, reviewCard, approvalCard);
let station;
let charted = null; // the edits that the chart was last asked for with
let pulled = null;

fill(historyCard.annex, bar, form.element);
byId("history").after(cards);
openAlerts.action = (alert) => acknowledging(session, stationId, alert);

additions.push({
  build(built) {
    station = built;
    form.build(station);
    month.ariaLabel = t("month");
    fill(reviewCard, heading(t("r.title"), login), failure, requests.element, edits.element, noEdits);
    fill(approvalCard, heading(t("r.approval"), month), changedMonths, panel.element);
  },
  show(now, lostS) {
    if (lostS == null && !document.hidden) session.tick();
    const { state } = session;
    update(failure, session.failure && notice("warning", t("notRefreshed", { cause: session.failure.reason })));
    cards.hidden = !state && !session.failure;
    if (!state) return;
    form.nowS = Math.max(seconds(now.standing.status.time), (state.current_to_ms ?? 0) / 1000);
    const open = () => session.asEditor(() => (form.open(), redraw()));
    update(bar, state.edits_off ? h("p.quiet", null, said(state.edits_off)) : !form.isOpen && h("button", { type: "button", click: open }, t("r.select")));
    update(login, session.loginButton());
    requests.show(state.requests, station);
    edits.show(station);
    update(noEdits, !state.edits.length && t("r.none"));
    follow(state);
    showMonths(state);
  },
});

/** An edit shows in the chart and in the months as soon as the copy has it. */
function follow(state) {
  const made = JSON.stringify([state.edits, state.requests.filter((each) => each.state === "done").length]);
  if (charted != null && made !== charted) historyCard.reload();
  if (made !== charted || state.current_to_ms !== pulled) months.outdate();
  [charted, pulled] = [made, state.current_to_ms];
}

function showMonths({ approved }) {
  const [year, number] = day(form.nowS).split("-").map(Number);
  const offered = Array.from({ length: MONTHS_OFFERED }, (_, back) => new Date(Date.UTC(year, number - 1 - back)).toISOString().slice(0, 7));
  const chosen = month.value || offered[1];
  update(month, [...new Set([...offered, ...approved])].map((value) => h("option", { value }, value)));
  month.value = chosen;
  months.begin();
  panel.show(stationId, chosen);
  const others = approved.filter((name) => name !== chosen).map((name) => [name, months.get(name, stationId)]);
  const choose = (name) => ((month.value = name), redraw());
  const doubtful = others.filter(([, answer]) => answer && answer.change_count !== 0);
  update(changedMonths, doubtful.map(([name, answer]) => h("button.small", { type: "button", click: () => choose(name) }, name, monthBadge(answer))));
}
