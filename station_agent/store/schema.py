"""The tables, as the steps that build them. A released step never changes; a change is a new step.

Times are UTC milliseconds. A range includes `start` and excludes `stop`.
"""


def offset_sql(channel: str, time: str) -> str:
    """What the corrections add to a reading. The views hold a copy, so a change here needs a step that remakes them."""
    return f"""(SELECT sum(c.shift + c.drift * ({time} - c.start) / (c.stop - c.start)) FROM corrections c
        WHERE c.channel = {channel} AND c.undone IS NULL AND {time} >= c.start AND {time} < c.stop)"""


def serviced_sql(channel: str, time: str) -> str:
    """Whether an operator's maintenance period covers a reading."""
    return f"""EXISTS (SELECT 1 FROM maintenance m
        WHERE m.stop > {time} AND m.start <= {time} AND coalesce(m.channel, {channel}) = {channel})"""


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
    # `hour` counts hours since 1970. `used` readings give mean, low and high; `flags` has bit n set if flag n occurs,
    # and bit 0 if a reading was taken in maintenance.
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
    # Such messages stored by way of memory while the disk was out. The broker has yet to deliver them for good.
    """CREATE TABLE overheard (
        id INTEGER PRIMARY KEY, broker INTEGER NOT NULL, digest INTEGER NOT NULL, time INTEGER NOT NULL)""",
    "CREATE INDEX overheard_by_digest ON overheard (broker, digest)",
    f"""CREATE VIEW corrected AS SELECT r.time, r.channel,
        coalesce(round(r.value + {offset_sql("r.channel", "r.time")}, 9), r.value) AS value,
        r.status | 256 * {serviced_sql("r.channel", "r.time")} AS status, r.value AS raw_value
        FROM raw_readings r""",
    """CREATE VIEW readings AS SELECT strftime('%Y-%m-%dT%H:%M:%fZ', r.time / 1000.0, 'unixepoch') AS time,
        c.name AS channel, r.value, r.status & 15 AS flag
        FROM corrected r CROSS JOIN channels c ON c.id = r.channel""",
]

STEPS: dict[str, list[str]] = {"first_schema": _FIRST}
VERSION = len(STEPS)

# A commit writes whole pages to the card, and most commits hold a few hundred bytes.
PAGE_BYTES = 2048

# records.usable, for a row of `corrected`.
USABLE_SQL = "(status & 15 <= 3 AND NOT status & 256)"
