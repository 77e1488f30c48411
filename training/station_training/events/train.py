"""Training a detector, and updating one with the episodes that an operator has called normal."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.events.detector import Channels, Detector, Record, columns_of, in_parts
from station_agent.events.episodes import Episode, Rows
from station_agent.events.from_files.bundles import Model, check_model
from station_agent.events.from_files.replay import PART_MS
from station_agent.events.misses import Tracker
from station_agent.events.model import ALARMS_PER_MONTH, PROGRAM, USUAL_LIMIT, Details, Watched
from station_agent.events.past import Past
from station_agent.models.bundle import Bundle
from station_agent.models.manifest import Manifest
from station_agent.models.program import Floats
from station_agent.times import DAY_MS, from_ms
from station_training.events.channels import Chosen
from station_training.events.sphere import as_program, fit_sphere, outline, take_in
from station_training.export import write_bundle

METHOD = "pca-svdd"
MONTH_DAYS = 30.4
_SETTLING_MS = 4 * DAY_MS  # until the daily shape is known, misses are not like later ones
_FEWEST_STEADY_DAYS, _LOWEST_LIMIT, _OVER_RARE_PEAK = 14, 1.0, 1.25

Period = tuple[int, int]


class Missed:
    """A record's misses, which no sphere has any bearing on, so that several can be tried on them."""

    def __init__(self, channels: Sequence[Watched], record: Record) -> None:
        first_half = Channels([Tracker(each, Past()) for each in channels])
        self.record = record
        self.parts: list[tuple[Rows, Record]] = [(first_half.rows(part), part) for part in in_parts(record, PART_MS)]
        self.pasts = [each.past for each in first_half.trackers]
        self.times = np.concatenate([np.array(rows.times, np.int64) for rows, _ in self.parts])
        self.misses: Floats = np.hstack([np.array(columns_of(rows)) for rows, _ in self.parts]).T
        self.days = len(np.unique(self.times // DAY_MS))

    def episodes(self, model: Model, rates: Sequence[float] = (ALARMS_PER_MONTH,)) -> list[list[Episode]]:
        """The record's episodes at each setting of alarms_per_month."""
        distances, found = model.bundle.run(PROGRAM, self.misses)[:, 0], []
        for rate in rates:
            detector, start = Detector(model.details, rate, carries_on=False), 0
            episodes: dict[int, Episode] = {}
            for rows, part in self.parts:
                verdicts = detector.follow(rows, distances[start : (start := start + len(rows.times))].tolist(), part)
                episodes |= {each.first_ms: each for each in verdicts.episodes}
            found.append(list(episodes.values()))
        return found

    def during(self, period: Period) -> Floats:
        return self.misses[(period[0] <= self.times) & (self.times <= period[1])]


class Trained(Struct):
    model: Model
    missed: Missed
    episodes: list[Episode]  # of its own history
    taken_in: list[Period]  # by this training
    not_found: list[Period]  # called normal, but the record has no readings of then

    def save(self, path: Path) -> Manifest:
        return write_bundle(
            path, self.model.bundle, {PROGRAM: self.missed.misses[:: 1 + len(self.missed.times) // 500]}
        )


def train(chosen: Chosen, name: str, normal: Sequence[Period], *, zoned: bool) -> Trained:
    missed = Missed(chosen.channels, chosen.record)
    settled = missed.times >= min(missed.times[0] + _SETTLING_MS, missed.times[len(missed.times) // 2])
    sphere = fit_sphere(missed.misses[settled])
    details = Details(
        channels=chosen.channels,
        gauges=chosen.gauges,
        sphere=sphere,
        limit=_limit(missed.times[settled], as_program(sphere).run(missed.misses[settled])[:, 0]),
        until_ms=int(missed.times[-1]),
        zoned=zoned,
        pasts=missed.pasts,
    )
    manifest = Manifest(kind="detector", name=name, method=METHOD, inputs=chosen.inputs)
    return _finish(manifest, details, missed, normal)


def _limit(times: NDArray[np.int64], distances: Floats) -> float:
    """Water that has been very steady, as a deep well's is, would never reach the usual limit. It gets a lower one."""
    peaks = np.maximum.reduceat(distances, np.flatnonzero(np.diff(times // DAY_MS, prepend=np.nan)))
    if len(peaks) < _FEWEST_STEADY_DAYS:
        return USUAL_LIMIT
    return round(min(USUAL_LIMIT, _LOWEST_LIMIT + _OVER_RARE_PEAK * float(np.quantile(peaks, 0.95))), 3)


def update(old: Model, record: Record, name: str, normal: Sequence[Period], *, zoned: bool) -> Trained:
    """Keep the model's axes and sphere, and take in the periods that it has not been taught."""
    if not any(record[each.name].times for each in old.details.channels):
        raise InputError(f"there are no values of {', '.join(old.details.names)} to update the model from.")
    missed = Missed(old.details.channels, record)
    details = structs.replace(old.details, until_ms=int(missed.times[-1]), zoned=zoned, pasts=missed.pasts)
    return _finish(structs.replace(old.bundle.manifest, name=name, version=""), details, missed, normal)


def _finish(manifest: Manifest, details: Details, missed: Missed, normal: Sequence[Period]) -> Trained:
    taken_in: list[Period] = []
    not_found: list[Period] = []
    sphere = details.sphere
    for period in sorted(set(normal) - set(details.taught)):
        if len(misses := missed.during(period)):
            sphere = take_in(sphere, outline(sphere, misses))
        (taken_in if len(misses) else not_found).append(period)
    details = structs.replace(details, sphere=sphere, taught=details.taught + taken_in)
    programs = {PROGRAM: as_program(sphere)}
    [episodes] = missed.episodes(Model(Bundle(manifest, programs), details))
    manifest = structs.replace(
        manifest,
        trained_until=str(from_ms(details.until_ms + DAY_MS, UTC).date()),
        settings={"channels": details.names},
        backtest={"days": missed.days, "episodes": len(episodes)},
        details=msgspec.json.decode(msgspec.json.encode(details)),
    )
    model = Model(Bundle(manifest, programs), details)
    check_model(model)
    return Trained(model, missed, episodes, taken_in, not_found)
