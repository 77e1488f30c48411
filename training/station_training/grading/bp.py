"""The BP graders: a swarm chooses a network's starting weights, and gradient training finishes.

    fit_composite      score = net(worst, second worst, mean position), fitted to the formula in fitted.py
    fit_labels         score = composite + net(all positions), fitted to the user's classes
    fit_as_published   score = net(scaled concentrations), as in the KHA-BP and BSO-BP papers

The worst position is the rule's own answer, so the first learns nothing new about the class: its use is the score.
The groundwater paper scores its krill on the test samples. Here they see only the training samples.
"""

from typing import Any

import numpy as np
from msgspec import Struct, structs

from station_agent.grading.model import Integers
from station_agent.grading.model_details import ClassInterval, GraderDetails
from station_agent.grading.model_features import OVERSHOOT, WORST
from station_agent.models.program import Floats, Program
from station_training.grading.fitted import MARGIN, Fitted, composite_weights, inputs_of
from station_training.grading.sampling import Examples, table_column
from station_training.grading.settings import SWARMS, Progress
from station_training.networks.network import Network
from station_training.networks.swarm import starting_weights
from station_training.networks.training import Fit, train
from station_training.optimizers import OPTIMIZERS
from station_training.tracing import trace

# With --recipe paper these follow the seawater paper's settings, and the other networks the groundwater paper's.
SEAWATER_PAPER = ("bso-bp", "ga-bp")

_HIDDEN = 5  # units
_REWEIGHTINGS = 6  # rounds of _towards_the_median
_CLOSE_ENOUGH = 1e-8  # the mean squared error that ends training: a miss of 0.0001 of a class, against a MARGIN of 0.02
_SWARM_SAMPLES = 400  # the swarm only looks for a start, and more samples do not give it a better one


class _Plan(Struct, frozen=True, kw_only=True):
    network: Network
    training: dict[str, Any]  # options of `train`
    runs: int = 1  # the best is kept
    bound: float = 1.0  # the swarm searches weights from -bound to bound
    swarm_samples: int | None = _SWARM_SAMPLES


class _Run(Struct, frozen=True):
    fit: Fit
    search_history: list[float]


def fit_composite(
    details: GraderDetails, examples: Examples, limits: Examples, method: str, rng: np.random.Generator, say: Progress
) -> Fitted:
    """Learn the composite from generated samples. A class's interval is the net's answer at its `limits`."""
    x = inputs_of(details, (examples + limits).values)
    centre, scale = _scaling(details, x.shape[1])
    plan = _Plan(network=Network(OVERSHOOT, _HIDDEN), training={"iterations": 200, "goal": _CLOSE_ENOUGH}, runs=3)
    # A target of about unit size is within reach of the swarm's bounded weights.
    target = (x @ composite_weights(x.shape[1]) + MARGIN - centre[WORST]) / scale[WORST]
    run = _best_run(plan, ((x - centre) / scale)[:, :OVERSHOOT], target, method, rng, say)
    program = trace(
        x.shape[1],
        lambda row: (
            plan.network.apply(run.fit.weights, ((row - centre) / scale).columns(slice(OVERSHOOT))) * scale[WORST]
            + centre[WORST]
        ),
    )
    scores = program.run(x[len(examples) :])[:, 0]
    intervals = [
        ClassInterval(k, float(scores[limits.classes == k].min()), float(scores[limits.classes == k].max()))
        for k in np.unique(limits.classes).tolist()
    ]
    return _fitted(program, structs.replace(details, intervals=tuple(intervals)), plan, run)


def fit_labels(
    details: GraderDetails, examples: Examples, method: str, rng: np.random.Generator, say: Progress
) -> Fitted:
    """Learn how far the user's classes lie from the rule's, so that with little evidence the answer is the rule's."""
    x = inputs_of(details, examples.values)
    centre, scale = x.mean(axis=0), np.maximum(x.std(axis=0), 0.05)  # a steady input's noise is not magnified
    scaled, target = (x - centre) / scale, examples.classes - (np.floor(x[:, WORST]) + 1)
    plan = _Plan(network=Network(x.shape[1], _HIDDEN), training={"iterations": 20, "weight_decay": 0.1 / len(x)})
    run = _best_run(plan, scaled, target, method, rng, say)
    run = structs.replace(run, fit=_towards_the_median(plan, run.fit, scaled, target))
    composite = composite_weights(x.shape[1])
    program = trace(
        x.shape[1], lambda row: row @ composite + MARGIN + plan.network.apply(run.fit.weights, (row - centre) / scale)
    )
    intervals = list(best_intervals(program.run(x)[:, 0], examples.classes))
    # Water worse than any in the file must not be given the worst class that the file happens to hold.
    for k in range(intervals[-1].water_class + 1, details.standard.worst_class + 1):
        edge = max(intervals[-1].high, k - 1.0)
        intervals[-1:] = structs.replace(intervals[-1], high=edge), ClassInterval(k, edge, edge + 1)
    return _fitted(program, structs.replace(details, intervals=tuple(intervals)), plan, run)


def fit_as_published(
    details: GraderDetails, examples: Examples, method: str, rng: np.random.Generator, say: Progress
) -> Fitted:
    """The papers' nets on scaled concentrations. A class ends at the net's answer for its column of the table."""
    indicators, x = tuple(details.standard.indicators.values()), inputs_of(details, examples.values)
    last_class = max(indicator.limit_count for indicator in indicators) + 1
    if method in SEAWATER_PAPER:
        network, target = Network(len(indicators), 5, output_activation="sigmoid"), examples.classes / last_class
        training = {"method": "momentum", "learning_rate": 0.001, "momentum": 0.05}
        plan = _Plan(network=network, training=training, bound=3.0, swarm_samples=None)
    else:
        network, target = Network(len(indicators), 15), examples.classes.astype(np.float64)
        plan = _Plan(network=network, training={"iterations": 30}, runs=3, swarm_samples=None)
    run = _best_run(plan, x, target, method, rng, say)
    program = network.program(run.fit.weights)
    columns = np.array([table_column(indicators, k) for k in range(last_class + 1)])
    ends = np.maximum.accumulate(program.run(inputs_of(details, columns))[:, 0]).tolist()
    details = structs.replace(
        details,
        intervals=tuple(ClassInterval(k, ends[k - 1], ends[k]) for k in range(1, last_class + 1)),
        weights=dict(
            zip(details.standard.indicators, network.indicator_weights(run.fit.weights).tolist(), strict=True)
        ),
    )
    return _fitted(program, details, plan, run)


def best_intervals(scores: Floats, classes: Integers) -> tuple[ClassInterval, ...]:
    """Cut the scores into rising classes so that the most samples get their own. A class may be left no room."""
    levels, level_of = np.unique(scores.round(6), return_inverse=True)
    edges = np.concatenate([levels[:1], (levels[1:] + levels[:-1]) / 2, levels[-1:]])
    # right[i]: the most samples below edge i that the classes so far can get right.
    right = np.where(np.arange(len(edges)) == 0, 0.0, -np.inf)
    gains = {}
    for k in np.unique(classes).tolist():
        own = np.concatenate([[0], np.bincount(level_of[classes == k], minlength=len(levels)).cumsum()])
        gains[k] = right - own
        right = np.maximum.accumulate(gains[k]) + own
    intervals, end = [], len(levels)
    for k in reversed(gains):
        start = int(gains[k][: end + 1].argmax())  # of equally good cuts, the one that calls more water worse
        if start < end:
            intervals.append(ClassInterval(k, float(edges[start]), float(edges[end])))
        end = start
    return tuple(reversed(intervals))


def _towards_the_median(plan: _Plan, fit: Fit, x: Floats, y: Floats) -> Fit:
    """Train on until absolute errors are least, by weighting each sample with 1 / its error (at most 1 / 0.05).

    With squared errors, the few samples that are far off would shift a whole class.
    """
    history = fit.history  # the reweighted errors are on other scales
    for _ in range(_REWEIGHTINGS):
        importance = 1 / np.maximum(abs(plan.network.predict(fit.weights, x)[:, 0] - y), 0.05)
        decay = plan.training["weight_decay"] / importance.mean()
        fit = train(plan.network, fit.weights, x, y, iterations=5, weight_decay=decay, sample_weights=importance)
    return fit._replace(history=history)


def _scaling(details: GraderDetails, width: int) -> tuple[Floats, Floats]:
    """The centre and the scale that bring each input to about -1 to 1."""
    half = np.full(width, 0.5)
    half[WORST] = details.standard.worst_class / 2
    return half, half


def _best_run(plan: _Plan, x: Floats, y: Floats, method: str, rng: np.random.Generator, say: Progress) -> _Run:
    runs: list[_Run] = []
    for _ in range(plan.runs):
        runs.append(_run(plan, x, y, SWARMS[method], rng, say))
        if runs[-1].fit.error <= 100 * _CLOSE_ENOUGH:
            break
    return min(runs, key=lambda run: run.fit.error)


def _run(plan: _Plan, x: Floats, y: Floats, swarm: str | None, rng: np.random.Generator, say: Progress) -> _Run:
    start, history = plan.network.random_weights(rng), []
    if swarm:
        optimizer = OPTIMIZERS[swarm]
        say(f"The {optimizer.title}, {optimizer.population} x {optimizer.iterations}, chooses the starting weights")
        rows = rng.permutation(len(x))[: plan.swarm_samples]
        found = starting_weights(plan.network, x[rows], y[rows], swarm, seed=rng, bound=plan.bound)
        start, history = found.best, list(found.history)
    fit = train(plan.network, start, x, y, **plan.training)
    say(f"{fit.iterations} gradient steps took the error from {fit.history[0]:.2g} to {fit.error:.2g}")
    return _Run(fit, history)


def _fitted(program: Program, details: GraderDetails, plan: _Plan, run: _Run) -> Fitted:
    return Fitted(
        program=program,
        details=details,
        structure=f"{plan.network.inputs}-{plan.network.hidden}-1 network",
        search_history=run.search_history,
        training_history=run.fit.history,
    )
