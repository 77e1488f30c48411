// What has been sent from the page, and the edits that a station has on record.

import { Fold, badge, fill, h, unbroken, update } from "./dom.js";
import { said } from "./shared.js";
import { between, moment } from "./times.js";
import { t } from "./words.js";

const SHAPES = { waiting: "stale", sending: "stale", unsent: "stale", withdrawing: "stale", withdrawn: "none", pulling: "info", done: "good", refused: "critical", late: "warning" };
export const WAITING = ["waiting", "sending", "unsent"];

const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const signed = (amount, unit) => `${amount > 0 ? "+" : "−"}${Number(Math.abs(amount).toPrecision(7))} ${unit}`.trim();

/** An edit in a few words, from the record or from a command. With no `station`, its zone is not known, so no times. */
function described(kind, edit, station) {
  const { label = edit.channel, symbol = "" } = station?.channels.find(({ name }) => name === edit.channel) ?? {};
  const [start, stop] = [edit.start_ms / 1000, edit.stop_ms == null ? null : edit.stop_ms / 1000];
  const when = kind === "dip" ? moment(start) : stop == null ? t("r.since", { time: moment(start) }) : between(start, stop);
  return dotted(
    `${t(`r.${kind}`)}${edit.id > 0 ? ` ${edit.id}` : ""}`,
    label,
    edit.offset && signed(edit.offset, symbol),
    edit.drift && t("r.driftTo", { amount: signed(edit.drift, symbol) }),
    edit.value != null && `${edit.value} ${symbol}`.trim(),
    station && when,
  );
}

function asked(action, station) {
  if (action.do === "ack") return t("r.ackOf", action);
  if (action.do === "undo") return t("r.undoOf", { what: `${t(`r.${action.kind}`)} ${action.id}` });
  return described({ reject: "rejection", correct: "correction" }[action.do], action, station);
}

class List {
  element = h("div.review-list");
  #title = h("h3");
  #list = h("ol.log");
  #fold;

  constructor(session, redraw) {
    this.session = session;
    this.#fold = new Fold(redraw);
    fill(this.element, this.#title, this.#list, this.#fold.button);
  }

  draw(title, items, entry, least = 3) {
    const count = this.#fold.shown(items.length, least, t("r.showAll", { count: items.length }), t("fewer"));
    this.element.hidden = !items.length;
    update(this.#title, title);
    update(this.#list, items.slice(0, count).map((item) => h("li", null, entry(item))));
  }
}

export class RequestList extends List {
  /** Those that wait or were refused come first, and are never folded away. `where` names a request's station. */
  show(requests, station, where = () => null) {
    const ordered = [...requests].sort((a, b) => b.is_open - a.is_open || b.changed_ms - a.changed_ms);
    const entry = ({ id, action, by, given_ms, state, answer, too_late, is_open, station: stationId }) => {
      const shown = too_late ? "late" : state;
      const verb = WAITING.includes(state) ? "withdraw" : is_open && "dismiss";
      return [
        h(
          "div.what",
          null,
          h("div.state", null, badge(SHAPES[shown], t(`r.state.${shown}`)), where(stationId)),
          h("p", null, unbroken(asked(action, station))),
          h("p.quiet", null, dotted(by, moment(given_ms / 1000), action.note)),
          answer.en && (state === "refused" || action.do !== "ack") && h(state === "refused" ? "p.refusal" : "p.quiet", null, unbroken(said(answer))),
        ),
        verb && this.session.state.can_log_in && this.session.button(t(`r.${verb}`), id, verb, { id }),
      ];
    };
    this.draw(t("r.sent"), ordered, entry, requests.filter(({ is_open }) => is_open).length + 1);
  }
}

export class EditList extends List {
  show(station) {
    const { edits, edits_off, requests } = this.session.state;
    const undos = requests.filter(({ action, state }) => action.do === "undo" && [...WAITING, "pulling"].includes(state));
    const entry = (edit) => {
      const what = described(edit.kind, edit, station);
      const undone = edit.undone_ms != null;
      const beingUndone = undos.some(({ action }) => action.kind === edit.kind && action.id === edit.id);
      const { kind, id, channel, made_ms } = edit;
      const undo = () => this.session.withReason(t("r.undo"), what, "send", { do: "undo", station: station.id, kind, id, channel, made_ms });
      return [
        h(
          "div.what",
          null,
          h(undone ? "p.undone" : "p", null, unbroken(what)),
          h("p.quiet", null, dotted(edit.by, made_ms && moment(made_ms / 1000), edit.note, edit.followers && t("r.followers", { names: edit.followers.join(t("comma")) }))),
          undone && h("p.quiet", null, dotted(t("r.undone"), edit.undone_by, moment(edit.undone_ms / 1000), edit.undone_note)),
          id < 0 && badge("warning", t("r.lost")),
        ),
        id > 0 && !undone && !beingUndone && !edits_off && h("button.small", { type: "button", "data-for": `${kind} ${id} ${made_ms}`, click: undo }, t("r.undo")),
      ];
    };
    this.draw(t("r.record"), [...edits].sort((a, b) => (b.made_ms ?? b.start_ms) - (a.made_ms ?? a.start_ms)), entry);
  }
}

/** What stands under an open alert: the button that acknowledges it, or that this has been asked for. */
export function acknowledging(session, stationId, { rule, episode, acknowledged }) {
  const { state } = session;
  if (!state || acknowledged || state.off || state.read_only.includes(stationId)) return null;
  const waiting = state.requests.find(({ station, action, state }) => station === stationId && action.rule === rule && action.episode === episode && WAITING.includes(state));
  if (waiting) return h("p.acknowledging", null, badge("stale", `${t("r.ack")}${t("colon")}${t(`r.state.${waiting.state}`)}`));
  return h("p.acknowledging", null, session.button(t("r.ack"), `${stationId} ${rule} ${episode}`, "send", { do: "ack", station: stationId, rule, episode }));
}
