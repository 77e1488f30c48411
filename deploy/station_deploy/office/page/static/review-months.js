// Approving a station's month, and what has changed in it since.

import { Failure } from "./api.js";
import { Fold, badge, fill, h, notice, table, update } from "./dom.js";
import { Quantity } from "./numbers.js";
import { WAITING } from "./review-lists.js";
import { said } from "./shared.js";
import { t } from "./words.js";

const AGAIN_MS = 120_000;
const REDRAW_MS = 500; // while a long list is being asked for

/** Months as the service last gave them. They are asked for one at a time, since each must be worked out. */
export class Months {
  #session;
  #redraw;
  #known = new Map();
  #queue = Promise.resolve();
  #shown = new Set();
  #drawnMs = -Infinity;

  constructor(session, redraw) {
    [this.#session, this.#redraw] = [session, redraw];
  }

  /** With no station, the states of all. It is undefined until it has come, and a Failure if it could not. */
  get(month, station) {
    const path = ["months", month, station].filter(Boolean).map(encodeURIComponent).join("/");
    const known = this.#known.get(path) ?? { askedMs: -Infinity };
    this.#shown.add(known);
    this.#known.set(path, known);
    if (!known.asking && Date.now() - known.askedMs > AGAIN_MS && !document.hidden) {
      Object.assign(known, { asking: true, askedMs: Date.now() });
      this.#queue = this.#queue.then(() => this.#ask(path, known));
    }
    return known.answer;
  }

  /** The page is being drawn, and will name again all that it still shows. The rest is no longer asked for. */
  begin() {
    this.#shown.clear();
  }

  /** Something may have changed. */
  outdate() {
    for (const known of this.#known.values()) known.askedMs = -Infinity;
  }

  async #ask(path, known) {
    if (this.#shown.has(known)) known.answer = await this.#session.get(path).catch((failure) => failure);
    else known.askedMs = -Infinity;
    known.asking = false;
    if (Date.now() - this.#drawnMs < REDRAW_MS && [...this.#known.values()].some(({ asking }) => asking)) return;
    this.#drawnMs = Date.now();
    this.#redraw();
  }
}

/** The state of a month that is known to be approved is good only once it has been compared. */
export function monthBadge(month) {
  if (!month) return badge("none", t("r.month.unchecked"));
  if (month instanceof Failure) return badge("warning", month.reason);
  if (month.change_count) return badge("warning", t("r.month.changed"));
  return badge({ approved: "good", in_review: "info", working: "none" }[month.state], t(`r.month.${month.state}`));
}

export class MonthPanel {
  element = h("div.month");
  #parts = { state: h("div"), table: h("div.scrolls"), steps: h("div"), buttons: h("div.buttons") };
  #session;
  #months;
  #fold;
  #redraw;

  constructor(session, months, redraw) {
    [this.#session, this.#months, this.#redraw, this.#fold] = [session, months, redraw, new Fold(redraw)];
    const parts = this.#parts;
    fill(this.element, parts.state, parts.table, this.#fold.button, parts.steps, parts.buttons);
  }

  show(station, name) {
    const [month, parts] = [this.#months.get(name, station), this.#parts];
    const known = month && !(month instanceof Failure);
    const changed = known && month.change_count > 0;
    const rows = !known ? [] : changed ? month.changes.map((change) => change.map(said)) : month.figures.map(figureRow);
    const count = this.#fold.shown(rows.length, 6, t("r.showAll", { count: rows.length }), t("fewer"));
    const headings = changed ? ["", t("r.asApproved"), t("r.before")] : ["", ...["valid", "low", "mean", "high"].map((key) => t(`r.${key}`))];
    update(parts.table, rows.length > 0 && table(headings, rows.slice(0, count)));
    update(parts.steps, known && month.steps.slice(-5).reverse().map(stepLine));
    update(parts.buttons, known && this.#session.state.can_log_in && !month.problem && this.#buttons(station, name, month));
    if (!known) return update(parts.state, month ? notice("warning", month.reason) : h("p.quiet", null, t("r.asking")));
    const waits = this.#session.state.requests.some((each) => each.station === station && each.action.do !== "ack" && [...WAITING, "pulling"].includes(each.state));
    update(
      parts.state,
      changed ? notice("warning", t("r.changes", { count: month.change_count })) : h("p", null, monthBadge(month)),
      month.problem && notice("warning", said(month.problem)),
      !month.is_over ? h("p.quiet", null, t("r.notOver")) : month.behind && notice("warning", t("r.behind")),
      waits && h("p.quiet", null, t("r.editsWait")),
    );
  }

  #buttons(station, name, { state, change_count, is_over, behind, digest }) {
    const button = (spec, text, wanted) => {
      const body = { station, month: name, state: wanted, seen: digest, even_if_behind: behind };
      const click = async () => {
        await this.#session.withReason(text, `${station} · ${name}`, "month", body, state === "approved");
        this.#months.outdate();
        this.#redraw();
      };
      return h(spec, { type: "button", "data-for": `${station} ${name} ${state} ${digest}`, click }, text);
    };
    const approve = t(behind ? "r.approveBehind" : change_count ? "r.approveAgain" : "r.approve", { month: name });
    return [is_over && (state !== "approved" || change_count > 0) && button("button.primary", approve, "approved"), state === "approved" && button("button", t("r.withdrawApproval"), "working")];
  }
}

function figureRow({ label, unit, valid, low, mean, high }) {
  const quantity = new Quantity(unit);
  return [unit ? `${label} (${quantity.symbol})` : label, String(valid), ...[low, mean, high].map((value) => quantity.rounded(value))];
}

const stepLine = ({ state, by, time, note }) => h("p.quiet", null, [t(`r.month.${state}`), by, time.slice(0, 16).replace("T", " "), note].filter(Boolean).join(" · "));
