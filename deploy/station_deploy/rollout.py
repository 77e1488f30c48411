"""Which bundle goes to which station, and in what order."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from station_agent.commands.remote.protocol import Push, RemoteState, Rollback
from station_agent.errors import InputError, StationError, suggestion
from station_agent.models import archive
from station_deploy.courier import Courier, Errand, Order, Result, just
from station_deploy.office import STATION_ID


class Parcel(Struct, frozen=True):
    push: Push
    content: bytes


def read_parcel(path: Path) -> Parcel:
    content = archive.read_file(path)
    manifest, _ = archive.unpack(content, path)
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


def roll_out(courier: Courier, parcels: dict[str, list[Parcel]], canaries: list[str]) -> Iterator[Result]:
    """The canaries first, and the rest only if all of those are active."""

    def errands(stations: list[str]) -> dict[tuple[str, str], Errand]:
        return {(s, parcel.push.name): just(parcel.push, parcel.content) for s in stations for parcel in parcels[s]}

    failed = []
    for result in courier.run(errands(canaries)):
        if result.state != "done":
            failed.append(result.station)
        yield result
    rest = errands([station for station in parcels if station not in canaries])
    if failed:
        why = f"Not sent, because it is not active on the canary {failed[0]}."
        yield from (Result(station, name, "skipped", why) for station, name in rest)
    else:
        yield from courier.run(rest)


def roll_back(name: str, version: str | None, state: RemoteState | None) -> Errand:
    """The command names the version, so that one which arrives late or twice cannot go back further."""
    if version is None:
        if state is None:
            raise StationError("It has not listed its models. It may trust no key; or name the version with --to.")
        if name not in state.versions:
            raise StationError(f"It has no model '{name}'. {suggestion(name, state.versions)}")
        if len(state.versions[name]) < 2:
            raise StationError("It has no earlier version to go back to.")
        version = state.versions[name][1][: archive.VERSION_LENGTH]
    return (yield Order(Rollback(name=name, version=version))).message
