"""Fetching one station's history and bundles, a reply at a time. Nothing in a reply is trusted."""

import re
import sqlite3
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import structs

from station_agent.durable import write_durably
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, untranslated, zh
from station_agent.models import archive
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import check_name
from station_agent.remote.protocol import Pull
from station_agent.remote.pull.messages import ActiveBundle, History, Holdings, decode_reply
from station_agent.terminal.app import note
from station_agent.terminal.tables import printable
from station_agent.times import now_ms
from station_agent.weather import bulletin
from station_deploy.command_client import Errand, Order, Steps
from station_deploy.copying.store import check_room, turn_to_write
from station_deploy.replica import Applied, Replica

T = TypeVar("T")

_MOST_REPLIES = 1000  # half a gigabyte; a station that always has more must not fill the disk
_MOST_READINGS = 100_000_000
_LOST_IN_A_ROW = 3
_REPLIES_LOST = Text(
    "Its replies do not arrive. Check the broker's access list and size limits.",
    "收不到该站的回复。请检查消息服务器的访问控制列表和报文大小限制。",
)
_VERSION = re.compile(f"[0-9a-f]{{{archive.VERSION_LENGTH}}}")


class Observer:
    """What a pull does with its progress. This one works on the caller's thread, and tells the terminal."""

    def work(self, job: Callable[[], T]) -> Steps[T]:
        """Run a job that writes the copy."""
        yield from ()
        return job()

    def applied(self, station: str, history: History, applied: Applied, so_far: str) -> None:
        if applied.restored:
            note(printable(f"{station}: {applied.restored}"))
        if not history.complete:
            note(f"{station}: {so_far} so far.")


def fetch(station: str, folder: Path, observer: Observer | None = None) -> Errand:
    observer, replica = observer or Observer(), Replica(folder / f"{station}.db", station)
    readings = received = lost = 0
    try:
        holdings = _holdings(replica)
        for _ in range(_MOST_REPLIES):
            asked_ms = now_ms()
            reply = (yield Order(Pull(holdings=holdings), reply_wanted=True)).reply
            if reply is None:
                if (lost := lost + 1) == _LOST_IN_A_ROW:
                    raise StationError(_REPLIES_LOST)
                continue
            asked, received, lost = holdings, received + len(reply), 0
            history, applied, holdings = yield from observer.work(partial(_take, replica, reply, asked, asked_ms))
            if applied is None:
                continue
            readings += applied.readings
            observer.applied(station, history, applied, f"{readings:,} readings in {received:,} bytes")
            if history.complete:
                active = "1 model" if len(history.bundles) == 1 else f"{len(history.bundles)} models"
                return f"{replica.path}: {readings:,} readings and {active} in {received:,} bytes."
            if readings > _MOST_READINGS or holdings == asked:
                break
    except (ValueError, OverflowError, RecursionError, sqlite3.IntegrityError) as error:
        raise StationError(
            Text(f"Its reply cannot be used: {error}.", f"该站的回复无法使用。{untranslated(error)}")
        ) from None
    except (sqlite3.Error, OSError) as error:
        raise StationError(Text(f"{replica.path}: {error}.", f"{replica.path}：{zh(error)}。")) from None
    raise StationError(f"Stopped after {readings:,} readings, and it still has more. Run this again to go on.")


def _holdings(replica: Replica) -> Holdings:
    check_room(replica.path)  # before the station's data are spent on a reply
    return structs.replace(replica.holdings(), bundle_bytes=_bundle_bytes(replica.path.with_suffix(".models")))


def _take(replica: Replica, reply: bytes, asked: Holdings, asked_ms: int) -> tuple[History, Applied | None, Holdings]:
    """Also returns what to ask with next. The files come first, so that a copy that says it is complete has them."""
    history = decode_reply(reply)
    with turn_to_write(replica.path.parent):
        _keep_bundles(history.bundles, replica.path.with_suffix(".models"))
        for content in history.supplement.weather if history.supplement else ():
            bulletin.keep(replica.path.with_suffix(".weather"), msgspec.json.decode(content, type=bulletin.Bulletin))
    applied = replica.apply(history, asked, asked_ms)
    holdings = asked if applied and history.complete else _holdings(replica)
    return structs.replace(history, pages=[]), applied, holdings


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
        path, unfinished = folder / f"{bundle.name}.bundle", folder / f".{bundle.version}.partial"
        within = 0 <= bundle.offset <= bundle.size - len(bundle.piece) and bundle.size <= archive.MAX_BYTES
        if not (within and _VERSION.fullmatch(bundle.version) and path.parent == folder):
            raise ValueError(f"the bundle of '{bundle.name}' is malformed")
        keep |= {path, unfinished}
        if bundle.piece:
            _add_piece(bundle, unfinished, path)
    for path in {*folder.glob("*.bundle"), *folder.glob(".*.partial")} - keep:
        path.unlink()


def _add_piece(bundle: ActiveBundle, unfinished: Path, path: Path) -> None:
    unfinished.parent.mkdir(exist_ok=True)
    content = (unfinished.read_bytes() if unfinished.exists() else b"")[: bundle.offset] + bundle.piece
    if bundle.offset + len(bundle.piece) < bundle.size:
        unfinished.write_bytes(content)
        return
    unfinished.unlink(missing_ok=True)  # whatever comes of it, the next pull must not build on it
    manifest = archive.manifest_in(content, path)
    if (manifest.name, manifest.version) != (bundle.name, bundle.version):
        raise ValueError(f"the bundle of '{bundle.name}' is another model's")
    write_durably(path, content)
