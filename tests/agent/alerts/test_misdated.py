"""Readings that a wrong clock has dated, and that came before that could be known."""

import pytest

from station_agent.writer import review
from support.station import LEVEL, SONDE

EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
TWO_DAYS, SIX_YEARS = 2 * 1440, 6 * 365 * 1440


@pytest.mark.parametrize("killed", [False, True])
def test_a_spill_is_told_though_a_clock_that_was_set_back_dates_it_beside_an_earlier_one(simulate, killed):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [35, 28])
    writer.live("level", [35, 35], minutes_ago=TWO_DAYS)
    if killed:
        writer.restart()
    writer.live("level", [28, 28, 28, 28], minutes_ago=TWO_DAYS)
    assert writer.states("high") == ["firing", "resolved"] * 2


def test_one_that_was_told_as_late_is_not_told_again_when_the_clock_proves_wrong(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28])
    writer.live("level", [35, 28, 28, 28], minutes_ago=TWO_DAYS)
    assert writer.states("high") == ["firing", "resolved"] and "clock.sonde" in writer.firing


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("minutes_ago", [SIX_YEARS, 1], ids=["reset", "stuck"])
def test_a_single_reading_from_a_clock_that_comes_right_by_itself_is_judged(simulate, minutes_ago, killed):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28])
    writer.live("level", [35], minutes_ago=minutes_ago)
    if killed:
        writer.restart()
    writer.live("level", [29, 29])
    assert [(each["state"], each["value"]) for each in writer.alerts()] == [("firing", 35), ("resolved", 29)]


def test_a_breach_that_began_under_a_wrong_clock_is_not_told_again_with_a_later_backlog(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28])
    writer.live("level", [28, 28, 28, 28, 35], minutes_ago=SIX_YEARS)
    writer.live("level", [35, 28, 28])
    writer.backlog("level", [28], 1.5)
    assert writer.states("high") == ["firing", "resolved"]


def test_a_clock_that_was_put_right_is_not_blamed_again_after_a_power_cut(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [28])
    writer.live("level", [28] * 5, minutes_ago=SIX_YEARS)
    writer.station.save_statistics()  # as each hour
    writer.live("level", [28, 28])
    writer.restart()
    writer.wait(10)
    assert writer.story() == [("clock.sonde", "firing"), ("clock.sonde", "resolved")]


@pytest.mark.parametrize("old", [[35], [28, 35]], ids=["beside the present reading", "the end of a burst"])
def test_true_old_news_is_not_taken_for_such_a_reading(simulate, old):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.send(level=28)
    writer.wait(60 * (len(old) - 1))
    writer.backlog("level", old, 8 * 1440)
    writer.wait(60)
    writer.live("level", [28, 28])
    assert writer.alerts() == []


@pytest.mark.parametrize("minutes_ago", [SIX_YEARS, TWO_DAYS, 10], ids=["reset", "set back", "over its own readings"])
def test_a_counter_loses_no_rain_to_a_wrong_clock(simulate, minutes_ago):
    rain = '[channels.rain]\nunit = "mm"\nderive = { kind = "counter", counter = "level", per_count = 1 }'
    writer = simulate(SONDE, EACH_MINUTE, rain)
    writer.live("level", range(20))
    writer.live("level", range(20, 28), minutes_ago=minutes_ago)
    writer.live("level", range(28, 31))
    assert sum(value for value, _ in writer.rows("rain")) == 30


def rate_rule(move="rises", within="3m"):
    return f'[alerts.surge]\nchannel = "level"\n{move} = 1.5\nwithin = "{within}"\n'


@pytest.mark.parametrize(("move", "far", "beyond"), [("rises", 27, 29), ("falls", 29, 27)])
@pytest.mark.parametrize(
    ("mishap", "then_ago"), [("restart", SIX_YEARS), ("restart", 0), ("outage and restart", SIX_YEARS), ("backlog", 0)]
)
def test_a_move_from_a_reading_that_a_reset_clock_dated_elsewhere_is_told(
    simulate, mishap, then_ago, move, far, beyond
):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule(move))
    writer.live("level", [28, 28])
    if mishap == "outage and restart":
        writer.lose_disk()
    writer.live("level", [28, 28, 28, 28, far], minutes_ago=SIX_YEARS)
    writer.live("level", [28], minutes_ago=then_ago)
    if mishap == "outage and restart":
        writer.regain_disk()
    if mishap == "backlog":
        writer.backlog("level", [28], 1.5)
    else:
        writer.restart()
    writer.live("level", [beyond], minutes_ago=then_ago)
    assert [(each["state"], each["value"]) for each in writer.alerts("surge")] == [("firing", 2)]


def test_a_long_window_keeps_its_lowest_reading_among_more_than_are_remembered(simulate):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule(within="1d"))
    writer.live("level", [28])
    writer.live("level", [28] * 20 + [27] + [28] * 220, minutes_ago=SIX_YEARS)
    writer.restart()
    writer.live("level", [29], minutes_ago=SIX_YEARS)
    assert [(each["state"], each["value"]) for each in writer.alerts("surge")] == [("firing", 2)]


def test_no_rise_is_measured_from_such_a_reading_once_the_window_has_passed(simulate):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule())
    writer.live("level", [28])
    writer.live("level", [28, 28, 28, 27, 28, 28, 28], minutes_ago=SIX_YEARS)
    writer.restart()
    writer.live("level", [29], minutes_ago=SIX_YEARS)
    assert writer.alerts("surge") == []


# Half an hour behind, the clock passes the channel's newest reading with its 31st.
TURNS = pytest.mark.parametrize(
    ("minutes", "then_ago"), [(30, 30), (35, 0)], ids=["passes its readings", "is put right"]
)


@TURNS
@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(("last", "told"), [([28.1], [1.9]), ([28.1, 29, 29, 29], [])], ids=["sudden", "slow"])
def test_a_rise_is_measured_across_the_turns_of_a_clock_in_the_wrong_zone(
    simulate, minutes, then_ago, killed, last, told
):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule())
    writer.live("level", [29] * 31)
    writer.live("level", [29] * (minutes - len(last)) + last, minutes_ago=30)
    if killed:
        writer.station.save_statistics()
        writer.station.commit()
        writer.restart()
    writer.live("level", [30], minutes_ago=then_ago)
    assert [each["value"] for each in writer.alerts("surge")] == told


@TURNS
def test_a_hold_runs_on_across_them(simulate, minutes, then_ago):
    writer = simulate(SONDE, EACH_MINUTE, HIGH + 'for = "3m"')
    writer.live("level", [28] * 31)
    writer.live("level", [28] * (minutes - 3) + [35] * 3, minutes_ago=30)
    writer.live("level", [35, 35, 28], minutes_ago=then_ago)
    assert writer.states("high") == ["firing", "resolved"]


def test_the_window_of_a_clock_that_was_put_right_outlasts_a_restart(simulate):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule())
    writer.live("level", [29] * 31)
    writer.live("level", [29] * 34 + [28], minutes_ago=30)
    writer.live("level", [29])
    writer.restart()
    writer.live("level", [30])
    assert [each["value"] for each in writer.alerts("surge")] == [2]


def test_readings_that_were_only_delayed_keep_their_own_times_when_they_catch_up(simulate):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule())
    writer.live("level", [20 + 0.4 * minute for minute in range(10)], minutes_ago=30)
    assert "clock.sonde" in writer.firing
    writer.backlog("level", [24 + 0.4 * minute for minute in range(31)], 30)
    assert writer.alerts("surge") == []


def test_a_misdated_reading_that_is_judged_just_after_a_start_meets_a_whole_window(simulate, monkeypatch):
    writer = simulate(SONDE, EACH_MINUTE, rate_rule(within="1h"))
    writer.live("level", [28] * 60)
    writer.live("level", [30], minutes_ago=SIX_YEARS)
    monkeypatch.setattr(review, "SLICE_ROWS", 10)
    writer.restart()
    writer.live("level", [28])
    assert writer.states("surge") == ["firing", "resolved"]


@pytest.mark.parametrize("minutes_ago", [SIX_YEARS, TWO_DAYS], ids=["reset", "set back"])
@pytest.mark.parametrize("mishaps", [["restart"], ["reload"], ["lose_disk", "regain_disk"]], ids=" and ".join)
def test_a_hold_under_a_wrong_clock_outlasts_a_mishap(simulate, minutes_ago, mishaps):
    writer = simulate(SONDE, EACH_MINUTE, HIGH + 'for = "3m"')
    writer.live("level", [28])
    writer.live("level", [28] * 6 + [35] * 2, minutes_ago=minutes_ago)
    for mishap in mishaps:
        getattr(writer, mishap)()
    writer.live("level", [35, 35, 28], minutes_ago=minutes_ago)
    assert writer.states("high") == ["firing", "resolved"]


def test_a_stuck_clock_s_sensor_that_comes_back_to_its_first_value_after_a_restart_is_judged(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    for minute, value in enumerate([35, 28, 28, 28, 28, 28, 35]):
        if minute == 6:
            writer.restart()
        writer.live("level", [value], minutes_ago=minute)
    assert writer.states("high") == ["firing", "resolved", "firing"]
