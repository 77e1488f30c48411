from station_agent.times import HOUR_MS, MINUTE_MS, monotonic_ms
from support.station import LEVEL, SONDE

T0 = 1_767_225_600_000
TEMP = '[channels.temp]\nsource = "sonde"\nfield = "temp"\n'


def run_minutes(writer, minutes, send=lambda minute: {}):
    """The minutes at which each alert changed."""
    station, start_ms, changes = writer.station, monotonic_ms(), []
    for minute in range(minutes):
        if values := send(minute):
            writer.take(T0 + minute * MINUTE_MS, **values)
        before = len(writer.alerts())
        station.sensors.tick(station.store.db, start_ms + minute * MINUTE_MS)
        station.commit()
        changes += [(minute, alert["rule"], alert["state"]) for alert in writer.alerts()[before:]]
    return changes


def test_the_pace_is_learnt_and_silence_is_one_alert_for_the_whole_source(make_writer):
    def send(minute):
        return {"level": 1.0, "temp": 2.0} if minute % 10 == 0 and not 60 < minute < 200 else {}

    changes = run_minutes(make_writer(SONDE, LEVEL, TEMP), 210, send)
    assert changes == [(86, "silent.sonde", "firing"), (200, "silent.sonde", "resolved")]


def test_a_field_that_disappears_is_a_failed_sensor(make_writer):
    def send(minute):
        return {"level": 1.0} | ({"temp": 2.0} if minute < 10 else {})

    assert run_minutes(make_writer(SONDE, LEVEL, TEMP), 20, send) == [(12, "failed.temp", "firing")]


def test_a_slow_analyser_beside_a_fast_probe_raises_nothing(make_writer):
    def send(minute):
        return {"level": 1.0} | ({"temp": 2.0} if minute % 240 == 0 else {})

    assert run_minutes(make_writer(SONDE, LEVEL, TEMP + 'expect_every = "4h"'), 500, send) == []


def test_a_source_never_heard_from_is_reported_after_an_hour(make_writer):
    assert run_minutes(make_writer(SONDE, LEVEL), 70)[0][1:] == ("silent.sonde", "firing")


def test_the_learnt_pace_survives_a_restart(make_writer):
    writer = make_writer(SONDE, LEVEL + 'label = "slow"')
    run_minutes(writer, 8, lambda minute: {"level": 1.0})
    writer.station.save_statistics()
    writer.station.commit()
    writer.restart()
    assert writer.station.sensors.limit_ms("level") == 2.5 * MINUTE_MS < HOUR_MS
