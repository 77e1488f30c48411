// A small chart of a stretch as it is, and as an edit would leave it.

import { Failure, get } from "./api.js";
import { fill, h, notice } from "./dom.js";
import { broken, line } from "./history-chart.js";
import { Quantity } from "./numbers.js";
import { Plot, keyEntry, roomFor } from "./plot.js";
import { moment } from "./times.js";
import { t } from "./words.js";

const MARGIN = 0.3; // of the stretch's length, on each side
const LEAST_MARGIN_S = 60;

export class Preview {
  #plot = new Plot();
  #key = h("ul.key");
  #remark = h("div", { "aria-live": "polite" });
  element = h("div.preview", { hidden: "" }, this.#plot.element, this.#key, this.#remark);
  #asked = null;
  #answers = null;
  #edit = null;

  /** `edit` has the channel, `start` and `stop` in seconds (null: no end), and `rejects`, or `offset` and `drift`. */
  async show(edit, nowS) {
    this.#edit = edit;
    this.element.hidden = !edit;
    if (!edit) return void (this.#asked = null);
    const asked = `${edit.channel.name} ${edit.start} ${edit.stop}`;
    if (asked !== this.#asked) {
      [this.#asked, this.#answers] = [asked, null];
      this.element.setAttribute("aria-busy", true);
      const [start, stop] = [edit.start, edit.stop ?? Math.max(nowS, edit.start + LEAST_MARGIN_S)];
      const margin = Math.max(LEAST_MARGIN_S, MARGIN * (stop - start));
      const history = (from, until) => get("history", { channel: edit.channel.name, from: iso(from), until: iso(until), points: 400 });
      const answers = await Promise.all([history(start - margin, stop + margin), history(start, stop)]).catch((failure) => failure);
      if (asked !== this.#asked) return;
      this.#answers = answers instanceof Failure ? answers : { around: answers[0], within: answers[1], period: [start - margin, stop + margin] };
      this.element.setAttribute("aria-busy", false);
    }
    if (this.#answers) this.#draw(this.#edit);
  }

  #draw({ channel, start, stop, rejects, offset, drift }) {
    if (this.#answers instanceof Failure) {
      this.#plot.clear(this.#answers.reason);
      this.#asked = null;
      return void [this.#key, this.#remark].forEach((part) => fill(part));
    }
    const { around, within, period } = this.#answers;
    const points = broken(around);
    const after = points.map((point) => {
      if (point.value == null || point.at < start || point.at >= (stop ?? Infinity)) return point;
      const amount = offset + (drift ? (drift * (point.at - start)) / (stop - start) : 0);
      return { ...point, value: rejects ? null : point.value + amount * (around.aggregate === "sum" ? point.count : 1) };
    });
    const [was, will] = [points, after].map((each) => each.map(({ value }) => value));
    const quantity = Quantity.of(channel, around.decimals);
    const figure = (value) => quantity.withUnit(quantity.rounded(value));
    this.#plot.draw({
      label: t("r.preview"),
      data: [points.map(({ at }) => at), was, will],
      series: [{ ...line(points, "quiet"), width: 1, dash: [4, 3] }, line(after)],
      period,
      range: roomFor([...was, ...will, ...around.dips.map(({ value }) => value)]),
      downward: channel.is_depth,
      under: (pen) => pen.shade(start, stop ?? period[1], rejects ? "refused" : "band"),
      over: (pen) => around.dips.forEach((dip) => pen.mark("dip", "text", Date.parse(dip.time) / 1000, dip.value)),
      tip: (at) => (was[at] == null ? [] : [h("span.quiet", null, moment(points[at].at)), `${figure(was[at])} → ${will[at] == null ? t("rejected") : figure(will[at])}`]),
    });
    fill(this.#key, keyEntry("before", t("r.before")), keyEntry("line", t("r.after")));
    const count = within.points.reduce((sum, point) => sum + point.count + point.undetected, 0);
    fill(this.#remark, count ? h("p.quiet", null, t("r.count", { count: `${within.hourly ? "≈" : ""}${count}` })) : notice("warning", t("r.noReadings")));
  }
}

const iso = (time) => new Date(Math.round(time) * 1000).toISOString();
