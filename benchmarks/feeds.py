"""The feeds' first load, each against a server on this machine: readings a second, bytes a reading, and memory.

python -m benchmarks.feeds
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import hj212, postgres, sensorthings
from support.feeds import Running, correct
from support.office_folder import write_folder, writing

A_YEAR = 365 * 96 * 10  # readings of one station


def _load(folder: Path, table: str) -> tuple[float, float, float]:
    """Seconds, the feed's own processor seconds, and the MB by which its process grew at most."""
    running, process = Running(folder, table), psutil.Process()
    before = peak = process.memory_info().rss
    began, began_cpu = time.perf_counter(), time.process_time()
    for worker in running.workers:
        worker.wake(running.folder.stations())
        while worker.work():
            peak = max(peak, process.memory_info().rss)
    spent = time.perf_counter() - began, time.process_time() - began_cpu, (peak - before) / 1e6
    assert not any(turn.health.fault for worker in running.workers for turn in worker.all_turns())
    running.close()
    return spent


def measure(what: str, folder: Path, table: str, count: Callable[[], int], unit: str = "readings") -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        seconds, cpu_s, grown_mb = pool.apply(_load, (folder, table))
    sent = count()
    print(f"| {what} | {sent:,} {unit} | {sent / seconds:,.0f} | {cpu_s / seconds:.0%} | {grown_mb:.0f} |", flush=True)


def main(scratch: Path) -> None:
    print("| Feed | Sent | A second | Share of the time in the feed | Memory grew, MB |\n|---|--:|--:|--:|--:|")
    with postgres.Postgres() as server:
        server.start()
        for years in (1, 10):
            folder = write_folder(scratch / f"years-{years}", wells=0, rivers=1, days=365 * years).path
            (folder / "pg").write_text(postgres.PASSWORD)
            table = f'type = "postgresql"\nurl = "{server.url}"\npassword_file = "pg"\nschema = "years_{years}"'
            measure(f"PostgreSQL, {365 * years:,} days", folder, table, lambda years=years: years * A_YEAR)
            assert server.query(f"SELECT count(*) FROM years_{years}.readings") == [(years * A_YEAR,)]
        [(size,)] = server.query("SELECT pg_total_relation_size('years_10.reading_rows')")
        with writing(folder / "river-001.db") as store:
            correct(store, "level", 0, None, 0.01)
        measure("PostgreSQL, a correction of one channel's 10 years", folder, table, lambda: A_YEAR)
    folder = scratch / "years-1"
    with sensorthings.RealServer(scratch) as server:
        stream = server.datastream("m")
        table = f'type = "sensorthings"\nurl = "{server.url}"\nstations.river-001.level = "{stream}"'
        measure("SensorThings, one channel's year", folder, table, lambda: len(server.holds(stream)))
    with hj212.Platform() as platform:
        first_day = date.today() - timedelta(days=30)
        (folder / "pw").write_text(hj212.PASSWORD)
        factors = 'ph = "w01001", do = "w01009", temperature = "w01010", nh3n = "w21003", tp = "w21011"'
        table = f'type = "hj212"\nurl = "{platform.url}"\npassword_file = "pw"\nfrom = {first_day}\n'
        measure(
            "HJ 212, hours and days",
            folder,
            f'{table}stations.river-001 = {{mn = "A", factors = {{{factors}}}}}',
            lambda: len(platform.frames),
            "periods",
        )
    print(f"\nPostgreSQL takes {size / (10 * A_YEAR):.0f} bytes a reading, with its index.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
