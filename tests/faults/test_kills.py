"""kill -9 at random moments under load, with a broker outage in the middle."""

import itertools
import random
import socket
import socketserver
import threading
import time
from contextlib import suppress

import pytest

from support.broker import needs_mosquitto
from support.faults import GAUGE, GAUGE_TOPIC, SOAK, T0, eventually, logged_alerts, online, sent_rows, well
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC
from support.waiting import wait_until

pytestmark = needs_mosquitto

KILLS = 100 if SOAK else 4  # on each protocol
RULES = """
[alerts.high_stage]
channel = "stage"
above = 5
[alerts.warm]
channel = "temp"
above = 30000
"""


def level(number):
    return 27.0 if number % 200 >= 100 else 28.0


def stage(number):
    """Runs of equal messages: only a packet id tells a repeat from news."""
    return 9 if number % 200 >= 100 else number % 100 // 25


def temp(number):
    return number + 30_000 * (number % 10 >= 5)


class CountingSensor(socketserver.ThreadingTCPServer):
    """A Modbus device whose every answer is different."""

    daemon_threads = True

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                while request := self.request.recv(12, socket.MSG_WAITALL):
                    answer = temp(next(self.server.numbers)).to_bytes(2)
                    self.request.sendall(request[:4] + b"\0\5" + request[6:8] + b"\2" + answer)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.numbers = itertools.count(1)
        self.url = f"tcp://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Load:
    def __init__(self, client):
        self.client, self.count = client, 0

    def run(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            for number in range(self.count, self.count + 20):
                self.client.publish(TOPIC, {"ts": T0 + number, "level": level(number)}, wait=False)
                self.last = self.client.publish(GAUGE_TOPIC, stage(number), wait=False)
            self.count += 20
            time.sleep(0.01)


def turns(breaches):
    """The alert messages that a series of breaches and all-clears must bring."""
    states = ["firing" if breached else "resolved" for breached, _ in itertools.groupby([False, *breaches])]
    return states[1:]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_no_reading_or_alert_is_lost_and_no_row_is_doubled(broker, office, make_agent, protocol):
    rng, load = random.Random(protocol), Load(broker.client())
    with CountingSensor() as sensor:
        tables = (SONDE, LEVEL, LOW_LEVEL, GAUGE, well(sensor, "50ms"), RULES)
        agent = make_agent(*tables, broker=broker, mqtt=f'protocol = "{protocol}"\nreadings_every = "1s"')
        online(agent, office)
        for kill in range(KILLS):
            load.run(rng.uniform(0.05, 0.4))
            if kill % 20 == 1:
                load.last.wait_for_publish(30)
                broker.stop()
                polled = len(agent.values("temp"))
                wait_until(lambda: len(agent.values("temp")) > polled + 10)  # noqa: B023
                agent.kill()
                broker.start()
                wait_until(load.client.paho.is_connected)
            agent.kill()
            if kill % 4 == 2:  # also while it starts
                agent.launch()
                time.sleep(rng.uniform(0.1, 0.6))
                agent.kill()
            load.run(0.05)
            agent.start(wait_for="Connected")
        load.run(0.1)

        levels, stages = ([rule(number) for number in range(load.count)] for rule in (level, stage))
        eventually(lambda: len(agent.values("level")), load.count, 120, agent)
        eventually(lambda: list(sent_rows(office, "level").values()), levels, 120, agent)
        wait_until(lambda: len(sent_rows(office, "stage")) >= load.count, 120)
        agent.stop()

    assert (agent.values("level"), agent.values("stage")) == (levels, stages)
    assert list(sent_rows(office, "stage").values()) == stages
    temps = agent.values("temp")
    steps = [later % 30_000 - earlier % 30_000 for earlier, later in itertools.pairwise(temps)]
    # A poll that is under way at the kill is gone, as are those while the agent is down. No other is.
    assert min(steps) == 1 and sum(step > 1 for step in steps) <= agent.log.count(" is running")
    for rule, breaches in {
        "low_level": [value < 27.6 for value in levels],
        "high_stage": [value > 5 for value in stages],
        "warm": [value > 30_000 for value in temps],
    }.items():
        stored = logged_alerts(agent, rule)
        assert [alert["state"] for alert in stored] == turns(breaches)
        eventually(lambda: office.messages(f"alerts/{rule}"), stored)  # noqa: B023
    assert agent.query("PRAGMA integrity_check") == [("ok",)]
    assert agent.query("SELECT count(*) FROM conflicts") == [(0,)]
    print(f"{KILLS} kills, {2 * load.count} messages, {len(temps)} polls, {sum(steps) - len(steps)} polls cut off")
