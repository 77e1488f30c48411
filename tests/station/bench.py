"""The emulated station with all that is wired to it: a broker, the office, a counting sensor and a Modbus probe."""

import json
import shutil
from contextlib import ExitStack, contextmanager

from station.machine import PATIENCE_S, Machine
from station.receipts import Counter, Receipts
from support.broker import Broker
from support.modbus import RtuBus, words
from support.waiting import wait_until

DATA = "/var/lib/station-agent"
BATTERY_V = 11.5


class Bench:
    """`folder` is as `Machine` takes it. The broker's sessions stay there too, from one use to the next."""

    def __init__(self, folder, system):
        self.folder = folder
        with ExitStack() as stack:
            self.broker = Broker(folder)
            sessions = folder / "mosquitto.db"
            if sessions.exists():
                shutil.move(sessions, self.broker.folder)
            stack.callback(shutil.move, self.broker.folder / sessions.name, sessions)
            stack.enter_context(self.broker)
            self.office = self.broker.client(
                "stations/+/+", *(f"stations/+/{each}/#" for each in ("alerts", "grades", "forecasts"))
            )
            self.counter = Counter(self.broker.client())
            self.receipts = Receipts(self.broker.port)
            stack.callback(self.receipts.close)
            self.probe = stack.enter_context(RtuBus(folder / "bus", {3: {8: words(BATTERY_V)}}))
            self.machine = Machine(folder, system, self.receipts.port, self.probe.link)
            stack.callback(self.machine.cut_power)
            self.close = stack.pop_all().close
        self.run = self.machine.run

    def start(self):
        """Switch on, and wait until systemd has started the service by itself."""
        self.machine.power_on()
        self.wait_for_service()

    def wait_for_service(self):
        self.run("until systemctl is-active --quiet station-agent; do sleep 1; done")

    def service(self, name):
        return self.run(f"systemctl show --value --property {name} station-agent").strip()

    def agent(self, arguments):
        return json.loads(self.run(f"station-agent {arguments} --json"))

    def query(self, sql):
        """As the service's user, so that no file of root's is left beside the database."""
        as_agent = "setpriv --reuid station-agent --regid station-agent --clear-groups"
        return json.loads(self.run(f"{as_agent} sqlite3 -readonly -json {DATA}/station.db <<'END'\n{sql}\nEND") or "[]")

    def page(self, port, path):
        request = rf"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n"
        answer = self.run(f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{request}' >&3; cat <&3")
        assert answer.split()[1] == "200", answer
        return answer

    def counts(self):
        rows = self.query("SELECT value FROM readings WHERE channel = 'count' ORDER BY time")
        return [int(row["value"]) for row in rows]

    def expect(self, topic, **fields):
        return self.office.expect(f"stations/{topic}", PATIENCE_S, **fields)

    def wait_for_every_count(self):
        wait_until(lambda: len(self.receipts.acknowledged) == self.counter.sent, PATIENCE_S)

    def signed(self, *arguments):
        """The arguments of a station-deploy command for this station."""
        key = self.machine.shared / "keys/deploy.key"
        return *arguments, "--broker", self.broker.url, "--station", "arm", "--key", key, "--timeout", f"{PATIENCE_S}s"


@contextmanager
def wired(folder, system):
    bench = Bench(folder, system)
    try:
        yield bench
    finally:
        bench.close()
