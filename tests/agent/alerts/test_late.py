"""Readings that come after newer ones."""

import json
import os
from datetime import UTC, datetime

import pytest

from station_agent.commands.alerts import Acknowledge
from station_agent.commands.importing import ImportFiles
from station_agent.commands.rejections import Reject
from station_agent.importing.report import describe
from station_agent.writer import review
from support.station import LEVEL, SONDE

EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'


def minutes_ago(writer, alert):
    return round((writer.now_ms / 1000 - datetime.fromisoformat(alert["time"]).timestamp()) / 60)


def test_a_spill_in_a_backlog_is_an_episode_of_its_own_from_its_first_reading(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    writer.backlog("level", [28, 31, 39, 33, 28], 120)
    fired, resolved = writer.alerts()
    assert [(each["state"], each["late"], minutes_ago(writer, each)) for each in (fired, resolved)] == [
        ("firing", True, 119),
        ("resolved", True, 116),
    ]
    assert fired["value"] == 39 and "At its worst: level is 39 m" in fired["message"]
    assert fired["episode"] == resolved["episode"] and writer.retained("alerts/high")["state"] == "resolved"


def test_an_open_alert_is_not_disturbed_and_has_the_last_word_on_its_topic(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=35)
    present = writer.run(Acknowledge(rule="high"))
    writer.backlog("level", [31, 28], 120)
    sent = [
        (json.loads(payload), retain)
        for payload, retain in writer.query("SELECT payload, retain FROM outbox ORDER BY id")
    ][2:]
    assert [(each["state"], each["late"], retain) for each, retain in sent] == [
        ("firing", True, 0),
        ("resolved", True, 0),
        ("firing", False, 1),
    ]
    assert writer.retained("alerts/high") == sent[-1][0] and sent[-1][0]["episode"] == present.episode
    assert writer.retained("alerts/high")["acknowledged"] and len(writer.alerts()) == 4


def test_one_spill_in_many_pieces_is_told_once_also_across_kills(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    for first in (60, 100, 80, 40, 80):
        writer.publish("sonde", *({"ts": writer.now_ms / 1000 - 60 * (first - at), "level": 35} for at in range(20)))
        writer.restart()
    assert writer.states("high") == ["firing", "resolved"]


@pytest.mark.parametrize("rest_ago", [499, 501], ids=["after", "before"])
def test_one_spill_in_two_pieces_is_told_once_though_memory_lacks_the_first(simulate, rest_ago):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.backlog("level", [28] * 120, 119)
    writer.backlog("level", [35], 500)
    writer.lose_disk()
    writer.backlog("level", [35], rest_ago)
    writer.regain_disk()
    writer.wait(0, ticks=2)
    assert writer.states("high") == ["firing", "resolved"]


def test_a_backlog_that_completes_a_hold_time_opens_the_alert_for_good(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH + 'for = "30m"')
    writer.send(level=35)
    writer.backlog("level", [28] + [35] * 40, 41)
    (alert,) = writer.alerts()
    assert (alert["late"], minutes_ago(writer, alert)) == (True, 40) and "high" in writer.firing
    writer.wait(60)
    writer.send(level=28)
    assert writer.states("high") == ["firing", "resolved"]


def test_five_an_hour_and_then_a_summary_that_loses_none(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    writer.backlog("level", [35, 28] * 20, 500)
    writer.backlog("level", [35, 28] * 3, 300)
    assert writer.states("high") == ["firing", "resolved"] * 6
    assert "15 in all" in writer.alerts("high")[-2]["message"]
    writer.restart()
    writer.wait(3600)
    assert len(writer.alerts("high")) == 14 and "3 in all" in writer.alerts("high")[-2]["message"]


def test_the_summary_waits_for_the_end_of_a_backlog_that_takes_a_minute(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    for second in range(120):
        writer.send(500 - second, level=(35, 28)[second % 2])
        writer.wait(0.5, ticks=1)
    writer.wait(2)
    assert len(writer.alerts("high")) == 12 and "55 in all" in writer.alerts("high")[-2]["message"]


def test_an_import_counts_no_breach_in_a_stretch_that_was_rejected(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.backlog("level", [28] * 10, 9)
    writer.run(Reject(channel="level", start_ms=writer.now_ms - 600_000, stop_ms=writer.now_ms, note="fouled"))
    rows = [f"{datetime.fromtimestamp(writer.now_ms / 1000 - seconds, UTC)},35" for seconds in (900, 90)]
    (file := writer.path.with_name("old.csv")).write_text("\n".join(["time,level", *rows]))
    assert writer.run(ImportFiles(paths=(str(file),))).breaching == {"high": 1}


@pytest.mark.parametrize(("days", "told"), [(6.9, 2), (7.1, 0)])
def test_nothing_older_than_a_week_is_told(simulate, days, told):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    writer.backlog("level", [35, 28], days * 1440)
    assert len(writer.alerts()) == told and len(writer.rows()) == 3


def test_an_import_raises_nothing_and_counts_its_breaches(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    rows = [
        f"{datetime.fromtimestamp(writer.now_ms / 1000 - 60 * (30 - at), UTC)},{level}"
        for at, level in enumerate([28, 35, 36, 600, 28])
    ]
    (file := writer.path.with_name("old.csv")).write_text("\n".join(["time,level", *rows]))
    report = writer.run(ImportFiles(paths=(str(file),)))
    writer.backlog("level", [28, 28], 20)
    assert writer.alerts() == [] and report.breaching == {"high": 2}
    assert "2 breach high" in " ".join(describe(report))


def test_a_late_fall_counts_towards_the_present_rate(simulate):
    writer = simulate(SONDE, EACH_MINUTE, '[alerts.surge]\nchannel = "level"\nrises = 1\nwithin = "1h"')
    writer.send(level=28)
    writer.backlog("level", [27.5], 30)
    writer.wait(60)
    writer.send(level=28.6)
    assert [(each["value"], each["late"]) for each in writer.alerts()] == [(1.1, False)]


def test_a_late_low_makes_a_rise_of_the_next_reading_beyond_the_window(simulate):
    writer = simulate(SONDE, EACH_MINUTE, '[alerts.surge]\nchannel = "level"\nrises = 1\nwithin = "10m"')
    writer.live("level", [32, 32])
    writer.backlog("level", [28], 22)
    assert [(each["state"], minutes_ago(writer, each)) for each in writer.alerts()] == [("firing", 2), ("resolved", 1)]


WELL = """
[channels]
p = { source = "sonde", field = "p", unit = "m" }
air = { source = "sonde", field = "air", unit = "m" }
column = { unit = "m", derive = { kind = "barometric", pressure = "p", barometer = "air" } }
[alerts.dry]
channel = "column"
below = 1
"""


def test_a_late_barometer_reading_does_not_displace_the_present_one(simulate):
    writer = simulate(SONDE, WELL)
    writer.send(air=10)
    writer.send(60, air=9)
    writer.send(p=12)
    writer.send(50, p=12)
    assert writer.rows("column") == [(3, 1), (2, 1)]


def test_a_barometer_s_backlog_completes_the_levels_and_their_breach_is_told(simulate):
    writer = simulate(SONDE, WELL)
    writer.backlog("p", [12, 10.5, 12, 12], 3)
    writer.backlog("air", [10], 4)
    assert [value for value, _ in writer.rows("column")] == [2, 0.5, 2, 2]
    assert writer.story() == [("dry", "firing"), ("dry", "resolved")]


def test_a_late_counter_reading_does_not_count_its_rain_twice(simulate):
    rain = '[channels.rain]\nunit = "mm"\nderive = { kind = "counter", counter = "level", per_count = 1 }'
    writer = simulate(SONDE, LEVEL, rain)
    for hour in [*range(10), *range(11, 60), 10, 60]:
        writer.send(60 * (60 - hour), level=hour)
    assert sum(value for value, _ in writer.rows("rain")) == 60


def test_a_watched_folder_that_catches_up_tells_each_breach_and_ends_on_the_present(simulate):
    logger = '[sources.logger]\ntype = "file"\npath = "incoming"\n[channels.level]\nsource = "logger"\nunit = "m"\n'
    writer = simulate(logger, HIGH)
    (folder := writer.path.with_name("incoming")).mkdir()
    writer.look_at_files()
    for number in range(12):
        at_s = writer.now_ms / 1000 - 7200 * (11 - number)
        (file := folder / f"{number}.csv").write_text(
            f"time,level\n{datetime.fromtimestamp(at_s, UTC)},{35 if number in (1, 6, 10) else 28}\n"
        )
        os.utime(file, (at_s, at_s))
    for _ in range(2):
        writer.look_at_files()
        writer.wait(0, ticks=2)
    assert [minutes_ago(writer, each) // 120 for each in writer.alerts("high")] == [10, 9, 5, 4, 1, 0]
    assert not writer.firing


def test_one_late_reading_reads_little_of_a_flapping_rule_s_past(simulate):
    def steps_after(flaps):
        writer.publish("sonde", *({"ts": writer.now_ms / 1000 + at, "level": (35, 28)[at % 2]} for at in range(flaps)))
        writer.wait(flaps)
        steps = []
        writer.station.store.db.set_progress_handler(lambda: steps.append(None), 100)
        writer.send(9.5 / 60, level=35)
        writer.wait(0, ticks=2)
        writer.station.store.db.set_progress_handler(None, 0)
        return len(steps)

    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    few = steps_after(500)
    for _ in range(4):
        many = steps_after(500)
    assert many < 1.5 * few


def test_a_long_breach_that_a_backlog_has_cut_in_two_is_not_told_again(simulate):
    """The replay that finds its end has not seen its start, and must still note how far it went."""
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [35] * 60)
    writer.backlog("level", [28], 5.5)
    writer.live("level", [28])
    writer.backlog("level", [35], 30.5)
    assert writer.states("high") == ["firing", "resolved"]


def test_a_breach_that_is_cut_off_from_the_start_of_a_long_one_is_told(simulate, monkeypatch):
    """The replay that lengthens the long one stops before its end, and must still note where it now begins."""
    monkeypatch.setattr(review, "SLICE_ROWS", 10)
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [35] * 60 + [28])
    writer.backlog("level", [35, 35], 70)
    assert writer.states("high") == ["firing", "resolved"]
    writer.backlog("level", [28], 65)
    assert [minutes_ago(writer, each) for each in writer.alerts("high")] == [61, 1, 70, 65]
