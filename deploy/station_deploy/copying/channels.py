"""The copy's channels. They keep their numbers when a station's database is replaced by one that has others."""

from collections.abc import Iterable
from itertools import count

from station_agent.records import Aggregate
from station_agent.store import queries
from station_agent.store.state import Entry
from station_agent.store.store import Store
from station_agent.units import keeps_meaning

Numbers = dict[int, int]  # by the station's number of a channel, the copy's
Listed = tuple[int, str, str, Aggregate]

NUMBERS = Entry("channel_numbers", Numbers, {})

_LONGEST_NAME, _LONGEST_UNIT = 1000, 1000


def adopt(store: Store, listed: list[Listed]) -> Numbers:
    """Give each of the station's channels its place. Readings in another unit move to a name such as `level (cm)`."""
    _check(listed)
    for _, name, unit, _ in listed:
        own = queries.channels(store.db).get(name)
        if own and not keeps_meaning(own.unit, unit) and queries.has_readings(store.db, own.id):
            taken = {*queries.channels(store.db), *(each[1] for each in listed)}
            store.write("UPDATE channels SET name = ? WHERE id = ?", (_former_name(name, own.unit, taken), own.id))
    known = queries.channels(store.db)
    for number, name, unit, aggregate in listed:
        if name not in known:
            sql = "INSERT INTO channels VALUES (nullif(?1, (SELECT id FROM channels WHERE id = ?1)), ?2, ?3, ?4)"
            store.write(sql, (number, name, unit, aggregate))
        elif (known[name].unit, known[name].aggregate) != (unit, aggregate):
            store.write("UPDATE channels SET unit = ?, aggregate = ? WHERE name = ?", (unit, aggregate, name))
    known = queries.channels(store.db)
    return {number: known[name].id for number, name, _, _ in listed}


def adopt_former(store: Store, listed: list[Listed]) -> Numbers:
    """The same for the channels of an earlier copy. Here it is they that give way."""
    known, numbers = queries.channels(store.db), {}
    for number, name, unit, aggregate in listed:
        if name in known and not keeps_meaning(unit, known[name].unit):
            name = _former_name(name, unit, {each.name for each in known.values() if each.unit != unit})
        store.write("INSERT OR IGNORE INTO channels (name, unit, aggregate) VALUES (?, ?, ?)", (name, unit, aggregate))
        numbers[number] = queries.channels(store.db)[name].id
    return numbers


def own_numbers(numbers: Numbers, channels: Iterable[int] | None) -> list[int]:
    """The copy's numbers of these channels of the station, or with None of all."""
    return [numbers[each] for each in (numbers if channels is None else channels) if each in numbers]


def _former_name(name: str, unit: str, taken: set[str]) -> str:
    names = (f"{name} ({unit})" if number == 1 else f"{name} ({unit}, {number})" for number in count(1))
    return next(each for each in names if each not in taken)


def _check(listed: list[Listed]) -> None:
    if len({each[0] for each in listed}) < len(listed) or len({each[1] for each in listed}) < len(listed):
        raise ValueError("it lists a channel twice")
    if any(len(name) > _LONGEST_NAME or len(unit) > _LONGEST_UNIT for _, name, unit, _ in listed):
        raise ValueError("a channel's name or unit is too long")
