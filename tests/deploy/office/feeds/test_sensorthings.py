import shutil

import pytest

from station_agent.records import BELOW, FAIL, GOOD, SUSPECT
from station_agent.store import corrections, maintenance
from station_agent.times import HOUR_MS, MINUTE_MS, now_ms
from station_deploy.office.feeds.sensorthings import feed as sensorthings_feed
from support.feeds import MAY_MS, correct, small_copy
from support.office_folder import writing
from support.sensorthings import KEY, Imitation, RealServer

QUARTER_MS = 15 * MINUTE_MS


@pytest.fixture
def hydroserver():
    with Imitation() as server:
        yield server


def table(server, settings="", **streams):
    listed = "\n".join(f"{channel} = {stream!r}" for channel, stream in streams.items())
    address = f'type = "sensorthings"\nurl = "{server.url}/"\nkey_file = "key"'
    return f"{address}\n{settings}\n[feeds.out.stations.river]\n{listed}"


def quarters(*values):
    return [(MAY_MS + at * QUARTER_MS, value) for at, value in enumerate(values) if value is not None]


def test_a_real_server_gets_each_reading_once_in_its_own_unit_and_follows_edits(tmp_path, feed):
    copy = small_copy(tmp_path, hours=30)  # more than one page of the server's
    expected = [100.0 * number for number in range(1, 121)]
    with RealServer(tmp_path) as server:
        stream = server.datastream("cm")
        running = feed(table(server, level=stream))
        assert running.run() == {}
        assert server.holds(stream) == quarters(*expected)

        running.close()
        shutil.rmtree(tmp_path / "office")  # this server would store them all twice
        running.restart()
        assert running.run() == {}
        assert server.holds(stream) == quarters(*expected)

        with writing(copy) as store:
            correct(store, "level", MAY_MS, MAY_MS + 1, 0.07)
            rejection = maintenance.add_rejection(store, MAY_MS + 1, {1: MAY_MS + QUARTER_MS + 1}, "silt")
            store.move(MAY_MS + 2 * QUARTER_MS, 1, 120 * QUARTER_MS, verified=True)
        assert running.run() == {}
        assert server.holds(stream) == quarters(107, None, None, *expected[3:], None, None, 300)
        with writing(copy) as store:
            maintenance.remove(store, rejection)
        running.run()
        assert server.holds(stream)[:2] == quarters(107, 200)
        assert "without quotes" in feed(table(server, level="12")).run()["out.failing.river"]
        missing = feed(table(server, level="00000000-0000-0000-0000-000000000000")).run()
        assert "cannot be read. 127.0.0.1 answered 404" in missing["out.failing.river"]


@pytest.mark.parametrize(("settings", "limit"), [("", []), ("send_limits = true", [0.01])])
def test_only_usable_numbers_go_out(tmp_path, feed, hydroserver, settings, limit):
    with writing(small_copy(tmp_path, hours=1)) as store:
        maintenance.add(store, MAY_MS, MAY_MS + 2 * QUARTER_MS, [], "cleaning")
        for at, (value, status) in enumerate([(5.0, SUSPECT), (6.0, FAIL), (None, 9), (0.01, GOOD | BELOW)]):
            store.add(MAY_MS + HOUR_MS + at * 1000 + 250, 1, value, status)
    stream = hydroserver.datastream("m")
    feed(table(hydroserver, settings, level=stream)).run()
    assert [value for _, value in hydroserver.holds(stream)] == [3, 4, 5, *limit]


def test_a_wrong_key_is_answered_201_and_is_still_found_out(tmp_path, feed, hydroserver):
    small_copy(tmp_path, hours=1)
    running = feed(table(hydroserver, level=(stream := hydroserver.datastream("m"))))
    (tmp_path / "key").write_text("stale")
    assert '401: "Invalid API key"' in running.run()["out.failing"]
    (tmp_path / "key").write_text(KEY)
    assert running.run() == {}
    assert hydroserver.holds(stream) == quarters(1, 2, 3, 4)


def test_a_server_that_says_stored_and_shows_nothing_is_told_of_and_not_flooded(tmp_path, feed, hydroserver):
    small_copy(tmp_path, hours=1)
    running = feed(table(hydroserver, level=(stream := hydroserver.datastream("m"))))
    hydroserver.mishap = lambda method: "pretend"
    for _ in range(3):
        assert "does not show readings that the server accepted" in running.run()["out.failing.river"]
    assert [method for method, _ in hydroserver.requests].count("POST") == 2
    hydroserver.mishap = lambda method: None
    running.restart()
    assert running.run() == {}
    assert hydroserver.holds(stream) == quarters(1, 2, 3, 4)


def test_what_was_there_before_is_neither_overwritten_nor_allowed_to_lose_a_batch(tmp_path, feed, hydroserver):
    small_copy(tmp_path, hours=1)
    stream = hydroserver.datastream("m")
    there = [(MAY_MS, 1.0), (MAY_MS + MINUTE_MS, 7.0), (MAY_MS + QUARTER_MS, 8.0)]
    for row in there:
        hydroserver.add(stream, *row)
    problems = feed(table(hydroserver, level=stream)).run()
    assert hydroserver.holds(stream) == there + quarters(None, None, 3, 4)
    assert "level: 1 of the Observations" in problems["out.stale.river"]
    assert {method for method, _ in hydroserver.requests} == {"GET", "POST"}


def test_a_change_that_cannot_be_passed_on_is_told_until_it_is_mended(tmp_path, feed, hydroserver, monkeypatch):
    copy, stream = small_copy(tmp_path, hours=1), hydroserver.datastream("m")
    running = feed(table(hydroserver, level=stream))
    running.run()
    with writing(copy) as store:
        number = correct(store, "level", MAY_MS, MAY_MS + 1, 0.5)
        maintenance.add_rejection(store, MAY_MS + 1, {1: MAY_MS + 2 * QUARTER_MS + 1}, "silt")
        store.add(MAY_MS + HOUR_MS, 1, 5.0, GOOD)
    told = running.run()["out.stale.river"]
    assert "3 of the Observations of Datastream 1 from 2026-05-01T00:00:00+08:00 to 2026-05-01T00:30:00+08:00" in told
    assert "有 3 条观测" in told.zh
    assert hydroserver.holds(stream) == quarters(1, 2, 3, 4, 5)

    with writing(copy) as store:
        corrections.undo(store, number)
    running.run()
    running.restart()
    hydroserver.mishap = lambda method: "before" if method == "DELETE" else None  # while it asks again
    assert "2 of the Observations" in running.run()["out.stale.river"]
    hydroserver.mishap = lambda method: None
    assert "2 of the Observations" in running.run()["out.stale.river"]

    with writing(copy) as store:
        correct(store, "level", MAY_MS, MAY_MS + 1, 0.5)
    running.run()
    hydroserver.observations = {key: row for key, row in hydroserver.observations.items() if row[2] > 3}  # by hand
    monkeypatch.setattr(sensorthings_feed.time, "monotonic", lambda: 1e9)
    assert running.run() == {}
    assert hydroserver.holds(stream) == quarters(1.5, None, None, 4, 5)


@pytest.mark.parametrize(
    ("servers", "stated", "outcome"),
    [
        ("ft", None, 3.28083989501),
        ("meter", None, 1),
        ("mètres d'eau", "cm", 100),
        ("mètres d'eau", None, "cannot be converted"),
        ("mg/L", None, "cannot be converted"),
        ("", None, "cannot be converted"),
        ("cm", "m", "is in 'cm', but its `unit` here is 'm'"),
    ],
)
def test_a_unit_is_converted_or_refused_and_other_channels_go_on(tmp_path, feed, hydroserver, servers, stated, outcome):
    small_copy(tmp_path, hours=1)
    level, other = hydroserver.datastream(servers), hydroserver.datastream("mg/L")
    unit = f', unit = "{stated}"' if stated else ""
    problems = feed(table(hydroserver, nh3n=other) + f"\nlevel = {{id = {level}{unit}}}").run()
    assert len(hydroserver.holds(other)) == 4
    if isinstance(outcome, str):
        assert outcome in problems["out.failing.river"]
        assert hydroserver.holds(level) == []
    else:
        assert (problems, hydroserver.holds(level)[0]) == ({}, (MAY_MS, outcome))


def test_from_and_delay_hold_readings_back_until_they_are_moved(tmp_path, feed, hydroserver):
    with writing(small_copy(tmp_path, hours=25)) as store:
        store.add(now_ms() - HOUR_MS, 1, 0.5, GOOD)
    stream = hydroserver.datastream("m")
    feed(table(hydroserver, 'from = 2026-05-02\ndelay = "1d"', level=stream)).run()
    assert [value for _, value in hydroserver.holds(stream)] == [97, 98, 99, 100]
    assert feed(table(hydroserver, 'from = "2026-01-01"', level=stream)).run() == {}
    assert [value for _, value in hydroserver.holds(stream)] == [*range(1, 101), 0.5]


@pytest.mark.parametrize("status", [200, 302, 401, 500])
def test_an_odd_reply_is_a_problem_without_the_key_and_no_redirect_is_followed(tmp_path, feed, hydroserver, status):
    small_copy(tmp_path, hours=1)
    hydroserver.mishap = lambda method: status
    [problem] = feed(table(hydroserver, level=hydroserver.datastream("m"))).run().values()
    assert ("is not SensorThings" if status == 200 else f'answered {status}: "no luck with ***"') in problem
    assert KEY not in problem + problem.zh
    assert hydroserver.requests == [("GET", "Datastreams(1)")]


def test_a_misspelt_station_or_channel_is_named(tmp_path, feed, hydroserver):
    small_copy(tmp_path, hours=1)
    problems = feed(table(hydroserver, levle=1) + "\n[feeds.out.stations.rivre]\nlevel = 2").run()
    assert "no channel 'levle'. Did you mean 'level'?" in problems["out.failing.river"]
    assert "Did you mean 'river'?" in problems["out.failing.rivre"]
