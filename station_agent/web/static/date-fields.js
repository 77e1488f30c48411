// The From and To fields. A browser reports a date after every key, so on the way to "29" it reports the 2nd.
// What a person has typed is therefore never rewritten or put in order for them.

import { fill, h, notice } from "./dom.js";
import { DAY_S, day } from "./times.js";
import { t } from "./words.js";

const PAUSE_MS = 700; // after the last key

export class DateFields {
  #from = this.#field("from");
  #until = this.#field("until");
  element = h("div.dates", { focusout: () => this.finish() }, this.#from, "–", this.#until);
  complaint = h("div", { role: "alert" });
  /** Whether they hold what a person typed, which `show` then leaves alone. */
  typed = false;
  #apply;
  #timer = null;

  /** `apply` gets the period as the API takes it: `until` is the day after the last. */
  constructor(apply) {
    this.#apply = apply;
  }

  /** Null while the fields make no period. */
  get period() {
    const [from, until] = [this.#from, this.#until];
    if (![from, until].every((input) => input.value && input.validity.valid) || from.value > until.value) return null;
    return { from: from.value, until: new Date(until.valueAsNumber + DAY_S * 1000).toISOString().slice(0, 10) };
  }

  show(start, stop) {
    if (this.typed) return;
    for (const [input, date] of [[this.#from, day(start)], [this.#until, day(stop - 0.001)]]) {
      if (input.value !== date) input.value = date;
    }
  }

  /** Applies what was typed without waiting for the pause. */
  finish() {
    if (this.#timer == null) return;
    clearTimeout(this.#timer);
    this.#timer = null;
    const { period } = this;
    const whole = [this.#from, this.#until].every((input) => input.value && input.validity.valid);
    fill(this.complaint, !period && notice("warning", t(whole ? "backwardDates" : "unfinishedDates")));
    if (period) this.#apply(period);
  }

  /** The period was chosen in another way. */
  forget() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.typed = false;
    fill(this.complaint);
  }

  #field(name) {
    const input = () => {
      this.typed = true;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.finish(), PAUSE_MS);
    };
    const keydown = (event) => event.key === "Enter" && this.finish();
    return h("input", { type: "date", min: "1700-01-01", max: "2250-12-31", "aria-label": t(name), input, keydown });
  }
}
