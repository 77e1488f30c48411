"""Tape readings and dated corrections. Raw values never change."""

import math

from msgspec import Struct

from station_agent.commands.request import Request
from station_agent.config.lineage import consequences, named_channel
from station_agent.errors import InputError
from station_agent.quality.derived.kinds import Elevation
from station_agent.records import Reading, usable
from station_agent.store import corrections, queries
from station_agent.store.changes import PRUNED_MS, Span
from station_agent.store.corrections import Correction, Dip
from station_agent.tasks import Task
from station_agent.times import BEGINNING_MS, HOUR_MS, iso
from station_agent.writer import rederiving
from station_agent.writer.station import Station


class Corrected(Struct):
    correction: Correction
    slopes: dict[str, float]  # of the channels that follow by a correction of their own
    derived_again: list[str]
    kept: int  # readings of those that were derived with other settings, and stay
    pruned_ms: int | None = None  # if it reached back before this time, up to which retention has deleted the readings
    remainder: int | None = None  # after an undo: the correction that keeps the part before that time in force


class Correct(Request, frozen=True):
    channel: str
    start_ms: int
    stop_ms: int | None = None
    offset: float = 0.0
    drift: float = 0.0
    note: str = ""

    def run(self, station: Station) -> Task[Corrected]:
        named_channel(station.config, self.channel)
        self._check()
        yield from rederiving.finish(station)
        slopes, again = consequences(station.config, self.channel)
        asked = Correction(
            0, self.channel, self.start_ms, self.stop_ms, self.offset, self.drift, self.note, False, list(slopes)[1:]
        )
        earliest_ms = _earliest_ms(station, asked, again)
        correction = asked.since(earliest_ms)
        for old in corrections.corrections(station.store.db):
            if not old.undone and old.reaches(earliest_ms) and _same(old.since(earliest_ms), correction):
                raise InputError(f"Correction {old.id} already does this, and corrections add up. Nothing was changed.")
        by_id = {station.ids[name]: slope for name, slope in slopes.items()}
        correction.id = corrections.add(station.store, correction, by_id)
        kept = yield from rederiving.follow(station, [correction])
        following = {name: slopes[name] for name in correction.followers}
        return Corrected(correction, following, again, kept, _pruned_ms(station, self.start_ms))

    def _check(self) -> None:
        if not math.isfinite(self.offset + self.drift) or not (self.offset or self.drift):
            raise InputError("Give --offset or --drift a number other than 0.")
        if self.drift and self.stop_ms is None:
            raise InputError("A drift grows from nothing to its full size, so it needs an end. Give --until.")
        if self.stop_ms is not None and self.stop_ms <= self.start_ms:
            raise InputError("The correction ends before it begins. Check --from and --until.")


class UndoCorrection(Request, frozen=True):
    id: int

    def run(self, station: Station) -> Task[Corrected]:
        yield from rederiving.finish(station)
        in_force = [each for each in corrections.corrections(station.store.db) if not each.undone]
        correction = next((each for each in in_force if each.id == self.id), None)
        if correction is None:
            raise InputError(f"No correction {self.id} is in force. `station-agent correct` lists them.")
        slopes, again = consequences(station.config, correction.channel)
        earliest_ms, remainder = _earliest_ms(station, correction, again), None
        if correction.start_ms < earliest_ms:
            note = f"what could not be undone of correction {correction.id}"
            remainder = corrections.copy_until(station.store, correction.id, earliest_ms, note)
        corrections.undo(station.store, correction.id)
        correction.undone = True
        kept = yield from rederiving.follow(station, [correction.since(earliest_ms)])
        following = {name: -slopes.get(name, 0) for name in correction.followers}
        return Corrected(correction, following, again, kept, _pruned_ms(station, correction.start_ms), remainder)


def _earliest_ms(station: Station, correction: Correction, again: list[str]) -> int:
    """How far back a correction can be made or undone. Raises InputError if none of it can.

    What retention has deleted cannot be derived again. The office still has it, and would hold corrected stages beside
    uncorrected flows.
    """
    earliest_ms = PRUNED_MS.read(station.store.db) if again else BEGINNING_MS
    if not correction.reaches(earliest_ms):
        raise InputError(
            f"Retention has deleted the readings before {iso(earliest_ms, station.zone)}, so {', '.join(again)} cannot "
            f"be derived again for that time. Nothing was changed. `station-agent reject {correction.channel}` marks "
            "them as wrong in the office's copy."
        )
    return earliest_ms


def _pruned_ms(station: Station, start_ms: int) -> int | None:
    pruned_ms = PRUNED_MS.read(station.store.db)
    return pruned_ms if start_ms < pruned_ms else None


def _same(one: Correction, other: Correction) -> bool:
    alike = math.isclose(one.offset, other.offset) and math.isclose(one.drift, other.drift)
    return alike and (one.channel, one.start_ms, one.stop_ms) == (other.channel, other.start_ms, other.stop_ms)


class Dipped(Struct):
    dip: Dip
    compared_ms: int | None  # the first of the readings that it was compared with
    previous_ms: int | None  # the channel's dip before this one


class RecordDip(Request, frozen=True):
    channel: str
    time_ms: int
    value: float  # in the channel's own terms
    note: str = ""

    def run(self, station: Station) -> Dipped:
        channel = named_channel(station.config, self.channel)
        nearest = self._nearest(station)
        sensor = _between(nearest, self.time_ms) if nearest else None
        if sensor is not None and isinstance(channel.derive, Elevation) and channel.derive.depth:
            as_depth = abs(channel.derive.reference - self.value - sensor)
            if 10 * as_depth < abs(self.value - sensor):
                raise InputError(
                    f"{self.channel} is an elevation, near {sensor:g}, and {self.value:g} looks like a depth to water. "
                    "If it is, add --depth."
                )
        dip = Dip(self.channel, self.time_ms, self.value, sensor, self.note)
        corrections.add_dip(station.store, station.ids[self.channel], dip)
        times = [each.time_ms for each in corrections.dips(station.store.db) if each.channel == self.channel]
        compared_ms = min(nearest[0].time_ms, self.time_ms) if nearest else None
        return Dipped(dip, compared_ms, max((each for each in times if each < self.time_ms), default=None))

    def _nearest(self, station: Station) -> list[Reading]:
        """The usable readings on either side, if they are near enough to tell."""
        reach_ms = max(HOUR_MS, station.config.expected_ms(self.channel) or 0)
        span = Span(self.time_ms - reach_ms, self.time_ms + reach_ms + 1, (station.ids[self.channel],))
        near = [
            Reading(time_ms, value, status)
            for time_ms, _, value, status, _ in queries.in_span(station.store.db, span)
            if value is not None and usable(status)
        ]
        before = [each for each in near if each.time_ms <= self.time_ms]
        return before[-1:] + near[len(before) :][:1]


def _between(nearest: list[Reading], time_ms: int) -> float:
    first, last = nearest[0], nearest[-1]
    assert first.value is not None and last.value is not None
    share = 0 if first is last else (time_ms - first.time_ms) / (last.time_ms - first.time_ms)
    return round(first.value + share * (last.value - first.value), 9)
