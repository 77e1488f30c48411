"""What the page knows of each copy. It is read in the background, so that the overview opens no database."""

import logging
import sqlite3
import time
from contextlib import suppress

from msgspec import Struct

from station_agent.clock import present_ends_ms
from station_agent.errors import StationError
from station_agent.forecasting.message import Forecast
from station_agent.grading.live import assess
from station_agent.grading.message import GradeMessage
from station_agent.languages import Text, text_of
from station_agent.store import queries
from station_agent.times import now_ms
from station_agent.uplink.status import ChannelStatus
from station_agent.writer import health
from station_deploy.office.duty import Duty
from station_deploy.office.folder import Copy, Folder
from station_deploy.office.page.season import Level, level_of

log = logging.getLogger(__name__)

_LOOK_EVERY_S = 30  # for what the service did not write itself: a copy put in the folder, removed or pulled by hand
_GRADED_READINGS = 16
_FAULT = Text("Its copy cannot be read. The service's log names the cause.", "无法读取该站的副本，原因见服务日志。")


class Facts(Struct, frozen=True, kw_only=True):
    copy: Copy
    channels: dict[str, ChannelStatus]  # the last reading of each
    grades: dict[str, GradeMessage]
    forecasts: dict[str, Forecast]
    level: Level | None


class FactsByStation:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._known: dict[str, Facts | Text] = {}  # a Text says why the copy cannot be read
        self.copied = set(folder.stations())

    def known(self, station: str) -> Facts | Text | None:
        """As last read. None if the station has no copy, or it has not been read yet."""
        return self._known.get(station)

    def fresh(self, station: str) -> Facts:
        """Raises StationError for a copy that is missing or damaged."""
        copy, facts = self._folder.copy(station), self._known.get(station)
        if not (isinstance(facts, Facts) and facts.copy.stamp == copy.stamp):
            facts = self._known[station] = _read(copy)
        return facts

    def keep_current(self, duty: Duty) -> None:
        """Read each copy again when it has changed, until the service stops."""
        look_at_s = 0.0
        while not duty.stop.is_set():
            changed = duty.wait_for_change(max(0, look_at_s - time.monotonic()))
            self.copied = self.copied | changed
            if time.monotonic() >= look_at_s:
                changed = self.copied = set(self._folder.stations())
                self._known = {station: self._known[station] for station in changed if station in self._known}
                look_at_s = time.monotonic() + _LOOK_EVERY_S
            for station in sorted(changed):
                if not duty.stop.is_set():
                    self._renew(station)

    def _renew(self, station: str) -> None:
        try:
            self.fresh(station)
        except (StationError, OSError) as error:
            self._known[station] = text_of(error)
        except Exception:  # whatever one station has sent, the others are still shown
            if self._known.get(station) is not _FAULT:
                log.exception("The copy of %s cannot be read", station)
            self._known[station] = _FAULT


def _read(copy: Copy) -> Facts:
    config, now = copy.config, now_ms()
    with copy.snapshot() as db:
        ids = {name: channel.id for name, channel in queries.channels(db).items()}
        channels = {name: health.channel_status(config, db, name, ids.get(name, 0), now) for name in config.channels}
        grades, forecasts = {}, {}
        with suppress(ValueError):  # those of a later version. The page then says that there are none
            grades, forecasts = health.grades(config, db), health.forecasts(config, db)
        if not copy.described:
            for name, grade in _graded_here(db, copy, ids, channels).items():
                if name not in grades or (grade.class_at_worst or 0) > (grades[name].class_at_worst or 0):
                    grades[name] = grade
        return Facts(copy=copy, channels=channels, grades=grades, forecasts=forecasts, level=level_of(db, config))


def _graded_here(
    db: sqlite3.Connection, copy: Copy, ids: dict[str, int], channels: dict[str, ChannelStatus]
) -> dict[str, GradeMessage]:
    """Version 0.1.0 grades only now and then, so a spill may be newer than its grade. Nor does it know office.toml."""
    fresh = {name for name, channel in channels.items() if not channel.stale}
    grades = {}
    for name, binding in copy.config.bindings.items():
        readings = {
            each: queries.latest(db, ids[each], _GRADED_READINGS, before_ms=present_ends_ms())
            for each in binding.channels
        }
        grades[name] = assess(binding, readings, fresh, copy.current_to_ms or copy.pulled_ms, copy.config.zone)
    return grades
