"""The station's side of a pull: the next stretch of what the office lacks. It runs in a child process."""

import hashlib
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from station_agent.errors import StationError
from station_agent.models.registry import Registry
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
)
from station_agent.store import changes
from station_agent.store.changes import DERIVED_AGAIN, PRUNED_MS, SETTLED_MS, Cursor, Span
from station_agent.store.database import snapshot
from station_agent.store.event_notes import NORMAL
from station_agent.store.state import IDENTITY, OWNER, SPIKES_MARKED_FROM_MS
from station_agent.times import END_OF_TIME_MS


def next_reply(database: Path, models: Path, holdings: Holdings) -> bytes:
    with snapshot(database) as db:
        store_id = IDENTITY.read(db)
        cursor = holdings.cursor if holdings.store_id == store_id else Cursor(change=changes.last_change(db))
        outdated = _outdated(db, cursor)
        pages, cursor, caught_up = _pages(db, cursor)
        notebook = Notebook(*(_rows(db, table) for table in Notebook.__struct_fields__))
        digest = hashlib.sha256(msgspec.msgpack.encode([store_id, notebook])).hexdigest()[:16]
        room = REPLY_BYTES - sum(len(page.readings) for page in pages) if caught_up else 0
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
            complete=caught_up and all(each.offset + len(each.piece) == each.size for each in bundles),
            spikes_marked_from_ms=SPIKES_MARKED_FROM_MS.find(db),
            outdated=outdated,
            normal=NORMAL.read(db),
        )
    return msgspec.msgpack.encode(history)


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


def _pages(db: sqlite3.Connection, cursor: Cursor) -> tuple[list[Page], Cursor, bool]:
    """The pages, the cursor after them, and whether they are the last."""
    from station_agent.remote.pull.codec import Row, pack

    settled_ms, pruned_ms = SETTLED_MS.read(db), PRUNED_MS.read(db)
    pages: list[Page] = []
    while len(pages) < MOST_PAGES and sum(len(page.readings) for page in pages) < REPLY_BYTES:
        spans: list[Span] = []
        rows: list[Row] = []
        caught_up = False
        while len(rows) < PAGE_READINGS * 0.9 and len(spans) < MOST_SPANS and not caught_up:
            step = changes.next_span(db, cursor, settled_ms, PAGE_READINGS - len(rows))
            caught_up = step is None
            # What is dated in the future, such as planned pumping, has no change log and is sent every time.
            span, cursor = step or (_unsettled(db, cursor), cursor)
            if span.start_ms < span.stop_ms:
                spans.append(span)
                rows += db.execute(
                    f"""SELECT time, channel, value, status FROM raw_readings
                    WHERE time >= ? AND time < ? AND {changes.channel_filter(span.channels)}""",
                    (span.start_ms, span.stop_ms),
                )
        # The office keeps what the station has deleted to make room.
        replaced = [(max(span.start_ms, pruned_ms), span.stop_ms, span.channels) for span in spans]
        pages.append(Page([span for span in replaced if span[0] < span[1]], pack(rows)))
        if caught_up:
            return pages, cursor, True
    return pages, cursor, False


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
