"""A clock that starts wrong, is set forward or back, or passes the end of summer time."""

import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from station_agent import clock as clocks
from station_agent.records import TIME_UNVERIFIED, Sample
from station_agent.times import DAY_MS, HOUR_MS, now_ms
from station_agent.writer.redating import after_clock_step
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, online, sent_rows, well
from support.station import LEVEL, SONDE, TOPIC
from support.waiting import wait_until

GRADE = """
[channels.ph]
source = "well"
register = 8
type = "uint16"
scale = 0.6
expect_every = "1h"
[grading.quality]
standard = "gbt14848"
every = "1h"
"""


def rows(agent, channel="temp"):
    sql = f"SELECT time, status & {TIME_UNVERIFIED} FROM raw_readings JOIN channels ON id = channel WHERE name = ?"
    return agent.query(f"{sql} ORDER BY time", channel)


def wait_for_more(agent, count=3):
    before = len(rows(agent))
    wait_until(lambda: len(rows(agent)) >= before + count, what=lambda: agent.log)


@pytest.mark.parametrize("boots", ["1970, then yesterday", *["yesterday"] * SOAK])
def test_readings_from_before_the_clock_was_set_are_re_dated(make_agent, broker, office, clock, sensor, boots):
    began_ms = now_ms()
    clock.set_to(100) if "1970" in boots else clock.set(-14 * 3600)
    agent = make_agent(well(sensor), GRADE, GAUGE, SONDE, LEVEL, broker=broker, mqtt='readings_every = "1s"')
    online(agent, office, **clock.options)
    office.publish(GAUGE_TOPIC, b"3.21")
    office.publish(TOPIC, {"ts": began_ms, "level": 28.0})
    wait_until(lambda: rows(agent) and agent.values("level") and sent_rows(office, "stage"), what=lambda: agent.log)
    assert all(marked and time_ms < began_ms - HOUR_MS for time_ms, marked in rows(agent))
    if "1970" in boots:
        clock.set(-14 * 3600)
        wait_until(lambda: rows(agent)[0][0] > began_ms - DAY_MS)
    clock.set(0)
    wait_until(lambda: rows(agent)[0][0] > began_ms - 5000, what=lambda: agent.log)
    clock.synchronise()  # an NTP client tells the kernel a little after it has set the clock
    wait_until(lambda: not any(marked for _, marked in rows(agent)), what=lambda: agent.log)
    wait_for_more(agent)
    wait_until(
        lambda: any(datetime.fromisoformat(at).timestamp() > began_ms / 1000 - 5 for at in sent_rows(office, "stage"))
    )
    status = agent.status()
    agent.stop()

    assert all(began_ms - 5000 < time_ms <= now_ms() for time_ms, _ in rows(agent) + rows(agent, "stage"))
    assert len(rows(agent)) == len(sensor.reads) <= (now_ms() - began_ms) / 100 + 4  # no poll was made up
    assert [time_ms for time_ms, _ in rows(agent, "level")] == [began_ms]
    assert status["counters"]["clock_steps"] == 1 + ("1970" in boots) and not status["open_alerts"]
    assert 2 <= len(office.messages("grades/quality")) <= 8


def test_after_a_step_back_polls_and_alerts_go_on_and_nothing_is_overwritten(make_agent, broker, office, clock, sensor):
    rule = '[alerts.warm]\nchannel = "temp"\nabove = 20\nfor = "300ms"'
    agent = make_agent(well(sensor), rule, broker=broker, mqtt='readings_every = "1s"')
    clock.set(2.6)
    online(agent, office, **clock.options)
    wait_until(lambda: len(sent_rows(office, "temp")) > 5)
    before = agent.query("SELECT time, value FROM raw_readings")
    clock.set(0)
    sensor.set(1, 8, [25])
    office.expect("warm", state="firing")
    wait_until(lambda: now_ms() > before[-1][0] + 200)  # the same round times have come again
    wait_for_more(agent)
    stored = len(rows(agent))
    wait_until(lambda: len(sent_rows(office, "temp")) >= stored)
    agent.stop()
    assert set(before) <= set(agent.query("SELECT time, value FROM raw_readings"))
    assert len(rows(agent)) == len(sensor.reads) and all(marked for _, marked in rows(agent))


def test_the_end_of_summer_time_is_no_event(make_agent, broker, office, clock, sensor):
    change = datetime(2031, 10, 26, 1, tzinfo=UTC).timestamp()
    agent = make_agent(well(sensor), GRADE, broker=broker, mqtt='readings_every = "1s"', zone="Europe/Berlin")
    clock.set_to(change - 60)
    online(agent, office, **clock.options)
    office.expect("grades/quality")
    clock.set_to(change - 2)  # however long the start took
    wait_until(lambda: rows(agent)[-1][0] > (change + 1) * 1000)
    wait_until(lambda: any(at.startswith("2031-10-26T02:00") for at in sent_rows(office, "temp")))
    wait_until(lambda: office.messages("grades/quality")[-1]["time"].endswith("+01:00"))
    agent.stop()
    assert {at[-6:] for at in sent_rows(office, "temp")} == {"+02:00", "+01:00"}
    assert len(rows(agent)) == len(sensor.reads) and agent.log.count("The clock was set") == 1
    assert all(later - earlier < 30_000 for (earlier, _), (later, _) in pairwise(rows(agent)))


class Machine:
    """The two clocks and the kernel's word, for a writer in this process."""

    def __init__(self, monkeypatch):
        self.true_ms, self.ahead_ms, self.synchronised = now_ms(), 0, False
        monkeypatch.setattr(time, "time_ns", lambda: (self.true_ms + self.ahead_ms) * 10**6)
        monkeypatch.setattr(time, "monotonic", lambda: self.true_ms / 1000)
        monkeypatch.setattr(clocks, "_since_boot_ms", lambda: self.true_ms)
        monkeypatch.setattr(clocks, "kernel_synchronised", lambda: self.synchronised)

    def live(self, writer, stages):
        """Each stage: how far the clock is ahead, whether NTP vouches for it, and how long that lasts."""
        truth = []
        for self.ahead_ms, self.synchronised, lasts_ms in stages:
            if step := writer.station.clock.review():
                writer.run(after_clock_step(writer.station, step))
            writer.take(now_ms(), "gauge", device_time=False, stage=float(len(truth)))
            truth.append(self.true_ms)
            self.true_ms += lasts_ms
        stored = writer.query(f"SELECT time, status & {TIME_UNVERIFIED} > 0 FROM raw_readings ORDER BY value")
        return [(time_ms - true_ms, marked) for (time_ms, marked), true_ms in zip(stored, truth, strict=True)]


RIGHT, RIGHT_BUT_MARKED = (0, False), (0, True)


@pytest.mark.parametrize(
    ("stages", "outcome"),
    [
        ([(DAY_MS, False, 9000), (0, False, 9000), (0, True, 9000)], [RIGHT] * 3),
        ([(0, True, 9000), (DAY_MS, False, 9000), (0, True, 9000)], [RIGHT] * 3),
        ([(0, True, 9000), (DAY_MS, True, 9000), (0, True, 9000)], [RIGHT] * 3),
        ([(0, True, 2 * HOUR_MS), (HOUR_MS, True, 9000)], [RIGHT, (HOUR_MS, False)]),
        ([(0, False, 9000), (-DAY_MS, False, 9000)], [RIGHT_BUT_MARKED, (-DAY_MS, True)]),
        ([(-5000, False, 30 * DAY_MS), (0, True, 9000)], [(-5000, True), RIGHT]),
        ([(0, False, 9000), (0, True, 9000)], [RIGHT_BUT_MARKED, RIGHT]),
    ],
    ids=[
        "set back, and verified later",
        "set wrong by hand, and put right",
        "a wrong time server, and then a right one",
        "hours under NTP stand",
        "a step back that nothing vouches for",
        "a month's drift",
        "verified without a step",
    ],
)
def test_which_readings_a_step_moves(make_writer, monkeypatch, stages, outcome):
    machine = Machine(monkeypatch)
    machine.ahead_ms, machine.synchronised, _ = stages[0]
    assert machine.live(make_writer(GAUGE), stages) == outcome


def test_a_step_in_the_middle_of_a_burst_keeps_the_order_and_needs_no_search_for_free_times(make_writer, monkeypatch):
    machine = Machine(monkeypatch)
    machine.ahead_ms = -2 * DAY_MS
    writer = make_writer(GAUGE)

    def burst(values):
        writer.station.take([Sample("gauge", now_ms(), {"stage": float(value)}) for value in values])

    burst(range(1500))
    machine.ahead_ms, machine.synchronised = 0, True
    moving = after_clock_step(writer.station, writer.station.clock.review())
    burst(range(1500, 2000))
    next(moving)
    burst(range(2000, 2500))
    writer.run(moving)
    assert writer.query("SELECT time - ?, value FROM raw_readings", machine.true_ms) == [(at, at) for at in range(2500)]
