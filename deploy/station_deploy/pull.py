"""Fetching one station's history and bundles, a reply at a time. Nothing in a reply is trusted."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from station_agent.durable import write_durably
from station_agent.errors import InputError, StationError
from station_agent.models import archive
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import check_name
from station_agent.remote.protocol import Pull
from station_agent.remote.pull.messages import ActiveBundle, History, Holdings
from station_agent.terminal.app import note
from station_deploy.command_client import Errand, Order
from station_deploy.replica import Replica

_MOST_REPLIES = 1000  # half a gigabyte; a station that always has more must not fill the disk
_MOST_READINGS = 100_000_000
_LOST_IN_A_ROW = 3
_VERSION = re.compile(f"[0-9a-f]{{{archive.VERSION_LENGTH}}}")


def fetch(station: str, folder: Path) -> Errand:
    path, models = folder / f"{station}.db", folder / f"{station}.models"
    readings = received = lost = 0
    try:
        with closing(Replica(path, station)) as replica:
            for _ in range(_MOST_REPLIES):
                holdings = msgspec.structs.replace(replica.holdings(), bundle_bytes=_bundle_bytes(models))
                reply = (yield Order(Pull(holdings=holdings), reply_wanted=True)).reply
                if reply is None:
                    if (lost := lost + 1) == _LOST_IN_A_ROW:
                        raise StationError("Its replies do not arrive. Check the broker's access list and size limits.")
                    continue
                history = msgspec.msgpack.decode(reply, type=History)
                readings += replica.apply(history)
                _keep_bundles(history.bundles, models)
                received, lost = received + len(reply), 0
                if history.complete:
                    replica.mark_complete()
                    active = "1 model" if len(history.bundles) == 1 else f"{len(history.bundles)} models"
                    return f"{path}: {readings:,} readings and {active} in {received:,} bytes."
                if readings > _MOST_READINGS or _unchanged(holdings, replica, models):
                    break
                note(f"{station}: {readings:,} readings in {received:,} bytes so far.")
    except (ValueError, OverflowError, RecursionError, sqlite3.IntegrityError) as error:
        raise StationError(f"Its reply cannot be used: {error}.") from None
    except (sqlite3.Error, OSError) as error:
        raise StationError(f"{path}: {error}.") from None
    raise StationError(f"Stopped after {readings:,} readings, and it still has more. Run this again to go on.")


def _unchanged(before: Holdings, replica: Replica, models: Path) -> bool:
    return (before.cursor, before.bundle_bytes) == (replica.holdings().cursor, _bundle_bytes(models))


def _bundle_bytes(folder: Path) -> dict[str, int]:
    held = {path.stem[1:]: path.stat().st_size for path in folder.glob(".*.partial")}
    return held | {version: path.stat().st_size for path in folder.glob("*.bundle") if (version := _version_of(path))}


def _version_of(path: Path) -> str | None:
    try:
        return read_manifest(path).version
    except InputError:
        return None


def _keep_bundles(bundles: list[ActiveBundle], folder: Path) -> None:
    keep = set()
    for bundle in bundles:
        check_name(bundle.name)
        path, partial = folder / f"{bundle.name}.bundle", folder / f".{bundle.version}.partial"
        within = 0 <= bundle.offset <= bundle.size - len(bundle.piece) and bundle.size <= archive.MAX_BYTES
        if not (within and _VERSION.fullmatch(bundle.version) and path.parent == folder):
            raise ValueError(f"the bundle of '{bundle.name}' is malformed")
        keep |= {path, partial}
        if bundle.piece:
            _add_piece(bundle, partial, path)
    for path in {*folder.glob("*.bundle"), *folder.glob(".*.partial")} - keep:
        path.unlink()


def _add_piece(bundle: ActiveBundle, partial: Path, path: Path) -> None:
    partial.parent.mkdir(exist_ok=True)
    content = (partial.read_bytes() if partial.exists() else b"")[: bundle.offset] + bundle.piece
    if bundle.offset + len(bundle.piece) < bundle.size:
        partial.write_bytes(content)
        return
    partial.unlink(missing_ok=True)  # whatever comes of it, the next pull must not build on it
    manifest = archive.manifest_in(content, path)
    if (manifest.name, manifest.version) != (bundle.name, bundle.version):
        raise ValueError(f"the bundle of '{bundle.name}' is another model's")
    write_durably(path, content)
