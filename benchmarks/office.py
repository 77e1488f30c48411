"""`station-deploy serve` on a folder of stations with ten channels and a year at 15 minutes, on a local Mosquitto.

python -m benchmarks.office [STATIONS ...]

The copies are clones of one database, 13 MB each. Each station has a retained status and grade, but no agent behind it,
so no pull is answered while the page is measured. The page is opened in Chromium.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from urllib.parse import urlencode

import psutil
from playwright.sync_api import Page, sync_playwright

from station_agent.times import now_ms
from station_agent.uplink import topics
from station_deploy.keys import write_keys
from station_deploy.office.folder import Folder
from station_deploy.office.report.months import Month

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.broker import Broker
from support.browser import CHROMIUM
from support.office_folder import alert_message, network_of, write_folder
from support.page import fetch
from support.programs import command_line
from support.waiting import free_port, is_listening

Figures = dict[str, str]

TARGETS = {
    "Overview, first answer after a start": "0.5 s",
    "Overview, slowest answer while the copies are first read": "0.5 s",
    "Overview, median of 20": "0.5 s",
    "/api/stations, median of 20": "0.5 s",
    "Ten stations' year on one chart, until it is drawn": "1 s",
    "An alert, from the broker to the page, slowest of 5": "5 s",
    "Peak memory of the service": "300 MB",
    "Report of 30 stations, Excel": "10 s",
    "Report of 30 stations, HTML": "10 s",
    "Peak memory of the service that made them": "300 MB",
}
REPORTED = 30


def timed(action: Callable[..., object], *arguments: object) -> float:
    started_s = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started_s


def measured(service: psutil.Process, action: Callable[..., object], *arguments: object, repeats: int = 1) -> str:
    """The median time, and the service's mean CPU time, which other work on the machine changes far less."""
    before_s = sum(service.cpu_times()[:2])
    length_s = statistics.median(timed(action, *arguments) for _ in range(repeats))
    return f"{length_s:.2f} s (CPU {(sum(service.cpu_times()[:2]) - before_s) / repeats:.2f} s)"


def get(port: int, path: str) -> bytes:
    answer = fetch(port, path)
    assert answer.status == 200, answer.body
    return bytes(answer.body)


def peak_mb(process: psutil.Process) -> str:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return f"{next(int(line.split()[1]) for line in lines if line.startswith('VmHWM')) / 1024:.0f} MB"


@contextmanager
def serving(folder: Path, scratch: Path) -> Iterator[tuple[int, psutil.Process, Broker]]:
    """Yields as soon as the page's port is open."""
    with Broker(scratch) as broker:
        stations = broker.client()
        for view in network_of(Folder(folder)).stations():
            for topic, payload in view.messages.items():
                stations.publish(topics.full(view.id, topic), payload, retain=True)
        port = free_port()
        options = ("--broker", broker.url, "--key", scratch / "keys" / "deploy.key", "--listen", f"127.0.0.1:{port}")
        with subprocess.Popen(
            command_line("station-deploy", "serve", folder, *options),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as service:
            try:
                while not is_listening(port):
                    assert service.poll() is None, "the service did not start"
                    time.sleep(0.005)
                yield port, psutil.Process(service.pid), broker
            finally:
                service.terminate()


def starting(port: int, count: int) -> Figures:
    started_s, lengths_s = time.perf_counter(), []
    while True:
        asked_s = time.perf_counter()
        answer = json.loads(get(port, "/api/overview"))
        lengths_s.append(time.perf_counter() - asked_s)
        if sum(row["heard"] and bool(row["level"]) for row in answer["stations"]) == count:
            break
        assert asked_s < started_s + 300, "some station was never shown"
        time.sleep(0.5)
    return {
        "Overview, first answer after a start": f"{lengths_s[0]:.2f} s",
        "Overview, slowest answer while the copies are first read": f"{max(lengths_s):.2f} s",
        "Until every station's status and level are in it": f"{time.perf_counter() - started_s:.1f} s",
    }


def in_a_browser(page: Page, port: int, folder: Folder, broker: Broker, service: psutil.Process) -> Figures:
    home, stations = f"http://127.0.0.1:{port}/", folder.stations()

    def overview() -> None:
        page.goto(home)
        page.wait_for_selector(".network tbody tr")

    def chart() -> None:
        query = urlencode([*(("series", f"{each}/level") for each in stations[-10:]), ("last", "365d")])
        page.evaluate("query => { location.hash = query; }", query)
        page.evaluate(
            """() => new Promise(function look(done) {
                if (document.querySelectorAll(".chips li").length === 10) requestAnimationFrame(done);
                else setTimeout(look, 5, done);
            })"""
        )

    def alert(station: str) -> None:
        message = alert_message(folder.copy(station).config, "ammonia", now_ms(), message=f"Spill at {station}.")
        sender.publish(topics.full(station, "alerts/ammonia"), message, retain=True)
        page.get_by_text(f"Spill at {station}.").wait_for()

    sender, opened_s = broker.client(), timed(overview)
    delays_s = [timed(alert, station) for station in stations[:5]]  # each follows a refresh, which is the worst moment
    page.goto(f"{home}compare")
    page.wait_for_selector("#compare[aria-busy=false]")
    drawn = measured(service, chart)
    assert page.locator(".u-over").count() == 1 and "no copy" not in page.inner_text("#compare")
    return {
        "Overview, opened in the browser": f"{opened_s:.2f} s",
        "Ten stations' year on one chart, until it is drawn": drawn,
        "An alert, from the broker to the page, slowest of 5": f"{max(delays_s):.1f} s",
    }


def network(page: Page, scratch: Path, count: int) -> Figures:
    folder = write_folder(scratch / "office", wells=0, rivers=count, days=365, clone=True)
    os.sync()  # or the disk would still be busy with the clones
    figures = {"Folder": f"{sum(path.stat().st_size for path in folder.path.glob('*.db')) / 1e9:.1f} GB"}
    (folder.path / "office.toml").write_text("[report]\nmonthly = false\n")
    with serving(folder.path, scratch) as (port, service, broker):
        opened_s, used_s = time.time() - service.create_time(), sum(service.cpu_times()[:2])
        figures["From the command to an open port"] = f"{opened_s:.1f} s (CPU {used_s:.1f} s)"
        figures |= starting(port, count)
        for name, path in (("Overview", "/api/overview"), ("/api/stations", "/api/stations")):
            figures[f"{name}, median of 20"] = measured(service, get, port, path, repeats=20)
        figures |= in_a_browser(page, port, folder, broker, service)
        page.goto("about:blank")
        figures["Peak memory of the service"] = peak_mb(service)
    for station in folder.stations()[REPORTED:]:
        for path in folder.path.glob(f"{station}.*"):
            path.unlink()
    shutil.rmtree(folder.own, ignore_errors=True)
    month = Month.of(date.today()).plus(-1)
    with serving(folder.path, scratch) as (port, service, _):
        starting(port, min(count, REPORTED))
        for name, form in (("Excel", "xlsx"), ("HTML", "html")):
            length = measured(service, get, port, f"/api/report?month={month}&format={form}")
            figures[f"Report of {min(count, REPORTED)} stations, {name}"] = length
        figures["Peak memory of the service that made them"] = peak_mb(service)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stations", nargs="*", type=int, default=[300, 1000])
    counts, columns = parser.parse_args().stations, []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1366, "height": 900})
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                write_keys(Path(scratch, "keys"))
                columns.append(network(page, Path(scratch), count))
    print(f"| Figure | {' | '.join(f'{count:,} stations' for count in counts)} | Target, at 300 |")
    print("|---" * (len(counts) + 2) + "|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns)} | {TARGETS.get(name, '')} |")


if __name__ == "__main__":
    main()
