// The network on one screen.

import { get } from "./api.js";
import { AlertList, VisitList } from "./attention.js";
import { arrange, badge, fill, h, heading, unbroken, update } from "./dom.js";
import { Frame, byId } from "./frame.js";
import { NetworkMap } from "./map.js";
import { Reports } from "./reports.js";
import { NEED_SHAPES, officeTime, said, serviceNotices } from "./shared.js";
import { StationTable } from "./station-table.js";
import { seconds, useZone } from "./times.js";
import { t } from "./words.js";

const REFRESH_MS = 2500;

let overview = null; // the last answer of /api/overview

export const frame = new Frame({ ask, build, show, language: () => overview?.language, shownFrom: () => officeTime(overview) }, REFRESH_MS);
const redraw = () => frame.show();
const visits = new VisitList(byId("visits"), redraw);
export const alertList = new AlertList(byId("open-alerts"), redraw);
const map = new NetworkMap(byId("map"));
const table = new StationTable(byId("stations"), redraw);
export const reports = new Reports(byId("reports"));

/** Each may have `build()` and `show(overview, lostS)`, which are called after the page's own. */
export const additions = [];

async function ask() {
  const known = overview;
  overview = await get("overview");
  return overview.language !== known?.language || overview.timezone !== known.timezone;
}

function build() {
  fill(byId("name"), t("network"));
  fill(byId("elsewhere"), t("compare"));
  if (!overview) return;
  useZone(overview);
  document.querySelector("main").hidden = false;
  for (const part of [map, table, reports]) part.build(overview);
  for (const addition of additions) addition.build?.();
}

function show(lostS) {
  if (!overview) return;
  const lost = lostS != null;
  const stations = lost ? overview.stations.map(unheard) : overview.stations;
  const alerts = stations.reduce((count, station) => count + station.alerts.length, 0);
  const blind = lost || overview.broker !== "connected";
  document.title = `${blind ? "(?) " : alerts ? `(${alerts}) ` : ""}${t("network")}`;
  fill(byId("subtitle"), unbroken(`${t("stationCount", { count: stations.length })} · ${officeTime(overview)}`));
  update(byId("problems"), serviceNotices(overview));
  showCounts(stations, alerts, blind);
  visits.show(stations, blind, lostS);
  alertList.show(stations, blind, seconds(overview.time) + (lostS ?? 0));
  map.show(table.show(stations, lostS), stations.length);
  reports.show(overview, lost);
  update(byId("service"), service(overview, lost));
  update(byId("footer"), `station-deploy ${overview.version}`);
  for (const addition of additions) addition.show?.(overview, lostS);
}

/** A station as it stands while the service does not answer: what was bad is still shown, and nothing is good. */
function unheard(station) {
  return {
    ...station,
    heard: false,
    needs: station.needs === "ok" ? "unknown" : station.needs,
    level: station.level && { ...station.level, current: false },
    grades: station.grades.map((grade) => ({ ...grade, doubt: "outdated", meets: grade.meets === false ? false : null })),
  };
}

/** The four figures at the top. Each is a button that filters the table and the map. */
function showCounts(stations, alerts, blind) {
  const needing = (needs) => stations.filter((station) => station.needs === needs).length;
  const critical = stations.some((station) => station.alerts.some(({ severity }) => severity === "critical"));
  const last = needing("unknown") > needing("ok") || blind ? "unknown" : "ok";
  const counts = [
    ...["visit", "look"].map((key) => ({ key, count: needing(key), shape: NEED_SHAPES[key] })),
    { key: "alerts", count: alerts, shape: critical ? "critical" : "warning" },
    { key: last, count: needing(last), shape: NEED_SHAPES[last] },
  ];
  const create = ({ key }) => h("button.tile", { click: () => table.keepTo(key) });
  arrange(byId("counts"), counts, ({ key }) => key, create).forEach((tile, at) => {
    const { key, count, shape } = counts[at];
    tile.dataset.alert = count && ["critical", "warning"].includes(shape) ? shape : "";
    tile.setAttribute("aria-pressed", table.kept === key);
    update(tile, badge(count ? shape : "none", t(`count.${key}`)), h("span.figure", null, blind && !count && key !== "unknown" ? "?" : String(count)));
  });
}

function service({ broker, stations, feeds }, lost) {
  const state = (shape, text) => ((lost || broker !== "connected") && shape === "good" ? badge("none", t("unknown")) : badge(shape, text));
  const current = stations.filter((station) => station.copy_is_current).length;
  const rows = [
    [t("broker"), state(...{ connected: ["good", t("connected")], reading: ["none", t("connecting")], lost: ["critical", t("disconnected")] }[broker])],
    stations.length > 0 && [t("copies"), state(current === stations.length ? "good" : "stale", t("copiesCurrent", { current, count: stations.length }))],
    ...feeds.map((feed) => [t("feed", feed), state({ ok: "good", behind: "stale", failing: "critical" }[feed.state], t(`feed.${feed.state}`)), h("span.quiet", null, said(feed.detail))]),
    !feeds.length && [t("feeds"), h("span.quiet", null, t("noBroker"))],
  ];
  return [heading(t("service")), h("dl.rows", null, rows.filter(Boolean).map(([name, ...value]) => [h("dt", null, name), h("dd.state", null, value)]))];
}
