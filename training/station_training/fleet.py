"""Retraining a fleet's models from pulled databases, and keeping only those that beat the deployed ones."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, datetime
from pathlib import Path
from typing import Literal

import joblib
import msgspec
import numpy as np
from msgspec import Struct, structs

from station_agent.errors import InputError, StationError
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.datum import disagreement, over_warm_up
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.forecasting.from_files.tables import whole_periods
from station_agent.forecasting.glitches import screen_days
from station_agent.forecasting.hours import HourClock
from station_agent.forecasting.long_range.fitted import whole_record
from station_agent.forecasting.message import dipped_channel
from station_agent.forecasting.model import Model
from station_agent.forecasting.periods import counted, first_day
from station_agent.forecasting.replay import replay
from station_agent.forecasting.series import PeriodSeries, from_days
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import Manifest, Period
from station_agent.remote.pull.messages import PULLED
from station_agent.store import queries
from station_agent.store.daily import dip_days, read_daily
from station_agent.store.database import snapshot
from station_agent.store.hours import clock_of, read_hourly
from station_agent.store.state import OWNER
from station_agent.times import now_ms, parse_zone
from station_agent.weather.for_models import Bulletins
from station_training.events import retraining
from station_training.export import write_output
from station_training.forecasting.long_range.fitting import with_long_range
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train

# Half of what the deployed model has not seen is held out, within these bounds.
_HELD_OUT: dict[Period, tuple[int, int]] = {"hour": (336, 2160), "day": (14, 180), "month": (6, 36), "year": (3, 10)}
_WINNING_MARGIN = 0.005  # of skill: less is not worth a push


class Outcome(Struct, kw_only=True):
    station: str
    model: str | None = None
    result: Literal["retrained", "kept", "failed"]
    reason: str = ""
    compared_from: str | None = None
    compared: int | None = None  # one-step forecasts
    deployed_skill: float | None = None  # the mean over the horizons
    new_skill: float | None = None
    bundle: str | None = None


class _Contest(Struct):
    """All that a worker needs, so that it need not share the office's files."""

    station: str
    name: str
    deployed: bytes
    series: PeriodSeries


def retrain_fleet(folder: Path, out: Path, *, jobs: int, scheduler: str | None) -> Iterator[Outcome]:
    """Each outcome as it comes. `out` ends up holding this run's winners, a folder for each station."""
    databases = sorted(folder.glob("*.db"))
    if not databases:
        raise InputError(f"{folder} holds no station database. Fetch them with `station-deploy pull --out {folder}`.")
    with ExitStack() as stack:
        backend = _cluster(stack, scheduler) if scheduler else {}
        # A loser left from an earlier run would be pushed with the winners. It may be someone's only copy.
        for database in databases:
            for old in (out / database.stem).glob("*.bundle"):
                old.replace(old.with_suffix(".earlier"))
        prepared = joblib.Parallel(min(jobs, len(databases)))(joblib.delayed(_prepare)(path) for path in databases)
        entries = [entry for station in prepared for entry in station]
        yield from (entry for entry in entries if isinstance(entry, Outcome))
        contests = [joblib.delayed(_hold)(entry) for entry in entries if not isinstance(entry, Outcome)]
        with joblib.parallel_config(**backend):
            workers = joblib.Parallel(-1 if scheduler else max(1, min(jobs, len(contests))), return_as="generator")
            for outcome, content in workers(contests):
                if content:
                    outcome.bundle = str(out / outcome.station / f"{outcome.model}.bundle")
                    write_output(Path(outcome.bundle), content)
                yield outcome


def _cluster(stack: ExitStack, scheduler: str) -> dict[str, object]:
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise StationError("--scheduler needs Dask. In the project's folder, run: pip install '.[cluster]'") from None
    try:
        return {"backend": "dask", "client": stack.enter_context(Client(scheduler, timeout=10))}  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise StationError(f"No Dask scheduler answers at {scheduler}: {error}") from None


def _prepare(database: Path) -> list[Outcome | _Contest | retraining.Contest]:
    station = database.stem
    try:
        with snapshot(database) as db:
            if not PULLED.read(db).complete:
                raise StationError("its last pull was cut off. Pull it again")
    except StationError as error:
        return [_failure(station, None, error)]
    bundles = sorted(database.with_suffix(".models").glob("*.bundle"))
    nothing = Outcome(station=station, result="kept", reason="it has no model; train its first one by hand")
    return [_enter(database, bundle) for bundle in bundles] or [nothing]


def _enter(database: Path, bundle: Path) -> Outcome | _Contest | retraining.Contest:
    station = database.stem
    try:
        manifest = read_manifest(bundle)
        if manifest.kind == "detector":
            return retraining.enter(database, bundle)
        if manifest.kind != "forecaster":
            reason = f"a {manifest.kind.replace('_', ' ')} does not learn from a station's own readings"
            return Outcome(station=station, model=manifest.name, result="kept", reason=reason)
        names = [each.name for each in manifest.inputs]
        if manifest.period == "hour":
            days, _ = read_hourly(database, names, clock_of(database, manifest.details.get("zone")))
        else:
            days, _ = read_daily(database, names, manifest.day_starts)
        if dipped := dipped_channel(manifest):
            days[dipped] = dip_days(database, dipped, manifest.day_starts) | days[dipped]
        target, period = manifest.inputs[0].name, manifest.period or "day"
        kept = screen_days(days, manifest.inputs, period)[0]
        series = from_days(kept | {target: whole_periods(days[target], period)}, manifest.inputs, period)
        if manifest.details.get("expected"):
            forecasts = _weather(database, manifest)
            if not any(each.issued for each in forecasts.values()):
                reason = "it takes weather forecasts, and none has been pulled; retrain it by hand, with --future"
                return Outcome(station=station, model=manifest.name, result="kept", reason=reason)
            series = structs.replace(series, forecasts=forecasts)
        return _Contest(station, manifest.name, bundle.read_bytes(), series)
    except Exception as error:  # one station's trouble must not stop the rest
        return _failure(station, bundle.stem, error)


def _weather(database: Path, manifest: Manifest) -> dict[str, Archive]:
    """By driver, the weather forecasts that the station had, each from the period in which it was issued."""
    with snapshot(database) as db:
        zone = parse_zone(OWNER.read(db).timezone)
        units = {name: channel.unit for name, channel in queries.channels(db).items()}
    bulletins = Bulletins(database.with_suffix(".weather"), zone, units, now_ms(), for_training=True)
    last = datetime.max if manifest.period == "hour" else date.max
    issues = bulletins.issues(manifest, HourClock.of(zone, manifest.details.get("zone")), last)
    return {
        name: Archive.of(own, manifest.period or "day", manifest.details["horizon"]) for name, own in issues.items()
    }


def _hold(contest: _Contest | retraining.Contest) -> tuple[Outcome, bytes | None]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.bundle")
            return _compare(contest, path) if isinstance(contest, _Contest) else _compare_detectors(contest, path)
    except Exception as error:
        return _failure(contest.station, contest.name, error), None


def _compare(contest: _Contest, path: Path) -> tuple[Outcome, bytes | None]:
    path.write_bytes(contest.deployed)
    deployed = load_model(path, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    outcome = Outcome(station=contest.station, model=contest.name, result="kept")
    unseen = [int(index) for index in contest.series.observed() if index >= deployed.trained_until]
    fewest, most = _HELD_OUT[deployed.period]
    if len(unseen) < 2 * fewest:
        outcome.reason = f"only {counted(len(unseen), deployed.period)} are new to it; a comparison needs {2 * fewest}"
        return outcome, None
    until = first_day(unseen[-min(len(unseen) // 2, most)], deployed.period)
    # The deployed bundle carries the last years of its training data, which a young station may never have stored.
    # Levels that disagree are not joined to them: a new model would learn the step between the two.
    history = contest.series if disagreement(deployed, contest.series) else over_warm_up(deployed, contest.series)
    settings = msgspec.convert(deployed.manifest.settings | {"until": None}, Settings)
    trained = train(history, structs.replace(settings, until=until), contest.name)

    def skill(model: Model) -> tuple[int, float]:
        scores = replay(model, history, until).scores()
        return scores[0].count, round(float(np.mean([score.skill for score in scores if score.count])), 4)

    outcome.compared_from = str(until)
    (outcome.compared, outcome.deployed_skill), (_, outcome.new_skill) = skill(deployed), skill(trained.model)
    if not outcome.new_skill >= outcome.deployed_skill + _WINNING_MARGIN:
        outcome.reason = "the new model is no better"
        return outcome, None
    # The very model that was compared. On the station it catches up on the held-out days by rolling correction.
    if deployed.details.long_range and history is not contest.series:
        history = whole_record(deployed, history)
    warnings: list[str] = []
    with_long_range(trained, history, settings, warnings.append).save(path)
    outcome.result, outcome.reason = "retrained", " ".join(warnings)
    return outcome, path.read_bytes()


def _compare_detectors(contest: retraining.Contest, path: Path) -> tuple[Outcome, bytes | None]:
    path.write_bytes(contest.deployed)
    winner, reason, since = retraining.decide(contest, path)
    if winner:
        winner.save(path)
    result: Literal["retrained", "kept"] = "retrained" if winner else "kept"
    outcome = Outcome(station=contest.station, model=contest.name, result=result, reason=reason, compared_from=since)
    return outcome, path.read_bytes() if winner else None


def _failure(station: str, model: str | None, error: Exception) -> Outcome:
    reason = str(error) if isinstance(error, StationError) else repr(error)
    return Outcome(station=station, model=model, result="failed", reason=reason)
