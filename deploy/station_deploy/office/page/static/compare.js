// Any channels of any stations on one chart. What is shown is kept in the address, so that it can be bookmarked.

import "./office-words.js";
import { Failure, address, get } from "./api.js";
import { Panels, toneOf } from "./compare-chart.js";
import { DateFields } from "./date-fields.js";
import { fill, h, icon, notice, update } from "./dom.js";
import { Frame, byId } from "./frame.js";
import { RANGES } from "./history.js";
import { nameOf, officeTime, said, serviceNotices, stationAddress } from "./shared.js";
import { fromWallClock, seconds, useZone } from "./times.js";
import { t } from "./words.js";

const REFRESH_MS = 5000;
const RELOAD_MS = 60_000;
const MOST_SERIES = 20;
const POINTS = 500;
const USUAL = "30d";

const card = byId("compare");
const frame = new Frame({ ask, build, show, language: () => overview?.language, shownFrom: () => officeTime(overview) }, REFRESH_MS);
const panels = new Panels((start, stop) => go({ from: iso(start), until: iso(Math.max(stop, start + 60)) }));
const stationChoice = h("select", { change: offerChannels });
const channelChoice = h("select");
const [chips, remarks, refusal] = [h("ul.chips"), h("div"), h("div", { role: "alert" })];
const zoneName = h("p.quiet.aside");

let overview = null;
let series = []; // each has its `key`, and its `station`, `channel` and `history` or else a `failure`
let parts, dates;
let request = 0;
let loadedMs = 0;

const iso = (time) => new Date(Math.round(time) * 1000).toISOString();
const split = (key) => key.match(/^([^/]*)\/?(.*)/s).slice(1);
const ofStation = (id, path, query) => get(`../${stationAddress({ id })}api/${path}`, query);

function view() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const [from, until] = [wanted.get("from"), wanted.get("until")];
  return {
    keys: [...new Set(wanted.getAll("series"))],
    period: from && until ? { from, until } : { last: wanted.get("last") ?? USUAL },
    asChange: wanted.get("as") === "change",
  };
}

function go(period, { keys, asChange } = view()) {
  location.hash = new URLSearchParams([...keys.map((key) => ["series", key]), ...Object.entries(period), ...(asChange ? [["as", "change"]] : [])]);
}

const change = (changes) => go(view().period, { ...view(), ...changes });

async function ask() {
  const known = overview;
  overview = await get("overview");
  return !known || overview.timezone !== known.timezone;
}

function build() {
  fill(byId("name"), t("compare"));
  fill(byId("elsewhere"), icon("earlier"), t("network"));
  document.title = t("compare");
  if (!overview) return;
  useZone(overview);
  document.querySelector("main").hidden = false;
  dates?.forget();
  // A typed date is the office's. Each station would read it in a zone of its own.
  dates = new DateFields(({ from, until }) => go({ from: iso(fromWallClock(Date.parse(from))), until: iso(fromWallClock(Date.parse(until))) }));
  parts = {
    add: h("button", { click: add }, icon("zoomIn"), t("add")),
    ranges: RANGES.slice(2).map((last) => h("button", { value: last, click: () => (dates.forget(), go({ last })) }, t(last))),
    scales: [false, true].map((asChange) => h("button", { click: () => change({ asChange }) }, t(asChange ? "asChange" : "asValues"))),
    csv: h("a.button", { click: download }, icon("download"), t("csv")),
  };
  [stationChoice.ariaLabel, channelChoice.ariaLabel] = [t("column.station"), t("channel")];
  fill(
    card,
    h("div.heading", null, h("div.picker", null, stationChoice, channelChoice, parts.add), h("div.segments.ranges", null, parts.ranges)),
    chips,
    remarks,
    panels.element,
    zoneName,
    h("div.tools", null, h("div.segments", null, parts.scales), dates.element, h("div.downloads", null, parts.csv)),
    h("div.complaints", null, dates.complaint, refusal),
  );
  load();
}

function show(lostS) {
  if (!overview) return;
  fill(byId("subtitle"), officeTime(overview));
  update(byId("problems"), serviceNotices(overview));
  update(byId("footer"), `station-deploy ${overview.version}`);
  const chosen = stationChoice.value || split(view().keys.at(-1) ?? "")[0];
  const copied = overview.stations.filter((station) => station.has_copy).sort((a, b) => nameOf(a).localeCompare(nameOf(b), undefined, { numeric: true }));
  const before = stationChoice.value;
  update(stationChoice, copied.map((station) => h("option", { value: station.id }, nameOf(station))));
  if (copied.some(({ id }) => id === chosen)) stationChoice.value = chosen;
  if (stationChoice.value !== before) offerChannels();
  showRemarks();
  if (lostS == null && !document.hidden && !panels.dragging && Date.now() - loadedMs > RELOAD_MS) load(true);
}

/** The channel that was chosen stays chosen, so that adding the same one of many stations is quick. */
async function offerChannels() {
  const [id, before] = [stationChoice.value, channelChoice.value || split(view().keys.at(-1) ?? "")[1]];
  channelChoice.disabled = parts.add.disabled = true;
  const facts = await ofStation(id, "station").catch((failure) => failure);
  if (id !== stationChoice.value) return;
  fill(refusal, facts instanceof Failure && notice("warning", facts.reason));
  const channels = facts.channels ?? [];
  fill(channelChoice, channels.map(({ name, label, symbol }) => h("option", { value: name }, symbol ? `${label} (${symbol})` : label)));
  if (channels.some(({ name }) => name === before)) channelChoice.value = before;
  channelChoice.disabled = parts.add.disabled = !channels.length;
}

function add() {
  if (channelChoice.value) change({ keys: [...view().keys, `${stationChoice.value}/${channelChoice.value}`] });
}

async function load(quietly = false) {
  if (!overview) return;
  const { keys, period, asChange } = view();
  const own = ++request;
  loadedMs = Date.now();
  for (const button of parts.ranges) button.setAttribute("aria-pressed", button.value === period.last);
  parts.scales.forEach((button, at) => button.setAttribute("aria-pressed", asChange === Boolean(at)));
  parts.csv.href = address("readings.csv", csvQuery());
  parts.csv.hidden = !keys.length;
  if (!quietly) fill(refusal), card.setAttribute("aria-busy", true);
  const loaded = await Promise.all(keys.slice(0, MOST_SERIES).map((key, at) => seriesOf(key, period).catch((failure) => ({ key, failure })).then((each) => ({ ...each, tone: toneOf(at) }))));
  if (own !== request || (quietly && panels.dragging)) return;
  series = loaded;
  card.setAttribute("aria-busy", false);
  const shown = panels.draw(series.filter((each) => each.history), asChange);
  if (shown) dates.show(...shown);
  const zones = new Set(series.filter((each) => each.history).map(({ station }) => station.utc_offset_s));
  zones.add(overview.utc_offset_s);
  update(zoneName, shown && t("timesIn", { zone: overview.timezone ?? `UTC${overview.time.slice(-6)}` }), " ", zones.size > 1 && t("ownDays"));
  fill(chips, series.map(chip));
  showRemarks();
}

async function seriesOf(key, period) {
  const [id, name] = split(key);
  const [station, history] = await Promise.all([ofStation(id, "station"), ofStation(id, "history", { channel: name, ...period, points: POINTS })]);
  const channel = station.channels.find((each) => each.name === name) ?? { name, label: name, symbol: history.unit, limits: [], class_limits: [] };
  return { key, station, channel, history, title: `${nameOf(station)} · ${channel.label}` };
}

function chip({ key, title = key, station, channel, tone }) {
  const remove = h("button", { "aria-label": t("remove", { title }), click: () => change({ keys: view().keys.filter((each) => each !== key) }) }, "×");
  const page = station && `${stationAddress(station)}#${new URLSearchParams({ channel: channel.name, ...view().period })}`;
  return h("li", null, h(`i.swatch.series.${tone}`), h("a", { href: page }, title), remove);
}

/** A line that ends early or is absent must not look like calm water. */
function showRemarks() {
  const stations = overview.stations.filter(({ id }) => series.some(({ station }) => station?.id === id));
  update(
    remarks,
    !view().keys.length && h("p.empty", null, t(stationChoice.value ? "chooseSeries" : "noStations")),
    view().keys.length > MOST_SERIES && notice("warning", t("tooManySeries", { most: MOST_SERIES })),
    series.map(({ key, title, failure, history }) => {
      if (failure) return notice("warning", h("b", null, key), " ", failure.reason);
      if (!history.points.some((point) => point.count)) return notice("info", h("b", null, title), " ", t(history.points.length ? "nothingMeasured" : "nothingHere"));
      return history.provisional && notice("info", h("b", null, title), " ", t("provisional"));
    }),
    stations.filter((station) => station.doubts.length).map((station) => notice("warning", h("b", null, nameOf(station)), " ", station.doubts.map(said).join(" "))),
  );
}

function csvQuery() {
  const { keys, period } = view();
  return [...keys.slice(0, MOST_SERIES).map((key) => ["series", key]), ...Object.entries(period)];
}

/** Asks first whether it would work, because a browser gives no reason for a download that is refused. */
async function download(event) {
  event.preventDefault();
  dates.finish();
  if (dates.typed && !dates.period) return;
  const query = csvQuery();
  const answer = await get("download", query).catch((failure) => failure);
  fill(refusal, answer instanceof Failure && notice("warning", answer.reason));
  if (!(answer instanceof Failure)) h("a", { href: address("readings.csv", query), download: answer.name }).click();
}

addEventListener("hashchange", () => {
  const { from } = view().period;
  if (!dates?.period || !from || fromWallClock(Date.parse(dates.period.from)) !== seconds(from)) dates?.forget();
  load();
});
frame.start();
