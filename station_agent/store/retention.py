"""Deleting old readings, for a station that asks for it. Their hourly summaries stay."""

from collections.abc import Iterable

from station_agent.clock import EARLIEST_DEVICE_MS
from station_agent.records import TIME_UNVERIFIED
from station_agent.store.changes import PRUNED_MS, Cursor
from station_agent.store.store import Store
from station_agent.times import HOUR_MS

_SLICE_ROWS = 5000
# A reading stamped by a clock that was still in 1970 is not old, only misdated.
_OLD = f"time < ?1 AND NOT (status & {TIME_UNVERIFIED} AND time < {EARLIEST_DEVICE_MS})"


def prune_slice(store: Store, before_ms: int, followers: Iterable[Cursor]) -> bool:
    """Delete a few thousand readings that are older than this and that every follower has read. False: none is left."""
    db = store.db
    for cursor in followers:
        unread = db.execute("SELECT min(start) FROM changes WHERE id > ?", (cursor.change,)).fetchone()[0]
        before_ms = min(before_ms, cursor.until_ms, before_ms if unread is None else unread)
    before_ms = before_ms // HOUR_MS * HOUR_MS
    sql = f"SELECT max(time) FROM (SELECT time FROM raw_readings WHERE {_OLD} ORDER BY time LIMIT {_SLICE_ROWS})"
    last_ms = db.execute(sql, (before_ms,)).fetchone()[0]
    if last_ms is None:
        return False
    store.write(f"DELETE FROM raw_readings WHERE {_OLD}", (last_ms + 1,))
    store.write(f"DELETE FROM conflicts WHERE {_OLD}", (last_ms + 1,))
    store.write("DELETE FROM places WHERE channel IN (SELECT id FROM channels) AND stop <= ?", (last_ms + 1,))
    store.put(PRUNED_MS, max(PRUNED_MS.read(db), (last_ms // HOUR_MS + 1) * HOUR_MS))
    return True
