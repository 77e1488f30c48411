"""Maintenance ordered by the office, on a station whose clock may be wrong.

A period silences the readings whose own times lie in it. So for the channels that the station's clock stamps, it is put
on that clock, and moved when the clock is set. Channels that bring their own times keep the office's times.
"""

import secrets
from contextlib import suppress

from msgspec import Struct, structs

from station_agent.clock import STEP_MS, boot_ms
from station_agent.commands.maintenance import EndMaintenance, StartMaintenance, UndoMaintenance
from station_agent.config.lineage import derived_from, named_channel
from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.remote.protocol import Maintenance
from station_agent.store import maintenance
from station_agent.store.maintenance import Period
from station_agent.store.state import Entry
from station_agent.tasks import Task
from station_agent.times import now_ms
from station_agent.writer.station import Station

_THIS_RUN = secrets.token_hex(8)  # a station re-dates only the readings that it has stamped since it started


class _Shifted(Struct, frozen=True):
    """A period that stands on a wrong clock."""

    id: int
    start_ms: int  # with the id it names the period, since an id can be used again
    behind_ms: int  # how far that clock is behind the office's
    boot_ms: int  # changes by as much as the clock is set
    run: str


_SHIFTED = Entry("shifted_maintenance", list[_Shifted], [])


def maintain(station: Station, action: Maintenance, behind_ms: int) -> Task[list[Period]]:
    """Start or end the maintenance. `behind_ms` is how far the station's clock is behind the office's."""
    parts = _by_clock(station.config, action.channels, behind_ms)
    if action.start_ms is None:
        return (yield from _end(station, action, list(parts)))
    periods = []
    for shift_ms, channels in parts.items():
        start = StartMaintenance(
            start_ms=action.start_ms - shift_ms, stop_ms=action.stop_ms - shift_ms, channels=channels, note=action.note
        )
        periods.append(period := (yield from start.as_task(station)))
        if shift_ms:
            shifted = _Shifted(period.id, period.start_ms, shift_ms, boot_ms(), _THIS_RUN)
            station.store.put(_SHIFTED, [*_SHIFTED.read(station.store.db), shifted])
    return periods


def _end(station: Station, action: Maintenance, shifts_ms: list[int]) -> Task[list[Period]]:
    ended: list[Period] = []
    for shift_ms in shifts_ms:
        try:
            ended += yield from EndMaintenance(at_ms=action.stop_ms - shift_ms, channels=action.channels).as_task(
                station
            )
        except InputError:
            if not ended and shift_ms == shifts_ms[-1]:
                raise
    return ended


def _by_clock(config: Config, channels: tuple[str, ...], behind_ms: int) -> dict[int, tuple[str, ...]]:
    """The channels, none meaning all, by how far the clock that times their readings is behind the office's."""
    for name in channels:
        named_channel(config, name)
    stamped = {name for source in config.sources.values() if not source.settings.brings_times for name in source.points}
    stamped.update(derived_from(config, stamped))
    parts: dict[int, tuple[str, ...]] = {}
    for name in channels or config.channels:
        shift_ms = behind_ms if name in stamped else 0
        parts[shift_ms] = (*parts.get(shift_ms, ()), name)
    return parts if len(parts) > 1 else {next(iter(parts), 0): channels}


class ShiftedPeriods:
    """Keeps the periods that were put on a wrong clock with their readings when that clock is set."""

    def __init__(self, station: Station) -> None:
        self._station = station
        self._followed: tuple[int, bool] | None = None  # the clock's setting, and whether it was verified

    @property
    def due(self) -> bool:
        station, followed = self._station, self._followed
        unchanged = followed and followed[1] == station.clock.verified and abs(boot_ms() - followed[0]) <= STEP_MS
        return not (unchanged or station.store.in_memory)

    def follow(self) -> Task[None]:
        station = self._station
        self._followed = boot_ms(), station.clock.verified
        if not (noted := _SHIFTED.read(station.store.db)):
            return
        periods = {(period.id, period.start_ms): period for period in maintenance.periods(station.store.db)}
        kept = []
        for shifted in noted:
            if period := periods.get((shifted.id, shifted.start_ms)):
                with suppress(InputError):  # one of its channels is gone, or it was ended as it began
                    kept.append((yield from self._follow(shifted, period)))
        station.store.put(_SHIFTED, [] if station.clock.verified else kept)

    def _follow(self, shifted: _Shifted, period: Period) -> Task[_Shifted]:
        station, step_ms = self._station, boot_ms() - shifted.boot_ms
        if shifted.run == _THIS_RUN and abs(step_ms) > STEP_MS:
            moved = yield from self._copy(period, step_ms)
            yield from UndoMaintenance(id=period.id).as_task(station)
            behind_ms = shifted.behind_ms - step_ms
            return structs.replace(
                shifted, id=moved.id, start_ms=moved.start_ms, behind_ms=behind_ms, boot_ms=boot_ms()
            )
        if shifted.run != _THIS_RUN and station.clock.verified:
            # That run's readings keep their wrong times, so the period stays too, unless it would silence new ones.
            yield from self._copy(period, shifted.behind_ms)
            if period.stop_ms > now_ms():
                yield from UndoMaintenance(id=period.id).as_task(station)
        return shifted

    def _copy(self, period: Period, by_ms: int) -> Task[Period]:
        start = StartMaintenance(
            start_ms=period.start_ms + by_ms,
            stop_ms=period.stop_ms + by_ms,
            channels=tuple(period.channels),
            note=period.note,
        )
        return start.as_task(self._station)
