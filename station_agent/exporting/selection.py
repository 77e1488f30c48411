"""Which stations, channels and times an export holds."""

import sqlite3
from collections.abc import Callable, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import Literal

from msgspec import Struct

from station_agent.errors import InputError, suggestion
from station_agent.files.reader import kind_of
from station_agent.forecasting.daily import parse_day_starts
from station_agent.store import queries
from station_agent.store.changes import PRUNED_MS, Span
from station_agent.store.database import snapshot
from station_agent.store.queries import StoredChannel
from station_agent.store.state import OWNER
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, iso, parse_instant, parse_zone

Every = Literal["hour", "day", "month"]
Remark = Callable[[str], None]

_EVERY: dict[str, Every] = {
    **dict.fromkeys(("1h", "h", "60m", "hour", "hourly"), "hour"),
    **dict.fromkeys(("1d", "d", "24h", "day", "daily"), "day"),
    **dict.fromkeys(("1mo", "mo", "month", "1month", "monthly"), "month"),
}


class Asked(Struct, frozen=True, kw_only=True):
    """The options, as typed."""

    channels: Sequence[str] = ()
    start: str | None = None
    until: str | None = None
    timezone: str | None = None
    every: str | None = None
    day_starts: str | None = None


class Station(Struct, frozen=True):
    name: str
    path: Path
    zone: tzinfo  # in which its times are typed and shown
    channels: list[StoredChannel]
    span: Span


class Selection(Struct, frozen=True):
    stations: list[Station]
    every: Every | None
    day_starts: str
    named: bool  # whether each row names its station
    remark: Remark


def select(paths: Sequence[Path], asked: Asked, remark: Remark, *, named: bool) -> Selection:
    every = _every(asked)
    stations: dict[str, Station] = {}
    known: set[str] = set()
    for path in paths:
        with snapshot(path) as db:
            known.update(queries.channels(db))
            station = _station(db, path, asked, remark)
        if twin := stations.get(station.name):
            raise InputError(f"{twin.path} and {path} are both of station '{station.name}'. Give one of them.")
        stations[station.name] = station
    for name in asked.channels:
        if name not in known:
            lack = f"{paths[0]} has no" if len(paths) == 1 else "None of the databases has a"
            raise InputError(f"{lack} channel '{name}'. {suggestion(name, known)}")
        if lacking := [each.name for each in stations.values() if all(own.name != name for own in each.channels)]:
            remark(f"There is no channel '{name}' at {', '.join(lacking)}.")
    selection = Selection(list(stations.values()), every, asked.day_starts or "00:00", named, remark)
    _remark_on_differences(selection)
    return selection


def check_database(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    if kind_of(path) != "database":
        raise InputError(f"{path}: it is not a station's database. Give one such as `backup` or `pull` writes.")


def _every(asked: Asked) -> Every | None:
    every = _EVERY.get(asked.every.strip().lower()) if asked.every else None
    if asked.every and not every:
        raise InputError(f"--every is 1h, 1d or 1mo (hours, days or months), and not '{asked.every}'.")
    if asked.day_starts:
        parse_day_starts(asked.day_starts)
        if every not in ("day", "month"):
            raise InputError("--day-starts goes with --every 1d or --every 1mo.")
    if asked.timezone and every in ("day", "month"):
        raise InputError("A station's days are those of its own zone. Leave out --timezone.")
    return every


def _station(db: sqlite3.Connection, path: Path, asked: Asked, remark: Remark) -> Station:
    owner, stored = OWNER.read(db), queries.channels(db)
    zone = parse_zone(asked.timezone or owner.timezone)
    start_ms = parse_instant(asked.start, zone) if asked.start else BEGINNING_MS
    stop_ms = parse_instant(asked.until, zone) if asked.until else END_OF_TIME_MS
    if start_ms >= stop_ms:
        raise InputError("The period ends before it begins. Check --from and --until.")
    channels = [stored[name] for name in dict.fromkeys(asked.channels or stored) if name in stored]
    if start_ms < (pruned_ms := PRUNED_MS.read(db)):
        remark(f"{path}: retention has deleted the readings before {iso(pruned_ms, zone)}.")
    span = Span(start_ms, stop_ms, tuple(each.id for each in channels) if asked.channels else None)
    return Station(owner.id or path.stem, path, zone, channels, span)


def _remark_on_differences(selection: Selection) -> None:
    """Nothing is converted between stations, so the user is told where their rows do not compare."""
    zones = {str(station.zone): station.name for station in reversed(selection.stations)}
    if len(zones) > 1:
        listed = ", ".join(f"{name} in {zone}" for zone, name in reversed(zones.items()))
        selection.remark(f"Each station's times and days are in its own zone, and these differ: {listed}.")
    kinds: dict[str, dict[str, str]] = {}
    for station in selection.stations:
        for channel in station.channels:
            kind = (channel.unit or "no unit") + (f" ({channel.aggregate})" if selection.every else "")
            kinds.setdefault(channel.name, {}).setdefault(kind, station.name)
    for name, stations in kinds.items():
        if len(stations) > 1:
            listed = ", ".join(f"{kind} at {station}" for kind, station in stations.items())
            selection.remark(f"'{name}' differs between stations, and is not converted: {listed}.")
