// Choosing a stretch of the charted channel, and what to do with it.

import { fill, h, notice, update } from "./dom.js";
import { Preview } from "./review-preview.js";
import { field, submitting } from "./review-session.js";
import { day, fromWallClock, seconds, wallClock } from "./times.js";
import { t } from "./words.js";

const KINDS = ["reject", "offset", "drift"];
const LEAST_DRAG_PX = 8;
const TYPING_PAUSE_MS = 300;

/** The number as people type it, or NaN. A comma is refused, since 1,250 has two readings. */
export function amountOf(text) {
  const plain = text.normalize("NFKC").replace(/[−–]/, "-").replace("。", ".").trim();
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?$/i.test(plain) ? Number(plain) : NaN;
}

export class EditForm {
  element = h("form.edit", { hidden: "", submit: (event) => this.#submit(event) });
  nowS = 0;
  #session;
  #card;
  #closed;
  #station;
  #channel = null;
  #period = null; // that the chart shows
  #kind = "reject";
  // They are kept as instants, because a time that is typed can be either of two in the night that clocks go back.
  #stretch = [NaN, NaN];
  #times = [0, 1].map((end) => h("input", { type: "datetime-local", step: 1, min: "1800-01-02T00:00", max: "2199-12-30T00:00", input: () => this.#typed(end) }));
  #amount = h("input", { autocomplete: "off", input: () => this.#show() });
  #forGood = h("input", { type: "checkbox", change: () => this.#show() });
  #note = h("input", { required: "", maxlength: 500 });
  #kinds = h("div.segments");
  #amountRow = h("div.row");
  #amountLabel = h("span");
  #forGoodLabel = h("label.check");
  #preview = new Preview();
  #warning = h("div");
  #complaint = h("div", { role: "alert" });
  #send = h("button.primary");
  #timer = null;

  /** `card` is the page's history card, and `chart` its element. */
  constructor(session, card, chart, closed) {
    [this.#session, this.#card, this.#closed] = [session, card, closed];
    card.onSelect = (start, stop) => this.isOpen && (this.#select(start, stop), true);
    card.onDraw = (history, channel) => this.#charted(history, channel);
    chart.addEventListener("pointerdown", (event) => this.#touched(event));
  }

  get isOpen() {
    return !this.element.hidden;
  }

  /** What has been typed stays through a change of language. */
  build(station) {
    this.#station = station;
    const kind = (value) => h("button", { type: "button", value, click: () => ((this.#kind = value), this.#show()) }, t(`r.do.${value}`));
    fill(this.#kinds, KINDS.map(kind));
    fill(this.#amountRow, field(this.#amountLabel, this.#amount), fill(this.#forGoodLabel, this.#forGood, t("r.forGood")));
    fill(
      this.element,
      h("div.fields", null, h("p.quiet", null, t("r.how")), h("div.row", null, field(t("r.from"), this.#times[0]), field(t("r.until"), this.#times[1])), this.#kinds, this.#amountRow, field(t("r.reason"), this.#note)),
      this.#preview.element,
      h("div.ending", null, this.#warning, this.#complaint, h("div.buttons", null, this.#send, h("button", { type: "button", click: () => this.close() }, t("r.cancel")))),
    );
    this.#show();
  }

  open() {
    this.element.hidden = false;
    this.#show();
  }

  close() {
    this.element.hidden = true;
    this.element.reset();
    [this.#stretch, this.#kind] = [[NaN, NaN], "reject"];
    this.#card.mark(null);
    this.#preview.show(null);
    this.#closed();
  }

  /** An amount that was meant for one channel is not carried over to another. */
  #charted(history, channel) {
    this.#period = [seconds(history.start), seconds(history.stop)];
    this.#mark();
    if (channel.name === this.#channel?.name) return;
    this.#channel = channel;
    this.#amount.value = "";
    this.#show();
  }

  /** The chart's own selection knows only the mouse. */
  #touched(down) {
    const plot = down.target.closest(".plot");
    const box = plot?.querySelector(".u-over")?.getBoundingClientRect();
    if (!this.isOpen || down.pointerType !== "touch" || !box || this.element.contains(plot)) return;
    const [[start, stop], ended] = [this.#period, new AbortController()];
    const timeAt = ({ clientX }) => start + (stop - start) * Math.max(0, Math.min((clientX - box.left) / box.width, 1));
    const stretchTo = (event) => Math.abs(event.clientX - down.clientX) >= LEAST_DRAG_PX && [timeAt(down), timeAt(event)].sort((a, b) => a - b);
    const on = (kind, then) => plot.addEventListener(kind, then, { signal: ended.signal });
    plot.setPointerCapture(down.pointerId);
    on("pointermove", (event) => stretchTo(event) && this.#card.mark(stretchTo(event)));
    on("pointerup", (event) => (ended.abort(), stretchTo(event) ? this.#select(...stretchTo(event)) : this.#show()));
    on("pointercancel", () => (ended.abort(), this.#show()));
  }

  /** Whole minutes, unless the chart is so close that seconds can be told apart. */
  #select(start, stop) {
    const grain = this.#period[1] - this.#period[0] > 3 * 3600 ? 60 : 1;
    this.#stretch = [Math.floor(start / grain) * grain, Math.ceil(stop / grain) * grain];
    this.#times.forEach((input, end) => (input.value = wallClock(this.#stretch[end]).toISOString().slice(0, 19)));
    this.#show();
  }

  #typed(end) {
    const input = this.#times[end];
    this.#stretch[end] = input.value && input.validity.valid ? fromWallClock(input.valueAsNumber) : NaN;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#show(), TYPING_PAUSE_MS);
  }

  /** Null while the times make no stretch. */
  #edit() {
    const [start, stop] = [this.#stretch[0], this.#kind === "offset" && this.#forGood.checked ? null : this.#stretch[1]];
    if (!this.#channel || !(start < (stop ?? Infinity))) return null;
    const amount = (kind) => (this.#kind === kind && amountOf(this.#amount.value)) || 0;
    return { channel: this.#channel, start, stop, rejects: this.#kind === "reject", offset: amount("offset"), drift: amount("drift") };
  }

  /** A stretch that lies outside the chart would be drawn at its edge. */
  #mark() {
    if (!this.isOpen) return;
    const edit = this.#edit();
    const [start, stop] = [edit?.start, edit?.stop ?? this.#period?.[1]];
    this.#card.mark(edit && start < this.#period[1] && stop > this.#period[0] ? [start, stop] : null);
  }

  #show() {
    if (!this.isOpen) return;
    const [kind, edit, { label = "", symbol } = {}] = [this.#kind, this.#edit(), this.#channel ?? undefined];
    for (const button of this.#kinds.children) button.setAttribute("aria-pressed", button.value === kind);
    this.#amountRow.hidden = kind === "reject";
    this.#forGoodLabel.hidden = kind !== "offset";
    this.#times[1].disabled = kind === "offset" && this.#forGood.checked;
    update(this.#amountLabel, kind !== "reject" && `${t(`r.amount.${kind}`)}${symbol ? ` (${symbol})` : ""}`);
    update(this.#send, t(`r.send.${kind}`, { label }));
    fill(this.#complaint);
    this.#mark();
    this.#preview.show(edit, this.nowS);
    const [first, last] = edit ? [edit.start, (edit.stop ?? this.nowS) - 0.001].map((time) => day(time).slice(0, 7)) : [];
    const months = this.#session.state.approved.filter((month) => first <= month && month <= last);
    update(this.#warning, months.length > 0 && notice("warning", t("r.inApproved", { months: months.join(t("comma")) })));
  }

  #submit(event) {
    event.preventDefault();
    clearTimeout(this.#timer);
    this.#show();
    const edit = this.#card.channel === this.#channel?.name && this.#edit();
    if (!edit || !(edit.rejects || edit.offset || edit.drift)) return fill(this.#complaint, notice("warning", t(edit ? "r.needAmount" : "r.needTimes")));
    const { channel, start, stop, rejects, offset, drift } = edit;
    const stretch = { station: this.#station.id, channel: channel.name, start_ms: start * 1000, stop_ms: stop == null ? null : stop * 1000, note: this.#note.value };
    const send = () => this.#session.post("send", rejects ? { do: "reject", ...stretch } : { do: "correct", ...stretch, offset, drift });
    this.#session.asEditor(async () => (await submitting(this.#send, this.#complaint, send)) && this.close());
  }
}
