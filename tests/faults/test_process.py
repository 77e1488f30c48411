"""Things that hang, and floods."""

import os
import socket
import threading

import psutil
import pytest

from station_agent.store import logs, outbox
from station_agent.times import now_ms
from support.broker import needs_mosquitto
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, T0, online, sooner, well
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import free_port, wait_until

GRADER = """
[channels.ph]
source = "well"
register = 8
type = "uint16"
scale = 0.6
[grading.quality]
standard = "gbt14848"
model = "quality"
"""


def test_a_hung_poll_is_reported_and_starves_the_watchdog_while_the_rest_goes_on(make_agent, broker, office, sensor):
    hang = """
import threading, station_agent.sources.command as command, station_agent.sources.polling as polling
command.CommandPoller.poll, polling.HUNG_AFTER_S = lambda *_: threading.Event().wait(), 0
"""
    stuck = '[sources.stuck]\ntype = "command"\nrun = ["true"]\nevery = "200ms"\ntimeout = "1ms"\n'
    agent = make_agent(well(sensor), stuck, '[channels.volts]\nsource = "stuck"', broker=broker)
    address = f"@station-test-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + address[1:])
        agent.start(prefix=sooner(hang), env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000"})
        office.expect("silent.stuck", state="firing")
        wait_until(lambda: "hangs" in str(office.messages("/status")[-1]["problems"]))
        systemd.setblocking(False)
        with pytest.raises(BlockingIOError):
            while systemd.recv(100):
                pass
        agent.wait_for_rows(len(agent.values("temp")) + 15)
        with pytest.raises(BlockingIOError):
            systemd.recv(100)
        agent.kill()
    office.expect("/status", online=False)


def hanging_model(agent):
    """Its bundle is a pipe that nobody writes to. Only the model's own process opens it here."""
    folder = agent.database.parent / "models" / "quality"
    folder.mkdir(parents=True)
    os.mkfifo(folder / "pipe")
    return f"""
import pathlib, station_agent.jobs.model_job as job
from station_agent.models.registry import Registry
Registry.active_path = lambda *_: pathlib.Path({str(folder / "pipe")!r})
from station_agent.child import Child
from station_agent.store.daily import is_database
job.ModelJob.run_model = lambda self, model, *_, run=job.ModelJob.run_model: run(self, model, is_database)
"""


def test_a_hung_model_is_ended_and_the_grade_goes_out_without_it(make_agent, broker, office, sensor):
    agent = make_agent(well(sensor), GRADER, broker=broker)
    agent.start(prefix=sooner(hanging_model(agent) + "job.MODEL_CHILD = Child(1.5)"))
    assert "did not finish in 1.5 s" in office.expect("job.quality", state="firing")["message"]
    assert office.expect("grades/quality")["class"] == 1
    wait_until(lambda: not psutil.Process(agent.process.pid).children())
    agent.stop()


def test_a_model_s_process_does_not_outlive_a_killed_agent(make_agent, sensor):
    agent = make_agent(well(sensor), GRADER)
    agent.start(prefix=sooner(hanging_model(agent)))
    (child,) = wait_until(psutil.Process(agent.process.pid).children)
    wait_until(lambda: child.nice() > psutil.Process().nice() and child.status() == psutil.STATUS_SLEEPING)
    agent.kill()
    wait_until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_fault_in_one_job_or_one_message_stops_nothing_else_and_cannot_fill_the_log(make_agent, broker, office):
    faults = """
import station_agent.jobs.upkeep as upkeep, station_agent.sources.payload as payload
upkeep.Upkeep.tick = lambda _: 1 / 0
payload.decode = lambda data, decode=payload.decode: 1 / 0 if data == b"poison" else decode(data)
"""
    agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office, prefix=sooner(faults))
    wait_until(lambda: "A job failed" in agent.log)
    for _ in range(200):
        office.publish(TOPIC, b"poison", wait=False)
    office.publish(TOPIC, {"ts": T0, "level": 27.0})
    office.expect("low_level")
    assert agent.log.count("could not read a message") == 60 and "left out" in agent.log


def flood(port, packets):
    """As fast as the broker takes them."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"\x10\x0c\0\4MQTT\4\2\0\0\0\0")
        answers = threading.Thread(target=lambda: connection.makefile("rb").read(4 + 4 * len(packets)))
        answers.start()
        for number, (topic, payload) in enumerate(packets):
            body = len(topic).to_bytes(2) + topic.encode() + (number % 65535 + 1).to_bytes(2) + payload
            size = len(body)  # three bytes of length, which brokers take only where they are needed
            length = bytes([size] if size < 128 else [size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
            connection.sendall(b"\x32" + length + body)
        answers.join()


@needs_mosquitto
def test_a_flood_is_slowed_down_and_does_not_grow_the_agent(make_agent, broker, office):
    count = 300_000 if SOAK else 10_000
    agent = online(make_agent(SONDE, LEVEL, GAUGE, broker=broker, mqtt="send_readings = false"), office)
    process = psutil.Process(agent.process.pid)
    idle_mb = process.memory_info().rss / 1e6
    process.suspend()  # all of it is waiting when the agent next looks
    packets = [(TOPIC, b'{"ts": %d, "level": 28.1}' % (T0 + number)) for number in range(count)]
    packets += [(GAUGE_TOPIC, b"%d" % number) for number in range(count)]
    packets += [(TOPIC, b'{"ts": 1, "padding": "%s"}' % (b"x" * 200_000))] * 300
    flood(broker.port, [*packets, (TOPIC, b'{"ts": %d, "level": 1}' % (T0 - 1))])
    process.resume()
    wait_until(lambda: agent.query("SELECT 1 FROM raw_readings WHERE time < ?", T0 * 1000), 170, lambda: agent.log)
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        peak_mb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
    print(f"{len(packets)} messages: {idle_mb:.1f} MB idle, {peak_mb:.1f} MB at the peak")
    assert peak_mb < idle_mb + 20
    assert agent.values("stage") == list(range(count)) and len(agent.values("level")) == count + 1
    assert agent.database.with_name("station.db-wal").stat().st_size < 16e6


def test_a_burst_that_has_run_far_ahead_of_the_clock_costs_no_more_than_any(make_writer):
    writer, now = make_writer(GAUGE), now_ms()
    for ahead in range(1000):
        writer.station.store.add(now + ahead, 1, 0.0, 1)
    writer.station.store.note_change(now, now + 1000, [1])
    writer.take(now + 700_000, "gauge", device_time=False, stage=1.0)
    statements = []
    writer.station.store.db.set_trace_callback(statements.append)
    writer.take(now, "gauge", device_time=False, stage=2.0)
    assert len(statements) < 20 and [value for value, _ in writer.rows("stage")[-2:]] == [1, 2]


def test_the_alert_log_and_the_outbox_s_passing_messages_are_bounded(make_writer, monkeypatch):
    monkeypatch.setattr(logs, "ALERTS_LOGGED", 5)
    monkeypatch.setattr(outbox, "MOST_PASSING", 5)
    writer = make_writer(SONDE, LEVEL, LOW_LEVEL)
    for second in range(20):
        writer.station.publish(f"outcomes/{second}", b"{}", retain=False)
        writer.take((T0 + second) * 1000, level=27.0 + second % 2)
    assert writer.query("SELECT priority, count(*) FROM outbox GROUP BY 1") == [(0, 20), (1, 5)]
    assert writer.states("low_level") == ["resolved", "firing"] * 2 + ["resolved"]
