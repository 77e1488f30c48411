"""What happens at any station, and must neither raise a false alarm nor hide a true one."""

import pytest

from station_agent.commands.maintenance import EndMaintenance, StartMaintenance
from station_agent.records import TIME_GUESSED, Sample
from support.station import LEVEL, SONDE

TEMP = '[channels.temp]\nsource = "sonde"\nfield = "temp"\n'
EACH_MINUTE = LEVEL + 'expect_every = "1m"\n'
HIGH = '[alerts.high]\nchannel = "level"\nabove = 30\n'
FLOW = '[channels.flow]\nderive = { kind = "table", stage = "level", points = [[20, 5], [40, 50]] }\n'


def service(writer, minutes):
    writer.run(StartMaintenance(start_ms=writer.now_ms, stop_ms=writer.now_ms + minutes * 60_000))


def upload(writer, minutes):
    """The last minutes' readings, over a link that takes a second for each."""
    until_ms = writer.now_ms
    for minute in reversed(range(minutes)):
        writer.publish("sonde", {"ts": until_ms / 1000 - 60 * minute, "level": 28})
        writer.wait(1, ticks=1)


def test_a_logger_that_uploads_slowly_once_an_hour_is_silent_only_when_it_misses_uploads(simulate):
    writer = simulate(SONDE, LEVEL)
    for _ in range(6):
        upload(writer, 59)
        writer.wait(3480, ticks=10)
    assert writer.story() == []
    writer.wait(2 * 3600)
    assert writer.story() == [("silent.sonde", "firing")]


def test_a_long_backlog_does_not_teach_the_pace_of_the_link(simulate):
    writer = simulate(SONDE, LEVEL)
    writer.live("level", [28] * 6)
    writer.wait(3600)
    upload(writer, 50)
    writer.live("level", [28] * 6)
    assert writer.states("silent.sonde") == ["firing", "resolved"]


def test_the_pace_of_a_daily_upload_is_learnt_though_the_station_restarts_each_night(simulate):
    writer = simulate(SONDE, LEVEL)
    for day in range(7):
        if day == 4:
            told = len(writer.alerts())
        writer.backlog("level", [28] * 30, 29)
        writer.wait(43_200)
        writer.station.save_statistics()
        writer.station.commit()
        writer.restart()
        writer.wait(43_200)
    assert writer.alerts()[told + 1 :] == [] and not writer.firing


def test_a_dead_probe_beside_a_slow_analyser_has_one_lasting_alert(simulate):
    writer = simulate(SONDE, EACH_MINUTE, TEMP + 'expect_every = "1h"')
    writer.send(level=28)
    for _ in range(4):
        writer.send(temp=9)
        writer.wait(3600, ticks=120)
    assert writer.story() == [("silent.sonde", "firing"), ("silent.sonde", "resolved"), ("failed.level", "firing")]
    writer.wait(2 * 3600)
    assert "silent.sonde" in writer.firing


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_probe_that_is_put_back_has_until_its_next_reading(simulate, comes_back):
    writer = simulate(SONDE, LEVEL + 'expect_every = "15m"', FLOW)
    writer.send(level=28)
    writer.wait(60)
    service(writer, 240)
    writer.send(level=0)
    writer.wait(7200, ticks=120)
    writer.run(EndMaintenance(at_ms=writer.now_ms))
    writer.wait(840, ticks=14)
    if comes_back:
        writer.send(level=28)
    writer.wait(600)
    assert writer.story() == ([] if comes_back else [("silent.sonde", "firing")])


def test_a_stage_outside_its_rating_table_is_told_though_it_is_over_within_one_upload(simulate):
    writer = simulate(SONDE, EACH_MINUTE, FLOW)
    writer.backlog("level", [28, 15, 16, 28], 3)
    assert writer.states("failed.flow") == ["firing", "resolved"]


def test_a_stage_that_wobbles_at_the_end_of_its_table_does_not_flood_the_operator(simulate):
    writer = simulate(SONDE, EACH_MINUTE, FLOW)
    writer.live("level", [19.99, 20.01] * 20)
    assert writer.states("failed.flow") == ["firing", "resolved", "firing"]


def test_a_live_reading_follows_a_queue_that_was_stamped_ahead_of_the_clock_before_a_restart(simulate):
    writer = simulate(SONDE, EACH_MINUTE)
    writer.station.take([Sample("sonde", writer.now_ms, {"level": 28.0}, status=TIME_GUESSED)] * 50)
    writer.station.commit()
    writer.restart()
    writer.now_ms -= 1000
    writer.publish("sonde", {"level": 29})
    assert writer.rows()[-1][0] == 29


SELF_CALIBRATING = EACH_MINUTE + 'status = { field = "state", maintenance = ["CAL"] }\n'


def test_a_restart_neither_lengthens_nor_shortens_an_instrument_s_own_service(simulate):
    writer = simulate(SONDE, SELF_CALIBRATING, HIGH)
    writer.wait(1)
    writer.now_ms += 30 * 86_400_000
    writer.live("level", [28] * 3)
    for _ in range(5):
        writer.live("level", [35] * 65, state="CAL")
        writer.restart()
    assert [each["severity"] for each in writer.alerts("blind.high")] == ["info"]
    writer.live("level", [35] * 65, state="CAL")
    assert [each["severity"] for each in writer.alerts("blind.high")] == ["info", "warning"]


def test_a_blind_rule_is_not_said_to_see_until_it_has_judged_a_reading(simulate):
    writer = simulate(SONDE, SELF_CALIBRATING, HIGH)
    writer.live("level", [35] * 5, state="CAL")
    writer.live("level", [None] * 2)
    writer.restart()
    writer.live("level", [None] * 2)
    assert writer.firing == {"blind.high", "failed.level"}
    writer.live("level", [28])
    assert not writer.firing
