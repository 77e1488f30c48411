import pytest

from station_agent.records import MAINTENANCE, TIME_UNVERIFIED, Sample
from station_agent.store.rollups import roll_up
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, now_ms
from support.station import LEVEL, LOW_LEVEL, SONDE

T0 = 1_767_225_600_000
ANALYSER = """
[channels.nh3n]
source = "sonde"
field = "nh3n"
unit = "mg/L"
held = true
status = { field = "state", maintenance = ["M", 2], fault_bits = 8 }
[alerts.high]
channel = "nh3n"
above = 1
"""


def analyse(writer, minute, value, state=0.0):
    writer.take(T0 + minute * MINUTE_MS, **{"nh3n": value, "nh3n\nstatus": state})


def test_the_same_time_again_is_a_duplicate_or_a_kept_conflict(make_writer):
    writer = make_writer(SONDE, LEVEL)
    writer.station.take([Sample("sonde", T0, {"level": value}, True) for value in (28.0, 28.0, 28.5, 28.5)])
    writer.station.commit()
    assert writer.rows() == [(28.0, 1)]
    assert writer.query("SELECT value FROM conflicts") == [(28.5,)]
    assert (writer.station.counters["duplicates"], writer.station.counters["conflicts"]) == (2, 1)


def test_station_stamps_that_collide_take_the_next_milliseconds_in_order(make_writer):
    writer = make_writer(SONDE, LEVEL)
    writer.station.take([Sample("sonde", T0, {"level": float(value)}) for value in range(5)])
    writer.take(T0 + 2, level=5.0, device_time=False)
    writer.restart()
    writer.take(T0, level=6.0, device_time=False)
    assert writer.query("SELECT time - ?, value FROM raw_readings", T0) == [(number, number) for number in range(7)]


@pytest.mark.parametrize("verified", [True, False])
def test_only_station_stamps_from_an_unverified_clock_are_marked(make_writer, verified):
    writer = make_writer(SONDE, LEVEL)
    writer.station.clock.verified = verified
    writer.take(T0, level=1.0)
    writer.take(T0 + 1, level=1.0, device_time=False)
    assert writer.query(f"SELECT status & {TIME_UNVERIFIED} > 0 FROM raw_readings") == [(0,), (not verified,)]


def test_a_reading_from_the_future_does_not_deafen_the_rules(make_writer):
    writer = make_writer(SONDE, LEVEL, LOW_LEVEL)
    writer.take(now_ms() + DAY_MS, level=28.0)
    writer.take(now_ms(), level=27.0)
    assert writer.states("low_level") == ["firing"]


def test_sentinels_are_compared_before_scaling_and_scaling_adds_no_noise(make_writer):
    writer = make_writer(SONDE, LEVEL.replace("[0, 500]", "[-9, 9]") + "scale = 0.1\nmissing = [-32768]")
    for minute, raw in enumerate([3.0, -32768.0, -32.0, 0.0, 91.0]):
        writer.take(T0 + minute * MINUTE_MS, level=raw)
    assert writer.rows() == [(0.3, 1), (None, 9), (-3.2, 1), (0.0, 1), (9.1, 4)]


def test_a_spike_alerts_at_once_and_is_flagged_when_the_next_reading_shows_it(make_writer):
    writer = make_writer(SONDE, LEVEL + "checks = { spike = 0.5 }", LOW_LEVEL)
    for minute, level in enumerate([28.0, 28.0, 20.0]):
        writer.take(T0 + minute * MINUTE_MS, level=level)
    assert writer.states("low_level") == ["firing"]
    writer.restart()
    writer.take(T0 + 3 * MINUTE_MS, level=28.0)
    assert writer.rows() == [(28.0, 1), (28.0, 1), (20.0, 3), (28.0, 1)]


def test_an_analyser_is_stored_once_for_each_analysis(make_writer):
    writer = make_writer(SONDE, ANALYSER)
    for minute, value in enumerate([0.2, 0.2, 0.2, 0.3, 0.3]):
        analyse(writer, minute, value)
    writer.restart()
    analyse(writer, 5, 0.3)
    analyse(writer, 2, 0.2)
    assert writer.rows("nh3n") == [(0.2, 1), (0.3, 1)]


def test_a_calibration_standard_raises_no_alert_even_while_it_is_still_held_afterwards(make_writer):
    writer = make_writer(SONDE, ANALYSER)
    for minute, (value, state) in enumerate([(0.2, 0.0), (5.0, "M"), (5.0, 2.0), (5.0, 0.0), (0.3, 0.0)]):
        analyse(writer, minute, value, state)
    assert writer.query(f"SELECT value, status & {MAINTENANCE} > 0 FROM corrected") == [(0.2, 0), (5.0, 1), (0.3, 0)]
    assert writer.alerts() == []


def test_an_instrument_s_fault_is_a_failed_sensor_and_not_bad_water(make_writer):
    writer = make_writer(SONDE, ANALYSER)
    for minute, (value, state) in enumerate([(0.2, 0.0), (9.0, 9.0), (9.0, 8.0), (0.3, 1.0)]):
        analyse(writer, minute, value, state)
    assert writer.rows("nh3n") == [(0.2, 1), (9.0, 4), (0.3, 1)]
    assert [(alert["rule"], alert["state"]) for alert in writer.alerts()] == [
        ("failed.nh3n", "firing"),
        ("failed.nh3n", "resolved"),
    ]


def test_a_held_result_lets_the_hold_time_run(make_writer):
    writer = make_writer(SONDE, ANALYSER + 'for = "10m"')
    for minute in range(11):
        analyse(writer, minute, 2.0)
    assert [alert["time"] for alert in writer.alerts("high")] == ["2026-01-01T08:10:00+08:00"]


def test_a_derived_channel_uses_the_barometer_from_before_a_restart_and_is_missing_without_one(make_writer):
    channels = "".join(
        f'[channels.{name}]\nsource = "sonde"\nfield = "{name}"\nunit = "kPa"\n' for name in ("p", "air")
    )
    column = '[channels.column]\nunit = "m"\nderive = { kind = "barometric", pressure = "p", barometer = "air" }'
    writer = make_writer(SONDE, channels, column)
    writer.take(T0, air=102.121)
    writer.restart()
    writer.take(T0 + MINUTE_MS, p=106.479)
    writer.take(T0 + 5 * HOUR_MS, p=106.479)
    together = [Sample("sonde", T0 + 9 * HOUR_MS, values) for values in ({"p": 106.479}, {"air": 102.121})]
    writer.station.take(together)
    writer.station.commit()
    good = (pytest.approx(0.4444, abs=1e-4), 1)
    assert writer.rows("column") == [good, (None, 9), good]
    assert writer.alerts() == []


def test_a_no_value_code_stays_out_of_the_mean(make_writer):
    writer = make_writer(SONDE, '[channels.ph]\nsource = "sonde"\nfield = "ph"\nmissing = [-9999]')
    for minute, value in ((0, 7.1), (1, -9999.0), (2, 7.3), (60, 7.0)):
        writer.take(1_767_225_600_000 + minute * 60_000, ph=value)
    writer.run(roll_up(writer.station.store))
    assert writer.query("SELECT used, round(mean, 9) FROM hourly") == [(2, 7.2)]
