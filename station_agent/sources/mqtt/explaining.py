"""Why a message gave no reading, and the setting that would read it."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC
from itertools import islice

from station_agent.clock import EARLIEST_DEVICE_MS, LATEST_DEVICE_MS
from station_agent.languages import NOTHING, Text
from station_agent.sources.mqtt.picking import Group
from station_agent.sources.mqtt.settings import Settings
from station_agent.sources.mqtt.splitting import Record
from station_agent.sources.payload import (
    ABSENT,
    EACH,
    Path,
    device_time_ms,
    lookup,
    parse_path,
    path_text,
    raw_value,
    unwrapped,
)

_MOST_LOOKED_AT = 500  # values of a message
_MOST_NAMED = 8
_LONGEST_KEY = 40


def why_nothing(document: object, records: list[Record], groups: list[Group], settings: Settings) -> Text | None:
    """None where the message is sound, and meant for no channel: another device's, or an empty list."""
    lists = [parse_path(path, many=True) for path in (settings.records, settings.history) if path]
    if any(lookup(document, path) == [] for path in [(), *lists]):
        return None
    if not records:
        if not any(group.takes(Record(document)) for group in groups) and unmet([Record(document)], groups):
            return None
        found = next((path for path, _ in _leaves(document) if EACH in path), None)
        cure = Text(f'. It has one at "{_list_of(found)}"', f'。"{_list_of(found)}" 处有一个列表') if found else NOTHING
        return Text(
            f"it holds no list of records at the `records` path{cure}", f"`records` 所指的位置没有记录列表{cure.zh}"
        )
    asked = [group for group in groups if any(map(group.takes, records))]
    if asked:
        wanted = [path for group in asked for path in group.paths.values()]
        cure = _cure(document, wanted, settings)
        return Text(f"it holds none of the channels' fields{cure}", f"其中没有任何通道所需的字段{cure.zh}")
    tested = [path for group in groups for path, _ in group.where]
    if any(record.find(path) is not ABSENT for record in records for path in tested):
        return None
    cure = _cure(document, tested, settings)
    return Text(
        f"it holds no `{path_text(tested[0])}`, which `where` asks for{cure}",
        f"其中没有 `where` 所需的 `{path_text(tested[0])}`{cure.zh}",
    )


def unmet(records: list[Record], groups: list[Group]) -> str:
    """What the records hold where the channels' `where` looks."""
    paths = dict.fromkeys(path for group in groups for path, _ in group.where)
    held = (
        f"{path_text(path)} = {str(raw_value(found) if isinstance(found, dict | list) else found)[:_LONGEST_KEY]!r}"
        for record in records
        for path in paths
        if (found := record.find(path)) is not ABSENT
    )
    return ", ".join(islice(dict.fromkeys(held), _MOST_NAMED))


def _cure(document: object, wanted: list[Path], settings: Settings) -> Text:
    leaves = list(_leaves(document))
    for path in filter(None, wanted):
        for found, _ in leaves:
            if found and found[-1].casefold() == path[-1].casefold():
                setting = _setting(path, found, leaves, settings)
                return Text(
                    f". `{path[-1]}` is at `{path_text(found)}`{setting}",
                    f"。`{path[-1]}` 位于 `{path_text(found)}`{setting.zh}",
                )
    numbers = dict.fromkeys(path_text(path) for path, value in leaves if isinstance(raw_value(value), float))
    if "" in numbers:
        return Text(". It is a bare number: leave `field` out", "。消息只是一个数字，请删除 `field`")
    return (
        Text(
            f". It has numbers at {', '.join(islice(numbers, _MOST_NAMED))}",
            f"。含有数字的字段：{'、'.join(islice(numbers, _MOST_NAMED))}",
        )
        if numbers
        else NOTHING
    )


def _setting(wanted: Path, found: Path, leaves: list[tuple[Path, object]], settings: Settings) -> Text:
    """The keys that would read a value that lies in a list."""
    if EACH not in found[1:] or settings.history:
        return NOTHING
    listed = _list_of(found)
    inside = found[: len(found) - found[::-1].index(EACH)]
    times = (path[len(inside) :] for path, value in leaves if path[: len(inside)] == inside and _is_time(value))
    time_path = next(times, None)
    if settings.records == listed:
        return Text(f": write `{path_text(found[len(inside) :])}`", f"，请写成 `{path_text(found[len(inside) :])}`")
    if time_path and not settings.records and wanted[:-1] == inside[:-2]:
        return Text(
            f'. Give the source history = "{listed}" and history_time = "{path_text(time_path)}", '
            "or `records` if it sends nothing but such lists",
            f'。请为数据源设置 history = "{listed}" 和 history_time = "{path_text(time_path)}"；'
            "如果它只发送这类列表，则改用 `records`",
        )
    return Text(
        f'. Give the source records = "{listed}", and write `{path_text(found[len(inside) :])}`',
        f'。请为数据源设置 records = "{listed}"，并将字段写成 `{path_text(found[len(inside) :])}`',
    )


def _list_of(path: Path) -> str:
    """The path to the innermost list on the way to a value."""
    inside = path[: len(path) - path[::-1].index(EACH)]
    while inside[-1:] == (EACH,):
        inside = inside[:-1]
    return path_text(inside) or EACH


def _is_time(value: object) -> bool:
    return EARLIEST_DEVICE_MS <= (device_time_ms(value, UTC, 0) or 0) <= LATEST_DEVICE_MS


def _leaves(document: object) -> Iterator[tuple[Path, object]]:
    """The first values of a message and their paths, shallowest first. A list stands for its first few items."""
    pending: deque[tuple[Path, object]] = deque([((), document)])
    for _ in range(_MOST_LOOKED_AT):
        if not pending:
            return
        path, value = pending.popleft()
        if isinstance(value := unwrapped(value), dict):
            pairs = islice(value.items(), _MOST_LOOKED_AT)
            pending += [((*path, key), item) for key, item in pairs if key.isprintable() and len(key) <= _LONGEST_KEY]
        elif isinstance(value, list):
            for at, item in enumerate(value[:_MOST_NAMED]):
                pending.append(((*path, EACH if isinstance(item, dict | list) else str(at)), item))
        else:
            yield path, value
