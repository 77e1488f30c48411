"""A station's readings in PostgreSQL. Each step replaces a range, and stores the cursor in the same transaction."""

import sqlite3
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from station_agent.errors import StationError
from station_agent.languages import Text
from station_agent.records import marks_of, shown_flag
from station_agent.store import queries
from station_agent.store.changes import Span
from station_agent.store.queries import StoredChannel
from station_agent.times import from_ms
from station_deploy.office.feeds.follow import Feed, Track
from station_deploy.office.feeds.ledger import Ledger, Position
from station_deploy.office.feeds.postgres import logs
from station_deploy.office.feeds.postgres.channels import register
from station_deploy.office.feeds.postgres.server import Server, storable
from station_deploy.office.feeds.postgres.settings import Postgres
from station_deploy.office.folder import Copy

_IN_RANGE = "channel_id = ANY(%(channels)s) AND time >= %(start)s AND time < %(stop)s"
_TAKE_BACK = f"""DELETE FROM reading_rows old WHERE {_IN_RANGE} AND generation = %(generation)s
    AND NOT EXISTS (SELECT FROM incoming WHERE (channel_id, time) = (old.channel_id, old.time))"""
_MERGE = """INSERT INTO reading_rows AS old SELECT * FROM incoming ON CONFLICT (channel_id, time) DO UPDATE
    SET value = excluded.value, raw_value = excluded.raw_value, flag = excluded.flag,
        generation = excluded.generation, remarks = excluded.remarks
    WHERE old IS DISTINCT FROM excluded"""
_DESCRIBE = """INSERT INTO stations AS old VALUES (%s, %s, %s, %s, %s) ON CONFLICT (station) DO UPDATE
    SET name = excluded.name, timezone = excluded.timezone, latitude = excluded.latitude, longitude = excluded.longitude
    WHERE old IS DISTINCT FROM excluded"""
_NULL = r"\N"

_Row = tuple[int, int, float | None, int, float | None]


class _Batch(Struct):
    span: Span
    channels: list[StoredChannel]
    rows: list[_Row]


class PostgresFeed(Feed):
    def __init__(self, settings: Postgres, ledger: Ledger) -> None:
        self.stations = settings.stations
        self._server, self._ledger = Server(settings), ledger

    def tracks(self, station: str) -> list[Track[Any]]:
        return [_Station(self._ledger, station, self._server)]

    def attend(self) -> None:
        self._server.check()

    def close(self) -> None:
        self._server.close()


class _Station(Track[_Batch]):
    most_rows = 20_000

    def __init__(self, ledger: Ledger, station: str, server: Server) -> None:
        super().__init__(ledger, station, "postgresql")
        self._server = server
        self._stored = Position()
        self._labels: dict[str, str | None] = {}

    def prepare(self, copy: Copy) -> bool:
        about = copy.config.station
        self._labels = {name: storable(channel.label) for name, channel in copy.config.channels.items()}
        with self._server.transaction() as pg:
            pg.execute(_DESCRIBE, (self.station, storable(about.name), about.timezone, about.latitude, about.longitude))
            pg.execute("INSERT INTO feed_state VALUES (%s) ON CONFLICT DO NOTHING", (self.station,))
            [(position, marks)] = pg.execute(
                "SELECT position, logs FROM feed_state WHERE station = %s", (self.station,)
            )
            self._stored, copied = (
                msgspec.json.decode(position, type=Position),
                msgspec.json.decode(marks, type=logs.Copied),
            )
            with copy.snapshot() as db:
                channels, found = list(queries.channels(db).values()), logs.read_slice(db, copied)
            register(pg, self.station, channels, self._labels)
            if found.after != copied:
                logs.write_slice(pg, self.station, found)
        return bool(found.alerts or found.grades)

    def position(self) -> Position:
        """The server's own, which is right also after the server was emptied or put back from a backup."""
        stored, ahead = self._stored, self._stored.steps - super().position().steps
        if ahead > 1:  # the office's folder was put back from a backup, so the cursor does not fit its copy
            return Position(generation=stored.generation, steps=stored.steps)
        if ahead:
            self.ledger.move(self.number, stored)
        return stored

    def read(self, db: sqlite3.Connection, span: Span) -> _Batch:
        return _Batch(span, list(queries.channels(db).values()), list(queries.in_span(db, span)))

    def send(self, batch: _Batch, after: Position) -> None:
        span = batch.span
        with self._server.transaction() as pg:
            # This locks the row, so a connection that was cut off in the middle of a step cannot overtake this one.
            sql = "SELECT position FROM feed_state WHERE station = %s FOR UPDATE"
            if [msgspec.json.decode(each, type=Position) for (each,) in pg.execute(sql, (self.station,))] != [
                self._stored
            ]:
                raise StationError(
                    Text(
                        "Another office is feeding the same station to this schema.",
                        "另一个中心正在向同一模式写入该站的数据。",
                    )
                )
            ids = register(pg, self.station, batch.channels, self._labels)
            within = {
                "channels": [ids[each] for each in span.channels or ids if each in ids],
                "start": _moment(span.start_ms),
                "stop": _moment(span.stop_ms),
                "generation": after.generation,
            }
            # Not prepared, because a plan that was made while the table was small reads all of it.
            occupied = pg.execute(f"SELECT FROM reading_rows WHERE {_IN_RANGE} LIMIT 1", within, prepare=False).rowcount
            with pg.cursor().copy(f"COPY {'incoming' if occupied else 'reading_rows'} FROM STDIN") as stream:
                stream.write(_lines(batch.rows, ids, after.generation))
            if occupied:
                # The planner takes rows newer than its statistics for one, and would scan `incoming` for each.
                pg.execute("SET LOCAL enable_nestloop = off")
                pg.execute(_TAKE_BACK, within, prepare=False)
                pg.execute(_MERGE)
            sql = "UPDATE feed_state SET position = %s WHERE station = %s"
            pg.execute(sql, (msgspec.json.encode(after).decode(), self.station))


def _moment(time_ms: int) -> datetime:
    try:
        return from_ms(time_ms)
    except OverflowError:
        raise StationError(Text("Its copy holds a time past the year 9999.", "副本中有超过 9999 年的时间。")) from None


@lru_cache(256)
def _status_cells(status: int, generation: int) -> str:
    return f"{shown_flag(status)}\t{generation}\t{' '.join(marks_of(status))}\n"


def _lines(rows: list[_Row], ids: dict[int, int], generation: int) -> str:
    """The rows in COPY's text form. They hold only numbers and this program's own words, so nothing needs escaping."""
    times = {time_ms: _moment(time_ms).isoformat() for time_ms in {row[0] for row in rows}}
    return "".join(
        f"{times[time_ms]}\t{_NULL if value is None else value}\t{_NULL if raw is None else raw}\t{ids[channel]}\t"
        f"{_status_cells(status, generation)}"
        for time_ms, channel, value, status, raw in rows
        if channel in ids
    )
