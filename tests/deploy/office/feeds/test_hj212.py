import time

import pytest

from station_agent.records import ABOVE, BELOW, ESTIMATED, FAIL, GOOD, MAINTENANCE, MISSING, REJECTED, SPIKE, SUSPECT
from station_agent.store import maintenance
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, now_ms
from support.feeds import MAY_MS, correct, current_to, small_copy
from support.hj212 import PASSWORD, framed
from support.office_folder import HELD, write_copy, writing
from support.station import query
from support.waiting import wait_until

MN = "010000A8900016F000169DC0"


def table(platform, settings="from = 2026-05-01", factors='nh3n = "w21003"'):
    site = f'[feeds.out.stations.river]\nmn = "{MN}"\n[feeds.out.stations.river.factors]\n{factors}\n'
    return f'type = "hj212"\nurl = "{platform.url}"\npassword_file = "pw"\n{settings}\n{site}'


def summary(low, mean, high, flag="N", code="w21003"):
    return {
        f"{code}-{name}": str(value) for name, value in (("Min", low), ("Avg", mean), ("Max", high), ("Flag", flag))
    }


def ask(running, platform, command, cp="", *, last="9012", password=PASSWORD, mn=MN):
    """The frames that a request brings."""
    before = len(platform.frames)
    request = framed(f"QN=20260501120000000;ST=21;CN={command};PW={password};MN={mn};Flag=5;CP=&&{cp}&&")
    wait_until(lambda: platform.newest).sendall(request)
    wait_until(lambda: running.run() == {} and any(frame["CN"] == last for frame in platform.frames[before:]))
    return platform.frames[before:]


def test_hours_and_days_go_once_when_they_have_closed(tmp_path, feed, platform):
    copy, running = small_copy(tmp_path, hours=24), feed(table(platform))
    current_to(copy, MAY_MS + DAY_MS - MINUTE_MS)
    assert running.run() == {}
    assert [frame["CN"] for frame in platform.frames] == ["2061"] * 23
    assert platform.frames[0]["line"][26:-6].decode() == (
        f";ST=21;CN=2061;PW={PASSWORD};MN={MN};Flag=5;"
        "CP=&&DataTime=20260501000000;w21003-Min=1,w21003-Avg=2.5,w21003-Max=4,w21003-Flag=N&&"
    )
    current_to(copy, MAY_MS + DAY_MS + 2 * MINUTE_MS)
    running.restart()
    running.run()
    assert len(platform.frames) == 25
    assert platform.periods("2061")["20260501230000"] == summary(93, 94.5, 96)
    assert platform.periods("2031") == {"20260501000000": summary(1, 48.5, 96)}


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize(("hours", "flag"), [(14, "B"), (15, "N")])
def test_a_day_needs_most_of_the_readings_that_were_due(tmp_path, feed, platform, described, hours, flag):
    current_to(small_copy(tmp_path, hours=hours, described=described), MAY_MS + 2 * DAY_MS)
    feed(table(platform, 'from = 2026-05-01\nuploads = ["day"]')).run()
    assert platform.periods("2031")["20260501000000"]["w21003-Flag"] == flag


@pytest.mark.parametrize("channel", ["raw", "nh3n"])
def test_a_day_of_an_analyser_that_repeats_its_result_is_whole(tmp_path, feed, platform, channel):
    small_copy(tmp_path, tables=HELD, hours=24, every_ms=4 * HOUR_MS)
    current_to(tmp_path / "river.db", MAY_MS + 2 * DAY_MS)
    feed(table(platform, 'from = 2026-05-01\nuploads = ["day"]', f'{channel} = "w21003"')).run()
    assert platform.periods("2031") == {"20260501000000": summary(1, 3.5, 6)}


def test_without_from_a_platform_is_not_flooded_with_the_past(tmp_path, feed, platform):
    write_copy(tmp_path, "river", '[channels]\nnh3n = {unit = "mg/L"}', days=3)
    assert feed(table(platform, "")).run() == {}
    assert len(platform.frames) < 24


@pytest.mark.parametrize(
    ("settings", "readings", "expected"),
    [
        ("", [(1, GOOD), (3, SUSPECT), (99, FAIL)], summary(1, 2, 3)),
        ("st = 32", [(1, GOOD), (3, SUSPECT), (99, FAIL)], summary(1, 2, 3, "D")),
        ("", [(1, GOOD), (8, GOOD | MAINTENANCE)], summary(1, 1, 1, "M")),
        ("", [(8, GOOD | REJECTED)], summary(8, 8, 8, "D")),
        ("", [(None, MISSING)], {"w21003-Flag": "B"}),
        ("", [(1, GOOD), (9, SUSPECT | SPIKE)], summary(1, 1, 9)),
        ("", [(1, GOOD), (9, GOOD | ABOVE)], summary(1, 5, 9, "T")),
        ("", [(1, GOOD | ESTIMATED)], summary(1, 1, 1, "S")),
        ("", [(0.00002, GOOD | BELOW)], summary("0.00001", "0.00001", "0.00001")),
        ('variant = "surface-water"', [(0.02, GOOD | BELOW)], {"w21003-Avg": "0.01", "w21003-Flag": "L"}),
        ('variant = "surface-water"', [(None, MISSING)], {"w21003-Flag": "F"}),
    ],
)
def test_what_is_not_a_good_measurement_is_never_flagged_normal(tmp_path, feed, platform, settings, readings, expected):
    with writing(copy := small_copy(tmp_path, hours=1)) as store:
        for at, reading in enumerate(readings):
            store.add(MAY_MS + HOUR_MS + at * MINUTE_MS, 2, *reading)
    current_to(copy, MAY_MS + 2 * DAY_MS)
    feed(table(platform, f"from = 2026-05-01\n{settings}")).run()
    assert platform.periods("2061")["20260501010000"] == expected
    assert platform.periods("2031")["20260501000000"]["w21003-Flag"] != "N"  # two hours are not a day
    assert {frame["Flag"] for frame in platform.frames} == {"9" if "surface" in settings else "5"}


@pytest.mark.parametrize(
    ("unit", "factor", "outcome"),
    [
        ("mS/cm", '"w01014"', "2500"),
        ("degF", '"w01010"', "-16.38889"),
        ("mg/L as NH4", '"w21003"', "1.941211"),
        ("mg/L as NH4", '{code = "w21003", unit = "mg/L"}', "1.941211"),
        ("mg/L", '{code = "w20120", unit = "ug/L"}', "2500"),
        ("%", '"w01009"', None),
        ("", '"w01009"', None),
        ("mV", '"w01001"', None),
    ],
)
def test_a_unit_is_converted_or_refused(tmp_path, feed, platform, unit, factor, outcome):
    small_copy(tmp_path, tables=f'[channels]\nprobe = {{unit = "{unit}"}}', hours=1)
    problems = feed(table(platform, factors=f"probe = {factor}")).run()
    sent = [value for frame in platform.frames for name, value in frame["fields"].items() if name.endswith("Avg")]
    assert sent == ([outcome] if outcome else [])
    assert ("cannot be converted" in problems.get("out.failing.river", "")) == (outcome is None)


def test_a_long_period_is_split_between_factors_and_each_part_is_acknowledged(tmp_path, feed, platform):
    names = [f"c{number}" for number in range(30)]
    small_copy(tmp_path, tables="[channels]\n" + "".join(f'{name} = {{unit = "m"}}\n' for name in names), hours=1)
    factors = "".join(f'{name} = {{code = "w990{name}", unit = "m"}}\n' for name in names)
    assert feed(table(platform, factors=factors)).run() == {}
    assert [(each["Flag"], each["PNUM"], each["PNO"]) for each in platform.frames] == [("7", "2", no) for no in "12"]
    assert len({frame["QN"] for frame in platform.frames}) == 2
    assert len(platform.periods("2061")["20260501000000"]) == 4 * 30


def test_a_resend_keeps_its_qn_and_silence_is_a_problem_that_loses_nothing(tmp_path, feed, platform):
    small_copy(tmp_path, hours=2)
    platform.mishap = lambda frame: "mute"
    problems = feed(table(platform, 'from = 2026-05-01\ntimeout = "50ms"')).run()
    assert "does not acknowledge" in problems["out.failing.river"]
    wait_until(lambda: len(platform.frames) == 4)
    assert len({frame["line"] for frame in platform.frames}) == 1
    platform.mishap = lambda frame: None
    assert feed(table(platform)).run() == {}
    assert [frame["fields"]["DataTime"][8:10] for frame in platform.frames[4:]] == ["00", "01"]


def test_qn_never_repeats_though_the_clock_stands_still_or_is_set_back(tmp_path, feed, platform, monkeypatch):
    copy, running, frozen_ns = small_copy(tmp_path), feed(table(platform)), time.time_ns()
    for back_ms in (0, 0, 2):
        monkeypatch.setattr(time, "time_ns", lambda back_ms=back_ms: frozen_ns - back_ms * 10**6)
        with writing(copy) as store:
            correct(store, "nh3n", MAY_MS, None, 1)
        running.restart()
        running.run()
    assert len({frame["QN"] for frame in platform.frames}) == len(platform.frames) == 12


def test_only_changed_periods_go_again_and_one_that_has_lost_its_readings_is_withdrawn(tmp_path, feed, platform):
    copy, running = small_copy(tmp_path), feed(table(platform))
    running.run()
    with writing(copy) as store:
        correct(store, "level", MAY_MS, None, 1)
        maintenance.add_rejection(store, MAY_MS, {2: MAY_MS + HOUR_MS}, "air in the line")
        for quarter in range(8, 12):
            store.move(MAY_MS + quarter * 15 * MINUTE_MS, 2, -DAY_MS, verified=True)
    running.run()
    assert sorted((frame["fields"] for frame in platform.frames[4:]), key=lambda fields: fields["DataTime"]) == [
        {"DataTime": "20260501000000"} | summary(1, 2.5, 4, "D"),
        {"DataTime": "20260501020000", "w21003-Flag": "B"},
    ]


def test_a_change_that_may_not_be_resent_is_told_until_the_platform_asks(tmp_path, feed, platform, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: (MAY_MS + DAY_MS) * 10**6)
    copy, running = small_copy(tmp_path), feed(table(platform, "from = 2026-05-01\nresend_changes = false"))
    running.run()
    with writing(copy) as store:
        correct(store, "nh3n", MAY_MS, MAY_MS + HOUR_MS, 1)
    assert "CN 2061: 1 of the periods from 2026-05-01T00:00:00+08:00" in running.run()["out.stale.river"]
    assert len(platform.frames) == 4
    ask(running, platform, 2061, "BeginTime=20260501000000;EndTime=20260501000000")
    assert platform.periods("2061")["20260501000000"] == summary(2, 3.5, 5)


def test_history_is_sent_between_the_two_answers_with_both_ends_included(tmp_path, feed, platform):
    small_copy(tmp_path)
    running = feed(table(platform, ""))
    running.run()
    answered, *uploads, finished = ask(running, platform, 2061, "BeginTime=20260501010000,EndTime=20260501020000")
    heading = f"QN=20260501120000000;ST=91;CN={{}};PW={PASSWORD};MN={MN};Flag=4;CP=&&{{}}&&"
    assert answered["line"] == framed(heading.format(9011, "QnRtn=1"))
    assert finished["line"] == framed(heading.format(9012, "ExeRtn=1"))
    assert [each["fields"]["w21003-Avg"] for each in uploads] == ["6.5", "10.5"]
    assert len({each["QN"] for each in [answered, *uploads]}) == 3
    assert len(ask(running, platform, 2051, "BeginTime=20260501000000;EndTime=20260501003000")) == 2 + 3
    for command, cp, result in [
        (2031, "BeginTime=20260501000000;EndTime=20260501000000", 100),  # that day is not over in the copy
        (2061, "BeginTime=20250501000000;EndTime=20250502000000", 100),
        (2061, "BeginTime=00010101000000;EndTime=99991231000000", 3),
        (2061, "BeginTime=20260501020000;EndTime=20260501010000", 3),
        (2061, "BeginTime=yesterday", 3),
    ]:
        assert [each["CP"] for each in ask(running, platform, command, cp)] == ["QnRtn=1", f"ExeRtn={result}"]


def test_other_requests_are_answered_or_refused_and_a_wrong_password_is_not_told_the_right_one(
    tmp_path, feed, platform
):
    small_copy(tmp_path)
    running = feed(table(platform, ""))
    running.run()
    assert [each["CP"] for each in ask(running, platform, 1061)] == ["QnRtn=1", "RtdInterval=60", "ExeRtn=1"]
    assert len(ask(running, platform, 1011)[1]["fields"]["SystemTime"]) == 14
    for command, options, verdict in [
        (1012, {}, 2),
        (3020, {}, 8),
        (2061, {"mn": "other"}, 4),
        (2061, {"password": "1"}, 3),
    ]:
        [answer] = ask(running, platform, command, last="9011", **options)
        assert answer["CP"] == f"QnRtn={verdict}"
    assert answer["PW"] == "1"


def test_live_values_are_the_newest_and_stop_when_the_platform_says(tmp_path, feed, platform, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: (MAY_MS + 4 * HOUR_MS) * 10**6)
    copy = small_copy(tmp_path)
    running = feed(table(platform, 'uploads = ["live"]', 'nh3n = "w21003"\nlevel = {code = "w99001", unit = "cm"}'))
    running.run()
    assert list(platform.periods("2011")) == [f"2026050103{minute}00" for minute in ("00", "15", "30", "45")]

    def measure(minutes_ago):
        with writing(copy) as store:
            for second, channel, status in ((1, 1, GOOD), (2, 1, GOOD), (5, 2, FAIL)):
                store.add(now_ms() - minutes_ago * MINUTE_MS + second * 1000, channel, second, status)
        running.run()

    measure(9)
    assert platform.frames[-1]["CP"] == (
        "DataTime=20260501035105;w21003-Rtd=5,w21003-Flag=D;w99001-SampleTime=20260501035102,w99001-Rtd=200,w99001-Flag=N"
    )
    ask(running, platform, 2012, last="9013")
    measure(8)
    assert platform.frames[-1]["CN"] == "9013"
    ask(running, platform, 2011)
    measure(7)
    assert list(platform.periods("2011"))[-1] == "20260501035305"
    monkeypatch.setattr(time, "time_ns", lambda: (MAY_MS + 6 * HOUR_MS) * 10**6)
    measure(1)
    assert query(tmp_path / "office/feeds/out.db", "SELECT time FROM sent") == [(now_ms() - MINUTE_MS,)]


def test_a_station_that_the_platform_ignores_does_not_stop_another(tmp_path, feed, platform):
    for station in ("river", "other"):
        small_copy(tmp_path, station, hours=1)
    platform.mishap = lambda frame: "hang up" if frame["MN"] == MN else None
    other = '[feeds.out.stations.other]\nmn = "NM100000_0005"\nfactors = {nh3n = "w21003"}'
    [problem] = feed(table(platform) + other).run().items()
    assert problem[0] == "out.failing.river"
    assert "closed the connection" in problem[1]
    assert [frame["MN"] for frame in platform.frames] == [MN, "NM100000_0005"]


def test_a_platform_that_never_acknowledges_and_wants_heartbeats(tmp_path, feed, platform):
    small_copy(tmp_path, hours=1)
    assert feed(table(platform, 'from = 2026-05-01\nacknowledged = false\nheartbeat = "1m"')).run() == {}
    wait_until(lambda: len(platform.frames) == 2)
    assert [(frame["CN"], frame["Flag"]) for frame in platform.frames] == [("9015", "4"), ("2061", "4")]
