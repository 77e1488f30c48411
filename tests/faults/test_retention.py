"""Old readings are deleted only when asked for, and never before they are safe elsewhere."""

import pytest

from station_agent import clock
from station_agent.errors import InputError
from station_agent.jobs.upkeep import Upkeep
from station_agent.records import TIME_UNVERIFIED
from station_agent.remote.pull.messages import decode_reply
from station_agent.remote.pull.reply import next_reply
from station_agent.store import changes
from station_agent.store.changes import UPLINKED, Cursor
from station_agent.tasks import Tasks
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_deploy.replica import Replica
from support.faults import eventually, sent_rows, sooner
from support.station import LEVEL, SONDE, Writer, query

KEEP = 'keep_readings = "7d"\ntrust_clock = "always"'
HOURS = 20 * 24
START_MS = now_ms() // HOUR_MS * HOUR_MS - HOURS * HOUR_MS


def fill(writer):
    for hour in range(HOURS):
        writer.station.store.add(START_MS + hour * HOUR_MS, 1, hour, 1)
    writer.station.commit()
    return writer


def upkeep(writer):
    """The number of readings that are left."""
    writer.run(Upkeep(writer.station, Tasks(lambda: None))._run())
    return writer.query("SELECT count(*) FROM raw_readings")[0][0]


@pytest.fixture
def steady(monkeypatch):
    monkeypatch.setattr(clock, "STEADY_S", 0)


def test_the_daemon_deletes_only_what_it_has_sent(make_agent, office, proxy):
    agent = make_agent(SONDE, LEVEL, broker=proxy, station=KEEP, mqtt='readings_every = "1s"')
    fill(Writer(agent.config)).station.store.close()
    proxy.down = True
    agent.start(prefix=sooner(clock__STEADY_S=0, jobs__upkeep__FIRST_RUN_S=0))
    eventually(lambda: agent.query("SELECT count(*) FROM hourly"), [(HOURS - 1,)])
    assert len(agent.values("level")) == HOURS
    proxy.down = False
    eventually(lambda: len(sent_rows(office, "level")), HOURS)
    eventually(lambda: agent.status()["backlog"]["readings_s"], 0)
    agent.reload()  # or the next hour
    eventually(lambda: agent.values("level"), list(range(HOURS - 7 * 24 - 1, HOURS)), agent=agent)
    assert agent.query("SELECT count(*) FROM hourly") == [(HOURS - 1,)]


@pytest.mark.parametrize("station", ['trust_clock = "always"', 'keep_readings = "7d"'])
def test_nothing_is_deleted_by_default_or_under_an_unverified_clock(make_writer, steady, monkeypatch, station):
    monkeypatch.setattr(clock, "kernel_synchronised", lambda: False)
    assert upkeep(fill(make_writer(SONDE, LEVEL, station=station, mqtt="send_readings = false"))) == HOURS


def test_a_clock_that_was_only_just_set_deletes_nothing(make_writer):
    assert upkeep(fill(make_writer(SONDE, LEVEL, station=KEEP, mqtt="send_readings = false"))) == HOURS


def test_late_and_misdated_readings_stay(make_writer, steady):
    writer = fill(make_writer(SONDE, LEVEL, station=KEEP))
    store = writer.station.store
    store.add(60_000, 1, 5.0, 1 | TIME_UNVERIFIED)
    store.put(UPLINKED, Cursor(store.settle()))
    writer.take(START_MS + 2 * HOUR_MS + 1, level=1.0)
    assert upkeep(writer) == HOURS + 2 - 2
    store.put(UPLINKED, Cursor(store.settled_ms, changes.last_change(store.db)))
    assert upkeep(writer) == 1 + 7 * 24 + 1 and writer.rows()[0][0] == 5


def test_neither_the_summaries_nor_the_office_s_copy_follow_the_deletion(make_writer, steady, tmp_path):
    writer = fill(make_writer(SONDE, LEVEL, station=KEEP, mqtt="send_readings = false"))
    store, config = writer.station.store, writer.station.config

    def pull():
        replica = Replica(tmp_path / "s1.db", "s1")
        reply = next_reply(config.database, config.models_folder, holdings := replica.holdings())
        replica.apply(decode_reply(reply), holdings, 0)
        return query(tmp_path / "s1.db", "SELECT count(*) FROM readings")[0][0]

    store.settle()
    store.commit()
    assert pull() == HOURS and upkeep(writer) < HOURS / 2
    summaries = writer.query("SELECT * FROM hourly")
    store.note_change(START_MS, START_MS + 20 * DAY_MS, [1])  # as a correction does
    upkeep(writer)
    assert pull() == HOURS and writer.query("SELECT * FROM hourly") == summaries


def test_a_time_that_looks_like_a_slip_is_refused(make_writer):
    with pytest.raises(InputError, match="7d"):
        make_writer(station='keep_readings = "6m"')
