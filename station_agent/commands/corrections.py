"""Tape readings and dated corrections. Raw values never change."""

import math

from msgspec import Struct

from station_agent.clock import present_ends_ms
from station_agent.commands.edit_numbers import next_number
from station_agent.commands.request import Request
from station_agent.config.lineage import consequences, named_channel
from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.quality.channel import Channel
from station_agent.quality.derived.kinds import Elevation
from station_agent.records import Reading, usable
from station_agent.store import corrections, edit_log, queries
from station_agent.store.changes import PRUNED_MS, Span
from station_agent.store.corrections import Correction, Dip
from station_agent.store.edit_log import LogEntry, Origin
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
    origin: Origin = Origin()

    def run(self, station: Station) -> Task[Corrected]:
        named_channel(station.config, self.channel)
        check_correction(self.start_ms, self.stop_ms, self.offset, self.drift)
        yield from rederiving.finish(station)
        slopes, again = consequences(station.config, self.channel)
        asked = Correction(
            0, self.channel, self.start_ms, self.stop_ms, self.offset, self.drift, self.note, False, list(slopes)[1:]
        )
        earliest_ms = _earliest_ms(station, asked, again)
        correction = asked.since(earliest_ms)
        for old in corrections.corrections(station.store.db):
            if not old.undone and old.reaches(earliest_ms) and _same(old.since(earliest_ms), correction):
                raise InputError(
                    Text(
                        f"Correction {old.id} already does this, and corrections add up. Nothing was changed.",
                        f"修正 {old.id} 与此相同，而修正会叠加。未作任何更改。",
                    )
                )
        by_id = {station.ids[name]: slope for name, slope in slopes.items()}
        correction.id = next_number(station, "corrections")
        corrections.add(station.store, correction, by_id)
        edit_log.add(station.store, _entry(correction, self.note), self.origin)
        kept = yield from rederiving.follow(station, [correction])
        following = {name: slopes[name] for name in correction.followers}
        return Corrected(correction, following, again, kept, _pruned_ms(station, self.start_ms))


def check_correction(start_ms: int, stop_ms: int | None, offset: float, drift: float) -> None:
    """What can be checked without the station."""
    if not math.isfinite(offset + drift) or not (offset or drift):
        raise InputError("Give --offset or --drift a number other than 0.")
    if drift and stop_ms is None:
        raise InputError("A drift grows from nothing to its full size, so it needs an end. Give --until.")
    if stop_ms is not None and stop_ms <= start_ms:
        raise InputError("The correction ends before it begins. Check --from and --until.")


class UndoCorrection(Request, frozen=True):
    id: int
    note: str = ""
    origin: Origin = Origin()
    channel: str | None = None  # if given, the correction must concern it

    def run(self, station: Station) -> Task[Corrected]:
        yield from rederiving.finish(station)
        in_force = [each for each in corrections.corrections(station.store.db) if not each.undone]
        correction = next((each for each in in_force if each.id == self.id), None)
        if correction is None:
            raise InputError(f"No correction {self.id} is in force. `station-agent correct` lists them.")
        if self.channel not in (None, correction.channel, *correction.followers):
            raise InputError(f"Correction {self.id} is of {correction.channel}, not {self.channel}. Check the list.")
        slopes, again = consequences(station.config, correction.channel)
        earliest_ms, remainder = _earliest_ms(station, correction, again), None
        if correction.start_ms < earliest_ms:
            note = f"what could not be undone of correction {correction.id}"
            remainder = next_number(station, "corrections")
            corrections.copy_until(station.store, correction.id, earliest_ms, note, remainder)
            entry = LogEntry("correction", remainder, correction.channel, correction.start_ms, earliest_ms, note)
            edit_log.add(station.store, entry, Origin(self.origin.by))
        corrections.undo(station.store, correction.id)
        correction.undone = True
        edit_log.add(station.store, _entry(correction, self.note), self.origin)
        kept = yield from rederiving.follow(station, [correction.since(earliest_ms)])
        following = {name: -slopes.get(name, 0) for name in correction.followers}
        return Corrected(correction, following, again, kept, _pruned_ms(station, correction.start_ms), remainder)


def _entry(made: Correction, note: str) -> LogEntry:
    return LogEntry("correction", made.id, made.channel, made.start_ms, made.stop_ms, note, undoes=made.undone)


def _earliest_ms(station: Station, correction: Correction, again: list[str]) -> int:
    """How far back a correction can be made or undone. Raises InputError if none of it can.

    What retention has deleted cannot be derived again. The office still has it, and would hold corrected stages beside
    uncorrected flows.
    """
    earliest_ms = PRUNED_MS.read(station.store.db) if again else BEGINNING_MS
    if not correction.reaches(earliest_ms):
        time, names = iso(earliest_ms, station.zone), ", ".join(again)
        raise InputError(
            Text(
                f"Retention has deleted the readings before {time}, so {names} cannot be derived again for that time. "
                f"Nothing was changed. `reject {correction.channel}` marks them as wrong in the office's copy.",
                f"站点已按保留期限删除 {time} 之前的读数，因此无法重新计算该时段的 {names}。未作任何更改。"
                "可改用剔除，在中心的副本中将其标为错误。",
            )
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
    past_retention: bool = False


class RecordDip(Request, frozen=True):
    channel: str
    time_ms: int
    value: float  # in the channel's own terms; with `depth` or `top`, below the measuring point
    note: str = ""
    depth: bool = False
    top: float | None = None  # the elevation of the measuring point, if not the channel's reference
    origin: Origin = Origin()

    def run(self, station: Station) -> Dipped:
        channel = named_channel(station.config, self.channel)
        if self.time_ms > present_ends_ms():
            raise InputError(f"--time {iso(self.time_ms, station.zone)} is in the future, by the station's clock.")
        value = self.value
        if self.depth or self.top is not None:
            value = round(self._measuring_point(channel) - value, 9)
        nearest = self._nearest(station)
        sensor = _between(nearest, self.time_ms) if nearest else None
        if sensor is not None and isinstance(channel.derive, Elevation) and channel.derive.depth:
            as_depth = abs(channel.derive.reference - value - sensor)
            if 10 * as_depth < abs(value - sensor):
                raise InputError(
                    f"{self.channel} is an elevation, near {sensor:g}, and {value:g} looks like a depth to water. "
                    "If it is, add --depth."
                )
        dip = Dip(self.channel, self.time_ms, value, sensor, self.note)
        corrections.add_dip(station.store, station.ids[self.channel], dip)
        edit_log.add(station.store, LogEntry("dip", 0, self.channel, self.time_ms, None, self.note), self.origin)
        times = [each.time_ms for each in corrections.dips(station.store.db) if each.channel == self.channel]
        compared_ms = min(nearest[0].time_ms, self.time_ms) if nearest else None
        previous_ms = max((each for each in times if each < self.time_ms), default=None)
        return Dipped(dip, compared_ms, previous_ms, _pruned_ms(station, self.time_ms) is not None)

    def _measuring_point(self, channel: Channel) -> float:
        if channel.is_depth:
            raise InputError(f"{self.channel} is a depth already. Leave out --depth and --top.")
        if self.top is not None:
            return self.top
        if isinstance(channel.derive, Elevation) and channel.derive.depth:
            return channel.derive.reference
        raise InputError(
            f"The configuration does not tell how high the measuring point is on {self.channel}'s scale. Give --top."
        )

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
