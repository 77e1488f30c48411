"""A staging file holds an import's writes, decided in advance, so that the writer only has to make them.

It is a series of length-prefixed MessagePack frames: a `Heading`, then `Writes`. Whoever needs the file holds a shared
lock on it, so one that nobody has locked was left by a process that died.
"""

import fcntl
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Struct

from station_agent.errors import InputError, StationError
from station_agent.records import QUALIFIER_BITS, Reading
from station_agent.store.bulk import insert_flat
from station_agent.store.state import Entry
from station_agent.store.store import Store

T = TypeVar("T")

Flat = list[Any]  # time, channel, value, status, time, ...: as SQLite binds them

NO_FIGURE = (None, 0)

_PATTERN = "import-*.staged"
_LENGTH_BYTES = 4


class Heading(Struct):
    channels: dict[int, tuple[str, str]]  # the name and unit behind each number that the frames use
    corrections: set[int] = set()  # those in force when the derived readings were worked out


class Writes(Struct, array_like=True):
    """Each list is in time order."""

    added: Flat = []
    derived: Flat = []
    replacing: Flat = []
    conflicting: Flat = []
    suspect: list[tuple[int, ...]] = []  # time, channel and the marks to add
    counters: dict[str, Any] = {}  # in the last frame: where the running totals stand


class Progress(Struct):
    """How far a file has been applied, and how many of its readings found their place taken since it was staged."""

    offset: int = 0
    duplicate: int = 0
    conflicting: int = 0
    done: bool = False  # kept until the file is deleted, so that an import that is asked for again is not repeated


_PROGRESS = Entry("imports", dict[str, Progress], {})


def figure(value: float | None, status: int) -> tuple[float | None, int]:
    """What two readings must share to be the same: 0.01 is not <0.01."""
    return value, status & QUALIFIER_BITS


@contextmanager
def new_file(data_dir: Path) -> Iterator[Path]:
    data_dir.mkdir(parents=True, exist_ok=True)
    path = data_dir / _PATTERN.replace("*", secrets.token_hex(8))
    with path.open("xb") as claim:
        fcntl.flock(claim, fcntl.LOCK_SH)
        finished = True
        try:
            yield path
        except (GeneratorExit, KeyboardInterrupt, StationError, sqlite3.Error) as error:
            # The writer may have applied a part. It then finishes the file, and otherwise deletes it.
            finished = isinstance(error, InputError) or not path.exists() or path.stat().st_size == 0
            raise
        finally:
            with suppress(OSError):
                if finished:
                    path.unlink()


@contextmanager
def opened(data_dir: Path, name: str) -> Iterator[BinaryIO]:
    path = data_dir / name
    if not path.match(_PATTERN) or path.parent != data_dir or not path.is_file():
        raise StationError("The import's staging file has gone. Run the import again.")
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield file


def abandoned(data_dir: Path) -> Iterator[Path]:
    for path in sorted(data_dir.glob(_PATTERN)):
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError):
            continue
        except PermissionError:
            pass  # made under sudo, and never handed over
        yield path


def write_frame(file: BinaryIO, frame: Heading | Writes) -> None:
    encoded = msgspec.msgpack.encode(frame)
    file.write(len(encoded).to_bytes(_LENGTH_BYTES) + encoded)


def finish(file: BinaryIO) -> None:
    """After a power cut, a file that the store says is half applied must be whole."""
    file.flush()
    os.fsync(file.fileno())


def read_frame(file: BinaryIO, kind: type[T]) -> T | None:
    length = file.read(_LENGTH_BYTES)
    try:
        return msgspec.msgpack.decode(file.read(int.from_bytes(length)), type=kind) if length else None
    except msgspec.DecodeError:
        raise StationError("The import's staging file is damaged. Run the import again.") from None


def unfinished(store: Store) -> dict[str, Progress]:
    return _PROGRESS.read(store.db)


def keep_progress(store: Store, name: str, progress: Progress | None) -> None:
    others = {other: theirs for other, theirs in unfinished(store).items() if other != name}
    store.put(_PROGRESS, others | ({name: progress} if progress else {}))


def apply(store: Store, writes: Writes, ids: Mapping[int, int], progress: Progress) -> None:
    """`ids` gives the store's id for each of the file's channel numbers."""
    for rows in (writes.added, writes.derived, writes.replacing, writes.conflicting):
        rows[1::4] = [ids[number] for number in rows[1::4]]
    if taken := _insert(store, writes.added):
        conflicting = _keep_differing(store, writes.added)
        progress.conflicting += conflicting
        progress.duplicate += taken - conflicting
    _insert(store, writes.derived)
    for channel, reading in _readings(writes.replacing):
        _replace(store, channel, reading)
    for channel, reading in _readings(writes.conflicting):
        store.keep_conflict(channel, reading)
    for time_ms, number, *marks in writes.suspect:
        store.mark_suspect(time_ms, ids[number], *marks)
    if written := [rows for rows in (writes.added, writes.derived, writes.replacing) if rows]:
        channels = {channel for rows in written for channel in set(rows[1::4])}
        store.note_change(min(rows[0] for rows in written), max(rows[-4] for rows in written) + 1, channels)


def _readings(rows: Flat) -> Iterator[tuple[int, Reading]]:
    for at in range(0, len(rows), 4):
        yield rows[at + 1], Reading(rows[at], rows[at + 2], rows[at + 3])


def _insert(store: Store, rows: Flat) -> int:
    """Returns how many found their place taken."""
    inserted = insert_flat(store.write_many, "INSERT OR IGNORE INTO raw_readings VALUES", "(?,?,?,?)", rows)
    return len(rows) // 4 - inserted


def _stored(store: Store, channel: int, time_ms: int) -> Reading | None:
    sql = "SELECT time, value, status FROM raw_readings WHERE time = ? AND channel = ?"
    found = store.db.execute(sql, (time_ms, channel)).fetchone()
    return Reading(*found) if found else None


def _keep_differing(store: Store, rows: Flat) -> int:
    count = 0
    for channel, reading in _readings(rows):
        if (stored := _stored(store, channel, reading.time_ms)) and stored.value != reading.value:
            store.keep_conflict(channel, reading)
            count += 1
    return count


def _replace(store: Store, channel: int, reading: Reading) -> None:
    stored = _stored(store, channel, reading.time_ms)
    if stored and figure(stored.value, stored.status) not in (NO_FIGURE, figure(reading.value, reading.status)):
        store.keep_conflict(channel, stored, superseded=True)
    key = (reading.time_ms, channel, reading.value)
    store.write("DELETE FROM conflicts WHERE time = ? AND channel = ? AND value IS ? AND NOT superseded", key)
    store.write("REPLACE INTO raw_readings VALUES (?, ?, ?, ?)", (*key, reading.status))
