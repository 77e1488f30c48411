from station_agent.jobs import upkeep
from station_agent.tasks import Tasks
from station_agent.times import DAY_MS, MINUTE_MS, now_ms
from support.station import LEVEL, SONDE


def test_upkeep_merges_the_changes_and_indexes_the_channels(make_writer, monkeypatch):
    monkeypatch.setattr(upkeep, "FIRST_RUN_S", -1)
    writer, start_ms = make_writer(SONDE, LEVEL), now_ms() - DAY_MS
    store, tasks = writer.station.store, Tasks(lambda: None)
    store.add(now_ms() - 20 * MINUTE_MS, 1, 1.0, 1)
    for minute in range(600):
        store.settle()
        store.add(start_ms + minute * MINUTE_MS, 1, 1.0, 1)
    upkeep.Upkeep(writer.station, tasks).tick()
    while tasks.ready:
        tasks.step()
    store.commit()
    assert writer.query("SELECT count(*) < 60, min(start) FROM changes") == [(1, start_ms)]
    assert writer.query("SELECT min(start) FROM places") == [(start_ms,)]
    assert writer.query("SELECT sum(used) >= 600 FROM hourly") == [(1,)]
