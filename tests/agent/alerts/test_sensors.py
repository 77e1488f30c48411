"""The alerts that need no rule: silence, failure, flatness and wrong clocks."""

import pytest

from station_agent.store.rollups import roll_up
from support.station import LEVEL, SONDE

TEMP = '[channels.temp]\nsource = "sonde"\nfield = "temp"\n'
EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
SIX_YEARS = 6 * 365 * 1440


def run_minutes(writer, minutes, send=lambda minute: {}):
    """The minutes at which each alert changed."""
    changes = []
    for minute in range(minutes):
        before = len(writer.alerts())
        if values := send(minute):
            writer.send(**values)
        writer.wait(0, ticks=1)
        changes += [(minute, alert["rule"], alert["state"]) for alert in writer.alerts()[before:]]
        writer.now_ms += 60_000
    return changes


def test_the_pace_is_learnt_and_silence_is_one_alert_for_the_whole_source(simulate):
    def send(minute):
        return {"level": 1.0, "temp": 2.0} if minute % 10 == 0 and not 60 < minute < 200 else {}

    changes = run_minutes(simulate(SONDE, LEVEL, TEMP), 210, send)
    assert changes == [(86, "silent.sonde", "firing"), (200, "silent.sonde", "resolved")]


def test_a_field_that_disappears_is_a_failed_sensor(simulate):
    def send(minute):
        return {"level": 1.0} | ({"temp": 2.0} if minute < 10 else {})

    assert run_minutes(simulate(SONDE, LEVEL, TEMP), 20, send) == [(12, "failed.temp", "firing")]


def test_a_slow_analyser_beside_a_fast_probe_raises_nothing(simulate):
    def send(minute):
        return {"level": 1.0} | ({"temp": 2.0} if minute % 240 == 0 else {})

    assert run_minutes(simulate(SONDE, LEVEL, TEMP + 'expect_every = "4h"'), 500, send) == []


def test_a_source_never_heard_from_is_reported_after_an_hour_however_often_the_agent_restarts(simulate):
    writer = simulate(SONDE, LEVEL)
    for _ in range(3):
        assert run_minutes(writer, 20) == []
        writer.restart()
    assert run_minutes(writer, 20) == [(2, "silent.sonde", "firing")]


def test_the_learnt_pace_survives_a_restart(simulate):
    writer = simulate(SONDE, LEVEL)
    run_minutes(writer, 8, lambda minute: {"level": 1.0})
    writer.station.save_statistics()
    writer.station.commit()
    writer.restart()
    assert writer.station.sensors.limit_ms("level") == 150_000


def test_nightly_restarts_do_not_hide_a_dead_daily_logger(simulate):
    writer = simulate(SONDE, LEVEL + 'expect_every = "1d"')
    writer.send(level=28)
    for day in range(3):
        assert writer.story() == [], day
        writer.restart()
        writer.wait(86_400)
    assert writer.story() == [("silent.sonde", "firing")]


def test_a_station_that_was_off_gives_its_sources_time_to_deliver(simulate):
    polled = '[sources.well]\ntype = "command"\nrun = ["true"]\nevery = "1m"\n[channels.temp]\nsource = "well"\n'
    writer = simulate(SONDE, EACH_MINUTE, polled)
    writer.send(level=28)
    writer.poll("well", temp=9.0)
    writer.now_ms += 3 * 3_600_000
    writer.restart()
    writer.wait(20)
    writer.backlog("level", [28] * 180, 179)
    writer.wait(40)
    writer.poll("well", temp=9.0)
    writer.wait(30)
    assert writer.story() == []


def test_a_clock_a_few_minutes_behind_is_a_good_clock_also_after_a_restart(simulate):
    writer = simulate(SONDE, EACH_MINUTE)
    writer.live("level", [28] * 5, minutes_ago=6)
    writer.station.save_statistics()
    writer.station.commit()
    writer.restart()
    writer.wait(50)
    writer.live("level", [28] * 5, minutes_ago=6)
    assert writer.story() == []


@pytest.mark.parametrize(
    ("minutes_ago", "words"),
    [(lambda _: SIX_YEARS, "2190d behind"), (lambda minute: minute + 1, "is stuck"), (lambda _: -480, "in the future")],
    ids=["reset", "stuck", "ahead"],
)
def test_a_wrong_clock_is_named_and_hides_no_breach_not_even_before_it_is_known(simulate, minutes_ago, words):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28])
    for minute, level in enumerate([35, 29, 28, 28, 28, 28, 36, 36, 28]):
        if minute == 6:
            writer.restart()
        writer.live("level", [level], minutes_ago=minutes_ago(minute))
    assert writer.states("high") == ["firing", "resolved"] * 2
    (alert,) = writer.alerts("clock.sonde")
    assert words in alert["message"]
    assert {35, 36} <= {value for value, _ in writer.rows()}
    writer.live("level", [28, 37])
    assert writer.states("clock.sonde") == ["firing", "resolved"]
    assert writer.story("silent", "high")[4:] == [("high", "firing")]


def test_a_wrong_zone_is_named_and_the_readings_keep_their_own_times(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    first_ms = writer.now_ms - 8 * 3_600_000
    writer.live("level", [28] * 5 + [35], minutes_ago=480)
    assert writer.story() == [("clock.sonde", "firing"), ("high", "firing")]
    assert "8h behind" in writer.alerts()[0]["message"] and "`timezone`" in writer.alerts()[0]["message"]
    assert writer.query("SELECT min(time), count(*) FROM raw_readings") == [(first_ms, 6)]
    writer.wait(300)
    assert "silent.sonde" in writer.firing


def test_a_gateway_that_repeats_a_dead_sensor_s_last_reading_is_not_taken_for_a_live_one(simulate):
    writer = simulate(SONDE, EACH_MINUTE)
    for minute in range(10):
        writer.live("level", [28], minutes_ago=minute)
    assert writer.story() == [("clock.sonde", "firing")]
    assert len(writer.rows()) == 1 and not writer.station.sensors.is_fresh("level")


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_slow_backlog_is_no_wrong_clock(simulate, order):
    writer = simulate(SONDE, EACH_MINUTE)
    writer.send(level=28)
    for at, minute in enumerate(range(1000, 1100)[::-order]):
        writer.send(minute + at / 12, level=28)
        writer.wait(5, ticks=1)
    assert writer.story() == [("silent.sonde", "firing")]


def test_a_flat_sensor_has_an_alert_that_a_restart_neither_ends_nor_puts_off(simulate):
    writer = simulate(SONDE, LEVEL + 'checks = { flat_for = "5d" }')
    writer.backlog("level", [27.81] * 5000, 7300)
    writer.backlog("level", [27.81] * 2000, 2300)
    writer.run(roll_up(writer.station.store))
    writer.restart()
    assert writer.story("flat") == []
    writer.backlog("level", [27.81] * 300, 300)
    writer.restart()
    writer.live("level", [27.81] * 2)
    assert writer.story("flat") == [("flat.level", "firing")]
    writer.live("level", [27.82])
    assert writer.states("flat.level") == ["firing", "resolved"]


@pytest.mark.parametrize(
    ("derive", "words"),
    [
        ('kind = "table", stage = "level", points = [[30, 5], [40, 50]]', "outside what the table"),
        ('kind = "model", model = "flow", inputs = ["level"]', "the model flow is not installed"),
        ('kind = "expression", expression = "level * lab"', "no usable lab near enough"),
    ],
)
def test_a_derived_value_that_is_missing_says_why(simulate, derive, words):
    writer = simulate(SONDE, EACH_MINUTE, f"[channels.lab]\n[channels.flow]\nderive = {{ {derive} }}")
    writer.live("level", [28] * 5)
    (alert,) = writer.alerts()
    assert alert["rule"] == "failed.flow" and words in alert["message"]


def test_a_dead_input_has_the_only_alert(simulate):
    writer = simulate(
        SONDE, EACH_MINUTE, '[channels.twice]\nderive = { kind = "expression", expression = "2 * level" }'
    )
    writer.live("level", [28] + [None] * 10)
    assert writer.story() == [("failed.level", "firing")]
