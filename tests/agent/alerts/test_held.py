"""An analyser that repeats its last result, of which only the changes are stored."""

import pytest

from station_agent.commands.maintenance import StartMaintenance
from support.station import LEVEL, SONDE

HELD = LEVEL + 'expect_every = "1m"\nheld = true\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
TWICE = """
[channels.twice]
derive = { kind = "expression", expression = "2 * level" }
[alerts.high]
channel = "twice"
above = 60
for = "10m"
"""


@pytest.mark.parametrize("restarts", [False, True])
def test_an_analyser_that_is_stuck_is_flat(simulate, restarts):
    writer = simulate(SONDE, HELD + 'checks = { flat_for = "1h" }')
    for result in (27, 28, 29):
        writer.live("level", [result] * 50)
        if restarts:
            writer.restart()
    assert writer.story() == []
    writer.live("level", [29] * 12)
    assert writer.story() == [("flat.level", "firing")]
    writer.live("level", [28])
    if restarts:
        writer.restart()
    writer.live("level", [28] * 50)
    assert writer.states("flat.level") == ["firing", "resolved"]


def test_a_value_derived_from_a_result_stands_as_long_as_the_result(simulate):
    writer = simulate(SONDE, HELD, TWICE)
    writer.live("level", [28] + [35] * 8)
    writer.restart()
    writer.live("level", [35] * 4)
    assert writer.story() == [("high", "firing")] and writer.station.sensors.is_fresh("twice")
    assert len(writer.rows("twice")) == 2


def test_a_rule_on_a_value_derived_from_a_calibration_result_says_that_it_is_blind(simulate):
    writer = simulate(SONDE, HELD, TWICE)
    writer.live("level", [28])
    writer.run(StartMaintenance(start_ms=writer.now_ms, stop_ms=writer.now_ms + 300_000))
    writer.live("level", [35] * 20)
    assert writer.story() == [("blind.high", "firing")]
    writer.live("level", [29])
    assert not writer.firing


@pytest.mark.parametrize(("present", "late", "states"), [(28, 35, ["firing", "resolved"]), (35, 28, ["firing"])])
def test_a_late_result_does_not_displace_the_one_that_is_being_repeated(simulate, present, late, states):
    writer = simulate(SONDE, HELD, HIGH)
    writer.live("level", [present] * 30)
    writer.send(20.5, level=late)
    writer.wait(0)
    assert writer.states("high") == states
    assert writer.rows()[-1][0] == present
    writer.restart()
    writer.live("level", [present] * 2)
    assert writer.states("high") == states and len(writer.rows()) == 3
