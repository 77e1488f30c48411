"""How far each watched file has been read."""

import msgspec
from msgspec import Struct

from station_agent.store.state import Entry
from station_agent.store.store import Store

Seen = tuple[int, int, bool]  # size, modification time, and whether it counted as finished


class Bookmark(Struct):
    position: str | None = None  # the reader's own, as JSON
    seen: Seen | None = None  # set once the file has been read to its end
    history_until_ms: int | None = None  # while a file that was there before the source is read for the first time
    growing: bool = False
    sites: dict[str, str] = {}  # those that its rows have named, so that a second one is noticed


def _entry(source: str, path: str) -> Entry[Bookmark]:
    return Entry(f"file\n{source}\n{path}", Bookmark, Bookmark())  # no source's name holds a newline


def seen_by(store: Store, source: str) -> dict[str, tuple[Seen | None, bool]] | None:
    """Each file's `seen` and `growing`, or None if the source has never looked."""
    prefix = _entry(source, "").key
    rows = store.db.execute("SELECT key, value FROM state WHERE substr(key, 1, ?) = ?", (len(prefix), prefix))
    marks = ((key.removeprefix(prefix), msgspec.json.decode(value, type=Bookmark)) for key, value in rows)
    found = {path: (mark.seen, mark.growing) for path, mark in marks}
    return found if found.pop("", None) else None


def get(store: Store, source: str, path: str) -> Bookmark:
    return _entry(source, path).read(store.db)


def put(store: Store, source: str, path: str, bookmark: Bookmark) -> None:
    store.put(_entry(source, path), bookmark)


def note_first_look(store: Store, source: str, paths: list[str], started_ms: int) -> None:
    for path in ["", *paths]:
        put(store, source, path, Bookmark(history_until_ms=started_ms))


def forget(store: Store, source: str, path: str) -> None:
    store.forget(_entry(source, path))
