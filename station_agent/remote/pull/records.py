"""The station's side of a pull, for what is not readings: its logs, its retained messages and its weather forecasts."""

import hashlib
import sqlite3
from bisect import bisect_right
from contextlib import suppress
from pathlib import Path

import msgspec

from station_agent.errors import StationError
from station_agent.models.registry import Registry
from station_agent.remote.pull.messages import MOST_LOGGED, REPLY_BYTES, AlertRow, GradeRow
from station_agent.store import outbox
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_agent.weather import bulletin

# The time of the last entry that the office has, and how many there were up to then. If that count has changed, one was
# added while the clock was behind, and all are sent again.
Place = tuple[int, int]
START: Place = (0, 0)

_SHOWN = (topics.ALERTS, topics.GRADES, topics.FORECASTS)


def digest(content: object) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(content), digest_size=6).digest()


def is_shown(topic: str) -> bool:
    """Whether the office's copy keeps this retained topic."""
    return topic.startswith(_SHOWN)


def shown(db: sqlite3.Connection) -> dict[str, bytes]:
    """The present state of each alert, grade and forecast, in the order of their topics."""
    return {topic: payload for topic, payload in sorted(outbox.retained(db).items()) if is_shown(topic)}


def alerts_after(db: sqlite3.Connection, number: int) -> tuple[list[AlertRow], int, bool]:
    """The next entries of the alert log, the number of the last, and whether there are no more."""
    rows: list[AlertRow] = []
    size = 0
    sql = "SELECT id, time, CAST(message AS BLOB) FROM alert_log WHERE id > ? ORDER BY id"
    for next_number, time_ms, message in db.execute(sql, (number,)):
        if size > REPLY_BYTES or len(rows) == MOST_LOGGED:
            return rows, number, False
        rows.append((time_ms, message))
        number, size = next_number, size + len(message)
    return rows, number, True


def alert_digest(db: sqlite3.Connection, number: int) -> bytes:
    """Of the log's entry with this number. It is empty if there is none."""
    row = db.execute("SELECT CAST(message AS BLOB) FROM alert_log WHERE id = ?", (number,)).fetchone()
    return digest(row[0]) if row else b""


def grades_after(db: sqlite3.Connection, place: Place) -> tuple[list[GradeRow], Place, bool]:
    """As `alerts_after`. A grade that is dated in the future waits for its time."""

    def count(until_ms: int) -> int:
        return int(db.execute("SELECT count(*) FROM grade_log WHERE time <= ?", (until_ms,)).fetchone()[0])

    place = place if count(place[0]) == place[1] else START
    sql = "SELECT * FROM grade_log WHERE time > ? AND time <= ? ORDER BY time LIMIT ?"
    rows: list[GradeRow] = db.execute(sql, (place[0], now_ms(), MOST_LOGGED)).fetchall()
    if not (all_sent := len(rows) < MOST_LOGGED):
        rows = [row for row in rows if row[0] < rows[-1][0]]  # the last time may have more
    return rows, (rows[-1][0], count(rows[-1][0])) if rows else place, all_sent


def takes_weather(registry: Registry) -> bool:
    """Whether an active model needs the weather forecasts to be retrained. Otherwise they are not worth their bytes."""
    for name in registry.names():
        with suppress(StationError, OSError):
            if (manifest := registry.active(name)) and manifest.details.get("expected"):
                return True
    return False


def weather_after(folder: Path, place: Place) -> tuple[list[bytes], Place, bool]:
    """As `grades_after`, with each bulletin as JSON. The oldest are deleted in time, so only more of them is news."""
    times_ms = [each for each in bulletin.issue_times_ms(folder) if each <= now_ms()]
    held = bisect_right(times_ms, place[0])
    place, held = (START, 0) if held > place[1] else ((place[0], held), held)
    found: list[bytes] = []
    for count, issued_ms in enumerate(times_ms[held:], held + 1):
        if sum(map(len, found)) > REPLY_BYTES or len(found) == MOST_LOGGED:
            return found, place, False
        found += [msgspec.json.encode(each) for each in bulletin.read(folder, [issued_ms])]
        place = issued_ms, count
    return found, place, True
