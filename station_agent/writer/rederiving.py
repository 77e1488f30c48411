"""Deriving a corrected stretch again, for channels such as a rating curve that no offset can put right."""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from msgspec import Struct, structs

from station_agent.config.lineage import consequences
from station_agent.quality.derived.deriver import ChannelReading, Deriver
from station_agent.records import FLAG_BITS, Reading
from station_agent.store import corrections, queries
from station_agent.store.changes import DERIVED_AGAIN, Span, last_change, stop_after
from station_agent.store.corrections import Correction
from station_agent.store.state import Entry
from station_agent.tasks import COMMIT, Task
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS
from station_agent.writer.deriving import SoftSensors, new_deriver, stored_offsets
from station_agent.writer.station import Station

_SLICE_ROWS = 1000
_STRETCHES_REMEMBERED = 200


class Shift(Struct):
    correction: Correction
    slopes: dict[str, float]  # how far each channel has just moved, per unit of the correction


class Rederivation(Struct):
    """What is left to do. It is committed with each slice, so the work survives a kill."""

    start_ms: int
    stop_ms: int
    channels: list[str]
    shifts: list[Shift]
    kept: int = 0  # readings that today's settings do not explain
    began_ms: int = BEGINNING_MS  # `start_ms` before the first slice


_PENDING = Entry("rederiving", list[Rederivation], [])  # one at most


def follow(station: Station, changed: Sequence[Correction]) -> Task[int]:
    """Derive again what was derived before these corrections were made or undone. Returns as `finish` does.

    Start it in the transaction that makes this necessary, when nothing is `pending`.
    """
    shifts: list[Shift] = []
    channels: list[str] = []
    for correction in changed:
        slopes, again = consequences(station.config, correction.channel)
        sign, shifted = -1 if correction.undone else 1, (correction.channel, *correction.followers)
        shifts.append(Shift(correction, {name: sign * slopes.get(name, 0) for name in shifted}))
        channels += [name for name in again if name not in channels]
    if channels and (newest_ms := queries.newest_ms(station.store.db)) is not None:
        start_ms = min(each.start_ms for each in changed)
        stop_ms = max(END_OF_TIME_MS if each.stop_ms is None else each.stop_ms for each in changed)
        stop_ms = min(newest_ms + 1, stop_ms + _reach_ms(station, channels))
        if start_ms < stop_ms:
            station.store.put(_PENDING, [Rederivation(start_ms, stop_ms, channels, shifts, began_ms=start_ms)])
    return (yield from finish(station))


def pending(station: Station) -> Rederivation | None:
    return next(iter(_PENDING.read(station.store.db)), None)


def finish(station: Station) -> Task[int]:
    """Do what is pending, and return how many readings were left as they are."""
    kept = 0
    with station.store.one_revision():
        while stretch := pending(station):
            stop_ms = stop_after(station.store.db, stretch.start_ms, stretch.stop_ms, _SLICE_ROWS)
            kept = stretch.kept + _derive_again(station, stretch, stop_ms)
            if stop_ms < stretch.stop_ms:
                station.store.put(_PENDING, [structs.replace(stretch, start_ms=stop_ms, kept=kept)])
                yield COMMIT
            else:
                station.store.put(_PENDING, [])
                _remember(station, stretch)
    return kept


def _remember(station: Station, stretch: Rederivation) -> None:
    """Note the stretch, so that an office can be told if retention deletes it before the office has pulled it."""
    ids = tuple(station.ids[name] for name in stretch.channels if name in station.ids)
    done = (last_change(station.store.db), Span(stretch.began_ms, stretch.stop_ms, ids))
    station.store.put(DERIVED_AGAIN, [*DERIVED_AGAIN.read(station.store.db), done][-_STRETCHES_REMEMBERED:])


def _reach_ms(station: Station, channels: list[str]) -> int:
    """How long a reading may go on serving as a second input of these channels."""
    kinds = (station.config.channels[name].derive for name in channels)
    return sum(kind.max_age.ms for kind in kinds if kind and len(kind.inputs) > 1)


def _derive_again(station: Station, stretch: Rederivation, stop_ms: int) -> int:
    """Derive one slice again, and return how many readings were left as they are.

    A reading is replaced only if today's settings gave it, so that an earlier rating's history stays.
    """
    store, config = station.store, station.config
    channels = [name for name in stretch.channels if name in config.channels and config.channels[name].derive]
    before, after = _derivers(station, stretch, channels)
    names = {station.ids[name]: name for name in {*channels, *after.inputs}}
    span = Span(stretch.start_ms - _reach_ms(station, channels), stop_ms, tuple(names))
    kept, changed = 0, []
    for time_ms, moment in groupby(corrections.raw_readings(store.db, span), itemgetter(0)):
        stored = {names[number]: Reading(time_ms, value, status) for _, number, value, status in moment}
        inputs = [(name, each.value, each.status) for name, each in stored.items() if name not in channels]
        for old, new in zip(before.feed(time_ms, inputs), after.feed(time_ms, inputs), strict=True):
            if old != new and time_ms >= stretch.start_ms and (reading := stored.get(old[0])):
                if _alike(reading.value, old[1]):
                    changed.append((station.ids[old[0]], _updated(reading, old, new)))
                else:
                    kept += not _alike(reading.value, new[1])
    corrections.rewrite_derived(store, changed)
    return kept


def _derivers(station: Station, stretch: Rederivation, channels: list[str]) -> tuple[Deriver, Deriver]:
    """One deriver with the corrections as they were, and one with them as they are."""
    offset = stored_offsets(station.store.db, station.ids)

    def former_offset(channel: str, time_ms: int) -> float:
        moved = sum(each.slopes.get(channel, 0) * each.correction.amount(time_ms) for each in stretch.shifts)
        return offset(channel, time_ms) - moved

    config, soft_sensors = station.config, SoftSensors(station.registry, station.config.units)
    return (
        new_deriver(config, soft_sensors, former_offset, only=channels),
        new_deriver(config, soft_sensors, offset, only=channels),
    )


def _alike(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, rel_tol=1e-6, abs_tol=1e-9)


def _updated(stored: Reading, old: ChannelReading, new: ChannelReading) -> Reading:
    """The stored flag also holds the verdict of the checks, so it stays unless the new value calls for another."""
    flag = (stored.status if old[2] == new[2] else new[2]) & FLAG_BITS
    return Reading(stored.time_ms, new[1], stored.status & ~FLAG_BITS | flag)
