"""The `gm11` method: Deng's grey model GM(1,1), as in the depth paper, with its posterior-error check.

With X the running sum of a positive series x, and z[k] = (X[k-1] + X[k]) / 2, least squares fits

    x[k] + a * z[k] = u

and the curve, k periods after the first value x[0], is

    x[k] = (u - a * x[0]) * (exp(a) - 1) / a * exp(-a * k)

So -a is the growth rate per period, and u is in the target's unit. A paper's recipe fits one curve to the whole record.
The default recipe fits one to the latest values at every forecast; see `Rolling`.
"""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from station_agent.forecasting.known import Known
from station_agent.forecasting.papers import Predictor, Wiring, predictor_values
from station_agent.forecasting.periods import counted
from station_agent.forecasting.series import Floats
from station_training.forecasting.methods import Fit, Trainer
from station_training.forecasting.papers.recipes import evaluate, observed_changes, packaged, trust_in
from station_training.forecasting.settings import Settings
from station_training.listing import Listing
from station_training.tracing import Value, concat

WINDOWS = (4, 6, 9, 14, 21, 30)  # the numbers of latest values that the default recipe tries
# The usual grades, each with its largest C and its smallest P.
_GRADES = (("good", 0.35, 0.95), ("qualified", 0.5, 0.8), ("barely qualified", 0.65, 0.7))
_PROBABLE_ERROR = 0.6745  # standard deviations, within which half of a normal distribution lies
_FEWEST_YEARS_TO_CALIBRATE = 12
_DOUBT_ROWS = 5  # the ridge penalty on `trend` and `pull`, as a number of rows in which the curve did not help
_SHARES = np.linspace(0, 1, 21)  # the values of `trend` and `pull` that are tried


class Curve(Struct, frozen=True):
    """A fitted GM(1,1) curve."""

    a: float
    u: float
    first: float  # the first value, after the shift
    shift: float  # added to every value to make it positive

    @property
    def amplitude(self) -> float:
        # Written so that it stays exact as `a` nears zero, where the textbook form divides by it.
        return (self.u - self.a * self.first) * (math.expm1(self.a) / self.a if self.a else 1.0)

    def shifted(self, steps: Value) -> Value:
        """The value, with the shift still on, so many periods after the first."""
        return (steps * -self.a).exp() * self.amplitude

    def at(self, steps: ArrayLike) -> Floats:
        return evaluate(self.shifted, np.asarray(steps, dtype=np.float64).reshape(-1, 1))[:, 0] - self.shift


class Check(Struct, frozen=True):
    """The posterior-error check. Persistence also passes it on a smooth series, so it says little of skill."""

    c: float  # the errors' standard deviation over the data's
    p: float  # the share of errors within the data's probable error of their mean
    grade: str


class Rolling(Struct, frozen=True):
    """GM(1,1) fitted again to the latest values at every forecast, and followed only as far as helped in training.

    change[h] = trend[h] * (curve[t + h] - curve[t]) + pull[h] * (curve[t] - level[t])
    """

    window: int
    lift: float  # a window's lowest value is moved to this, so that the datum does not matter
    trend: Floats  # per horizon, the share of the curve's own rise that is believed
    pull: Floats  # per horizon, how far the level is drawn from where it is to the curve

    def changes(self, values: Value) -> Value:
        rise, gap = rise_and_gap(values, self.lift, len(self.trend))
        return rise * self.trend + gap * self.pull


def fit_curve(values: Floats) -> Curve:
    """Fits GM(1,1). A series that is not all positive is first moved up until its lowest value equals its range."""
    shift = 0.0 if values.min() > 0 else float((np.ptp(values) or 1.0) - values.min())
    positive = values + shift
    background = np.cumsum(positive)[1:] - positive[1:] / 2
    slope, u = np.polyfit(background, positive[1:], 1)
    return Curve(-float(slope), float(u), float(positive[0]), shift)


def posterior_check(observed: Floats, errors: Floats) -> Check:
    spread = float(observed.std())
    if spread == 0:
        return Check(0.0, 1.0, _GRADES[0][0])
    c = float(errors.std()) / spread
    p = float(np.mean(np.abs(errors - errors.mean()) < _PROBABLE_ERROR * spread))
    return Check(c, p, next((grade for grade, most, least in _GRADES if c <= most and p >= least), "unqualified"))


def rise_and_gap(values: Value, lift: float, horizon: int) -> tuple[Value, Value]:
    """`fit_curve` as a traced program, for each row of levels.

    It gives the curve's rise by each horizon, and its height over the last level.
    """
    count = values.width
    positive = values - values.min() + lift
    background = positive @ (np.triu(np.ones((count, count))) - np.eye(count) / 2)[:, 1:]
    later = positive.columns(slice(1, count))
    centred = background - background.mean()
    a = -(centred * later).sum() / (centred * centred).sum()
    u = later.mean() + a * background.mean()
    # (e^a - 1) / a, as a series that holds at a = 0.
    growth = (a / 2).exp() * (1 + a * a / 24 * (1 + a * a / 80))
    now = (u - a * positive.columns([0])) * growth * (a * -(count - 1.0)).exp()
    return now * ((a * -np.arange(1.0, horizon + 1)).exp() - 1), now - positive.columns([count - 1])


def last_levels(count: int) -> list[Predictor]:
    return [Predictor(offset=offset) for offset in range(1 - count, 1)]


def choose_rolling(known: Known) -> Rolling:
    """The window, and the shares for each horizon, that forecast the training period best."""
    rows, changes = observed_changes(known)
    windows = [window for window in WINDOWS if window <= max(WINDOWS[0], len(known) // 3)]
    rows[: windows[-1] - 1] = False
    lift = float(np.ptp(known.held)) or 1.0
    candidates = [_calibrate(known, window, lift, np.where(rows[:, None], changes, np.nan)) for window in windows]
    return min(candidates, key=lambda candidate: candidate[0])[1]


def whole_curve(known: Known) -> Curve:
    """The paper's way: one curve through the whole training period, with gaps bridged."""
    return fit_curve(known.bridged())


def curve_findings(curve: Curve, known: Known, fitted: Floats) -> tuple[list[str], Listing]:
    """Notes and a table on a curve, or on a model built on it, whose values in the training period are `fitted`."""
    notes = [f"The levels reach zero or below, so {curve.shift:.4g} is added before the fit and taken off after it."]
    return notes if curve.shift else [], _check_table("Posterior-error check of the fit", curve, known, fitted)


def rolling_findings(rolling: Rolling, known: Known, changes: Floats) -> tuple[list[str], Listing]:
    """Notes and a table on a rolling model, whose one-step forecasts of change in training are `changes`."""
    latest = known.held[-rolling.window :]
    note = (
        f"The curve is refitted to the last {counted(rolling.window, known.period)} at every forecast. One step on, "
        f"{rolling.trend[0]:.0%} of its rise and {rolling.pull[0]:.0%} of its distance from the last level are "
        "applied. --recipe paper fits one curve to the whole record instead."
    )
    fitted = np.concatenate([[np.nan], (known.held + changes)[:-1]])
    caption = "Posterior-error check of the one-step forecasts; a and u of the latest window"
    return [note], _check_table(caption, fit_curve(latest - latest.min() + rolling.lift), known, fitted)


def fit_gm11(known: Known, settings: Settings) -> Fit:
    return _fit_rolling(known, settings) if settings.recipe == "default" else _fit_as_paper(known)


def _fit_as_paper(known: Known) -> Fit:
    curve, first = whole_curve(known), float(known.index[0])
    wiring = Wiring([Predictor("period", offset=1)], stepwise=True)
    inputs = predictor_values(wiring.predictors, known)
    notes, check = curve_findings(curve, known, curve.at(known.index - first))
    return packaged(
        wiring, lambda period: curve.shifted(period - first) - curve.shift, inputs, 1.0, notes, tables=[check]
    )


def _fit_rolling(known: Known, settings: Settings) -> Fit:
    if known.period == "year" and len(known) < _FEWEST_YEARS_TO_CALIBRATE:
        rolling, trust = _textbook(known), 1.0
    else:
        rolling, trust = choose_rolling(known), trust_in(known, settings)
    wiring = Wiring(last_levels(rolling.window), stepwise=False)
    inputs = predictor_values(wiring.predictors, known)
    notes, check = rolling_findings(rolling, known, evaluate(rolling.changes, inputs)[:, 0])
    return packaged(wiring, rolling.changes, inputs, trust, notes, tables=[check])


def _textbook(known: Known) -> Rolling:
    """One curve through all the values, followed fully. A handful of years is too few to learn how far to trust it."""
    lift = float(known.held.min()) + whole_curve(known).shift
    return Rolling(len(known), lift, np.ones(known.horizon), np.ones(known.horizon))


def _calibrate(known: Known, window: int, lift: float, changes: Floats) -> tuple[float, Rolling]:
    """The `trend` and `pull` with the least squared error, and that error relative to persistence's."""
    inputs = predictor_values(last_levels(window), known)
    rises_then_gap = evaluate(lambda values: concat(rise_and_gap(values, lift, known.horizon)), inputs)
    grid = np.stack(np.meshgrid(_SHARES, _SHARES), axis=-1).reshape(-1, 2)
    shares, total = np.zeros((known.horizon, 2)), 0.0
    for step in range(known.horizon):
        rows = ~np.isnan(changes[:, step])
        parts, change = rises_then_gap[:, [step, -1]][rows], changes[rows, step]
        # The penalty draws the shares toward zero, so that chance does not set them on a few years of data.
        spread = parts.T @ parts
        spread += np.diag(spread.diagonal()) * _DOUBT_ROWS / max(1, len(change))
        gain = np.einsum("gi,ij,gj->g", grid, spread, grid) - 2 * grid @ (parts.T @ change)
        shares[step] = grid[gain.argmin()]
        total += gain.min() / (change @ change or 1.0)
    return total, Rolling(window, lift, shares[:, 0], shares[:, 1])


def _check_table(caption: str, curve: Curve, known: Known, fitted: Floats) -> Listing:
    errors = (known.level - fitted)[1:]
    check = posterior_check(known.level[~np.isnan(known.level)], errors[~np.isnan(errors)])
    return Listing(caption, ("a", "u", "C", "P", "Grade"), [(curve.a, curve.u, check.c, check.p, check.grade)])


GM11 = Trainer(fit_gm11)
