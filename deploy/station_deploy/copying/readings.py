"""A reply's readings. Only those that differ are written, and each write behind the settled time is logged."""

import json
import logging
from bisect import bisect_right
from collections.abc import Sequence
from itertools import chain
from typing import Any

from station_agent.records import OUTDATED
from station_agent.remote.pull.codec import Row, unpack
from station_agent.remote.pull.messages import History, Page
from station_agent.store import queries, whole_days
from station_agent.store.bulk import insert_flat
from station_agent.store.changes import channel_filter
from station_agent.store.state import OWNER
from station_agent.store.store import Store
from station_agent.times import BEGINNING_MS, DAY_MS, parse_zone
from station_deploy.copying.channels import Numbers, own_numbers

log = logging.getLogger(__name__)

# The readings that the station has lost. Its replies must not delete them.
INHERITED = """CREATE TABLE IF NOT EXISTS inherited (
    time INTEGER NOT NULL, channel INTEGER NOT NULL, PRIMARY KEY (time, channel)) WITHOUT ROWID"""

_INCOMING = """CREATE TEMP TABLE IF NOT EXISTS incoming (
    time INTEGER NOT NULL, channel INTEGER NOT NULL, value REAL, status INTEGER NOT NULL,
    PRIMARY KEY (time, channel)) WITHOUT ROWID"""
_SAME_KEY = "o.time = r.time AND o.channel = r.channel"
_FIRST_MS, _LAST_MS = -62_135_000_000_000, 253_402_000_000_000  # the years 1 to 9999, which a date can hold


def replace_page(store: Store, page: Page, numbers: Numbers) -> int:
    """Returns the number of readings in it."""
    rows = unpack(page.readings)
    if rows and not _FIRST_MS <= rows[0][0] <= rows[-1][0] <= _LAST_MS:
        raise ValueError("a reading has an impossible time")
    if not all(numbers.get(channel) == channel for channel in {row[1] for row in rows}):
        rows = [(time, numbers[channel], *rest) for time, channel, *rest in rows if channel in numbers]  # type: ignore[misc]
    # Most readings are newer than anything here, and need no comparing.
    newest_ms = max(queries.newest_ms(store.db) or BEGINNING_MS, store.settled_ms)
    older = bisect_right(rows, newest_ms, key=lambda row: row[0])
    store.write(INHERITED)
    store.write(_INCOMING)
    store.write("DELETE FROM incoming")
    _insert(store, "incoming", rows[:older])
    for start_ms, stop_ms, channels in page.spans:
        gone = f"""raw_readings AS r WHERE time >= ? AND time < ? AND {channel_filter(own_numbers(numbers, channels))}
            AND NOT EXISTS (SELECT 1 FROM incoming o WHERE {_SAME_KEY})
            AND NOT EXISTS (SELECT 1 FROM inherited o WHERE {_SAME_KEY})"""
        if note_changes(store, gone, (start_ms, stop_ms)):
            store.write(f"DELETE FROM {gone}", (start_ms, stop_ms))
    differing = f"""incoming r WHERE NOT EXISTS (
        SELECT 1 FROM raw_readings o WHERE {_SAME_KEY} AND o.value IS r.value AND o.status = r.status)"""
    if note_changes(store, differing):
        store.write(f"REPLACE INTO raw_readings SELECT * FROM {differing}")
    store.write("DELETE FROM inherited WHERE (time, channel) IN (SELECT time, channel FROM incoming)")
    _insert(store, "raw_readings", rows[older:])
    return len(rows)


def note_changes(store: Store, rows: str, parameters: Sequence[Any] = ()) -> int:
    """Log the readings of this FROM clause as changed, a day at a time, and return how many they are."""
    sql = f"""SELECT min(time), max(time) + 1, json_group_array(DISTINCT channel), count(*) FROM {rows}
        GROUP BY time / {DAY_MS}"""
    days = store.db.execute(sql, parameters).fetchall()
    for start_ms, stop_ms, channels, _ in days:
        store.note_change(start_ms, stop_ms, json.loads(channels))
    return sum(day[3] for day in days)


def keep_dates(store: Store, timezone: str) -> None:
    """A station keeps its daily rows by date when its zone changes. So does the copy, for those that only it has."""
    old, new = parse_zone(OWNER.read(store.db).timezone), parse_zone(timezone)
    if old == new:
        return
    store.write(INHERITED)
    if touched := whole_days.keep_dates(store.db, old, new):
        times_ms, channels = zip(*touched, strict=True)
        store.note_change(min(times_ms), max(times_ms) + 1, channels)
        moves = [(to_ms, *key) for key, (to_ms, _) in zip(touched[::2], touched[1::2], strict=True)]
        store.write_many("UPDATE OR REPLACE inherited SET time = ? WHERE time = ? AND channel = ?", moves)


def mark_outdated(store: Store, history: History, numbers: Numbers) -> None:
    for start_ms, stop_ms, listed in history.outdated:
        channels = own_numbers(numbers, listed)
        which = f"time >= ? AND time < ? AND {channel_filter(channels)} AND NOT status & {OUTDATED}"
        if count := note_changes(store, f"raw_readings WHERE {which}", (start_ms, stop_ms)):
            store.write(f"UPDATE raw_readings SET status = status | {OUTDATED} WHERE {which}", (start_ms, stop_ms))
            log.warning(
                "%s: %d readings of %s were derived before a correction, and the station has deleted their new values "
                "to make room. They now have flag 4 and the remark `outdated`. Pull soon after a correction.",
                OWNER.read(store.db).id,
                count,
                ", ".join(repr(name) for name, each in queries.channels(store.db).items() if each.id in channels),
            )


def outdate_inherited(store: Store, start_ms: int, stop_ms: int, channels: list[int]) -> int:
    """Mark the derived readings that the station has lost, and so cannot derive again. Returns how many."""
    store.write(INHERITED)
    rows = f"""time >= ? AND time < ? AND {channel_filter(channels)} AND NOT status & {OUTDATED}
        AND EXISTS (SELECT 1 FROM inherited o WHERE {_SAME_KEY})"""
    count = note_changes(store, f"raw_readings r WHERE {rows}", (start_ms, stop_ms))
    store.write(f"UPDATE raw_readings AS r SET status = status | {OUTDATED} WHERE {rows}", (start_ms, stop_ms))
    return count


def _insert(store: Store, table: str, rows: list[Row]) -> None:
    insert_flat(store.write_many, f"REPLACE INTO {table} VALUES", "(?,?,?,?)", list(chain.from_iterable(rows)))
