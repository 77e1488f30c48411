"""A decoded message split into its records."""

from collections.abc import Iterator

from msgspec import Struct

from station_agent.languages import Text
from station_agent.sources.mqtt import senml
from station_agent.sources.payload import ABSENT, EACH, BadPayload, Path, lookup, unwrapped

MOST_RECORDS = 5000


class Record(Struct, gc=False):
    fields: object
    around: tuple[object, ...] = ()  # what it lies in, from the innermost to the whole message
    senml_s: float | None = None  # the time of a SenML record; None for any other

    def find(self, path: Path) -> object:
        """What the record holds at `path`, or else the nearest thing around it."""
        found = lookup(self.fields, path)
        for outer in self.around:
            if found is not ABSENT:
                break
            found = lookup(outer, path)
        return found


def split(document: object, path: Path, *, rows: bool) -> list[Record]:
    """The records at `path`. Lists inside the list are opened too, unless they are `rows`, read by position."""
    records: list[Record] = []
    for found, around in _follow(document, path, (document,) if path else ()):
        if path[-1:] == (EACH,) and rows:
            items = [found]
        else:
            items = _items(found, rows) if isinstance(found, list) else [found] if isinstance(found, dict) else []
        if len(records) + len(items) > MOST_RECORDS:
            raise BadPayload(
                Text(
                    f"it holds more than {MOST_RECORDS} records. Have the sender split it",
                    f"记录超过 {MOST_RECORDS} 条。请让发送方分批发送",
                )
            )
        envelope = around[0] if path[-1:] == ("e",) else None
        if senml.is_pack(items, envelope):
            records += [Record(fields, around, time_s) for fields, time_s in senml.resolve(items, envelope)]
        else:
            records += [Record(item, around) for item in items]
    return records


def _follow(found: object, path: Path, around: tuple[object, ...]) -> Iterator[tuple[object, tuple[object, ...]]]:
    """Each thing at `path`, with the items of the [*] steps that led to it."""
    if EACH not in path:
        yield unwrapped(lookup(found, path)), around
        return
    at = path.index(EACH)
    listed, rest = unwrapped(lookup(found, path[:at])), path[at + 1 :]
    if isinstance(listed, dict):  # a list written as {"1": ..., "2": ...}; named entries would be different things
        listed = [item for key, item in listed.items() if key.isdecimal()]
    if isinstance(listed, list) and not rest and all(isinstance(item, dict) for item in listed):
        yield listed, around
    elif isinstance(listed, list):
        for item in listed:
            yield from _follow(item, rest, (item, *around) if rest else around)


def _items(listed: list[object], rows: bool) -> list[object]:
    items, pending = [], listed[::-1]
    while pending:
        item = pending.pop()
        if isinstance(item, list) and not rows:
            pending += item[::-1]
        else:
            items.append(item)
    return items
