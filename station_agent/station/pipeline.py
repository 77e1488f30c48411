"""A sample's way into the transaction: calibrate, drop repeats, flag, derive, and show it to the rules."""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from station_agent.clock import SKEW_MS, Clock
from station_agent.files.values import read_limit
from station_agent.quality.channel import status_point
from station_agent.quality.derived.deriver import ChannelReading, Deriver
from station_agent.records import (
    FAIL,
    FLAG_BITS,
    GOOD,
    MAINTENANCE,
    MISSING,
    NOT_DETECTED,
    NOT_EVALUATED,
    QUALIFIER_BITS,
    SUSPECT,
    TIME_UNVERIFIED,
    RawValue,
    Reading,
    Sample,
)
from station_agent.station.sensor_alerts import SensorAlerts
from station_agent.station.stamps import Stamps
from station_agent.station.track import Track
from station_agent.store import queries
from station_agent.store.writer import Store
from station_agent.times import BEGINNING_MS, DAY_MS, now_ms

Stored = dict[int, float | None]  # what the store already holds for a time, by channel

_NOT_STORED = 0


class _Moment(Struct):
    time_ms: int
    stored: Stored
    device_time: bool
    inputs: list[ChannelReading]


class Pipeline:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        stamps: Stamps,
        tracks: dict[str, Track],
        deriver: Deriver,
        sensors: SensorAlerts,
        counters: Counter[str],
        complain: Callable[[str, str, str], None],
    ) -> None:
        self.stamps = stamps
        self._store = store
        self._clock = clock
        self._tracks = tracks
        self.deriver = deriver
        self._sensors = sensors
        self._counters = counters
        self._complain = complain
        self._newest_ms = BEGINNING_MS  # nothing later is stored, so a later time needs no look-up
        self.store_changed()

    def store_changed(self) -> None:
        """Call after writing readings, corrections or maintenance periods by any other way."""
        self._store.flush()
        self._newest_ms = max(self._newest_ms, queries.newest_ms(self._store.db) or BEGINNING_MS)
        for track in self._tracks.values():
            track.amended_until_ms = queries.amended_until_ms(self._store.db, track.id)

    def take(self, samples: Iterable[Sample]) -> None:
        moment: _Moment | None = None
        for sample in samples:
            time_ms = sample.time_ms if sample.device_time else self._free_time(sample)
            # Sources polled at one round time are derived from together: a pressure, and its barometer.
            if moment and moment.time_ms != time_ms:
                self._derive(moment)
                moment = None
            if time_ms > self._newest_ms:
                self._newest_ms, stored = time_ms, {}
            else:
                stored = self._store.values_at(time_ms)
            if inputs := self._add_sample(sample, time_ms, stored):
                moment = moment or _Moment(time_ms, stored, sample.device_time, [])
                moment.inputs += inputs
        if moment:
            self._derive(moment)

    def _add_sample(self, sample: Sample, time_ms: int, stored: Stored) -> list[ChannelReading]:
        """Returns the new readings that derived channels need."""
        marks = sample.status | (0 if sample.device_time or self._clock.verified else TIME_UNVERIFIED)
        inputs = []
        for name, raw in sample.values.items():
            track = self._tracks.get(name)
            if track is None:
                continue  # a status word, which is read with its value
            status = marks
            if isinstance(raw, str):
                if (limit := read_limit(raw)) is None:
                    self._complain(sample.source, "bad_values", f"{name} is {raw!r}, not a number")
                    continue
                raw, status = limit[0], marks | limit[1]
            track.heard = True
            value = raw
            if not track.plain:
                value, status = self._condition(track, raw, sample.values, status)
                if track.channel.held and self._repeats(track, time_ms, value, status):
                    continue
            status = self._add(track, time_ms, value, status, stored, sample.device_time)
            if name in self.deriver.inputs and status != _NOT_STORED:
                inputs.append((name, value, status))
        return inputs

    def _derive(self, moment: _Moment) -> None:
        for name, value, status in self.deriver.feed(moment.time_ms, moment.inputs):
            self._add(self._tracks[name], moment.time_ms, value, status, moment.stored, moment.device_time)

    def _add(
        self,
        track: Track,
        time_ms: int,
        value: float | None,
        status: int,
        stored: Stored,
        device_time: bool,
    ) -> int:
        """Store one reading. `status` holds its marks, and any flag that it cannot improve on."""
        if track.id in stored:
            self._count_again(track, Reading(time_ms, value, status), stored[track.id])
            return _NOT_STORED
        offset, serviced = 0.0, status & MAINTENANCE != 0
        if time_ms < track.amended_until_ms:
            offset, in_period = queries.amendments(self._store.db, track.id, time_ms)
            serviced = serviced or in_period

        floor, qualifier = status & FLAG_BITS, status & QUALIFIER_BITS
        if serviced or qualifier == NOT_DETECTED:
            flag = _unchecked_flag(track, value, status)
        else:
            flag, spike_ms = track.checker.check(time_ms, None if floor == FAIL else value)
            if floor >= SUSPECT:
                flag = FAIL if floor == FAIL else max(flag, floor)
            if spike_ms is not None:
                self._store.mark_suspect(spike_ms, track.id)
        status = status - floor + flag
        self._store.new_rows += (time_ms, track.id, value, status)
        if not device_time:
            self.stamps.add(time_ms, track.id)

        if time_ms > track.last_ms or not device_time or self._mark_is_ahead(track, time_ms):
            track.last_ms = time_ms
            if not serviced:
                if flag > SUSPECT or track.failing:
                    self._sensors.judge(track, time_ms, value, flag)
                if flag <= SUSPECT:
                    for watch in track.watches:
                        watch.see(time_ms, round((value or 0) + offset, 9) if offset else value or 0.0, qualifier)
            track.times.append(time_ms)
        return status

    @staticmethod
    def _condition(
        track: Track, raw: float | None, values: dict[str, RawValue], marks: int
    ) -> tuple[float | None, int]:
        channel = track.channel
        if channel.status:
            marks |= channel.status.marks(values.get(status_point(track.name)))
        return channel.calibrate(raw), marks

    def _repeats(self, track: Track, time_ms: int, value: float | None, status: int) -> bool:
        """Whether a held channel's analyser is only saying its last result again."""
        reading, live = Reading(time_ms, value, status), time_ms > track.last_ms
        last = track.last
        if last and time_ms < last.time_ms:
            self._store.flush()
            earlier = queries.latest(
                self._store.db, track.id, 1, before_ms=time_ms, since_ms=time_ms - DAY_MS, raw=True
            )
            return bool(earlier) and earlier[0].value == value
        if last is None or last.value != value or _out_of_service(reading) > _out_of_service(last):
            track.last = reading
            return False
        if live and value is not None and not (track.failing or _out_of_service(reading) or _out_of_service(last)):
            offset, serviced = queries.amendments(self._store.db, track.id, time_ms)
            track.last_ms = time_ms
            for watch in () if serviced else track.watches:
                watch.see(time_ms, round(value + offset, 9), status & QUALIFIER_BITS, repeat=True)
        return True

    def _count_again(self, track: Track, reading: Reading, stored_value: float | None) -> None:
        """The same time again is a duplicate, or with another value a conflict, which is kept beside the first."""
        flag = _unchecked_flag(track, reading.value, reading.status)
        reading.status = reading.status & ~FLAG_BITS | flag
        differs = stored_value != reading.value and self._store.keep_conflict(track.id, reading)
        self._counters["conflicts" if differs else "duplicates"] += 1

    def _free_time(self, sample: Sample) -> int:
        """The station's stamp, or the next millisecond at which none of the sample's channels has a reading."""
        tracks = [self._tracks[name] for name in sample.values if name in self._tracks]
        time_ms, ids = sample.time_ms, [track.id for track in tracks]
        # In a burst the stamps run a little ahead of the clock. Carry on from there, so that order is kept.
        for track in tracks:
            if track.last_ms >= time_ms and self.stamps.runs_ahead(track.last_ms):
                time_ms = track.last_ms + 1
        while time_ms <= self._newest_ms and self._store.values_at(time_ms).keys() & ids:
            time_ms += 1
        return time_ms

    @staticmethod
    def _mark_is_ahead(track: Track, time_ms: int) -> bool:
        """A reading dated in the future must not make the rules deaf to the true ones after it."""
        now = now_ms()
        return track.last_ms > now + SKEW_MS and abs(time_ms - now) <= SKEW_MS


def _unchecked_flag(track: Track, value: float | None, status: int) -> int:
    if status & FLAG_BITS == FAIL:
        return FAIL
    if value is None:
        return GOOD if status & QUALIFIER_BITS == NOT_DETECTED else MISSING
    return FAIL if track.channel.is_outside_span(value) else NOT_EVALUATED


def _out_of_service(reading: Reading) -> bool:
    return bool(reading.status & MAINTENANCE) or reading.status & FLAG_BITS == FAIL
