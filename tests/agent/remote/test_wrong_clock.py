"""Maintenance from the office, for a station whose clock disagrees with the office's."""

import pytest

from station_agent.errors import InputError
from station_agent.remote import maintenance as remote
from station_agent.remote.office_time import station_behind_ms
from station_agent.remote.protocol import Maintenance, command_id
from station_agent.store.maintenance import periods
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS, now_ms
from station_deploy.keys import Signer
from support.faults import FakeClock
from support.office import deploy_here, trusted
from support.station import LEVEL, SONDE
from support.waiting import wait_until

PROBE = """
[sources.probe]
type = "mqtt"
topic = "sensors/probe"
[channels.ph]
source = "probe"
[alerts.acid]
channel = "ph"
below = 6
"""


@pytest.mark.parametrize(
    ("behind_ms", "waited", "verified", "expected"),
    [
        (DAY_MS, False, False, DAY_MS),
        (30_000, False, False, 30_000),
        (-DAY_MS, False, False, -DAY_MS),
        (-30_000, False, False, 0),  # a slow link
        (-DAY_MS, True, False, 0),
        (-DAY_MS, True, True, 0),
        (5 * MINUTE_MS, False, True, 0),
        (DAY_MS, True, False, "at least 24h behind"),
        (-DAY_MS, False, True, "office computer's clock is 24h behind"),
        (30 * MINUTE_MS, True, True, "office computer's clock is 30m ahead"),
    ],
)
def test_what_a_command_s_arrival_shows_of_the_clock(behind_ms, waited, verified, expected):
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            station_behind_ms(behind_ms, 0, waited=waited, verified=verified)
    else:
        assert station_behind_ms(behind_ms, 0, waited=waited, verified=verified) == expected


def test_a_sensor_with_its_own_clock_keeps_the_office_s_times_and_both_periods_end(make_writer):
    writer, true_ms = make_writer(PROBE, SONDE, LEVEL), now_ms() + DAY_MS
    writer.run(remote.maintain(writer.station, Maintenance(start_ms=true_ms, stop_ms=true_ms + HOUR_MS), DAY_MS))
    writer.run(remote.maintain(writer.station, Maintenance(start_ms=None, stop_ms=true_ms + 5), DAY_MS))
    assert [
        (each.channels, each.start_ms - true_ms, each.stop_ms - true_ms) for each in periods(writer.station.store.db)
    ] == [
        (["ph"], -DAY_MS, 5 - DAY_MS),
        (["level"], 0, 5),
    ]


@pytest.mark.parametrize(("ahead_s", "restarts"), [(-86_400, False), (86_400, True)])
def test_a_calibration_raises_no_alert_before_or_after_the_clock_is_set(
    broker, make_agent, tmp_path, ahead_s, restarts
):
    (key, table), clock, office = trusted(tmp_path / "keys"), FakeClock(tmp_path), broker.client("stations/#")
    clock.set(ahead_s)
    agent = make_agent(PROBE, table, broker=broker).start(**clock.options)
    office.expect("s1/status", clock_verified=False)

    def deploy(*arguments):
        return deploy_here("maintenance", *arguments, "--broker", broker.url, "--station", "s1", "--key", key)

    def measure(value):
        office.publish("sensors/probe", value)
        wait_until(lambda: agent.query("SELECT 1 FROM raw_readings WHERE value = ?", value))

    assert "which is allowed for" in deploy("ph", "--for", "3h")
    measure(4.01)
    if restarts:
        agent.stop()
    clock.set(0)
    clock.synchronise()
    if restarts:
        agent.start(**clock.options)
    office.expect("s1/status", clock_verified=True)
    measure(4.02)
    ((start_ms, length_ms),) = agent.query("SELECT start, stop - start FROM maintenance")
    assert abs(start_ms - now_ms()) < 5 * MINUTE_MS and length_ms == 3 * HOUR_MS
    deploy("--end")
    measure(4.03)
    assert office.expect("alerts/acid", state="firing")["value"] == 4.03
    agent.stop()


def test_a_queued_maintenance_is_not_taken_for_a_sign_that_the_clock_is_ahead(broker, make_agent, tmp_path):
    (key, table), clock, office = trusted(tmp_path / "keys"), FakeClock(tmp_path), broker.client("stations/#")
    agent = make_agent(PROBE, table, broker=broker).start(**clock.options)
    office.expect("s1/status", clock_verified=False)
    agent.stop()
    yesterday_ms = now_ms() - DAY_MS
    action = Maintenance(start_ms=yesterday_ms, stop_ms=yesterday_ms + HOUR_MS)
    command = Signer(key, 2 * DAY_MS).sign("s1", action, issued_ms=yesterday_ms)
    office.publish(f"commands/s1/{command_id(command)}", command)  # not retained: only the session has it
    agent.start(**clock.options)
    assert "taken to be right" in office.expect(command_id(command), state="done")["message"]
    assert agent.query("SELECT start FROM maintenance") == [(yesterday_ms,)]
    agent.stop()
