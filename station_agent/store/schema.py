"""The tables, as the steps that build them. The tables of a released step never change; a change is a new step.

Times are UTC milliseconds. A range includes `start` and excludes `stop`.
"""

from station_agent.records import (
    FAIL,
    FLAG_BITS,
    MAINTENANCE,
    MARKS,
    QUALIFIER_BITS,
    QUALIFIERS,
    REJECTED,
    SET_ASIDE,
    WORST_USABLE,
)
from station_agent.times import BEGINNING_MS

# `usable`, `shown_flag` and `marks_of` of records.py, for a row of `corrected`.
USABLE_SQL = f"(status & {FLAG_BITS} <= {WORST_USABLE} AND NOT status & {SET_ASIDE})"
_SHOWN_FLAG_SQL = f"CASE WHEN {USABLE_SQL} THEN status & {FLAG_BITS} ELSE max(status & {FLAG_BITS}, {FAIL}) END"
_REMARKS_SQL = " || ".join(
    f"CASE status & {mask} WHEN {bits} THEN '{word} ' ELSE '' END"
    for mask, bits, word in [
        *((QUALIFIER_BITS, bits, word) for bits, word in QUALIFIERS.items() if word),
        *((bit, bit, word) for bit, word in MARKS.items()),
    ]
)


def offset_sql(channel: str, time: str) -> str:
    """What the corrections add to a reading, or NULL."""
    return f"""(SELECT sum(c.shift + c.drift * ({time} - c.start) / (c.stop - c.start)) FROM corrections c
        WHERE c.channel = {channel} AND c.undone IS NULL AND {time} >= c.start AND {time} < c.stop)"""


def set_aside_sql(channel: str, time: str) -> str:
    """The marks that an operator's periods give a reading: MAINTENANCE, REJECTED, both, or 0."""
    return f"""coalesce((SELECT max(m.rejected IS NULL) * {MAINTENANCE} | max(m.rejected IS NOT NULL) * {REJECTED}
        FROM maintenance m
        WHERE m.stop > {time} AND m.start <= {time} AND coalesce(m.channel, {channel}) = {channel}), 0)"""


# A database holds a copy of these, so a change to them, or to the marks in records.py, needs a step that remakes them.
VIEWS = {
    "corrected": f"""SELECT r.time, r.channel,
        coalesce(round(r.value + {offset_sql("r.channel", "r.time")}, 9), r.value) AS value,
        r.status | {set_aside_sql("r.channel", "r.time")} AS status, r.value AS raw_value
        FROM raw_readings r""",
    "readings": f"""SELECT strftime('%Y-%m-%dT%H:%M:%fZ', r.time / 1000.0, 'unixepoch') AS time,
        c.name AS channel, r.value, {_SHOWN_FLAG_SQL} AS flag,
        CASE WHEN status > {FLAG_BITS} THEN rtrim({_REMARKS_SQL}) ELSE '' END AS remarks
        FROM corrected r CROSS JOIN channels c ON c.id = r.channel""",
}
_REMAKE_VIEWS = [
    statement
    for name, select in VIEWS.items()
    for statement in (f"DROP VIEW IF EXISTS {name}", f"CREATE VIEW {name} AS {select}")
]

_FIRST = [
    "CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    """CREATE TABLE channels (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, unit TEXT NOT NULL, aggregate TEXT NOT NULL)""",
    # Time first: a commit then touches one page, whatever the number of channels.
    """CREATE TABLE raw_readings (
        time INTEGER NOT NULL, channel INTEGER NOT NULL, value REAL, status INTEGER NOT NULL,
        PRIMARY KEY (time, channel)) WITHOUT ROWID""",
    # A second figure for a time that already had one; or, when `superseded`, the figure that a revision replaced.
    """CREATE TABLE conflicts (
        time INTEGER NOT NULL, channel INTEGER NOT NULL, value REAL, status INTEGER NOT NULL,
        noted INTEGER NOT NULL, superseded INTEGER NOT NULL DEFAULT 0)""",
    # With the value, because a device whose clock has stopped brings a new one for the same time with every message.
    "CREATE INDEX conflicts_by_time ON conflicts (time, channel, value, superseded)",
    """CREATE TABLE corrections (
        id INTEGER PRIMARY KEY, channel INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL,
        shift REAL NOT NULL, drift REAL NOT NULL, note TEXT NOT NULL, made INTEGER NOT NULL, undone INTEGER,
        follows INTEGER REFERENCES corrections)""",
    "CREATE INDEX corrections_by_channel ON corrections (channel, stop)",
    # A NULL channel is the whole station. Here and in corrections, a derived channel's row `follows` the operator's.
    """CREATE TABLE maintenance (
        id INTEGER PRIMARY KEY AUTOINCREMENT, channel INTEGER, start INTEGER NOT NULL, stop INTEGER NOT NULL,
        note TEXT NOT NULL, follows INTEGER REFERENCES maintenance)""",
    "CREATE INDEX maintenance_by_stop ON maintenance (stop)",
    """CREATE TABLE dips (
        time INTEGER NOT NULL, channel INTEGER NOT NULL, value REAL NOT NULL, sensor_value REAL, note TEXT NOT NULL,
        PRIMARY KEY (channel, time)) WITHOUT ROWID""",
    # Writes behind the settled time. `channels` is a JSON list of ids.
    """CREATE TABLE changes (
        id INTEGER PRIMARY KEY AUTOINCREMENT, start INTEGER NOT NULL, stop INTEGER NOT NULL, channels TEXT NOT NULL)""",
    # `hour` counts hours since 1970. `used` and `mean` are of the usable readings but spikes; `low` and `high` are of
    # the usable readings but non-detects. `flags` has bit n set if flag n occurs, and bit 0 for maintenance.
    """CREATE TABLE hourly (
        channel INTEGER NOT NULL, hour INTEGER NOT NULL, used INTEGER NOT NULL, mean REAL, low REAL, high REAL,
        flags INTEGER NOT NULL, PRIMARY KEY (channel, hour)) WITHOUT ROWID""",
    # The current state of each alert, grade and forecast, as the message that is retained on its topic.
    "CREATE TABLE retained (topic TEXT PRIMARY KEY, payload TEXT NOT NULL)",
    """CREATE TABLE outbox (
        id INTEGER PRIMARY KEY AUTOINCREMENT, priority INTEGER NOT NULL, topic TEXT NOT NULL, payload BLOB NOT NULL,
        retain INTEGER NOT NULL)""",
    "CREATE INDEX outbox_in_order ON outbox (priority, id)",
    "CREATE TABLE alert_log (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, rule TEXT NOT NULL, message TEXT NOT NULL)",
    """CREATE TABLE grade_log (
        time INTEGER NOT NULL, name TEXT NOT NULL, class INTEGER, score REAL, decided_by TEXT NOT NULL,
        complete INTEGER NOT NULL, PRIMARY KEY (time, name)) WITHOUT ROWID""",
    """CREATE TABLE forecast_log (
        name TEXT NOT NULL, issued TEXT NOT NULL, horizon INTEGER NOT NULL, target TEXT NOT NULL, value REAL,
        lower REAL, upper REAL, model TEXT NOT NULL, PRIMARY KEY (name, issued, horizon)) WITHOUT ROWID""",
    # The newest messages that the station stamped itself, by which their redelivery is known.
    "CREATE TABLE receipts (id INTEGER PRIMARY KEY, broker INTEGER NOT NULL, mark INTEGER NOT NULL)",
    # Messages that were stored from memory after a disk outage. They were never acknowledged, so they will come again.
    """CREATE TABLE overheard (
        id INTEGER PRIMARY KEY, broker INTEGER NOT NULL, digest INTEGER NOT NULL, time INTEGER NOT NULL)""",
    "CREATE INDEX overheard_by_digest ON overheard (broker, digest)",
]

# A row only for an hour that has a mark or a non-detect. `marks` are the status bits that occur. `undetected` counts
# the usable `<` and ND readings, and `detection_limit` is the highest of their values. `charted` and its mean are of
# the other usable readings, spikes included; NULL where those are the ones that `hourly` used.
_HOURLY_EXTRA = """(
    channel INTEGER NOT NULL, hour INTEGER NOT NULL, marks INTEGER NOT NULL, spikes INTEGER NOT NULL,
    undetected INTEGER NOT NULL, detection_limit REAL, charted INTEGER, charted_mean REAL,
    PRIMARY KEY (channel, hour)) WITHOUT ROWID"""
# An index by channel (see places.py). `kind` is 'one' reading, or a 'run' of many.
_PLACES = """(
    channel INTEGER NOT NULL, stop INTEGER NOT NULL, start INTEGER NOT NULL, kind TEXT NOT NULL,
    PRIMARY KEY (channel, stop)) WITHOUT ROWID"""
# Who made a correction, rejection or dip (`kind`), or took it back (`undoes`), and why. The office chooses `key`.
_EDIT_LOG = """(
    id INTEGER PRIMARY KEY, time INTEGER NOT NULL, kind TEXT NOT NULL, undoes INTEGER NOT NULL, number INTEGER NOT NULL,
    channel INTEGER NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL, note TEXT NOT NULL, author TEXT NOT NULL,
    key TEXT NOT NULL)"""

_SECOND = [
    # When an operator rejected the period's readings; NULL for maintenance. Rejections share this table so that an
    # office of schema 1, which drops columns that it does not know, still leaves those readings out.
    "ALTER TABLE maintenance ADD COLUMN rejected INTEGER",
    f"CREATE TABLE hourly_extra {_HOURLY_EXTRA}",
    f"""INSERT INTO state SELECT 'hourly_to_remake', json_array({BEGINNING_MS}, json_extract(value, '$.until_ms'))
        FROM state WHERE key = 'hourly_cursor' AND json_valid(value)""",
    f"CREATE TABLE places {_PLACES}",
    f"CREATE TABLE edit_log {_EDIT_LOG}",
    *_REMAKE_VIEWS,
]

STEPS: dict[str, list[str]] = {"first_schema": _FIRST, "second_schema": _SECOND}
VERSION = len(STEPS)

# A commit writes whole pages to the card, and most commits hold a few hundred bytes.
PAGE_BYTES = 2048

# By version: what lets a reader see an older database as a current one, without writing to it.
READ_AS_CURRENT = {
    1: [
        "PRAGMA temp_store = MEMORY",
        "CREATE TEMP VIEW maintenance AS SELECT *, NULL AS rejected FROM main.maintenance",
        f"CREATE TEMP TABLE hourly_extra {_HOURLY_EXTRA}",
        f"CREATE TEMP TABLE places {_PLACES}",
        f"CREATE TEMP TABLE edit_log {_EDIT_LOG}",
        *(f"CREATE TEMP VIEW {name} AS {select}" for name, select in VIEWS.items()),
    ]
}
