// The outlook on a forecast's card: where the water stands for the season, and the coming months against the normal band.

import { entry, fill, h, notice, table, update } from "./dom.js";
import { colour } from "./pen.js";
import { Plot, keyEntry, roomFor } from "./plot.js";
import { DAY_S, fromWallClock } from "./times.js";
import { t } from "./words.js";

export class OutlookChart {
  element = h("div.outlook");
  #plot = new Plot();
  #details = h("details");

  /** Call it once the element is in the page, so that the chart has a width. */
  show(outlook, channel, quantity) {
    this.element.hidden = !outlook;
    if (!outlook) return;
    const { now, coming, notes, explained } = outlook;
    const months = [now, ...coming];
    const amount = (value) => quantity.withUnit(quantity.rounded(value));
    const span = (low, high) => (low == null ? "–" : `${quantity.rounded(low)} – ${quantity.rounded(high)}`);
    const standing = (month) => t(`standing.${month.standing ?? "unranked"}`);
    const rank = (month) => month.percentile != null && t("rank", { percentile: Math.round(month.percentile), years: month.years, sgi: month.sgi.toFixed(1) });
    const rows = months.map((month) => [month.month, amount(month.value), span(month.lower, month.upper), span(month.normal_lower, month.normal_upper), standing(month)]);
    const isRanked = months.some((month) => month.percentile != null);
    update(this.#details, h("summary", null, t("outlookDetails")), table([t("date"), t("month.mean"), t("interval"), t("normalBand"), t("forSeason")], rows));
    fill(
      this.element,
      h("dl.summary", null, entry(`${t("forSeason")} · ${now.month}`, standing(now), rank(now))),
      !explained && notice("warning", t("unexplained")),
      this.#plot.element,
      h(
        "ul.key",
        null,
        keyEntry("line", `${t("outlook")} · ${t("month.mean")}`),
        keyEntry("band", t("interval")),
        isRanked && keyEntry("normal", t("normalBandKey")),
        channel.is_depth && keyEntry(null, t("depthAxis")),
      ),
      notes.map((note) => h("p.quiet.aside", null, note)),
      this.#details,
    );
    const times = months.map((month) => fromWallClock(Date.parse(`${month.month}-15`)));
    const lines = [(m) => m.normal_upper, (m) => m.normal_lower, (m) => m.upper ?? m.value, (m) => m.lower ?? m.value, (m) => m.value].map((of) => months.map(of));
    this.#plot.draw({
      label: `${t("outlook")}: ${channel.label}`,
      data: [times, ...lines],
      series: [...lines.slice(1).map(() => ({ stroke: "transparent" })), { stroke: colour("accent"), width: 2, points: { show: true, size: 6, fill: colour("accent") } }],
      bands: [
        { series: [1, 2], fill: colour("normal") },
        { series: [3, 4], fill: colour("band") },
      ],
      period: [times[0] - 10 * DAY_S, times.at(-1) + 10 * DAY_S],
      range: roomFor(lines.flat()),
      downward: channel.is_depth,
      under: () => {},
      over: () => {},
      tip: (index) => {
        const month = months[index];
        return [
          h("span.quiet", null, `${month.month} · ${t("month.mean")}`),
          [h("b", null, amount(month.value)), ` ${standing(month)}`],
          month.lower != null && `${t("interval")} ${span(month.lower, month.upper)}`,
          month.normal_lower != null && `${t("normalBand")} ${span(month.normal_lower, month.normal_upper)}`,
        ];
      },
    });
  }
}
