"""Keeping the `places` table, which places.py reads. A place may turn out empty, but no reading lacks one."""

from station_agent.store.changes import PLACED, Span, channel_filter, last_change, next_span, stop_after
from station_agent.store.store import Store
from station_agent.tasks import COMMIT, Task
from station_agent.times import now_ms

_SLICE_ROWS = 20_000  # 100 s of 200 channels a second
_ROWS_A_STATEMENT = 20  # what one costs
_MOST_CHANGES = 256
_RARE = 1000  # a channel with fewer than one reading in this many gets a place for each


def is_due(store: Store) -> bool:
    """Whether a whole slice of readings has no place yet, or many changes have gone by."""
    cursor, now = PLACED.read(store.db), now_ms()
    has_a_slice = stop_after(store.db, cursor.until_ms, now, _SLICE_ROWS) < now
    return has_a_slice or last_change(store.db) >= cursor.change + _MOST_CHANGES


def place(store: Store) -> Task[None]:
    """Give a place to every reading that is stored by now."""
    until_ms, work = store.settle(), 0
    while step := next_span(store.db, PLACED.read(store.db), until_ms, _SLICE_ROWS):
        work += _place(store, step[0])
        store.put(PLACED, step[1])
        if work >= _SLICE_ROWS // 2:  # small steps share a commit, which spares the card
            work = 0
            yield COMMIT


def _place(store: Store, span: Span) -> int:
    """Returns the work that it took, counted in rows read."""
    bounds, within = (span.start_ms, span.stop_ms), "FROM raw_readings WHERE time >= ? AND time < ?"
    (rows,) = store.db.execute(f"SELECT count(*) {within}", bounds).fetchone()
    sql = f"""SELECT channel, count(*), min(time), max(time) + 1 {within} AND {channel_filter(span.channels)}
        GROUP BY channel"""
    found, rare = store.db.execute(sql, bounds).fetchall(), []
    for channel, count, start_ms, stop_ms in found:
        if count * _RARE < rows:
            rare.append(channel)
        else:
            _add_run(store, channel, start_ms, stop_ms)
    if rare:
        # Places never overlap, so a reading inside a run gets none of its own.
        store.write(
            f"""INSERT INTO places SELECT channel, time + 1, time, 'one' {within} AND {channel_filter(rare)}
            AND coalesce((SELECT start > time FROM places p WHERE p.channel = raw_readings.channel AND stop > time
                ORDER BY stop LIMIT 1), 1)""",
            bounds,
        )
    return int(rows) + _ROWS_A_STATEMENT * (4 + 3 * len(found))


def _add_run(store: Store, channel: int, start_ms: int, stop_ms: int) -> None:
    """Places that overlap the run become part of it, and so does a run that ends within its own length before it."""
    near_ms = 2 * start_ms - stop_ms
    sql = "SELECT start, stop, kind FROM places WHERE channel = ? AND stop >= ? ORDER BY stop"
    for its_start_ms, its_stop_ms, kind in store.db.execute(sql, (channel, near_ms)):
        if its_start_ms >= stop_ms:
            break
        if its_stop_ms > start_ms or kind == "run":
            start_ms, stop_ms = min(start_ms, its_start_ms), max(stop_ms, its_stop_ms)
    store.write("DELETE FROM places WHERE channel = ? AND stop > ? AND stop <= ?", (channel, start_ms, stop_ms))
    store.write("INSERT INTO places VALUES (?, ?, ?, 'run')", (channel, stop_ms, start_ms))
