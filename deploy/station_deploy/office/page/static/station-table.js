// The table of stations. Its search, filter and order are kept in the address, so that a view can be bookmarked.

import { COLUMNS } from "./cells.js";
import { Fold, arrange, fill, h, heading, icon, onPhone, update } from "./dom.js";
import { URGENT_FIRST, nameOf, said } from "./shared.js";
import { t } from "./words.js";

const FILTERS = {
  ...Object.fromEntries(URGENT_FIRST.map((needs) => [needs, (station) => station.needs === needs])),
  alerts: (station) => station.alerts.length > 0,
  low: ({ level }) => level?.season?.percentile != null && level.season.percentile < 25,
  fails: ({ grades }) => grades.some((grade) => grade.meets === false),
};
const byName = new Intl.Collator(["zh", "en"], { numeric: true }).compare;

export class StationTable {
  #card;
  #redraw;
  #fold;
  #search = h("input", { type: "search", maxlength: 200, input: () => this.#go({ search: this.#search.value }) });
  #kind = h("select", { change: () => this.#go({ show: this.#kind.value }) });
  #order = h("select.order", { change: () => this.#go({ sort: this.#order.value }) });
  #headings = {};
  #body = h("tbody");
  #none = h("p.empty");

  constructor(card, redraw) {
    this.#card = card;
    this.#redraw = redraw;
    this.#fold = new Fold(redraw);
    addEventListener("hashchange", redraw);
  }

  build() {
    const keys = Object.keys(COLUMNS);
    const press = (key) => this.#go({ sort: this.#view.sort === key && !this.#view.reversed ? `-${key}` : key });
    for (const key of keys) this.#headings[key] = h(`th.${key}`, null, h("button", { click: () => press(key) }, t(`column.${key}`), icon("falling")));
    fill(this.#kind, h("option", { value: "" }, t("allStations")), Object.keys(FILTERS).map((value) => h("option", { value }, t(`count.${value}`))));
    fill(this.#order, keys.map((value) => h("option", { value }, t("sortedBy", { column: t(`column.${value}`) }))));
    Object.assign(this.#search, { placeholder: t("searchStations"), ariaLabel: t("searchStations") });
    [this.#kind.ariaLabel, this.#order.ariaLabel] = [t("whichStations"), t("order")];
    fill(
      this.#card,
      heading(t("stations"), h("div.filter", null, this.#search, this.#kind, this.#order)),
      h("table.network", null, h("thead", null, h("tr", null, Object.values(this.#headings))), this.#body),
      fill(this.#none, t("noStationMatches")),
      this.#fold.button,
    );
  }

  get kept() {
    return this.#view.show;
  }

  /** Keeps to one kind of station, or if that is already so shows all. */
  keepTo(kind) {
    this.#go({ show: this.kept === kind ? "" : kind });
    if (this.kept) this.#card.scrollIntoView({ block: "nearest" });
  }

  /** Returns the stations that pass the search and the filter. */
  show(stations, lostS) {
    const { search, show, sort, reversed } = this.#view;
    if (this.#search.value !== search) this.#search.value = search;
    [this.#kind.value, this.#order.value] = [show, sort];
    for (const [key, cell] of Object.entries(this.#headings)) cell.setAttribute("aria-sort", key !== sort ? "none" : reversed ? "descending" : "ascending");
    const columns = Object.entries(COLUMNS).filter(([key, { isUsed = () => true }]) => !(this.#headings[key].hidden = !stations.some(isUsed)));
    const words = plain(search).split(/\s+/);
    const found = stations.filter((station) => (FILTERS[show]?.(station) ?? true) && matches(station, words));
    found.sort(inOrder(COLUMNS[sort].order, reversed ? -1 : 1));
    const shown = found.slice(0, this.#fold.shown(found.length, onPhone.matches ? 10 : 50, t("showAll", { count: found.length }), t("fewer")));
    arrange(this.#body, shown, (station) => station.id, () => h("tr")).forEach((row, at) => {
      update(row, columns.map(([key, { cell }]) => h(`td.${key}`, { "data-heading": t(`column.${key}`) }, cell(shown[at], lostS))));
    });
    this.#none.hidden = found.length > 0 || !stations.length;
    return found;
  }

  get #view() {
    const wanted = new URLSearchParams(location.hash.slice(1));
    const [, minus, sort] = (wanted.get("sort") ?? "").match(/^(-?)(.*)/);
    const known = (table, key, otherwise) => (Object.hasOwn(table, key) ? key : otherwise);
    return { search: wanted.get("search") ?? "", show: known(FILTERS, wanted.get("show"), ""), sort: known(COLUMNS, sort, "needs"), reversed: Boolean(minus) };
  }

  #go(changes) {
    const wanted = new URLSearchParams(location.hash.slice(1));
    for (const [name, value] of Object.entries(changes)) value ? wanted.set(name, value) : wanted.delete(name);
    history.replaceState(null, "", new URL(`#${wanted}`, location.href));
    this.#redraw();
  }
}

/** Without case, and with the full-width letters and digits of a Chinese keyboard as plain ones. */
const plain = (text) => text.normalize("NFKC").toLowerCase();

function matches(station, words) {
  const text = plain([station.id, station.name, ...station.reasons.map(said), ...station.alerts.map((alert) => alert.message)].join(" "));
  return words.every((word) => text.includes(word));
}

function inOrder(order, way) {
  return (a, b) => {
    const [first, second] = [order(a), order(b)];
    if (first == null || second == null) return (first == null) - (second == null) || byName(nameOf(a), nameOf(b));
    return way * (typeof first === "string" ? byName(first, second) : first - second) || byName(nameOf(a), nameOf(b));
  };
}
