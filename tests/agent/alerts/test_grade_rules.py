"""A grade, and its rule, follow the readings."""

import pytest

from station_agent.commands.alerts import Acknowledge
from support.station import SONDE

RIVER = """
[channels]
nh3n = { source = "sonde", field = "nh3n", unit = "mg/L", expect_every = "1m" }
tp = { source = "sonde", field = "tp", unit = "mg/L", expect_every = "1m" }
ph = { source = "sonde", field = "ph", unit = "pH", expect_every = "1m" }
[grading.q]
standard = "gb3838"
water_body = "river"
[alerts.bad]
grade = "q"
worse_than = "III"
"""


@pytest.fixture
def writer(simulate):
    writer = simulate(SONDE, RIVER)
    writer.live("nh3n", [0.1], tp=0.01, ph=7)
    return writer


def said(writer):
    return [(each["state"], each["value"], each["acknowledged"]) for each in writer.alerts("bad")]


def test_a_spill_between_two_routine_grades_is_told_and_graded_at_once(writer):
    writer.send(nh3n=1.2, tp=0.35, ph=7)
    assert writer.retained("grades/q")["label"] == "V"
    writer.wait(60)
    writer.send(nh3n=0.1, tp=0.01, ph=7)
    assert writer.retained("grades/q")["label"] == "I"
    assert said(writer) == [("firing", 5, False), ("resolved", 1, False)]
    assert (
        writer.alerts()[0]["message"]
        == "Water quality is class V, and should be class III or better. Decided by tp 0.35 mg/L as P."
    )


def test_the_grade_says_at_once_that_its_sensors_have_died(writer):
    assert writer.retained("grades/q")["complete"]
    writer.wait(120)
    grade = writer.retained("grades/q")
    assert (grade["complete"], grade["missing"]) == (False, ["ph", "nh3n", "tp"])
    assert grade["summary"].startswith("Class I or worse")


def test_a_dead_probe_does_not_keep_the_alert_open_for_another_indicator(writer):
    writer.live("nh3n", [1.3, 0.1, 25], tp=0.01, ph=None)
    assert said(writer) == [("firing", 4, False), ("resolved", 1, False), ("firing", 6, False)]
    assert "failed.ph" in writer.firing
    assert writer.alerts("bad")[-1]["message"].startswith("Water quality is worse than class V, and should be")


def test_only_a_class_that_can_be_worse_is_said_to_be_so(writer):
    writer.live("nh3n", [0.1, 1.3], tp=0.01, ph=None)
    assert writer.alerts("bad")[-1]["message"].startswith("Water quality is class IV or worse (no fresh ph)")


def test_a_reminder_gives_the_newest_reading_of_a_backlog(writer):
    writer.live("nh3n", [1.1], tp=0.01, ph=7)
    writer.now_ms += 300_000
    writer.backlog("nh3n", [1.2, 1.3, 1.25, 1.4], 3)
    writer.station.alerts.remind("bad")
    writer.station.commit()
    assert [(each["reminder"], each["value"]) for each in writer.alerts("bad")] == [(0, 4), (1, 4)]
    assert "Decided by nh3n 1.4 mg/L" in writer.alerts("bad")[-1]["message"]


def test_worse_is_news_once(writer):
    writer.live("nh3n", [1.3], tp=0.01, ph=7)
    writer.run(Acknowledge(rule="bad"))
    writer.restart()
    writer.live("nh3n", [1.4, 1.8, 1.3, 1.9], tp=0.01, ph=7)
    assert said(writer) == [("firing", 4, False), ("firing", 4, True), ("firing", 5, False)]
    assert len({each["episode"] for each in writer.alerts("bad")}) == 1


def test_a_new_spill_is_news_while_a_dead_probe_holds_an_acknowledged_alert_open(writer):
    writer.live("ph", [3, None], nh3n=0.1, tp=0.01)
    writer.run(Acknowledge(rule="bad"))
    writer.live("nh3n", [0.1, 1.3], tp=0.01)
    assert [acknowledged for _, _, acknowledged in said(writer)] == [False, True, False]


def test_zero_drift_grades_as_zero_and_far_under_zero_is_a_failed_sensor(writer):
    writer.live("nh3n", [3, -0.01], tp=0.01, ph=7)
    assert writer.retained("grades/q")["indicators"]["nh3n"]["value"] == 0 and not writer.firing
    writer.live("nh3n", [-5], tp=0.01, ph=7)
    assert writer.firing == {"failed.nh3n"} and [flag for _, flag in writer.rows("nh3n")] == [1, 1, 1, 4]


def test_a_range_limit_does_not_meet_the_class_and_the_rule_says_that_it_cannot_see(writer):
    writer.live("tp", [">0.15"] * 4, nh3n=0.1, ph=7)
    assert writer.retained("grades/q")["summary"].startswith("Class III or worse")
    writer.restart()
    writer.live("tp", [">0.15", 0.1], nh3n=0.1, ph=7)
    assert writer.story() == [("blind.bad", "firing"), ("blind.bad", "resolved")]


def test_a_restart_raises_nothing_from_a_reading_that_the_backlog_replaces(simulate):
    writer = simulate(SONDE, RIVER + 'for = "10m"')
    writer.live("nh3n", [1.3], tp=0.01, ph=7)
    writer.now_ms += 3_600_000
    writer.restart()
    writer.wait(5)
    writer.send(ph=7)
    writer.backlog("nh3n", [0.1] * 60, 59)
    writer.wait(60)
    assert said(writer) == []


def test_a_late_spill_in_two_indicators_is_one_episode(writer):
    for minute, (nh3n, tp) in enumerate([(0.1, 0.01), (3, 0.01), (3, 1), (0.1, 1), (0.1, 0.01)]):
        writer.send(60 - minute, nh3n=nh3n, tp=tp)
    writer.wait(0, ticks=2)
    assert [(each["state"], each["late"]) for each in writer.alerts()] == [("firing", True), ("resolved", True)]


def test_an_open_alert_of_the_first_release_resolves_when_the_water_is_back(writer):
    writer.live("nh3n", [1.3], tp=0.01, ph=7)
    writer.station.store.write("DELETE FROM state WHERE key GLOB 'alerts*'")
    writer.station.store.commit()
    writer.restart()
    writer.live("nh3n", [1.3, 0.1], tp=0.01, ph=None)
    assert said(writer) == [("firing", 4, False), ("resolved", 1, False)]


def test_an_alert_that_was_acknowledged_under_the_first_release_stays_so_until_it_worsens(writer):
    writer.live("nh3n", [1.2], tp=0.01, ph=7)
    writer.run(Acknowledge(rule="bad"))
    writer.station.store.write("DELETE FROM state WHERE key GLOB 'alerts*'")
    writer.station.store.commit()
    writer.restart()
    writer.live("nh3n", [1.2, 1.3, 1.8], tp=0.01, ph=7)
    assert said(writer) == [("firing", 4, False), ("firing", 4, True), ("firing", 5, False)]
