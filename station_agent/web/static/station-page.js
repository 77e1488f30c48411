// A station's page: asks for its state, and hands it to the cards.

import { OpenAlerts } from "./alerts.js";
import { get } from "./api.js";
import { fill, h, update } from "./dom.js";
import { AlertHistory } from "./episodes.js";
import { ForecastCard } from "./forecast.js";
import { Frame, byId } from "./frame.js";
import { gradeCard } from "./grade.js";
import { health } from "./health.js";
import { HistoryCard } from "./history.js";
import { Tiles } from "./latest.js";
import { moment, seconds, useZone } from "./times.js";
import { t } from "./words.js";

const REFRESH_MS = 5000;

let station = null; // the answer of /api/station
let now = null; // the last answer of /api/now
let gradeCards = [];
let forecastCards = [];

export const frame = new Frame({ ask, build, show, language: () => station?.language, shownFrom: () => moment(seconds(now.standing.status.time)) }, REFRESH_MS);
export const openAlerts = new OpenAlerts(byId("alerts"), () => frame.show());
export const historyCard = new HistoryCard(byId("history"));
const alertHistory = new AlertHistory(byId("log"));
const tiles = new Tiles(byId("latest"), chart, () => frame.show());

/** What the office adds. Each may have `build(station)` and `show(now, lostS)`, which are called after the page's own. */
export const additions = [];

export const start = () => frame.start();

function chart(channel) {
  historyCard.choose(channel);
  byId("history").scrollIntoView({ block: "nearest" });
}

async function ask() {
  const answer = await get("now");
  const changed = answer.station !== now?.station;
  if (changed) station = await get("station");
  now = answer;
  return changed;
}

function build() {
  if (!station) return;
  useZone(station);
  document.querySelector("main").hidden = false;
  fill(byId("name"), station.name || station.id);
  gradeCards = station.grades.map(() => h("section.card.grade"));
  forecastCards = station.forecasts.map((facts) => new ForecastCard(facts, station));
  fill(byId("results"), gradeCards, forecastCards.map((card) => card.element));
  for (const card of [historyCard, tiles, alertHistory]) card.build(station);
  for (const addition of additions) addition.build?.(station);
}

/** The office may answer for a station that it has not heard from. The figures are then as doubtful as with no answer. */
function show(unansweredS) {
  if (!now) return;
  const lostS = unansweredS ?? (now.unheard ? 0 : null);
  const lost = lostS != null;
  const { standing } = now;
  const { status, grades, verdicts, forecasts, withdrawn } = standing;
  const nowS = seconds(status.time);
  const paused = unansweredS != null || document.hidden; // the cards then ask for nothing
  const open = status.open_alerts.length;
  document.title = `${lost ? "(?) " : open ? `(${open}) ` : ""}${station.name || station.id}`;
  fill(byId("subtitle"), `${moment(nowS)} UTC${status.time.slice(-6)}`);
  openAlerts.show(standing, station, lost);
  tiles.show(standing, lostS, unansweredS != null);
  const sensorOf = (name) => ({ ...status.channels[name], decimals: tiles.decimals(name) });
  station.grades.forEach((facts, at) => {
    const verdict = verdicts[facts.name];
    const present = lost ? { doubt: "outdated", meets: verdict?.meets === false ? false : null } : verdict;
    update(gradeCards[at], gradeCard(facts, grades[facts.name], present, sensorOf, nowS + (lostS ?? 0)));
  });
  station.forecasts.forEach(({ name }, at) => forecastCards[at].show(forecasts[name], withdrawn[name], nowS, paused));
  historyCard.tick(status, paused);
  alertHistory.show(status, now.last_alert, paused);
  update(byId("health"), health(status, station, sensorOf(station.battery), lostS));
  update(byId("footer"), `${station.id} · station-agent ${status.version}`);
  for (const addition of additions) addition.show?.(now, unansweredS);
}
