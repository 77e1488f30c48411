"""What `fleet` does with a station's detector: take in what was called normal, or else see if a new one is better."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from station_agent.events.detector import Record
from station_agent.events.from_files.bundles import Model, load_model
from station_agent.events.model import ALARMS_PER_MONTH, PROGRAM
from station_agent.files.table import ReadOptions
from station_agent.store.event_history import open_history
from station_agent.times import DAY_MS, END_OF_TIME_MS, from_ms
from station_training.events.channels import Chosen, choose
from station_training.events.train import Missed, Period, Trained, train, update

_FEWEST_HELD_OUT_DAYS, _MOST_HELD_OUT_DAYS = 14, 90
_TRIALS = 2000
_TRIAL_SIZES = 2.0, 5.0  # in scales
_WINNING_SHARE, _TOLERATED_SHARE = 0.05, 0.01  # of the trial shifts


class Contest(Struct):
    """All that a worker needs, so that it need not share the office's files."""

    station: str
    name: str
    deployed: bytes
    record: Record
    normal: list[Period]
    # The channels as the days before `held_out_ms` show them. None if those are too few, or there is teaching to do.
    chosen: Chosen | None = None
    held_out_ms: int = END_OF_TIME_MS


class Verdict(NamedTuple):
    winner: Trained | None
    reason: str
    compared_from: str | None = None


def enter(database: Path, bundle: Path) -> Contest:
    model = load_model(bundle, "numpy")
    history = open_history(database, ReadOptions(), lambda _: None)
    record = history.record(model.bundle.manifest.inputs)
    contest = Contest(database.stem, model.bundle.manifest.name, bundle.read_bytes(), record, list(history.normal))
    last_ms = int(history.times_ms.max())
    new_days = (last_ms - max(model.details.until_ms, int(history.times_ms.min()))) // DAY_MS
    if new_days >= 2 * _FEWEST_HELD_OUT_DAYS and set(contest.normal) <= set(model.details.taught):
        contest.held_out_ms = last_ms - min(new_days // 2, _MOST_HELD_OUT_DAYS) * DAY_MS
        contest.chosen = choose(history, model.details.names, contest.held_out_ms, lambda _: None)
    return contest


def decide(contest: Contest, path: Path) -> Verdict:
    """`path` holds the deployed bundle."""
    deployed = load_model(path, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    taught = deployed.details.taught
    if set(contest.normal) - set(taught):
        updated = update(deployed, contest.record, contest.name, contest.normal, zoned=True)
        if not updated.taken_in:
            return Verdict(None, "the copy has no readings of the episodes that were called normal")
        return Verdict(updated, f"episodes taken in as normal: {len(updated.taken_in)}")
    if contest.chosen is None:
        return Verdict(None, f"nothing was called normal, and under {2 * _FEWEST_HELD_OUT_DAYS} days are new to it")
    new = train(contest.chosen, contest.name, [], zoned=True).model
    new_trained = update(new, contest.record, contest.name, taught, zoned=True)
    if new_trained.not_found:
        return Verdict(None, "a new model would forget episodes that were called normal, which the copy lacks")
    old_alarms, old_found = _measure(deployed, Missed(deployed.details.channels, contest.record), contest.held_out_ms)
    alarms, found = _measure(new_trained.model, new_trained.missed, contest.held_out_ms)
    quieter = alarms < old_alarms and found >= old_found - _TOLERATED_SHARE
    keener = alarms <= old_alarms and found >= old_found + _WINNING_SHARE
    figures = f"alarms {old_alarms}, new {alarms}; trial shifts found {old_found:.0%}, new {found:.0%}"
    since = str(from_ms(contest.held_out_ms).date())
    return Verdict(new_trained, figures, since) if quieter or keener else Verdict(None, f"no better ({figures})", since)


def _measure(model: Model, missed: Missed, start_ms: int) -> tuple[int, float]:
    """Its alarms in the held-out days, and the share of made-up shifts of up to three channels that it would notice.

    Without the second, the model that never alarms would always win.
    """
    [episodes] = missed.episodes(model)
    chance, count = np.random.default_rng(0), len(model.details.channels)
    rows = chance.choice(missed.during((start_ms, END_OF_TIME_MS)), _TRIALS)
    moved = chance.random((_TRIALS, count)).argsort(axis=1) < chance.integers(1, 4, (_TRIALS, 1))
    rows[:, count:] += moved * chance.choice([-1, 1], moved.shape) * chance.uniform(*_TRIAL_SIZES, moved.shape)
    found = model.bundle.run(PROGRAM, rows) > model.details.limit_for(ALARMS_PER_MONTH)
    return sum(each.first_ms >= start_ms for each in episodes), float(found.mean())
