"""Which bundle goes to which station, and in what order."""

import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs

from station_agent.alerts.builtin import JOB_FAILED, ROLLED_BACK
from station_agent.errors import InputError, StationError, suggestion
from station_agent.models import archive
from station_agent.remote.protocol import Push, RemoteState, Rollback
from station_agent.terminal.app import note
from station_agent.uplink.topics import STATION_ID
from station_deploy.command_client import CommandClient, Errand, Order, Result, just
from station_deploy.fleet import read_fleet


class Parcel(Struct, frozen=True):
    push: Push
    content: bytes


def read_parcel(path: Path) -> Parcel:
    content = archive.read_file(path)
    manifest = archive.manifest_in(content, path)
    return Parcel(Push(name=manifest.name, version=manifest.version), content)


def read_fleet_folder(folder: Path) -> dict[str, list[Parcel]]:
    """FOLDER/<station>/<model>.bundle, as `station-train fleet` writes it."""
    if loose := next(folder.glob("*.bundle"), None):
        raise InputError(f"{loose} is in no station's folder. Push that file itself, or move it to {folder}/ID/.")
    if any(folder.glob("*.db")) and any(folder.glob("*.models")):
        raise InputError(f"{folder} is what `pull` wrote. Push the folder that `station-train fleet` makes from it.")
    parcels: dict[str, list[Parcel]] = {}
    for path in sorted(folder.glob("[!.]*/[!.]*.bundle")):
        station, parcel = path.parent.name, read_parcel(path)
        if not STATION_ID.fullmatch(station):
            raise InputError(f"{path.parent}: a folder of bundles must be named by its station's id.")
        if any(other.push.name == parcel.push.name for other in parcels.get(station, ())):
            raise InputError(f"{path.parent} holds two versions of the model '{parcel.push.name}'. Remove one.")
        parcels.setdefault(station, []).append(parcel)
    return parcels


def roll_out(
    client: CommandClient, parcels: dict[str, list[Parcel]], canaries: list[str], soak_s: float
) -> Iterator[Result]:
    """Push to the canaries, and to the rest only if the models are active there and have run without failing."""
    rest = _errands({station: own for station, own in parcels.items() if station not in canaries})
    results = []
    if canaries:
        results = _try_on(client, {station: parcels[station] for station in canaries}, soak_s if rest else 0)
        yield from results
    if failed := [result.station for result in results if result.state != "done"]:
        why = f"Not sent, because it did not work on the canary {failed[0]}."
        yield from (Result(station, name, "skipped", why) for station, name in rest)
    else:
        yield from client.run(rest)


def _try_on(client: CommandClient, parcels: dict[str, list[Parcel]], soak_s: float) -> list[Result]:
    office, stations = client.office, list(parcels)
    before = {alert.episode for seen in read_fleet(office, stations).values() for alert in seen.report.open_alerts}
    results = list(client.run(_errands(parcels)))
    if not soak_s or any(result.state != "done" for result in results):
        return results
    note(f"Active on {', '.join(stations)}. Waiting {soak_s:g} s for the first runs.")
    until_s = time.monotonic() + soak_s
    while time.monotonic() < until_s:
        office.turn()
    failures = {
        station: alert.message
        for station, seen in read_fleet(office, stations).items()
        for alert in seen.report.open_alerts
        if alert.rule.startswith((ROLLED_BACK, JOB_FAILED)) and alert.episode not in before
    }
    return [
        structs.replace(each, state="failed", message=failures[each.station]) if each.station in failures else each
        for each in results
    ]


def _errands(parcels: dict[str, list[Parcel]]) -> dict[tuple[str, str], Errand]:
    return {
        (station, each.push.name): just(each.push, each.content) for station in parcels for each in parcels[station]
    }


def roll_back(name: str, version: str | None, state: RemoteState | None) -> Errand:
    """Go back to `version`, or to the one before. It is named, so a late or repeated command goes no further back."""
    if version is None:
        if state is None:
            raise StationError("It has not listed its models. It may trust no key; or name the version with --to.")
        if name not in state.versions:
            raise StationError(f"It has no model '{name}'. {suggestion(name, state.versions)}")
        if len(state.versions[name]) < 2:
            raise StationError("It has no earlier version to go back to.")
        version = state.versions[name][1][: archive.VERSION_LENGTH]
    return (yield Order(Rollback(name=name, version=version))).message
