"""Keeping the `changes` table small, without knowing who has yet to read it.

Entries are merged, never dropped. A merged entry covers its parts and takes the highest of their ids, so a follower
that had any part still to read reads all of it. The older the entries, the larger the blocks of ids within which they
merge: a block is at most a quarter of its age. So a follower reads little more than it must, however long it was away,
and each doubling of the count of changes adds only a few blocks.
"""

import json
from collections.abc import Iterator

from station_agent.store.changes import Span, changes_since, last_change
from station_agent.store.store import Store
from station_agent.tasks import COMMIT, Task
from station_agent.times import HOUR_MS

_SMALLEST_BLOCK = 4
_MOST_IN_A_BLOCK = 8
_SLICE_ENTRIES = 500

Change = tuple[int, Span]


def compact(store: Store) -> Task[None]:
    handled = 0
    for after, last in _blocks(last_change(store.db)):
        while True:
            entries = changes_since(store.db, after, _SLICE_ENTRIES, last=last)
            if len(merged := _merged(entries)) < len(entries):
                store.write("DELETE FROM changes WHERE id > ? AND id <= ?", (after, entries[-1][0]))
                store.write_many(
                    "INSERT INTO changes VALUES (?, ?, ?, ?)",
                    ((number, span.start_ms, span.stop_ms, json.dumps(span.channels)) for number, span in merged),
                )
            if (handled := handled + len(entries)) >= _SLICE_ENTRIES:
                handled = 0
                yield COMMIT
            if len(entries) < _SLICE_ENTRIES:
                break


def _blocks(newest: int) -> Iterator[tuple[int, int]]:
    """The id before each block and its last, oldest first. Sizes are powers of two, so blocks only ever join."""
    after, size = 0, 1 << newest.bit_length()
    while size >= _SMALLEST_BLOCK:
        if 4 * size <= newest - after - size:
            yield after, after + size
            after += size
        else:
            size //= 2


def _merged(entries: list[Change]) -> list[Change]:
    """Join what continues itself, and then, while there are too many, the neighbours that add least to be read."""
    joined: list[Change] = []
    for entry in sorted(entries, key=lambda entry: (entry[1].channels, entry[1].start_ms)):
        before = joined[-1][1] if joined else None
        if before and before.channels == entry[1].channels and entry[1].start_ms - before.stop_ms <= HOUR_MS:
            joined[-1] = _both(joined[-1], entry)
        else:
            joined.append(entry)
    joined.sort(key=lambda entry: entry[1].start_ms)
    waste = [_waste(joined, at) for at in range(len(joined) - 1)]
    while len(joined) > _MOST_IN_A_BLOCK:
        at = waste.index(min(waste))
        joined[at : at + 2] = [_both(joined[at], joined[at + 1])]
        del waste[at]
        for neighbour in range(max(at - 1, 0), min(at + 1, len(waste))):
            waste[neighbour] = _waste(joined, neighbour)
    return joined


def _both(one: Change, other: Change) -> Change:
    channels = tuple(sorted({*(one[1].channels or ()), *(other[1].channels or ())}))
    span = Span(min(one[1].start_ms, other[1].start_ms), max(one[1].stop_ms, other[1].stop_ms), channels)
    return max(one[0], other[0]), span


def _waste(entries: list[Change], at: int) -> int:
    """What joining this entry to the next would add, in channels times milliseconds."""
    one, other = entries[at : at + 2]
    sizes = [(span.stop_ms - span.start_ms) * len(span.channels or ()) for _, span in (_both(one, other), one, other)]
    return sizes[0] - sizes[1] - sizes[2]
