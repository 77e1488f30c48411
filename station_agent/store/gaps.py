"""Derived values that are missing, and may be worked out once their other inputs have come."""

import sqlite3

from station_agent.records import Reading
from station_agent.store.store import Store


def inputs_of_missing(
    db: sqlite3.Connection, derived: int, first_input: int, since_ms: int, until_ms: int
) -> list[Reading]:
    """The first input's readings at the times, both ends included, at which the derived channel has no value."""
    rows = db.execute(
        """SELECT i.time, i.value, i.status FROM raw_readings d JOIN raw_readings i ON i.time = d.time AND i.channel = ?
        WHERE d.time BETWEEN ? AND ? AND +d.channel = ? AND d.value IS NULL AND i.value IS NOT NULL ORDER BY d.time""",
        (first_input, since_ms, until_ms, derived),
    )
    return [Reading(*row) for row in rows]


def remove(store: Store, channel: int, time_ms: int) -> None:
    """Delete a missing value. The caller adds the real one in its place, and that records the change."""
    store.write("DELETE FROM raw_readings WHERE time = ? AND channel = ? AND value IS NULL", (time_ms, channel))
