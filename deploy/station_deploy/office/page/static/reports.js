// The monthly report: one made now for any month, and those that the service wrote by itself.

import { address, get } from "./api.js";
import { Fold, fill, h, heading, icon, notice, update } from "./dom.js";
import { nameOf } from "./shared.js";
import { language, t } from "./words.js";

const FORMATS = { xlsx: "Excel", html: "HTML" };
const MONTHS_OFFERED = 120;
const LIST_EVERY_MS = 60_000;

export class Reports {
  /** A place under the links, for the button that approves a month. */
  annex = h("div");
  /** Is given the station's id, or "" for the network, and the month, whenever either is chosen. */
  onChoose = () => {};
  #card;
  #station = h("select", { change: () => this.#chosen() });
  #month = h("select", { change: () => this.#chosen() });
  #links = h("div.downloads");
  #written = h("div");
  #fold = new Fold(() => this.#drawWritten());
  #files = [];
  #failure = null;
  #listedMs = -Infinity;
  #wanted = new URLSearchParams(location.hash.slice(1)).get("report"); // a station's page links here

  constructor(card) {
    this.#card = card;
  }

  build({ time }) {
    const [year, month] = time.split("-").map(Number);
    const months = Array.from({ length: MONTHS_OFFERED }, (_, back) => new Date(Date.UTC(year, month - 1 - back)).toISOString().slice(0, 7));
    const chosen = this.#month.value || months[1];
    fill(this.#month, months.map((value, back) => h("option", { value }, back ? value : t("soFar", { month: value }))));
    Object.assign(this.#month, { value: chosen, ariaLabel: t("month") });
    this.#station.ariaLabel = t("reportOf");
    fill(this.#card, heading(t("monthlyReport")), h("div.tools", null, this.#station, this.#month, this.#links), this.annex, this.#written, this.#fold.button);
    this.#chosen();
    this.#drawWritten();
  }

  show({ stations }, lost) {
    const chosen = this.#wanted ?? this.#station.value;
    const copied = stations.filter((station) => station.has_copy).sort((a, b) => (a.id < b.id ? -1 : 1));
    update(this.#station, h("option", { value: "" }, t("wholeNetwork")), copied.map((station) => h("option", { value: station.id }, nameOf(station))));
    if (this.#station.value !== chosen) {
      this.#station.value = copied.some(({ id }) => id === chosen) ? chosen : "";
      this.#chosen();
    }
    if (this.#wanted) this.#card.scrollIntoView();
    this.#wanted = null;
    if (!lost && Date.now() - this.#listedMs > LIST_EVERY_MS) this.#list();
  }

  #chosen() {
    const [station, month] = [this.#station.value, this.#month.value];
    fill(this.#links, Object.keys(FORMATS).map((format) => link("a.button", format, address("report", { month, format, language, ...(station && { station }) }), icon("download"))));
    this.onChoose(station, month);
  }

  async #list() {
    this.#listedMs = Date.now();
    this.#failure = null;
    await get("reports").then((files) => (this.#files = files), (failure) => (this.#failure = failure));
    this.#drawWritten();
  }

  #drawWritten() {
    const stems = [...new Set(this.#files.map(stemOf))];
    const shown = stems.slice(0, this.#fold.shown(stems.length, 3, t("showAll", { count: stems.length }), t("fewer")));
    const links = (stem) => this.#files.filter((name) => stemOf(name) === stem).map((name) => link("a", name.slice(stem.length + 1), `reports/${encodeURIComponent(name)}`));
    update(
      this.#written,
      this.#failure && notice("warning", t("notRefreshed", { cause: this.#failure.reason })),
      h("p.quiet.aside.lead", null, t(stems.length ? "writtenReports" : "noWrittenReports")),
      h("dl.rows.files", null, shown.map((stem) => [h("dt", null, stem), h("dd.state", null, links(stem))])),
    );
  }
}

const stemOf = (name) => name.replace(/\.\w+$/, "");

/** In a tab of its own, where a browser also shows the reason if the report is refused. */
const link = (spec, format, href, sign) => h(spec, { href, target: "_blank", rel: "noopener" }, sign, FORMATS[format]);
