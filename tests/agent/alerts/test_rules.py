"""Rules on channels, through the writer, so that state goes to SQLite and back."""

from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.alerts.conditions import Limit, Rate, Subject
from station_agent.alerts.rules import Rule
from station_agent.alerts.state import AlertState
from station_agent.alerts.trigger import Trigger
from station_agent.alerts.watch import Watch
from station_agent.errors import InputError
from station_agent.store.store import Store
from station_agent.store.verdicts import StoredLedger
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, Duration
from support.station import LEVEL, SONDE

T0 = 1_767_225_600_000


def rule(keys):
    return '[alerts.r]\nchannel = "level"\n' + keys.replace("; ", "\n")


def feed(writer, values, first=0, step_ms=MINUTE_MS):
    for number, value in enumerate(values, first):
        writer.take(T0 + number * step_ms, level=value)


def test_a_value_that_dithers_at_the_limit_fires_once_and_clears_once(make_writer):
    writer = make_writer(SONDE, LEVEL, rule("above = 70; clear = 69"))
    feed(writer, [69.9, 70.1] * 100 + [68.0])
    assert writer.states("r") == ["firing", "resolved"]


def test_the_hold_time_runs_on_reading_time_and_over_a_restart(make_writer):
    writer = make_writer(SONDE, LEVEL, rule('above = 70; for = "10m"'))
    feed(writer, [71.0] * 10 + [69.0] + [71.0] * 6)
    writer.restart()
    feed(writer, [71.0] * 4, first=17)
    assert writer.states("r") == []
    feed(writer, [71.0], first=21)
    assert writer.alerts("r")[0]["time"] == "2026-01-01T08:21:00+08:00"


def test_a_gap_restarts_the_hold_time(make_writer):
    writer = make_writer(SONDE, LEVEL, rule('above = 70; for = "10m"'))
    feed(writer, [71.0] * 6)
    feed(writer, [71.0] * 10, first=60)
    assert writer.states("r") == []
    feed(writer, [71.0], first=70)
    assert writer.states("r") == ["firing"]


def test_samples_counts_readings_in_a_row_and_not_redeliveries(make_writer):
    writer = make_writer(SONDE, LEVEL, rule("below = 5; samples = 2"))
    feed(writer, [4.0, 6.0, 4.0])
    feed(writer, [4.0], first=2)
    assert writer.states("r") == []
    feed(writer, [4.0], first=3)
    assert writer.states("r") == ["firing"]


def test_failed_and_missing_readings_neither_fire_nor_clear(make_writer):
    writer = make_writer(SONDE, LEVEL, rule("below = 5"))
    feed(writer, [6.0, -9999.0, None])
    assert writer.states("r") == []
    feed(writer, [4.0, None, 9999.0], first=3)
    assert writer.states("r") == ["firing"]
    assert "sensor fault, not bad water" in writer.alerts("failed.level")[0]["message"]


def test_a_sensor_that_keeps_failing_does_not_flood_the_operator(make_writer):
    writer = make_writer(SONDE, LEVEL)
    feed(writer, [6.0, None] * 50 + [6.0] * 10)
    assert writer.states("failed.level") == ["firing", "resolved", "firing", "resolved"]


def test_a_late_reading_that_is_clear_or_failed_changes_no_alert(make_writer):
    writer = make_writer(SONDE, LEVEL, rule("below = 5"))
    feed(writer, [4.0], first=10)
    writer.restart()
    feed(writer, [6.0, None])
    assert len(writer.rows()) == 3
    assert [(alert["rule"], alert["state"]) for alert in writer.alerts()] == [("r", "firing")]


def test_a_rate_rule_sees_its_window_over_a_restart_and_words_a_depth_rightly(make_writer):
    writer = make_writer(
        SONDE, LEVEL + 'measures = "depth"', rule('rises = 0.5; within = "1h"; advice = "Stop pump 2."')
    )
    feed(writer, [10 + 0.01 * minute for minute in range(45)])
    writer.restart()
    feed(writer, [10.51] * 30, first=45)
    firing, resolved = writer.alerts("r")
    assert firing["message"] == (
        "level has risen by 0.51 m within 1h; the limit is 0.5 m. "
        "This is a depth, so the water is falling. Stop pump 2."
    )
    assert resolved["time"] == "2026-01-01T09:01:00+08:00"


def test_readings_further_apart_than_the_window_count_in_proportion(make_writer):
    writer = make_writer(SONDE, LEVEL, rule('falls = 0.5; within = "1h"'))
    feed(writer, [20.0, 19.0, 16.0], step_ms=4 * HOUR_MS)
    assert [alert["value"] for alert in writer.alerts("r")] == [0.75]


def test_a_band_names_the_side_that_was_crossed_in_the_station_s_language(make_writer):
    writer = make_writer(SONDE, LEVEL + 'label = "水位{0}"', rule("below = 6; above = 9"), station='language = "zh"')
    feed(writer, [9.0, 9.5, 6.0, 5.0])
    assert [alert["message"] for alert in writer.alerts("r")[::2]] == [
        "水位{0} 为 9.5 m，高于限值 9 m。",
        "水位{0} 为 5 m，低于限值 6 m。",
    ]


def test_a_rule_s_name_stays_one_topic_level(make_writer):
    writer = make_writer(SONDE, LEVEL, '[alerts."a/+#"]\nchannel = "level"\nbelow = 5')
    feed(writer, [4.0])
    assert writer.query("SELECT topic FROM outbox") == [("alerts/a%2F%2B%23",)]


def test_reminders_come_until_the_alert_is_acknowledged():
    now = [T0]
    state = AlertState("s1", UTC, "en", {}, [], lambda: now[0])
    state.fire("r", "It is low.")
    for _ in range(50):
        now[0] += HOUR_MS
        for name in state.due_reminders():
            state.remind(name)
    assert [alert.message for alert, *_ in state.outgoing[1:]] == [
        "It is low.\nStill open after 24h.",
        "It is low.\nStill open after 2d.",
    ]
    with pytest.raises(InputError, match="episode"):
        state.acknowledge("r", "an-earlier-episode")
    state.acknowledge("r")
    now[0] += 9 * DAY_MS
    assert state.due_reminders() == []
    assert len({alert.episode for alert, *_ in state.outgoing}) == 1
    assert len({alert.id for alert, *_ in state.outgoing}) == 4


def watch_on(rule, state):
    condition = (Rate if rule.change else Limit)(rule, Subject("x", "m", False, "en"))
    return Watch("r", "x", condition, Trigger("r", rule, {}, lambda: DAY_MS), state, StoredLedger(Store(None)))


def test_a_reminder_tells_of_the_newest_breach():
    rule, now = Rule(channel="x", below=10, advice="Stop the pump."), [T0]
    state = AlertState("s1", UTC, "en", {"r": rule}, [], lambda: now[0])
    watch = watch_on(rule, state)
    for value in (9, 8, 7):
        watch.see(now[0], value, 1)
        now[0] += DAY_MS
    state.remind("r")
    (fired, *_), (reminder, *_) = state.outgoing
    assert reminder.message == "x is 7 m, below the limit of 10 m. Stop the pump.\nStill open after 3d."
    assert (fired.value, reminder.value, reminder.time, reminder.episode) == (9, 7, fired.time, fired.episode)


def states_after_each(rule, values):
    state = AlertState("s1", UTC, "en", {"r": rule}, [], lambda: T0)
    watch = watch_on(rule, state)
    for minute, value in enumerate(values):
        watch.see(minute * MINUTE_MS, value, 1)
        yield "r" in state.firing


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(0, 4), st.integers(1, 4), st.integers(3, 6))
def test_the_limit_machine_agrees_with_its_definition(values, hold, samples, clear):
    limit = Rule(channel="x", above=6, clear=clear, hold=Duration(hold * MINUTE_MS), samples=samples)
    needed, firing = max(hold + 1, samples), False
    for end, state in enumerate(states_after_each(limit, values), 1):
        firing = values[end - 1] > clear if firing else end >= needed and min(values[end - needed : end]) > 6
        assert state == firing


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(1, 6))
def test_the_rate_machine_agrees_with_its_definition(values, window):
    rate = Rule(channel="x", rises=3, within=Duration(window * MINUTE_MS))
    for at, state in enumerate(states_after_each(rate, values)):
        assert state == (values[at] - min(values[max(0, at - window) : at + 1]) > 3)


def test_a_non_detect_is_kept_as_one_and_counts_only_where_it_settles_the_rule(make_writer):
    writer = make_writer(SONDE, LEVEL, rule("above = 1"))
    feed(writer, ["<5", ">0.5", ">50", "<5", "＜0.01", 2.0, "未检出", "offline"])
    assert [alert["message"] for alert in writer.alerts()] == [
        "level is >50 m, above the limit of 1 m.",
        "level is back to <0.01 m.",
        "level is 2 m, above the limit of 1 m.",
        "level is back to ND.",
    ]
    stored = writer.query("SELECT value, status & 48 FROM raw_readings")
    assert stored == [(5, 16), (0.5, 32), (50, 32), (5, 16), (0.01, 16), (2, 0), (None, 48)]


@pytest.mark.parametrize(
    ("value", "limit", "shown"),
    [
        (27.470112, 27.6, "27.47"),
        (27.599999, 27.6, "27.599999"),
        (1234.56789, 1300, "1234.568"),
        (0.000123456, 1, "0.0001235"),
    ],
)
def test_a_value_is_rounded_but_never_onto_its_limit(make_writer, value, limit, shown):
    writer = make_writer(SONDE, LEVEL.replace("500", "5000"), rule(f"below = {limit}"))
    feed(writer, [value])
    assert writer.alerts("r")[0]["message"] == f"level is {shown} m, below the limit of {limit} m."


def test_a_length_of_time_is_in_the_station_s_language(make_writer):
    writer = make_writer(SONDE, LEVEL, rule('rises = 1; within = "30m"'), station='language = "zh"')
    feed(writer, [1.0, 3.0])
    assert writer.alerts("r")[0]["message"] == "level 在 30 分钟内上升 2 m，限值为 1 m。"
