"""A station for tests: the real daemon as a process, or its writer in this process."""

import functools
import json
import os
import signal
import sqlite3
import subprocess
import tempfile
import textwrap
from contextlib import closing
from pathlib import Path

from station_agent.config.load import load_config
from station_agent.records import Sample
from station_agent.store.migrate import migrate
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.writer.station import Station
from support.programs import command_line, run
from support.waiting import wait_until

TOPIC = "sensors/sonde"
SONDE = f"""
[sources.sonde]
type = "mqtt"
topic = "{TOPIC}"
time = "ts"
"""
LEVEL = """
[channels.level]
source = "sonde"
field = "level"
unit = "m"
valid = [0, 500]
"""
LOW_LEVEL = """
[alerts.low_level]
channel = "level"
below = 27.6
clear = 27.7
"""
UNUSED_BROKER = "mqtt://127.0.0.1:1"  # for a configuration whose daemon is never started


@functools.cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        migrate(Path(folder, "station.db"))
        return Path(folder, "station.db").read_bytes()


def write_config(folder, *tables, broker=None, mqtt="", station="", station_id="s1", zone="Asia/Shanghai", fresh=False):
    """Unless `fresh`, an empty database is put in place, which saves each test the migration process."""
    folder.mkdir(parents=True, exist_ok=True)
    text = f'[station]\nid = "{station_id}"\ntimezone = "{zone}"\ndata_dir = "data"\n{station}\n'
    if broker:
        text += f'[mqtt]\nurl = "{getattr(broker, "url", broker)}"\n{mqtt}\n'
    (folder / "station.toml").write_text(text + "\n".join(map(textwrap.dedent, tables)), encoding="utf-8")
    if not fresh and not (folder / "data").exists():
        (folder / "data").mkdir()
        (folder / "data" / "station.db").write_bytes(_empty_database())
    return folder / "station.toml"


def query(database, sql, *parameters):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True, timeout=10)) as db:
        return db.execute(sql, parameters).fetchall()


class Agent:
    """`station-agent run`, and the other commands on the same configuration."""

    def __init__(self, config):
        self.config = config
        self.database = config.parent / "data" / "station.db"
        self.log_file = config.parent / "agent.log"
        self.process = None

    @property
    def log(self):
        return self.log_file.read_text()

    def launch(self, *, env=None, prefix=(), **options):
        """Without waiting until it runs."""
        with self.log_file.open("a") as log:
            command = [*prefix, *command_line("station-agent", "run", "-c", self.config)]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}), **options)

    def start(self, *, env=None, prefix=(), wait_for=" is running", **options):
        before = self.log.count(wait_for) if self.log_file.exists() else 0
        self.launch(env=env, prefix=prefix, **options)
        wait_until(lambda: self.log.count(wait_for) > before or self.process.poll() is not None, what=lambda: self.log)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def command(self, *arguments, **options):
        return run("station-agent", *arguments, "-c", self.config, **options)

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def query(self, sql, *parameters):
        return query(self.database, sql, *parameters)

    def values(self, channel):
        return [row[0] for row in self.query("SELECT value FROM readings WHERE channel = ? ORDER BY time", channel)]

    def wait_for_rows(self, count, timeout_s=30):
        def stored():
            return self.query("SELECT count(*) FROM readings")[0][0]

        wait_until(lambda: stored() >= count, timeout_s, lambda: f"{stored()} of {count} rows\n{self.log}")


class Writer:
    """The writer without the daemon around it: samples in, commits and alerts out."""

    def __init__(self, config):
        self.path = config
        self.restart()

    def restart(self):
        if hasattr(self, "station"):
            self.station.store.close()
        config = load_config(self.path)
        self.station = Station(config, Store(config.database))
        self.station.commit()

    def take(self, time_ms, source="sonde", device_time=True, **values):
        self.station.take([Sample(source, time_ms, values, device_time)])
        self.station.commit()

    def run(self, task):
        """A Task or a Request, to its end."""
        return run_to_end(task.as_task(self.station) if hasattr(task, "as_task") else task, self.station.commit)

    def query(self, sql, *parameters):
        return self.station.store.db.execute(sql, parameters).fetchall()

    def rows(self, channel="level"):
        """Value and flag, in time order."""
        return self.query("SELECT value, flag FROM readings WHERE channel = ? ORDER BY time", channel)

    def alerts(self, rule=None):
        logged = [json.loads(row[0]) for row in self.query("SELECT message FROM alert_log ORDER BY id")]
        return [alert for alert in logged if rule in (None, alert["rule"])]

    def states(self, rule):
        return [alert["state"] for alert in self.alerts(rule)]
