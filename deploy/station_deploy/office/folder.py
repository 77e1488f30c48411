"""The office's folder: a copy of each station's database, and what is known about each."""

import sqlite3
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from station_agent.config.schema import Config
from station_agent.errors import InputError, suggestion
from station_agent.languages import Text
from station_agent.remote.pull.messages import PULLED, Holdings, PullProgress
from station_agent.store import queries
from station_agent.store.database import log_bytes, snapshot
from station_agent.times import BEGINNING_MS, now_ms
from station_agent.uplink.topics import STATION_ID
from station_deploy.copying.logs import HEARD_FROM_MS
from station_deploy.office.copy_config import read_config
from station_deploy.office.settings import OfficeSettings, StationSettings, load_settings

Stamp = tuple[int, ...]

_CUT_OFF = Text(
    "Its copy is not complete: the last pull has not reached the end.", "该站的副本尚不完整：上一次拉取还没有完成。"
)
_LOST_EDITS = Text(
    "The station has lost corrections, rejections or maintenance periods by a restore. The copy still applies them.",
    "该站恢复数据库后丢失了部分修正、剔除或维护记录，副本中仍然沿用这些记录。",
)
_ANY_LOST_EDIT = (
    "SELECT 1 FROM corrections WHERE id < 0 AND undone IS NULL UNION SELECT 1 FROM maintenance WHERE id < 0"
)


class Copy(Struct, frozen=True, kw_only=True):
    """One station's database, and what it said of itself when `Folder.copy` was called."""

    id: str
    path: Path
    stamp: Stamp  # differs once the file has been written to
    config: Config  # with no sources, and paths that mean nothing
    lacks: list[Text]  # what this station or this copy cannot give, in sentences
    described: bool  # the station sent its configuration. One of version 0.1.0 cannot, and `config` is then a guess
    current_to_ms: int | None  # the copy holds all that the station had stored by then. None: no pull has ended yet
    pulled_ms: int  # when the station last answered
    logs_from_ms: int | None  # `alert_log` and `grade_log` are whole from then on. None: they are not kept

    def snapshot(self) -> AbstractContextManager[sqlite3.Connection]:
        """A read-only view of one moment. It never holds up the service."""
        return snapshot(self.path)


class Folder:
    """Any number of threads and processes may read it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.own = path / "office"  # where each part of the office keeps its own files; whoever writes there makes it
        self._copies: dict[str, Copy] = {}

    @cached_property
    def settings(self) -> OfficeSettings:
        return load_settings(self.path)

    def stations(self) -> list[str]:
        """The ids of the stations that have a copy, in order."""
        return sorted(path.stem for path in self.path.glob("*.db") if STATION_ID.fullmatch(path.stem))

    def copy(self, station: str) -> Copy:
        """It is read again only if its file has changed. Raises StationError for one that is missing or damaged."""
        path = self.path / f"{station}.db"
        if not (STATION_ID.fullmatch(station) and path.is_file()):
            hint = suggestion(station, self.stations())
            raise InputError(
                Text(
                    f"{self.path} has no copy of a station '{station}'. {hint}",
                    f"{self.path} 中没有站点“{station}”的副本。{hint.zh}",
                )
            )
        stamp, known = _stamp(path), self._copies.get(station)
        if known is None or known.stamp != stamp:
            known = self._copies[station] = self._read(station, path, stamp)
        return known

    def _read(self, station: str, path: Path, stamp: Stamp) -> Copy:
        with snapshot(path) as db:
            # A station's own database or a backup is current to its last reading, and has its logs.
            pulled = PULLED.find(db)
            progress = pulled or PullProgress(Holdings(), True, current_to_ms=queries.newest_ms(db, now_ms()))
            given = self.settings.stations.get(station, StationSettings())
            config, lacks, described = read_config(db, station, given, self.path)
            lacks += [_LOST_EDITS] if pulled and db.execute(_ANY_LOST_EDIT).fetchone() else []
            logs_from_ms = BEGINNING_MS if not pulled or described or pulled.holdings.mark else HEARD_FROM_MS.find(db)
        pulled_ms = progress.pulled_ms or stamp[0] // 10**6  # version 0.1.0 kept no time, so the file's stands in
        return Copy(
            id=station,
            path=path,
            stamp=stamp,
            config=config,
            lacks=lacks if progress.complete else [_CUT_OFF, *lacks],
            described=described,
            current_to_ms=progress.current_to_ms or (pulled_ms if progress.complete else None),
            pulled_ms=pulled_ms,
            logs_from_ms=logs_from_ms,
        )


def _stamp(path: Path) -> Stamp:
    """A reader makes an empty log file, which is no change."""
    log_changed_ns = 0
    with suppress(OSError):
        log_changed_ns = Path(f"{path}-wal").stat().st_mtime_ns if log_bytes(path) else 0
    status = path.stat()
    return status.st_mtime_ns, status.st_size, log_changed_ns
