"""The station's side of a pull: the next stretch of what the office lacks. It runs in a child process."""

import hashlib
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from station_agent.errors import StationError
from station_agent.models.registry import Registry
from station_agent.remote.pull import records
from station_agent.remote.pull.messages import (
    MOST_PAGES,
    MOST_SPANS,
    PAGE_READINGS,
    REPLY_BYTES,
    ActiveBundle,
    History,
    Holdings,
    Notebook,
    Page,
    Supplement,
    encode_reply,
)
from station_agent.remote.pull.records import START, Place
from station_agent.store import changes, queries
from station_agent.store.changes import DERIVED_AGAIN, PRUNED_MS, SETTLED_MS, Cursor, Span
from station_agent.store.database import snapshot
from station_agent.store.event_notes import NORMAL
from station_agent.store.state import IDENTITY, OWNER, SPIKES_MARKED_FROM_MS
from station_agent.times import END_OF_TIME_MS

_Reading = tuple[int, int, float | None, int]


class Setting(Struct, frozen=True, kw_only=True):
    """What the daemon knows and the database does not."""

    description: bytes = b""
    weather: Path | None = None  # the folder of bulletins
    may_write: bool = False


class _Mark(Struct, frozen=True, kw_only=True, array_like=True):
    """What has been sent, besides the readings that the cursor covers. The office keeps it, and hands it back."""

    newest_ms: int | None = None  # of the readings before the cursor
    unsettled: bytes = b""  # this and the next three are digests
    tables: bytes = b""
    description: bytes = b""
    last_alert: bytes = b""
    alerts: int = 0
    grades: Place = START
    weather: Place = START


def next_reply(database: Path, models: Path, holdings: Holdings, setting: Setting | None = None) -> bytes:
    with snapshot(database) as db:
        store_id, mark = IDENTITY.read(db), _read_mark(holdings)
        started_over = holdings.store_id == store_id and mark is not None and _has_lost(db, holdings.cursor, mark)
        if holdings.store_id != store_id or started_over:
            fresh = Cursor(change=changes.last_change(db))
            holdings, mark = structs.replace(holdings, cursor=fresh, notebook=""), mark and _Mark()
        pages, cursor, unsettled = _pages(db, holdings.cursor, mark.unsettled if mark else b"")
        notebook = Notebook(*(_rows(db, table) for table in Notebook.__struct_fields__))
        digest = hashlib.sha256(msgspec.msgpack.encode([store_id, notebook])).hexdigest()[:16]
        room = REPLY_BYTES - sum(len(page.readings) for page in pages) if unsettled else 0
        bundles = _bundles(Registry(models), holdings.bundle_bytes, room)
        history = History(
            store_id=store_id,
            timezone=OWNER.read(db).timezone,
            channels=db.execute("SELECT id, name, unit, aggregate FROM channels").fetchall(),
            pages=pages,
            cursor=cursor,
            notebook=None if digest == holdings.notebook else notebook,
            notebook_digest=digest,
            bundles=bundles,
            complete=bool(unsettled) and all(each.offset + len(each.piece) == each.size for each in bundles),
            spikes_marked_from_ms=SPIKES_MARKED_FROM_MS.find(db),
            outdated=_outdated(db, holdings.cursor),
            normal=NORMAL.read(db),
        )
        if mark is not None:
            setting = setting or Setting()
            if not records.takes_weather(Registry(models)):
                setting = structs.replace(setting, weather=None)
            mark = structs.replace(mark, unsettled=unsettled, newest_ms=queries.newest_ms(db, cursor.until_ms - 1))
            history = _supplemented(db, history, holdings, mark, setting, started_over)
    return encode_reply(history)


def _read_mark(holdings: Holdings) -> _Mark | None:
    """None for an office that wants no supplement."""
    try:
        return None if holdings.mark is None else msgspec.msgpack.decode(holdings.mark, type=_Mark)
    except ValueError:
        return _Mark()


def _has_lost(db: sqlite3.Connection, cursor: Cursor, mark: _Mark) -> bool:
    """Whether this is an older state of the database that the office knows, as after a card's image was put back."""
    if cursor.change > changes.last_change(db) or cursor.until_ms > SETTLED_MS.read(db):
        return True
    kept_from = db.execute("SELECT coalesce(min(id), 0) FROM alert_log").fetchone()[0]
    if mark.alerts >= kept_from and records.alert_digest(db, mark.alerts) != mark.last_alert:
        return True
    newest_ms = mark.newest_ms
    if newest_ms is None or newest_ms < PRUNED_MS.read(db) or queries.newest_ms(db, newest_ms) == newest_ms:
        return False
    return not any(span.start_ms <= newest_ms < span.stop_ms for _, span in changes.changes_since(db, cursor.change))


def _supplemented(
    db: sqlite3.Connection, history: History, holdings: Holdings, mark: _Mark, setting: Setting, started_over: bool
) -> History:
    alerts, alert_number, all_alerts = records.alerts_after(db, mark.alerts)
    grades, grades_place, all_grades = records.grades_after(db, mark.grades)
    weather, weather_place, all_weather = (
        records.weather_after(setting.weather, mark.weather) if setting.weather else ([], mark.weather, True)
    )
    shown = records.shown(db)
    after = structs.replace(
        mark,
        tables=records.digest([history.channels, history.normal]),
        description=records.digest(setting.description),
        last_alert=records.alert_digest(db, alert_number),
        alerts=alert_number,
        grades=grades_place,
        weather=weather_place,
    )
    supplement = Supplement(
        mark=msgspec.msgpack.encode(after),
        may_write=setting.may_write,
        started_over=started_over,
        same_tables=after.tables == mark.tables,
        description=None if after.description == mark.description else setting.description,
        retained=None if records.digest(shown) == holdings.retained else shown,
        alerts=alerts,
        grades=grades,
        weather=weather,
    )
    if supplement.same_tables:
        history = structs.replace(history, channels=[], normal=[])
    complete = history.complete and all_alerts and all_grades and all_weather
    return structs.replace(history, supplement=supplement, complete=complete)


def _outdated(db: sqlite3.Connection, cursor: Cursor) -> list[tuple[int, int, tuple[int, ...]]]:
    """The derived readings that the office holds, whose newer values retention has deleted before it read them."""
    gone_ms = min(PRUNED_MS.read(db), cursor.until_ms)
    return [
        (span.start_ms, min(span.stop_ms, gone_ms), span.channels or ())
        for change, span in DERIVED_AGAIN.read(db)
        if change > cursor.change and span.start_ms < gone_ms
    ]


def _rows(db: sqlite3.Connection, table: str) -> list[dict[str, Any]]:
    rows = db.execute(f"SELECT * FROM {table}")
    return [{column[0]: value for column, value in zip(rows.description, row, strict=True)} for row in rows]


def _pages(db: sqlite3.Connection, cursor: Cursor, held_unsettled: bytes) -> tuple[list[Page], Cursor, bytes]:
    """The pages, the cursor after them, and if they are the last, the digest of the readings beyond the cursor.

    Those readings, such as planned pumping, have no change log. They are sent unless the office has the same.
    """
    settled_ms, pruned_ms = SETTLED_MS.read(db), PRUNED_MS.read(db)
    pages: list[Page] = []
    unsettled = b""
    while not unsettled and len(pages) < MOST_PAGES and sum(len(page.readings) for page in pages) < REPLY_BYTES:
        spans: list[Span] = []
        rows: list[_Reading] = []
        while len(rows) < PAGE_READINGS * 0.9 and len(spans) < MOST_SPANS and not unsettled:
            step = changes.next_span(db, cursor, settled_ms, PAGE_READINGS - len(rows))
            span, cursor = step or (_unsettled(db, cursor), cursor)
            found = _readings(db, span)
            if step is None and (unsettled := records.digest(found)) == held_unsettled:
                break
            if span.start_ms < span.stop_ms:
                spans.append(span)
                rows += found
        if spans:
            from station_agent.remote.pull.codec import pack  # an idle pull does without NumPy

            # The office keeps what the station has deleted to make room.
            replaced = [(max(span.start_ms, pruned_ms), span.stop_ms, span.channels) for span in spans]
            pages.append(Page([span for span in replaced if span[0] < span[1]], pack(rows)))
    return pages, cursor, unsettled


def _readings(db: sqlite3.Connection, span: Span) -> list[_Reading]:
    sql = f"""SELECT time, channel, value, status FROM raw_readings
        WHERE time >= ? AND time < ? AND {changes.channel_filter(span.channels)}"""
    return db.execute(sql, (span.start_ms, span.stop_ms)).fetchall()


def _unsettled(db: sqlite3.Connection, cursor: Cursor) -> Span:
    step = changes.next_span(db, cursor, END_OF_TIME_MS, PAGE_READINGS)
    assert step
    return step[0]


def _bundles(registry: Registry, held: dict[str, int], room: int) -> list[ActiveBundle]:
    bundles = []
    for name in registry.names():
        # A damaged model, which the status names, must not keep the readings from the office.
        with suppress(StationError, OSError):
            if manifest := registry.active(name):
                content = registry.path(name, manifest.version).read_bytes()
                offset = min(held.get(manifest.version, 0), len(content))
                piece = content[offset : offset + max(0, room)]
                room -= len(piece)
                bundles.append(ActiveBundle(name, manifest.version, len(content), offset, piece))
    return bundles
