"""The `bp` and `ga-bp` methods of the spring and depth papers: a network with one hidden layer.

    y = W2 . f(W1 . x + b1) + b2

x and y are the recipe's inputs and targets, scaled, and f is tanh or the sigmoid. `bp` starts from random weights, and
`ga-bp` from the best that a genetic algorithm finds. Both then descend by gradient, momentum or Levenberg-Marquardt.

Where the papers are silent or cannot be followed:

- The spring paper gives no population size, learning rate, goal or iteration limit. The first and the goal are the
  depth paper's, and the others ours. Its sigmoid output cannot reach data scaled to [-1, 1], so ours is linear.
- The depth paper's "mutation 0.7, crossover 0.1" is read as swapped, which matches the spring paper.
- Neither says when training stops. With 55 weights for 30 years something must, so a sixth of the examples is held out.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from msgspec import Struct, structs

from station_agent.forecasting.known import Known
from station_agent.forecasting.periods import PER_YEAR
from station_agent.forecasting.series import Floats
from station_training.forecasting.methods import Fit, Trainer
from station_training.forecasting.papers.linear import select_for
from station_training.forecasting.papers.recipes import (
    Examples,
    Recipe,
    evaluate,
    examples_for,
    packaged,
    recipe_for,
    same_period_drivers,
)
from station_training.forecasting.settings import Settings
from station_training.listing import Listing
from station_training.networks.network import ActivationName, Network
from station_training.networks.sizing import search_hidden
from station_training.networks.swarm import starting_weights
from station_training.networks.training import Method, train
from station_training.tracing import Value

TRAINER_NAMES: dict[Method, str] = {"gd": "GD", "momentum": "GDM", "lm": "LM"}

_MOST_INPUTS = 12  # in the default recipe
_SEARCH_ROWS, _SEARCH_ITERATIONS = 1500, 15  # at most, for each hidden size that is tried
_HELD_OUT_EVERY = 6  # one run of examples in this many is held out
# Training stops after this many iterations without a gain on the held-out examples. Descent takes small steps and
# momentum overshoots, so they get longer than LM.
_PATIENCE: dict[Method, int] = {"gd": 30, "momentum": 30, "lm": 6}


class Schedule(Struct, frozen=True, kw_only=True):
    """A recipe's settings for the network and its training."""

    activation: ActivationName
    hidden: int  # 0: search
    generations: int  # of the genetic algorithm
    fitness: Literal["mae", "mse"]  # the error that it minimises
    learning_rate: float  # of gradient descent and momentum
    iterations: dict[Method, int]  # at most
    goal: float = 0.0  # the mean squared error, scaled, at which training stops
    gene_bound: float = 1.0  # the genetic algorithm keeps each weight within this of zero
    decay: float = 0.0  # the weight decay, times the number of examples


_UNTIL_IT_STOPS: dict[Method, int] = {"gd": 1000, "momentum": 1000, "lm": 1000}
SCHEDULES: dict[Recipe, Schedule] = {
    "default": Schedule(
        activation="tanh",
        hidden=0,
        generations=20,
        fitness="mse",
        learning_rate=0.1,
        iterations={"gd": 500, "momentum": 500, "lm": 30},
        gene_bound=0.4,
        decay=3.0,
    ),
    "spring": Schedule(
        activation="sigmoid",
        hidden=11,
        generations=20,
        fitness="mae",
        learning_rate=0.1,
        iterations=_UNTIL_IT_STOPS,
        goal=1e-5,
    ),
    "depth": Schedule(
        activation="tanh",
        hidden=9,
        generations=100,
        fitness="mae",
        learning_rate=0.01,
        iterations=_UNTIL_IT_STOPS,
        goal=1e-5,
    ),
}


class Scaling(Struct, frozen=True):
    """Takes values to (value - centre) / spread."""

    centre: Floats
    spread: Floats
    squashed: bool = False  # by asinh, so that a storm beyond any in training stays near the others

    def traced(self, values: Value) -> Value:
        scaled = (values - self.centre) / self.spread
        return scaled.asinh() if self.squashed else scaled

    def apply(self, values: Floats) -> Floats:
        return evaluate(self.traced, values)


class Problem(Struct, frozen=True, kw_only=True):
    """The scaled examples and the network, which all runs of a comparison share."""

    examples: Examples
    schedule: Schedule
    net: Network
    inputs: Scaling
    outputs: Scaling
    training: tuple[Floats, Floats]
    held_out: tuple[Floats, Floats]  # part of the training period, which decides when to stop
    search: dict[int, float] = {}  # hidden size -> error on the held-out part

    def options(self, trainer: Method) -> dict[str, Any]:
        schedule = self.schedule
        return {
            "method": trainer,
            "iterations": schedule.iterations[trainer],
            "learning_rate": schedule.learning_rate,
            "goal": schedule.goal,
            "weight_decay": schedule.decay / len(self.training[0]),
            "patience": _PATIENCE[trainer],
        }


class Start(Struct, frozen=True):
    weights: Floats
    fitness: list[float]  # the genetic algorithm's best, by generation; empty for a random start


def prepare(known: Known, settings: Settings) -> Problem:
    """Makes and scales the examples, holds a sixth of them out, and settles the hidden size."""
    recipe = recipe_for(settings, known.period)
    schedule, examples = SCHEDULES[recipe], examples_for(known, settings)
    if recipe == "default":
        examples = _strongest_inputs(examples)
    complete = ~np.isnan(examples.targets).any(axis=1)
    x, y = examples.inputs[complete], examples.targets[complete]
    if recipe == "default":
        # The changes are not centred, so that a network whose weights have decayed to zero forecasts persistence.
        inputs = Scaling(x.mean(axis=0), _nonzero(x.std(axis=0)), squashed=True)
        outputs = Scaling(np.zeros(y.shape[1]), _nonzero(np.sqrt(np.mean(y**2, axis=0))))
    else:
        inputs, outputs = _onto_unit_range(x), _onto_unit_range(y)
    x, y = inputs.apply(x), outputs.apply(y)
    # Neighbouring days are nearly copies, so they are held out in runs.
    run = max(1, min(int(PER_YEAR[known.period] / 12), len(x) // (3 * _HELD_OUT_EVERY)))
    held = np.arange(len(x)) // run % _HELD_OUT_EVERY == _HELD_OUT_EVERY // 2
    hidden = schedule.hidden if settings.hidden is None else settings.hidden
    problem = Problem(
        examples=examples,
        schedule=schedule,
        net=Network(x.shape[1], hidden, y.shape[1], schedule.activation),
        inputs=inputs,
        outputs=outputs,
        training=(x[~held], y[~held]),
        held_out=(x[held], y[held]),
    )
    return problem if hidden else _with_searched_size(problem, settings.seed)


def start(problem: Problem, *, genetic: bool, seed: int) -> Start:
    """The starting weights: random, or the best of a genetic algorithm."""
    if not genetic:
        return Start(problem.net.random_weights(np.random.default_rng(seed)), [])
    schedule = problem.schedule
    found = starting_weights(
        problem.net,
        *problem.training,
        "ga",
        seed=seed,
        bound=schedule.gene_bound,
        loss=schedule.fitness,
        population=40,
        iterations=schedule.generations,
    )
    return Start(found.best, [float(best) for best in found.history])


def finish(problem: Problem, beginning: Start, trainer: Method) -> Fit:
    """Trains the network from its starting weights."""
    net, outputs = problem.net, problem.outputs
    fit = train(net, beginning.weights, *problem.training, validation=problem.held_out, **problem.options(trainer))
    convergence = {f"Genetic algorithm, best {problem.schedule.fitness.upper()}": beginning.fitness}
    convergence[f"{TRAINER_NAMES[trainer]} training, MSE"] = fit.history
    sizes = [(hidden, error, "chosen" if hidden == net.hidden else "") for hidden, error in problem.search.items()]
    return packaged(
        problem.examples.wiring,
        lambda values: net.apply(fit.weights, problem.inputs.traced(values)) * outputs.spread + outputs.centre,
        problem.examples.inputs,
        problem.examples.trust,
        convergence={name: curve for name, curve in convergence.items() if curve},
        iterations=fit.iterations,
        notes=[
            f"A {net.inputs}-{net.hidden}-{net.outputs} {net.hidden_activation} network, trained by "
            f"{TRAINER_NAMES[trainer]} for {fit.iterations} iterations on: {', '.join(problem.examples.names)}."
        ],
        tables=[Listing("Hidden-size search", ("Hidden units", "Held-out MSE, scaled", ""), sizes)] if sizes else [],
    )


def fit_network(known: Known, settings: Settings) -> Fit:
    problem = prepare(known, settings)
    return finish(problem, start(problem, genetic=settings.method == "ga-bp", seed=settings.seed), settings.trainer)


def _strongest_inputs(examples: Examples) -> Examples:
    """Keeps the inputs with the largest t statistics in a regression for the first or the last horizon.

    The cost of Levenberg-Marquardt grows with the square of their number.
    """
    strength = dict.fromkeys(examples.names, 0.0)
    for output in (0, -1):
        selection = select_for(examples, output)
        for term in (*selection.chosen.terms, *selection.dropped[-2:]):
            strength[term.name] = max(strength[term.name], abs(term.t))
    ranked = sorted(range(len(examples.names)), key=lambda column: -strength[examples.names[column]])
    count = min(_MOST_INPUTS, max(1, int(np.count_nonzero(list(strength.values())))))
    return examples.keeping(sorted(ranked[:count]))


def _with_searched_size(problem: Problem, seed: int) -> Problem:
    """Tries each hidden size that the papers' rule allows, and keeps the best on the held-out examples.

    For speed it trains by Levenberg-Marquardt, on the first horizon only, and thins a long record.
    """
    (x, y), (held_x, held_y) = problem.training, problem.held_out
    every = -(-len(x) // _SEARCH_ROWS)
    options = problem.options("lm") | {"iterations": _SEARCH_ITERATIONS}
    best, errors = search_hidden(
        replace(problem.net, outputs=1),
        x[::every],
        y[::every, 0],
        (held_x, held_y[:, 0]),
        seed=seed,
        runs=1 if len(x) > _SEARCH_ROWS // 3 else 3,
        **options,
    )
    return structs.replace(problem, net=replace(problem.net, hidden=best.hidden), search=errors)


def _onto_unit_range(values: Floats) -> Scaling:
    low, high = values.min(axis=0), values.max(axis=0)
    return Scaling((high + low) / 2, _nonzero((high - low) / 2))


def _nonzero(spread: Floats) -> Floats:
    return np.where(spread > 1e-12, spread, 1.0)


BP = GA_BP = Trainer(fit_network, foresees=same_period_drivers)
