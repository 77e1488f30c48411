"""The `markov-gm11` method: GM(1,1), corrected by a Markov chain over the states of its errors.

Errors are sorted into states, and P[i, j] is the share of times that state i was followed by state j. From the
present state i, the chances h periods on are row i of P ** h. The depth paper's recipe then forecasts

    level[t + h] = curve[t + h] / (1 - e)

where e is the middle of the likeliest state of the relative error. The default recipe has states of the one-step error
in the target's unit, and adds up the errors that the chain expects in each of the h steps.
The paper's states suit a depth of a few metres: on an elevation of 400 m, their smallest correction is 10 m.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from station_agent.forecasting.known import Known, lagged
from station_agent.forecasting.papers import Predictor, Wiring, predictor_values
from station_agent.forecasting.series import Floats
from station_training.forecasting.methods import Fit, Trainer
from station_training.forecasting.papers import grey
from station_training.forecasting.papers.recipes import evaluate, packaged, trust_in
from station_training.forecasting.settings import Settings
from station_training.listing import Listing
from station_training.tracing import Value

PAPER_EDGES = np.array([-0.2, -0.05, 0.0, 0.05, 0.1, 0.2])  # of (observed - fitted) / observed

_ERRORS_PER_STATE = 10  # the fewest errors for each state beyond two
_MOST_STATES = 5


class Chain(Struct, frozen=True):
    counts: Floats  # (states, states): how often the row's state was followed by the column's

    @property
    def transitions(self) -> Floats:
        """The matrix P. A state that was never left is taken to stay."""
        totals = self.counts.sum(axis=1, keepdims=True)
        return np.where(totals > 0, self.counts / np.maximum(totals, 1), np.eye(len(self.counts)))

    def outlook(self, horizon: int) -> Floats:
        """The chance of each state at each step, as (state now, step, state then)."""
        return np.stack([np.linalg.matrix_power(self.transitions, step + 1) for step in range(horizon)], axis=1)


def count_transitions(errors: Floats, boundaries: Floats) -> Chain:
    """Counts how often each state of the errors follows each other. `boundaries` part the states; NaN is skipped."""
    states = np.searchsorted(boundaries, errors)
    linked = ~np.isnan(errors[:-1] + errors[1:])
    counts = np.zeros((len(boundaries) + 1,) * 2)
    np.add.at(counts, (states[:-1][linked], states[1:][linked]), 1)
    return Chain(counts)


def likeliest_corrections(chain: Chain, horizon: int) -> Floats:
    """The factor 1 / (1 - e) on the curve, as (state now, step). States that tie for likeliest are averaged."""
    outlook = chain.outlook(horizon)
    likeliest = np.isclose(outlook, outlook.max(axis=2, keepdims=True))
    middles = (PAPER_EDGES[:-1] + PAPER_EDGES[1:]) / 2
    return np.asarray(1 / (1 - likeliest @ middles / likeliest.sum(axis=2)))


def fit_markov_gm11(known: Known, settings: Settings) -> Fit:
    return _fit_rolling(known, settings) if settings.recipe == "default" else _fit_as_paper(known)


def _fit_as_paper(known: Known) -> Fit:
    curve, first = grey.whole_curve(known), float(known.index[0])
    errors = np.subtract(known.level, curve.at(known.index - first)) / (known.level + curve.shift)
    errors[0] = 0.0  # the model starts from the first value
    boundaries = PAPER_EDGES[1:-1]
    chain = count_transitions(errors, boundaries)
    factors = likeliest_corrections(chain, known.horizon)

    def changes(inputs: Value) -> Value:
        step, level = inputs.columns([0]) - first, inputs.columns([1]) + curve.shift
        passed = level.greater(curve.shifted(step) / (1 - boundaries))
        return curve.shifted(step + np.arange(1.0, known.horizon + 1)) * _by_state(passed, factors) - level

    wiring = Wiring([Predictor("period"), Predictor()], stepwise=False)
    inputs = predictor_values(wiring.predictors, known)
    notes, check = grey.curve_findings(curve, known, lagged(known.held + evaluate(changes, inputs)[:, 0], 1))
    if np.nanmax(np.abs(errors)) < PAPER_EDGES[3] / 5:
        notes.append(
            "The paper's states are 5% of the level wide, and every error here is under 1%: the correction will be "
            "far larger than the error. It suits depths, not elevations. Leave out --recipe to fit the states."
        )
    labels = [f"{low:.0%} to {high:.0%}" for low, high in pairwise(PAPER_EDGES)]
    return packaged(wiring, changes, inputs, 1.0, notes, tables=[check, _chain_table(chain, labels)])


def _fit_rolling(known: Known, settings: Settings) -> Fit:
    """The default recipe: a rolling GM(1,1), and equally frequent states of its one-step errors."""
    rolling = grey.choose_rolling(known)
    window = rolling.window
    wiring = Wiring(grey.last_levels(window + 1), stepwise=False)
    inputs = predictor_values(wiring.predictors, known)

    def last_error(levels: Value) -> Value:
        expected = rolling.changes(levels.columns(slice(0, window))).columns([0])
        return levels.columns([window]) - levels.columns([window - 1]) - expected

    def plain(levels: Value) -> Value:
        return rolling.changes(levels.columns(slice(1, window + 1)))

    errors = evaluate(last_error, inputs)[:, 0]
    errors[np.isnan(known.level + lagged(known.level, 1))] = np.nan
    boundaries, means = _equal_states(errors[~np.isnan(errors)])
    chain = count_transitions(errors, boundaries)
    corrections = np.cumsum(chain.outlook(known.horizon) @ means, axis=1)
    missed = known.later() - known.level[:, None] - evaluate(plain, inputs)
    missed[np.isnan(errors)] = np.nan
    corrections *= _earned_share(corrections[np.searchsorted(boundaries, errors)], missed)

    def changes(levels: Value) -> Value:
        return plain(levels) + _by_state(last_error(levels).greater(boundaries), corrections)

    notes, check = grey.rolling_findings(rolling, known, evaluate(changes, inputs)[:, 0])
    labels = [f"up to {boundary:.3g}" for boundary in boundaries] + [f"above {boundaries[-1]:.3g}"]
    return packaged(
        wiring, changes, inputs, trust_in(known, settings), notes, tables=[check, _chain_table(chain, labels)]
    )


def _equal_states(errors: Floats) -> tuple[Floats, Floats]:
    """The boundaries between the states, and each state's mean error."""
    if not len(errors):
        return np.zeros(1), np.zeros(2)
    count = int(np.clip(len(errors) // _ERRORS_PER_STATE, 2, _MOST_STATES))
    # Rounded levels give the same error many times. With a boundary exactly on it, the last digit would decide its
    # state, and that differs between runtimes. So each boundary is moved up a little.
    boundaries = np.unique(np.quantile(errors, np.arange(1, count) / count)) + 1e-4 * (errors.std() or 1.0)
    states = np.searchsorted(boundaries, errors)
    sizes = np.bincount(states, minlength=len(boundaries) + 1)
    return boundaries, np.bincount(states, errors, len(sizes)) / np.maximum(sizes, 1)


def _earned_share(corrections: Floats, missed: Floats) -> Floats:
    """Per horizon, the share of the correction, from 0 to 1, that best removes what the grey model missed."""
    agreement = np.nansum(corrections * missed, axis=0)
    size = np.sum(corrections**2, axis=0, where=~np.isnan(missed))
    # The chain was fitted to these same errors, so it seems to help even by chance. This ridge penalty allows for it.
    chance = np.nansum(missed**2, axis=0) / np.maximum(np.sum(~np.isnan(missed), axis=0), 1) * _MOST_STATES
    return np.asarray(np.clip(agreement / np.maximum(size + chance, 1e-300), 0, 1))


def _by_state(passed: Value, table: Floats) -> Value:
    """The row of `table` for the state, given which of the boundaries between states were passed."""
    return passed @ np.diff(table, axis=0) + np.asarray(table[0])


def _chain_table(chain: Chain, labels: Sequence[str]) -> Listing:
    rows = [
        (f"{number}: {label}", int(counts.sum()), *chances.round(2).tolist())
        for number, (label, counts, chances) in enumerate(zip(labels, chain.counts, chain.transitions, strict=True), 1)
    ]
    headings = ("State of the error", "Times", *(f"To {number + 1}" for number in range(len(labels))))
    return Listing("Transition probabilities", headings, rows)


MARKOV_GM11 = Trainer(fit_markov_gm11)
