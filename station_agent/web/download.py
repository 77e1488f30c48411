"""The CSV download, and the question of whether one would work."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from datetime import time, tzinfo
from urllib.parse import quote

from bottle import response

from station_agent.config.schema import Config
from station_agent.store import export, queries, totals
from station_agent.store.changes import PRUNED_MS, Span, stop_after
from station_agent.store.channel_record import ChannelRecord, Range
from station_agent.store.queries import StoredChannel
from station_agent.times import from_ms
from station_agent.web import parameters
from station_agent.web.reader import Reader
from station_agent.web.refusals import Refusal

_SLICE_ROWS = 4000
_LONGEST_NAME = 40  # characters of a channel's name in a file's


class Downloads:
    """One at a time, so that downloads over a slow link cannot take every thread."""

    def __init__(self, config: Config, reader: Reader, running: "threading.Lock") -> None:
        self._config = config
        self._reader = reader
        self._running = running

    def check(self) -> dict[str, str]:
        """Refuse as the download would, and also if it would be empty. A browser shows no word of a refused link."""
        with self._reader.snapshot() as db:
            span, name = self._asked_for(db)
            if not has_readings(db, span):
                raise Refusal("nothing_to_download")
        if self._running.locked():
            raise busy()
        return {"name": name}

    def csv(self) -> Iterator[bytes]:
        with self._reader.snapshot() as db:
            span, name = self._asked_for(db)
            plain = all(f"{each.name}{each.unit}".isascii() for each in queries.channels(db).values())
        if not self._running.acquire(blocking=False):
            raise busy()
        try:
            attach(name, "text/csv; charset=utf-8")
            # Without a byte order mark, Excel reads UTF-8 in the computer's legacy encoding.
            yield (("" if plain else "\ufeff") + ",".join(export.HEADINGS) + "\n").encode()
            yield from map(str.encode, slices(self._reader, span, self._config.zone))
        finally:
            self._running.release()

    def _asked_for(self, db: sqlite3.Connection) -> tuple[Span, str]:
        """The readings that the request asks for, and the file's name."""
        parameters.allow("channel", "from", "until", "last", "as")
        zone = self._config.zone
        channels = [parameters.stored_channel(db, name) for name in parameters.texts("channel")]
        period = start_ms, stop_ms = parameters.period(zone, lambda: queries.oldest_ms(db))
        pruned_ms, first_ms = PRUNED_MS.read(db), queries.oldest_ms(db, start_ms)
        if stop_ms <= pruned_ms and (first_ms is None or first_ms >= stop_ms):
            raise Refusal("deleted", until=f"{from_ms(pruned_ms, zone):%Y-%m-%d %H:%M}")
        if parameters.choice("as", ["chart"]):
            if len(channels) != 1:
                raise Refusal("one_channel")
            return charted_span(db, channels[0], period, zone), self._name(channels, period)
        return Span(start_ms, stop_ms, tuple(each.id for each in channels) or None), self._name(channels, period)

    def _name(self, channels: list[StoredChannel], period: Range) -> str:
        """Such as spring-01_level_2026-05-01_2026-05-07.csv."""
        what = re.sub(r"[^\w.+-]+", "-", "+".join(each.name for each in channels))[:_LONGEST_NAME]
        return f"{self._config.station.id}_{what or 'all'}_{period_name(period, self._config.zone)}.csv"


def period_name(period: Range, zone: tzinfo) -> str:
    """For a file's name. A period that is not of whole days has its times too."""
    start, stop, last = (from_ms(each, zone) for each in (*period, period[1] - 1))
    if start.time() == stop.time() == time():
        return f"{start:%Y-%m-%d}_{last:%Y-%m-%d}"
    return f"{start:%Y-%m-%dT%H%M}_{stop:%Y-%m-%dT%H%M}"


def charted_span(db: sqlite3.Connection, channel: StoredChannel, period: Range, zone: tzinfo) -> Span:
    """The readings that the channel's chart of this period counts. A total counts for the interval that it ends."""
    start_ms, stop_ms = period
    if channel.aggregate == "sum":
        start_ms, stop_ms = (totals.cut_ms(ChannelRecord(db, channel.id), edge, zone) for edge in period)
    return Span(start_ms, stop_ms, (channel.id,))


def has_readings(db: sqlite3.Connection, span: Span) -> bool:
    ids = span.channels or [channel.id for channel in queries.channels(db).values()]
    start_ms = max(span.start_ms, PRUNED_MS.read(db))
    return any(ChannelRecord(db, each).after(start_ms, 1, span.stop_ms - start_ms) for each in ids)


def slices(reader: Reader, span: Span, zone: tzinfo) -> Iterator[str]:
    """The lines in pieces. A transaction left open while one travels would make the writer's log grow."""
    start_ms = span.start_ms
    while start_ms < span.stop_ms:
        with reader.snapshot() as db:
            part = Span(start_ms, stop_after(db, start_ms, span.stop_ms, _SLICE_ROWS), span.channels)
            _heading, *lines = export.readings_csv(db, part, zone)
        yield "".join(lines)
        start_ms = part.stop_ms


def attach(name: str, content_type: str) -> None:
    """Have the browser save the answer under this name."""
    response.content_type = content_type
    in_ascii = re.sub(r"[^ -~]", "_", name)
    response.set_header("Content-Disposition", f"attachment; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(name)}")


def busy() -> Refusal:
    return Refusal("downloading", {"Retry-After": "10"})
