"""A sensor's clock, or the station's, changes while rules are watching."""

import time

import pytest

from station_agent.clock import ClockStep
from station_agent.commands.maintenance import StartMaintenance
from station_agent.store import maintenance
from station_agent.writer.redating import after_clock_step
from support.station import LEVEL, SONDE

TEMP = '[channels.temp]\nsource = "sonde"\nfield = "temp"\nexpect_every = "1m"\n'
EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
HOUR_MS = 3_600_000


def test_a_sonde_that_was_minutes_fast_and_is_put_right_has_no_wrong_clock(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28] * 12, minutes_ago=-8)
    writer.live("level", [28] * 4 + [35, 35, 28] + [28] * 5)
    assert writer.story() == [("high", "firing"), ("high", "resolved")]


def test_a_sonde_that_falls_back_an_hour_onto_its_own_readings_hides_no_breach(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28] * 70)
    writer.live("level", [35, 28.5, 28, 28, 28, 36, 28], minutes_ago=60)
    assert writer.states("high") == ["firing", "resolved"] * 2
    assert writer.firing == {"clock.sonde"}


def test_a_daily_logger_s_reset_clock_is_found_though_the_station_restarts_each_night(simulate):
    writer = simulate(SONDE, LEVEL + 'expect_every = "1d"', HIGH)
    for day in range(5):
        writer.send(6 * 365 * 1440 if day else 0, level=35 if day == 1 else 28)
        writer.wait(21_600)
        writer.station.save_statistics()
        writer.station.commit()
        writer.restart()
        writer.wait(64_800)
    assert writer.firing == {"clock.sonde"} and writer.states("high") == ["firing", "resolved"]


@pytest.mark.parametrize("pace", ["", 'expect_every = "1d"'], ids=["pace not yet learnt", "reports on change"])
def test_a_clock_that_is_reset_for_less_than_the_silence_limit_hides_no_breach(simulate, pace):
    writer = simulate(SONDE, LEVEL + pace, HIGH)
    writer.live("level", [28])
    writer.live("level", [35, 28, 28, 28], minutes_ago=6 * 365 * 1440)
    writer.live("level", [28])
    assert writer.states("high") == writer.states("clock.sonde") == ["firing", "resolved"]


def test_a_backlog_is_no_wrong_clock_because_a_repeat_came_before_the_outage(simulate):
    writer = simulate(SONDE, EACH_MINUTE)
    writer.live("level", [28])
    writer.send(1, level=28)
    writer.wait(3 * 3600)
    writer.backlog("level", [28] * 20, 180)
    assert writer.story() == [("silent.sonde", "firing")]


def test_maintenance_silences_what_a_slow_clock_sends_meanwhile_and_not_what_it_dates_so(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28] * 5, minutes_ago=30)
    writer.run(StartMaintenance(start_ms=writer.now_ms, stop_ms=writer.now_ms + 600_000))
    writer.live("level", [35] * 10 + [28] * 22, minutes_ago=30)
    assert writer.states("high") == [] and {flag for value, flag in writer.rows() if value == 35} == {4}
    writer.live("level", [36], minutes_ago=30)
    assert writer.states("high") == ["firing"]


def test_a_clock_that_is_right_again_ends_its_alert_though_a_probe_has_died_meanwhile(simulate):
    writer = simulate(SONDE, EACH_MINUTE, TEMP)
    writer.live("level", [28] * 5, temp=9, minutes_ago=480)
    writer.live("level", [28] * 5)
    assert writer.firing == {"failed.temp"}


def poll(writer, levels):
    for level in levels:
        writer.poll("sonde", level=level)
        writer.wait(60)


def set_clock(writer, monkeypatch, by_ms):
    """Returns the task that re-dates the readings."""
    monotonic_ns = time.monotonic_ns
    monkeypatch.setattr(time, "monotonic_ns", lambda: monotonic_ns() - by_ms * 10**6)
    writer.now_ms += by_ms
    return after_clock_step(writer.station, ClockStep(by_ms, believed=True))


@pytest.mark.parametrize("by_ms", [5 * HOUR_MS, 80_000, -5 * HOUR_MS])
def test_setting_the_station_s_clock_changes_no_hold_time(simulate, monkeypatch, by_ms):
    writer = simulate(SONDE, EACH_MINUTE, HIGH + 'for = "10m"')
    poll(writer, [35] * 6)
    writer.run(set_clock(writer, monkeypatch, by_ms))
    poll(writer, [35] * 4)
    assert writer.story() == []
    poll(writer, [35])
    assert writer.story() == [("high", "firing")]


def test_a_rate_alert_stays_open_while_its_readings_are_being_re_dated(simulate, monkeypatch):
    writer = simulate(SONDE, EACH_MINUTE, '[alerts.surge]\nchannel = "level"\nrises = 1\nwithin = "1h"')
    poll(writer, [28, 28, 30])
    moving = set_clock(writer, monkeypatch, 5 * HOUR_MS)
    poll(writer, [30])
    writer.run(moving)
    poll(writer, [30] * 2)
    assert writer.story() == [("surge", "firing")]


def test_maintenance_begun_by_the_wrong_clock_moves_with_its_readings(simulate, monkeypatch):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    planned = writer.run(StartMaintenance(start_ms=writer.now_ms + 9 * HOUR_MS, stop_ms=writer.now_ms + 10 * HOUR_MS))
    writer.run(StartMaintenance(start_ms=writer.now_ms, stop_ms=writer.now_ms + 600_000))
    poll(writer, [35] * 5)
    writer.run(set_clock(writer, monkeypatch, 5 * HOUR_MS))
    poll(writer, [35] * 5 + [28])
    assert writer.story() == [] and [flag == 4 for _, flag in writer.rows()] == [True] * 10 + [False]
    assert planned in maintenance.periods(writer.station.store.db)
