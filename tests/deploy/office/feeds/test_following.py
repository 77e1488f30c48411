"""Random edits at a station, real pulls, and random faults on the way: every platform must end as the copy is."""

import os
import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from statistics import fmean

import pytest

from station_agent.records import FAIL, GOOD, MISSING, SUSPECT
from station_agent.remote.pull.messages import decode_reply
from station_agent.remote.pull.reply import next_reply
from station_agent.store import corrections, maintenance
from station_agent.store.compaction import compact
from station_agent.store.schema import USABLE_SQL
from station_agent.store.state import Owner
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.times import HOUR_MS, MINUTE_MS, from_ms, now_ms
from station_deploy.office.feeds import follow
from station_deploy.office.feeds.ledger import Ledger
from station_deploy.replica import Replica
from support.feeds import MAY_MS, correct
from support.postgres import needs_postgres
from support.sensorthings import Imitation
from support.station import _empty_database, query

SEEDS = range(60 if os.environ.get("STATION_SOAK") else 2)
CHANNELS = {"level": 1, "nh3n": 2}
USABLE = f"SELECT time, value FROM corrected WHERE channel = ? AND {USABLE_SQL} ORDER BY time"


class Killed(BaseException):
    """Nothing catches it, so the feed stops where it is, as under kill -9."""


class Station:
    def __init__(self, path, rng):
        self.path, self.rng, self.newest_ms = path, rng, MAY_MS
        path.write_bytes(_empty_database())
        self._open()
        self.store.register_channels({"level": ("m", "mean"), "nh3n": ("mg/L", "mean")})
        self.store.set_owner(Owner("river"))
        self.measure()
        self.back_up()

    def _open(self):
        self.store = Store(self.path)
        self.store.commit()
        self.store.db.execute("PRAGMA synchronous = OFF")

    def _time(self):
        return self.rng.randrange(MAY_MS, self.newest_ms + 1, MINUTE_MS)

    def _add(self, time_ms, channel):
        status = self.rng.choice([GOOD] * 5 + [SUSPECT, FAIL, MISSING])
        if channel not in self.store.values_at(time_ms):
            self.store.add(time_ms, channel, None if status == MISSING else self.rng.randrange(1000) / 8, status)

    def _any(self, sql):
        return self.rng.sample(rows := self.store.db.execute(sql).fetchall(), min(1, len(rows)))

    def measure(self):
        for _ in range(self.rng.randint(1, 6)):
            self.newest_ms += 20 * MINUTE_MS
            for channel in CHANNELS.values():
                self._add(self.newest_ms, channel)

    def late(self):
        self._add(self._time(), self.rng.choice([1, 2]))

    def correct(self):
        start_ms = self._time()
        stop_ms, drift = self.rng.choice([(None, 0), (start_ms + 2 * HOUR_MS, 0.5)])
        correct(self.store, self.rng.choice([*CHANNELS]), start_ms, stop_ms, 0.25, drift)

    def set_aside(self):
        start_ms = self._time()
        maintenance.add(self.store, start_ms, start_ms + HOUR_MS, self.rng.choice([[], [1]]), "")

    def reject(self):
        start_ms = self._time()
        maintenance.add_rejection(self.store, start_ms, {self.rng.choice([1, 2]): start_ms + 2 * HOUR_MS}, "")

    def undo(self):
        for (number,) in self._any("SELECT id FROM corrections WHERE undone IS NULL"):
            corrections.undo(self.store, number)
        for (number,) in self._any("SELECT id FROM maintenance"):
            maintenance.remove(self.store, number)

    def redate(self):
        for time_ms, channel in self._any("SELECT time, channel FROM raw_readings"):
            if channel not in self.store.values_at(to_ms := self._time()):
                self.store.move(time_ms, channel, to_ms - time_ms, verified=True)

    def compact(self):
        run_to_end(compact(self.store), self.store.commit)

    def back_up(self):
        self.store.commit()
        with closing(sqlite3.connect(self.path.with_suffix(".backup"))) as backup:
            self.store.db.backup(backup)

    def restore(self):
        self.store.commit()
        self.store.close()
        self.path.write_bytes(self.path.with_suffix(".backup").read_bytes())
        self._open()
        self.store.renew_identity()

    def act(self):
        common = [self.measure, self.late, self.correct, self.set_aside, self.reject, self.undo, self.redate]
        self.rng.choice(3 * common + [self.measure, self.compact, self.back_up, self.restore])()

    def pull(self, copy):
        self.store.settle()
        self.store.commit()
        replica = Replica(copy, "river")
        held = replica.holdings()
        history = decode_reply(next_reply(self.path, self.path.with_name("models"), held))
        assert replica.apply(history, held, now_ms()) and history.complete


@pytest.fixture(params=SEEDS)
def weather(request, tmp_path, tmp_path_factory, feed, monkeypatch):
    """Runs a feed through a random history. Returns the copy, and the problems that are left when faults have ended."""
    rng, copy, calm = random.Random(request.param), tmp_path / "river.db", []
    # Faults draw from a generator of their own, so the station's history does not depend on the feed.
    faults = random.Random(-request.param)

    def mishap(*kinds):
        return None if calm or faults.random() > 0.06 else faults.choice(kinds)

    def deadly(function):
        def call(*arguments, **options):
            if mishap("kill"):
                raise Killed
            return function(*arguments, **options)

        return call

    next_span = follow.next_span
    monkeypatch.setattr(follow, "next_span", lambda db, cursor, until_ms, _: next_span(db, cursor, until_ms, 15))
    for name in ("move", "record"):
        monkeypatch.setattr(Ledger, name, deadly(getattr(Ledger, name)))

    def run(table, upset=lambda: None):
        station, running = Station(tmp_path_factory.mktemp("station") / "station.db", rng), feed(table)
        for _ in range(14):
            for _ in range(rng.randint(1, 4)):
                station.act()
            station.pull(copy)
            upset()
            try:
                running.run(most_steps=faults.choice([1, 3, 100, 100]))
            except Killed:
                running.restart()
        station.store.close()
        calm.append(True)
        running.run()  # it may first have to find that its connection is dead
        return copy, running.run()

    run.mishap, run.faults = mishap, faults
    return run


@needs_postgres
def test_postgresql(weather, pg):
    def upset():
        if weather.faults.random() < 0.2:
            pg.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'station-deploy'")

    copy, problems = weather(pg.table, upset)
    assert problems == {}
    time = """to_char(time AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')"""
    expected = query(copy, "SELECT * FROM readings ORDER BY 1, 2")
    assert pg.query(f"SELECT {time}, channel, value, flag, remarks FROM readings ORDER BY 1, 2") == expected
    assert {flag for *_, flag, _ in expected} >= {1, 4}


@pytest.mark.parametrize("plain", [True, False], ids=["plain", "hydroserver"])
def test_sensorthings(weather, plain):
    with Imitation(plain=plain) as server:
        server.mishap = lambda method: weather.mishap("before", "after", "after", 500, 503)
        stream = server.datastream("m")
        table = f'type = "sensorthings"\nurl = "{server.url}"\nkey_file = "key"\nstations.river.level = {stream}'
        copy, problems = weather(table)
    held, expected = server.holds(stream), query(copy, USABLE, 1)
    if plain:
        assert (held, problems) == (expected, {})
        return
    assert len(dict(held)) == len(held) and dict(held).keys() >= dict(expected).keys()
    wrong = len(set(held) - set(expected))
    assert [f": {wrong} of the Observations" in each for each in problems.values()] == [True] * bool(wrong)


def test_hj212(weather, platform):
    platform.mishap = lambda frame: weather.mishap("hang up")
    table = f'type = "hj212"\nurl = "{platform.url}"\npassword_file = "pw"\nfrom = 2026-05-01\nenough = 0.01\n'
    copy, problems = weather(table + 'stations.river = {mn = "A", factors = {nh3n = "w21003"}}')
    hours = defaultdict(list)
    for time_ms, value in query(copy, USABLE, 2):
        hours[f"{from_ms(time_ms + 8 * HOUR_MS):%Y%m%d%H}0000"].append(value)
    periods = platform.periods("2061").items()
    normal = {time: float(fields["w21003-Avg"]) for time, fields in periods if fields["w21003-Flag"] == "N"}
    assert (normal, problems) == (pytest.approx({time: fmean(values) for time, values in hours.items()}), {})
    assert len({frame["QN"] for frame in platform.frames}) == len(platform.frames)
