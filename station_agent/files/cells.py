"""A column's cells: a list of strings or, from a large file, `packed.Packed`, which does these things more quickly."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING, TypeGuard, TypeVar

if TYPE_CHECKING:
    from station_agent.files.packed import Packed

T = TypeVar("T")


def is_packed(cells: Sequence[str]) -> "TypeGuard[Packed]":
    return not isinstance(cells, list | tuple)  # naming the class would load NumPy


def stripped(cells: Sequence[str]) -> list[str]:
    """The cells without spaces around them. Sites and dates repeat, so equal cells share one string."""
    if is_packed(cells):
        return cells.stripped()
    shared: dict[str, str] = {}
    return list(map(str.strip, map(shared.setdefault, cells, cells)))


def read_each(read: Callable[[str], T], cells: Sequence[str]) -> list[T]:
    """What `read` makes of each cell. It is asked once for each different one."""
    if is_packed(cells):
        return cells.for_each_row(list(map(read, cells.distinct())))
    return list(map(cache(read), cells))


def kinds(cells: Sequence[str]) -> Collection[str]:
    """Each different cell at least once, in any order."""
    return cells.distinct() if is_packed(cells) else cells


def empty_rows(cells: Sequence[str], among: Sequence[int]) -> list[int]:
    return cells.empty_rows(among) if is_packed(cells) else [row for row in among if not cells[row]]
