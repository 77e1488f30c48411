"""What every contender is asked to do, and how its work is read back."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

TOPIC = "sensors/sonde"
ALERT_TOPIC = "stations/bench/alerts/low_level"
FIELDS = ("level", "temp", "ph", "do", "ec", "turbidity", "nh3n", "tp")
LIMIT = 27.0


@dataclass
class Logger:
    """A program that keeps a row for each reading."""

    command: list
    database: Path
    table: str = "readings"
    time_column: str = "ts"
    ordered_by: str = "id"
    backlog: int = 100_000  # messages: enough for a few seconds' work
    sheds_memory: bool = False  # some time after its start
    alert_topic = ALERT_TOPIC

    @staticmethod
    def is_alert(payload):
        return json.loads(payload).get("state") != "resolved"

    def newest_ms(self):
        return self._query(f"SELECT {self.time_column} FROM {self.table} ORDER BY {self.ordered_by} DESC LIMIT 1")

    def messages_kept(self):
        return self._query(f"SELECT count(DISTINCT {self.time_column}) FROM {self.table}")

    def disk_bytes_a_reading(self):
        size = self._query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return size / self._query(f"SELECT count(*) FROM {self.table}")

    def empty_log(self):
        with closing(sqlite3.connect(self.database, timeout=30)) as db:
            db.execute("PRAGMA wal_checkpoint")

    def _query(self, sql):
        try:
            with closing(sqlite3.connect(f"file:{self.database}?mode=ro", uri=True, timeout=30)) as db:
                return (db.execute(sql).fetchone() or [None])[0]
        except sqlite3.OperationalError:  # the program has yet to make its table
            return None
