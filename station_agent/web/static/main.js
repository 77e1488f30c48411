// Asks the station for its state while the page is in sight, and hands it to the cards.

import { OpenAlerts } from "./alerts.js";
import { Failure, get } from "./api.js";
import { fill, h, icon, notice, onPhone, update } from "./dom.js";
import { AlertHistory } from "./episodes.js";
import { ForecastCard } from "./forecast.js";
import { gradeCard } from "./grade.js";
import { health } from "./health.js";
import { HistoryCard } from "./history.js";
import { Tiles } from "./latest.js";
import { moment, seconds, useZone } from "./times.js";
import { language, speak, t } from "./words.js";

const REFRESH_MS = 5000;
const CURRENT_FOR_MS = 3 * REFRESH_MS;

const byId = (id) => document.getElementById(id);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const openAlerts = new OpenAlerts(byId("alerts"), show);
const alertHistory = new AlertHistory(byId("log"));
const historyCard = new HistoryCard(byId("history"));
const tiles = new Tiles(byId("latest"), chart, show);

let station = null; // the answer of /api/station
let now = null; // the last answer of /api/now
let heardMs = 0; // when that came, by this browser's clock
let failure = null; // why the last request brought none
let asking = false;
let gradeCards = [];
let forecastCards = [];

/** A browser may forbid storage. A choice then lasts until the page is closed. */
const choices = {};
function choice(name, chosen) {
  if (chosen) choices[name] = chosen;
  try {
    if (chosen) localStorage.setItem(name, chosen);
    return localStorage.getItem(name);
  } catch {
    return choices[name];
  }
}

function chart(channel) {
  historyCard.choose(channel);
  byId("history").scrollIntoView({ block: "nearest" });
}

/** What changes only with the configuration, the language or the theme. */
function build() {
  document.documentElement.dataset.theme = choice("theme") ?? (prefersDark.matches ? "dark" : "light");
  speak(choice("language") ?? station?.language ?? "en");
  fill(byId("language"), t("otherLanguage"));
  fill(byId("theme"), icon("theme")).setAttribute("aria-label", t("theme"));
  if (station) {
    useZone(station);
    document.querySelector("main").hidden = false;
    fill(byId("name"), station.name || station.id);
    gradeCards = station.grades.map(() => h("section.card.grade"));
    forecastCards = station.forecasts.map((facts) => new ForecastCard(facts, station));
    fill(byId("results"), gradeCards, forecastCards.map((card) => card.element));
    for (const card of [historyCard, tiles, alertHistory]) card.build(station);
  }
  show();
}

/** While the station does not answer, or the page has been out of sight, its figures grow old and vouch for nothing. */
function show() {
  const lostS = failure || (now && Date.now() - heardMs > CURRENT_FOR_MS) ? Math.max(0, Date.now() - heardMs) / 1000 : null;
  const lost = lostS != null;
  document.body.classList.toggle("unreachable", lost);
  update(byId("connection"), lost && connection());
  if (!now) return;
  const { standing } = now;
  const { status, grades, verdicts, forecasts, withdrawn } = standing;
  const nowS = seconds(status.time);
  const paused = lost || document.hidden; // the cards then ask for nothing
  const open = status.open_alerts.length;
  document.title = `${lost ? "(?) " : open ? `(${open}) ` : ""}${station.name || station.id}`;
  fill(byId("subtitle"), `${moment(nowS)} UTC${status.time.slice(-6)}`);
  openAlerts.show(standing, station, lost);
  tiles.show(standing, lostS);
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
}

function connection() {
  const since = now && t("shownFrom", { time: moment(seconds(now.standing.status.time)) });
  if (failure?.status === 401) {
    return notice("critical", h("b", null, t("loginRefused")), " ", since, " ", h("button", { click: () => location.reload() }, t("logIn")));
  }
  if (!failure) return notice("info", since, " ", t("asking"));
  const title = failure.status === 429 ? t("loginRefused") : t("unreachable");
  return notice("critical", h("b", null, title), " ", since, " ", failure.status && failure.reason, " ", t("tryingAgain"));
}

async function refresh() {
  // After a refused login, each try would open the browser's login box again.
  if (asking || failure?.status === 401) return show();
  asking = true;
  const known = station;
  try {
    const answer = await get("now");
    if (answer.station !== now?.station) station = await get("station");
    [now, heardMs, failure] = [answer, Date.now(), null];
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    failure = error;
  } finally {
    asking = false;
  }
  if (station === known) show();
  else build();
}

byId("language").addEventListener("click", () => {
  choice("language", language === "zh" ? "en" : "zh");
  build();
});
byId("theme").addEventListener("click", () => {
  choice("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  build();
});
prefersDark.addEventListener("change", build);
onPhone.addEventListener("change", show);
document.addEventListener("visibilitychange", () => {
  show();
  if (!document.hidden) refresh();
});
setInterval(() => (document.hidden ? show() : refresh()), REFRESH_MS);
build();
refresh();
