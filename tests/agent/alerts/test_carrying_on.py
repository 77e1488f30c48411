"""A restart, a reload or a disk outage changes no verdict, and a rule that cannot see says so."""

import pytest

from station_agent.commands.alerts import Acknowledge
from station_agent.commands.corrections import Correct
from station_agent.commands.maintenance import StartMaintenance
from station_agent.records import TIME_GUESSED, Sample
from support.station import LEVEL, SONDE

EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
DRAWDOWN = '[alerts.drawdown]\nchannel = "level"\nfalls = 0.5\nwithin = "14d"\n'
MINUTES = 14 * 1440
MISHAPS = {
    "restart": lambda writer: writer.restart(),
    "reload": lambda writer: writer.reload(),
    "disk outage": lambda writer: writer.lose_disk(),
    "start without the disk": lambda writer: (writer.restart(), writer.lose_disk()),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_long_rate_window_is_not_cut_short(simulate, mishap):
    writer = simulate(SONDE, EACH_MINUTE, DRAWDOWN)
    writer.backlog("level", [30 - 0.8 * minute / MINUTES for minute in range(MINUTES)], MINUTES)
    MISHAPS[mishap](writer)
    writer.live("level", [29.2, 29.19])
    assert "drawdown" in writer.firing
    if writer.memory:
        writer.regain_disk()
    writer.live("level", [29.18, 30])
    assert writer.states("drawdown") == ["firing", "resolved"]
    assert writer.alerts("drawdown")[1]["value"] == 0


def test_a_breach_that_comes_while_the_window_is_being_loaded_is_told(simulate):
    writer = simulate(SONDE, EACH_MINUTE, DRAWDOWN)
    writer.backlog("level", [30 - 0.4 * minute / MINUTES for minute in range(MINUTES)], MINUTES)
    writer.restart()
    assert writer.station.rules.review.busy
    writer.send(level=29.4)
    writer.restart()
    writer.wait(3)
    assert writer.story() == [("drawdown", "firing")]


def test_a_correction_is_no_change_of_level(simulate):
    writer = simulate(SONDE, EACH_MINUTE, DRAWDOWN)
    writer.live("level", [30] * 3)
    writer.run(Correct(channel="level", start_ms=0, offset=-2))
    writer.live("level", [30] * 3)
    assert writer.story() == []


def queued(writer, levels):
    writer.station.take([Sample("sonde", writer.now_ms, {"level": level}, status=TIME_GUESSED) for level in levels])
    writer.station.commit()


def test_no_rate_is_taken_from_guessed_stamps(simulate):
    writer = simulate(SONDE, EACH_MINUTE, '[alerts.surge]\nchannel = "level"\nrises = 0.3\nwithin = "1h"')
    writer.send(level=10)
    writer.now_ms += 86_400_000
    queued(writer, [10 + minute * 0.0005 for minute in range(1440)])
    writer.now_ms += 60_000
    writer.live("level", [10.72, 10.721])
    assert writer.story() == []


@pytest.mark.parametrize(("breaching", "states"), [(8, []), (12, ["firing", "resolved"])])
def test_a_hold_time_counts_each_guessed_stamp_as_one_usual_interval(simulate, breaching, states):
    writer = simulate(SONDE, EACH_MINUTE, HIGH + 'for = "10m"')
    writer.live("level", [35])
    writer.now_ms += 3_600_000
    queued(writer, [35.0] * breaching + [28.0] * 40)
    assert writer.states("high") == states


def test_a_changed_rule_starts_a_new_episode_at_once_and_new_advice_does_not(simulate):
    writer = simulate(SONDE, EACH_MINUTE, HIGH)
    writer.live("level", [35])
    writer.run(Acknowledge(rule="high"))
    writer.edit("above = 30", 'advice = "Call."\nabove = 30')
    assert len(writer.alerts()) == 2
    writer.edit("above = 30", "above = 32")
    first, _, ended, second = writer.alerts()
    assert (ended["state"], ended["episode"]) == ("resolved", first["episode"])
    assert (second["state"], second["threshold"], second["acknowledged"], second["late"]) == (
        "firing",
        32,
        False,
        False,
    )
    assert second["episode"] != first["episode"]
    writer.edit("above = 32", "above = 40")
    assert not writer.firing


@pytest.mark.parametrize("mishap", ["restart", "reload"])
def test_a_calibration_result_that_is_held_after_maintenance_is_not_the_water_s(simulate, mishap):
    writer = simulate(SONDE, EACH_MINUTE + "held = true", HIGH)
    writer.live("level", [28])
    writer.run(StartMaintenance(start_ms=writer.now_ms, stop_ms=writer.now_ms + 300_000))
    writer.live("level", [35] * 10)
    MISHAPS[mishap](writer)
    writer.live("level", [35] * 3)
    assert [(each["rule"], each["severity"]) for each in writer.alerts()] == [("blind.high", "info")]
    for _ in range(370):
        writer.send(level=35)
        writer.wait(60, ticks=1)
    writer.live("level", [36])
    assert [(each["rule"], each["state"], each["severity"]) for each in writer.alerts()[1:]] == [
        ("blind.high", "firing", "warning"),
        ("high", "firing", "warning"),
        ("blind.high", "resolved", "warning"),
    ]


def test_a_rule_on_a_channel_that_nothing_feeds_says_so(simulate):
    writer = simulate('[channels.level]\nunit = "m"\n', HIGH)
    writer.wait(3700)
    (alert,) = writer.alerts()
    assert alert["rule"] == "blind.high" and "has no source" in alert["message"]
    writer.edit(HIGH, "")
    assert not writer.firing


@pytest.mark.parametrize(("checks", "flag"), [("", 3), ('checks = { spike = "off" }', 1)], ids=["kept", "changed"])
def test_the_checks_carry_on_through_a_reload_unless_they_were_changed(simulate, checks, flag):
    writer = simulate(SONDE, LEVEL + "# checks\n")
    writer.live("level", [28, 28.01] * 15 + [35])
    writer.edit("# checks", checks)
    writer.live("level", [28])
    assert writer.rows()[-2] == (35, flag)
