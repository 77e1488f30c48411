// Asks the station for its state while the page is in sight, and hands it to the cards.

import { alertHistory, openAlerts } from "./alerts.js";
import { get } from "./api.js";
import { fill, h, icon, notice, update } from "./dom.js";
import { ForecastCard } from "./forecast.js";
import { moment, seconds, useZone } from "./format.js";
import { gradeCard } from "./grade.js";
import { health } from "./health.js";
import { HistoryCard } from "./history.js";
import { Tiles } from "./latest.js";
import { language, speak, t } from "./words.js";

const REFRESH_MS = 5000;
const MOST_ALERTS = 1000;

const byId = (id) => document.getElementById(id);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const historyCard = new HistoryCard(byId("history"));
const tiles = new Tiles(byId("latest"), (name) => {
  historyCard.choose(name);
  byId("history").scrollIntoView({ block: "nearest" });
});

const state = { station: null, status: null, grades: {}, forecasts: {}, alerts: [] };
let alertCount = 5;
let gradeCards = [];
let forecastCards = [];
let timer;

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

/** What changes only with the configuration, the language or the theme. */
function build() {
  const { station } = state;
  document.documentElement.dataset.theme = choice("theme") ?? (prefersDark.matches ? "dark" : "light");
  speak(choice("language") ?? station?.language ?? "en");
  fill(byId("language"), t("otherLanguage"));
  fill(byId("theme"), icon("theme")).setAttribute("aria-label", t("theme"));
  if (!station) return;
  useZone(station);
  document.querySelector("main").hidden = false;
  fill(byId("name"), station.name || station.id);
  gradeCards = station.grades.map(() => h("section.card.grade"));
  forecastCards = station.forecasts.map((facts) => new ForecastCard(facts, station));
  fill(byId("results"), gradeCards, forecastCards.map((card) => card.element));
  historyCard.build(station);
  tiles.build(station);
  show();
}

function show() {
  const { station, status, grades, forecasts, alerts } = state;
  const nowS = seconds(status.time);
  const open = status.open_alerts.length;
  document.title = `${open ? `(${open}) ` : ""}${station.name || station.id}`;
  fill(byId("subtitle"), `${moment(nowS)} UTC${status.time.slice(-6)}`);
  update(byId("alerts"), openAlerts(status));
  tiles.show(status);
  station.grades.forEach((facts, at) => update(gradeCards[at], gradeCard(facts, grades[facts.name], nowS)));
  station.forecasts.forEach((facts, at) => forecastCards[at].show(forecasts[facts.name], nowS));
  historyCard.tick(nowS);
  update(byId("log"), alertHistory(alerts.slice(0, alertCount), alerts.length > alertCount && showMoreAlerts));
  update(byId("health"), health(status, station));
  update(byId("footer"), `${station.id} · station-agent ${status.version}`);
}

function showMoreAlerts() {
  alertCount = Math.min(4 * alertCount, MOST_ALERTS);
  refresh();
}

async function refresh() {
  const asked = { station: {}, status: {}, grades: {}, forecasts: {}, alerts: { count: Math.min(alertCount + 1, MOST_ALERTS) } };
  const answers = {};
  let failure;
  await Promise.all(
    Object.entries(asked).map(([name, query]) => get(name, query).then((answer) => (answers[name] = answer), (error) => (failure = error))),
  );
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);

  // The status comes from the agent's memory, so alerts still show when the database cannot be read.
  const reached = Boolean(answers.station && answers.status);
  document.body.classList.toggle("unreachable", !reached);
  if (!reached) {
    const since = state.status && t("shownFrom", { time: moment(seconds(state.status.time)) });
    update(byId("connection"), notice("critical", h("b", null, t("unreachable")), " ", since, " ", failure.answered && failure.message));
    return;
  }
  const reconfigured = JSON.stringify(answers.station) !== JSON.stringify(state.station);
  Object.assign(state, answers);
  if (reconfigured) build();
  else show();
  update(byId("connection"), failure && notice("warning", t("unreadable", { cause: failure.message })));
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
document.addEventListener("visibilitychange", () => document.hidden || refresh());
build();
refresh();
