"""station-deploy status"""

import json
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from station_agent.mqtt.broker import Broker
from station_agent.terminal.app import note
from station_agent.terminal.json_output import AsJson
from station_agent.terminal.tables import printable
from station_agent.times import SECOND_MS, now_ms, rough_age
from station_deploy.cli.options import Stations, checked, connects

if TYPE_CHECKING:
    from station_deploy.health import Report

_HEADINGS = ("station", "needs", "link", "as of", "data", "battery", "disk", "clock", "backlog", "alerts", "models")
_WIDEST_CELL, _WIDEST_REASONS = 64, 300


@connects
def status(stations: Stations = None, as_json: AsJson = False, *, broker: Broker) -> None:
    """Show the fleet, a line per station, those that need a visit first.

    \b
    Example:
      station-deploy status --broker mqtts://hub
    """
    from station_deploy.connection import Office
    from station_deploy.fleet import no_station, read_fleet
    from station_deploy.health import assess, urgency

    stations = checked(stations)
    with Office(broker) as office:
        fleet = read_fleet(office, stations)
    reports = {station: sighting.report for station, sighting in fleet.items()}
    now = now_ms()
    verdicts = {station: assess(report, now) for station, report in reports.items()}
    order = sorted(reports, key=lambda station: (urgency(verdicts[station][0]), station))
    if as_json:
        _print_json((each, reports[each], fleet[each].status, *verdicts[each]) for each in order)
    elif reports:
        rows = [[station, verdicts[station][0], *_cells(reports[station], now)] for station in order]
        _print_lines([list(_HEADINGS), *rows], ["why", *("; ".join(verdicts[station][1]) for station in order)])
    counts = Counter(need for need, _ in verdicts.values())
    note(
        f"{len(reports)} in all: {counts['visit']} to visit, {counts['look']} to look at, {counts['ok']} ok."
        if reports
        else no_station(broker)
    )


def _print_json(fleet: "Iterable[tuple[str, Report, bytes, str, list[str]]]") -> None:
    """They are decoded one at a time, which bounds the memory."""
    from station_deploy.status_json import status_entry

    print("[", end="")
    for number, station in enumerate(fleet):
        print((", " if number else "") + json.dumps(status_entry(*station)), end="")
    print("]")


def _cells(report: "Report", now: int) -> list[str]:
    age_ms, free_mb = report.age_ms(now), report.disk.free_mb
    models = [
        f"{name}@{model.version}" + ("" if model.skill is None else f" (skill {model.skill:.2f})")
        for name, model in report.models.items()
    ]
    return [
        "online" if report.online else "offline",
        "-" if age_ms is None else f"{rough_age(age_ms)} ago",
        "-" if report.data_age_s is None else rough_age(report.data_age_s * SECOND_MS),
        "-" if report.battery is None else f"{report.battery:.3g}",
        "-" if free_mb is None else f"{free_mb:.0f} MB" if free_mb < 1000 else f"{free_mb / 1000:.1f} GB",
        {True: "ok", False: "unsure", None: "-"}[report.clock_verified],
        rough_age(report.backlog.readings_s * SECOND_MS),
        str(len(report.open_alerts)),
        ", ".join(models) or "-",
    ]


def _print_lines(rows: list[list[str]], endings: list[str]) -> None:
    """Print aligned columns. rich's tables would fold lines, which hinders grep, and take seconds for a fleet."""
    from rich.cells import cell_len

    rows = [[printable(_cut(cell, 4 * _WIDEST_CELL)) for cell in row] for row in rows]
    widths = [min(_WIDEST_CELL, max(map(cell_len, column))) for column in zip(*rows, strict=True)]
    for row, ending in zip(rows, endings, strict=True):
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print("  ".join([*padded, printable(_cut(ending, _WIDEST_REASONS))]).rstrip())


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."
