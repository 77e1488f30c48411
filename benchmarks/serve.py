"""`station-deploy serve` on a default Mosquitto: memory, open files, and how soon an alert is listed.

python -m benchmarks.serve [--stations 300] [--days 365] [--seconds 45] [--filled]

The stations are played by this process, which gives each the replies of one real database. Without --filled the
office's folder is empty, so all the first pulls are under way. With it every copy is current, and pulls are idle.
"""

import argparse
import shutil
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from statistics import median

import msgspec
import psutil

from station_agent.remote.protocol import Blob, Outcome, command_id, parts_of, read_command
from station_agent.remote.pull.description import DESCRIPTION
from station_agent.remote.pull.messages import Holdings
from station_agent.remote.pull.reply import Setting, next_reply
from station_agent.store import outbox
from station_agent.times import iso, now_ms
from station_deploy.command_client import Answer
from station_deploy.keys import write_keys
from station_deploy.office.folder import Folder
from station_deploy.pull import fetch

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.office_folder import RIVER, alert_message, network_of, write_copy
from support.serving import Serve


class Stations:
    def __init__(self, folder: Path, broker: Broker, count: int, days: int) -> None:
        self.ids = [f"s{number:04}" for number in range(count)]
        self.pulls = 0
        self._database = write_copy(folder, "real", RIVER, days=days)
        self._copy = Folder(folder).copy("real")
        with self._copy.snapshot() as db:
            self._setting, retained = Setting(description=DESCRIPTION.read(db)), outbox.retained(db)
        self.reply = cache(self._reply)
        self._alerts = broker.client()  # or they would wait behind the replies of all the stations
        self._client = broker.client("commands/+/+")
        self._client.paho.on_message = lambda _, __, message: message.payload and self._answer(message.payload)
        status = msgspec.json.decode(network_of(Folder(folder)).station("real").status)
        for station in self.ids:
            for topic, payload in (retained | {"status": status | {"station": station, "next_s": 9000}}).items():
                self._client.publish(f"stations/{station}/{topic}", payload, retain=True)

    def fill(self, office: Path) -> None:
        office.mkdir()
        errand = fetch("first", office)
        order = next(errand)
        try:
            while True:
                order = errand.send(Answer("", self.reply(msgspec.json.encode(order.action.holdings))))
        except StopIteration:
            for station in self.ids:
                shutil.copyfile(office / "first.db", office / f"{station}.db")
            (office / "first.db").unlink()

    def raise_alert(self, station: str) -> None:
        message = alert_message(self._copy.config, "spill", now_ms())
        self._alerts.publish(f"stations/{station}/alerts/spill", message, retain=True, wait=False)

    def _reply(self, holdings: bytes) -> bytes:
        asked = msgspec.json.decode(holdings, type=Holdings)
        return next_reply(self._database, self._database.with_name("models"), asked, self._setting)

    def _answer(self, message: bytes) -> None:
        command, key = read_command(message), command_id(message)
        reply, own = self.reply(msgspec.json.encode(command.action.holdings)), f"stations/{command.station}"
        for number, part in enumerate(parts_of(reply)):
            self._client.publish(f"{own}/replies/{key}/{number}", bytes(part), wait=False)
        outcome = Outcome(id=key, state="done", message="", time=iso(now_ms()), action="pull", reply=Blob.of(reply))
        self._client.publish(f"{own}/outcomes/{key}", msgspec.json.encode(outcome), wait=False)
        self.pulls += 1


def measure(serve: Serve, stations: Stations, seconds: float) -> None:
    process, started_s, delays_s, files = psutil.Process(serve.process.pid), time.monotonic(), [], 0
    serve.wait(lambda: len(serve.stations()) == len(stations.ids) and "Watching" in serve.log, 300)
    for station in stations.ids[::-1]:
        raised_s = time.monotonic()
        stations.raise_alert(station)
        serve.wait(lambda: len(serve.notices("spill")) > len(delays_s))
        delays_s.append(time.monotonic() - raised_s)
        assert "spill" in serve.reasons(station)
        for _ in range(20):
            files = max(files, process.num_fds())
            time.sleep(0.1)
        if time.monotonic() > started_s + seconds:
            break
    current = sum("pull" not in str(each["reasons"]) for each in serve.stations().values())
    peak_mb = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    print("| Figure | Measured | Target |\n|---|---|---|")
    print(f"| Copies current after {time.monotonic() - started_s:.0f} s | {current} of {len(stations.ids)} | |")
    print(f"| Replies, and the service's CPU time | {stations.pulls}, {sum(process.cpu_times()[:2]):.0f} s | |")
    print(f"| Alert told, median and slowest | {median(delays_s):.2f} s, {max(delays_s):.2f} s | 2 s |")
    print(f"| Peak memory | {peak_mb:.0f} MB | 300 MB |\n| Most open files | {files} | |")
    assert not serve.notices("system.copy"), serve.log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stations", type=int, default=300)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--filled", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch), "max_queued_messages 1000") as broker:
        folder = Path(scratch)
        stations = Stations(folder / "real", broker, options.stations, options.days)
        if options.filled:
            stations.fill(folder / "office")
        with Serve(folder / "office", broker, write_keys(folder)[0]) as serve:
            measure(serve, stations, options.seconds)


if __name__ == "__main__":
    main()
