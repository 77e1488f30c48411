"""The two papers' comparisons on a user's series, beside persistence and `auto`."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal, Protocol

import joblib
import msgspec
import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from station_agent.errors import InputError
from station_agent.forecasting.known import Known, know
from station_agent.forecasting.model import Model
from station_agent.forecasting.papers import PROGRAM, Wiring, forecast_levels
from station_agent.forecasting.periods import counted, first_day
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import Floats, PeriodSeries
from station_agent.models.manifest import Period
from station_training.forecasting.methods import Fit, trainer
from station_training.forecasting.papers import network
from station_training.forecasting.papers.measures import Measures, measure
from station_training.forecasting.papers.recipes import Recipe
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train, without_glitches
from station_training.listing import Listing
from station_training.networks.training import Method

Paper = Literal["spring", "depth"]

TEST_SHARE = 0.25  # as in the depth paper: 30 years to train and 10 to test
# Below this many rows, all the runs take less time than starting a second process.
_PARALLEL_ROWS = 600
_NETWORKS = {"bp": "BP", "ga-bp": "GA-BP"}
_OTHERS = {"mlr": "MLR", "gm11": "GM(1,1)", "markov-gm11": "Markov-GM"}
# "bp" stands for all of a paper's networks.
_CONTESTS: list[tuple[Paper, str]] = [("spring", "bp"), *(("depth", method) for method in [*_OTHERS, "bp"])]


class Progress(Protocol):
    def __call__(self, task: str, done: int = 0, total: int = 0) -> None: ...


class Entry(Struct, frozen=True, kw_only=True):
    """One model's result. Of many runs, the measures and the forecasts are those of the run with the median RMSE."""

    name: str
    group: Literal["baseline", "spring", "depth"]
    method: str
    trainer: Method | None = None
    recipe: Recipe | None = None
    scenario: list[str] = []  # the drivers it was given for the period it forecast
    measures: Measures
    rmse_sd: float | None = None
    runs: list[Measures] = []
    forecast: list[float]
    convergence: dict[str, list[float]] = {}
    notes: list[str] = []
    tables: list[Listing] = []


class Comparison(Struct, frozen=True, kw_only=True):
    target: str
    unit: str | None
    period: Period
    horizon: int
    recipe: str
    seed: int
    runs: int
    train_from: date
    test_from: date
    dates: list[date]  # of the values forecast, on which every model is scored
    observed: list[float]
    models: list[Entry]
    notes: list[str]


class _Effort(Struct, frozen=True):
    runs: int
    workers: int
    progress: Progress


class _Run(Struct, frozen=True):
    forecast: Floats
    fit: Fit


class _Bench(Struct, frozen=True, kw_only=True):
    """The split and the scored rows, which are the same for every model."""

    series: PeriodSeries
    training: PeriodSeries
    test_from: int
    auto: Model
    rows: NDArray[np.intp]  # where the scored forecasts are issued
    dates: list[date]
    observed: Floats
    persistence: Floats

    def view(self, settings: Settings) -> tuple[Known, Known]:
        """What a method knows in training, and over the whole series."""
        foreseen = trainer(settings.method).foreseen(settings, self.training)
        shared = self.auto.manifest.inputs, self.auto.details.climates, settings.horizon, foreseen
        return know(self.training, *shared), know(self.series, *shared)


def compare(
    series: PeriodSeries, settings: Settings, *, only: Paper | None, runs: int, jobs: int | None, progress: Progress
) -> Comparison:
    """Train every model on the rows before `settings.until` and score it on the rest."""
    notes: list[str] = []
    # The whole record is screened, as `station-train forecast` screens it: a glitch would decide the scores too.
    series = without_glitches(series, notes.append, settings.units)
    until = settings.until or _default_split(series)
    settings = structs.replace(settings, until=until)
    progress(f"Training auto on the rows before {until}")
    bench, models = _baselines(series, settings, until)
    effort = _Effort(runs, (jobs or joblib.cpu_count()) if len(bench.training) >= _PARALLEL_ROWS else 1, progress)
    for paper, method in [contest for contest in _CONTESTS if only in (None, contest[0])]:
        recipe: Recipe = "default" if settings.recipe == "default" else paper
        chosen = structs.replace(settings, recipe=recipe, method=method)
        try:
            with threadpool_limits(1):
                if method in _OTHERS:
                    models.append(_single(bench, chosen))
                else:
                    models += _same_networks(models, recipe) or _networks(bench, chosen, paper, effort)
        except InputError as error:
            notes.append(f"Left out the {paper} paper's {_OTHERS.get(method, 'networks')}: {error}")
    if bench.observed.min() <= 0 <= bench.observed.max():
        notes.append(
            f"{settings.target} reaches zero in the test period, so MAPE says little: judge by RMSE and skill."
        )
    return Comparison(
        target=settings.target,
        unit=bench.auto.manifest.inputs[0].unit,
        period=series.period,
        horizon=settings.horizon,
        recipe=settings.recipe,
        seed=settings.seed,
        runs=runs,
        train_from=first_day(bench.training.start, series.period),
        test_from=first_day(bench.test_from, series.period),
        dates=bench.dates,
        observed=bench.observed.tolist(),
        models=models,
        notes=notes,
    )


def _default_split(series: PeriodSeries) -> date:
    observed = series.observed()
    if not len(observed):
        raise InputError(f"'{series.names[0]}' has no values.")
    return first_day(int(observed[-max(1, round(len(observed) * TEST_SHARE))]), series.period)


def _baselines(series: PeriodSeries, settings: Settings, until: date) -> tuple[_Bench, list[Entry]]:
    trained = train(series, structs.replace(settings, method="auto", recipe="default", hidden=None), "auto")
    first, test_from = trained.series.start, series.until(until).end
    # Every model gets the record that training kept, without its glitches.
    series = trained.series.over(series.between(trained.series.end, series.end))
    level = series.between(first, series.end + settings.horizon).values[:, 0]
    issued = np.flatnonzero(~np.isnan(level[: -settings.horizon] + level[settings.horizon :]))
    rows = issued[issued >= test_from - 1 - first]
    if not len(rows):
        raise InputError(
            f"Nothing to test on: from {until} on, {settings.target} has no two values "
            f"{counted(settings.horizon, series.period)} apart. Give an earlier --until or another --horizon."
        )
    replayed = replay(trained.model, series, first_day(first + int(rows[0]), series.period))
    observed, persistence = level[rows + settings.horizon], level[rows]
    bench = _Bench(
        series=series,
        training=trained.series,
        test_from=test_from,
        auto=trained.model,
        rows=rows,
        dates=[first_day(first + int(row) + settings.horizon, series.period) for row in rows],
        observed=observed,
        persistence=persistence,
    )
    auto = replayed.value[np.searchsorted(replayed.issued, first + rows), -1]
    entries = [
        Entry(
            name=name,
            group="baseline",
            method=name,
            scenario=scenario,
            measures=measure(forecast, observed, persistence),
            forecast=forecast.tolist(),
        )
        for name, forecast, scenario in (("persistence", persistence, []), ("auto", auto, list(settings.known)))
    ]
    return bench, entries


def _single(bench: _Bench, settings: Settings) -> Entry:
    training, whole = bench.view(settings)
    run = _score(trainer(settings.method).fit(training, settings), whole, bench.rows)
    return _entry(bench, _OTHERS[settings.method], "depth", settings, whole, [run])


def _networks(bench: _Bench, settings: Settings, paper: Paper, effort: _Effort) -> Iterator[Entry]:
    training, whole = bench.view(settings)
    effort.progress(f"Preparing the {paper} paper's networks")
    problem = network.prepare(training, settings)
    trainers: list[Method] = list(network.TRAINER_NAMES) if paper == "spring" else ["lm"]
    for method, name in _NETWORKS.items():
        tasks = (
            joblib.delayed(_from_one_start)(problem, method, settings.seed + run, trainers, whole, bench.rows)
            for run in range(effort.runs)
        )
        done: list[list[_Run]] = []
        for results in joblib.Parallel(min(effort.workers, effort.runs), return_as="generator")(tasks):
            done.append(results)
            effort.progress(f"{name} of the {paper} paper", len(done), effort.runs)
        for each, results in zip(trainers, zip(*done, strict=True), strict=True):
            label = f"{name} ({network.TRAINER_NAMES[each]})" if paper == "spring" else name
            yield _entry(bench, label, paper, structs.replace(settings, method=method, trainer=each), whole, results)


def _from_one_start(
    problem: network.Problem, method: str, seed: int, trainers: Sequence[Method], whole: Known, rows: NDArray[np.intp]
) -> list[_Run]:
    """The trainers share their starting weights, so that what differs between them is the trainer alone."""
    start = network.start(problem, genetic=method == "ga-bp", seed=seed)
    return [_score(network.finish(problem, start, each), whole, rows) for each in trainers]


def _score(fit: Fit, whole: Known, rows: NDArray[np.intp]) -> _Run:
    levels = forecast_levels(msgspec.convert(fit.details, Wiring), fit.programs[PROGRAM].run, whole)
    return _Run(levels[rows, -1], structs.replace(fit, programs={}, samples={}))


def _same_networks(models: Sequence[Entry], recipe: Recipe) -> list[Entry]:
    """With the default recipe, the depth paper's two networks are two of the spring paper's six."""
    return [
        structs.replace(model, name=_NETWORKS[model.method], group="depth")
        for model in models
        if (model.trainer, model.recipe) == ("lm", recipe)
    ]


def _entry(bench: _Bench, name: str, paper: Paper, settings: Settings, whole: Known, runs: Sequence[_Run]) -> Entry:
    is_network = settings.method in _NETWORKS
    scored = [
        measure(run.forecast, bench.observed, bench.persistence, run.fit.iterations if is_network else None)
        for run in runs
    ]
    errors = [each.rmse for each in scored]
    middle = int(np.argsort(errors)[len(runs) // 2])  # of an even number, the worse of the middle two
    typical = runs[middle]
    reads_drivers = trainer(settings.method).foresees is not None
    return Entry(
        name=name,
        group=paper,
        method=settings.method,
        trainer=settings.trainer if is_network else None,
        recipe=paper if settings.recipe != "default" else "default",
        scenario=[whole.names[driver] for driver in whole.foreseen if reads_drivers],
        measures=scored[middle],
        rmse_sd=float(np.std(errors, ddof=1)) if len(runs) > 1 else None,
        runs=scored if is_network else [],
        forecast=typical.forecast.tolist(),
        convergence=typical.fit.convergence,
        notes=typical.fit.notes,
        tables=typical.fit.tables,
    )
