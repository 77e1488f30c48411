"""Large stretches of plain text, cut into columns with NumPy and left as bytes.

A Python string for each cell is most of the cost of reading. Nothing here decides what a cell means: bare decimals are
converted, and `values.py` reads all the others, and one of each shape of decimal to confirm them.
"""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TypeVar, overload

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from station_agent.files.table import Column

T = TypeVar("T")

_WIDEST = 64  # bytes of a cell that are looked at together
_LONGEST_DECIMAL = 15  # characters. Its digits then make an exact float, so one division rounds it correctly
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], "<u8")  # masks of a word
_POWERS_OF_TEN = np.array([10**power for power in range(_LONGEST_DECIMAL + 1)], float)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Decimals(Struct):
    values: NDArray[np.float64]  # NaN where the cell is not a bare decimal
    telling: NDArray[np.intp]  # the rows of all other cells that are not empty, and the first of each shape of decimal
    cells: list[str]  # of those rows

    def spread(self, column: Column) -> bool:
        """Turn a column that was filled from `cells` into the whole one. False if it read a decimal another way."""
        expected, read = self.values[self.telling], np.frombuffer(column.values)
        if ((expected != read) & ~np.isnan(expected)).any():
            return False
        qualifiers = np.zeros(len(self.values), np.uint8)
        self.values[self.telling], qualifiers[self.telling] = read, np.frombuffer(column.qualifiers, np.uint8)
        column.values, column.qualifiers = array("d", self.values.tobytes()), bytearray(qualifiers.data)
        column.unreadable = {int(self.telling[at]): text for at, text in column.unreadable.items()}
        return True


class Packed(Sequence[str]):
    """One column's cells."""

    def __init__(self, text: bytes, starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> None:
        """`text` is UTF-8, with `_WIDEST` spare bytes at its end."""
        self._text, self._starts, self._lengths = text, starts, lengths

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[str]:
        return iter(self.for_each_row(self.distinct()))

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice | NDArray[np.intp]) -> list[str]: ...
    def __getitem__(self, at: int | slice | NDArray[np.intp]) -> str | list[str]:
        if isinstance(at, int):
            return self._text[(start := self._starts.item(at)) : start + self._lengths.item(at)].decode()
        spans = zip(self._starts[at].tolist(), self._lengths[at].tolist(), strict=True)
        return [self._text[start : start + length].decode() for start, length in spans]

    def empty_rows(self, among: Sequence[int]) -> list[int]:
        rows = np.arange(len(self)) if len(among) == len(self) else np.array(among, np.intp)
        empty: list[int] = rows[self._lengths[rows] == 0].tolist()
        return empty

    def distinct(self) -> list[str]:
        return self._distinct[0]

    def stripped(self) -> list[str]:
        """Without the spaces around each. Equal cells share one string."""
        return self.for_each_row(list(map(str.strip, self.distinct())))

    def for_each_row(self, by_kind: Sequence[T]) -> list[T]:
        """`by_kind` has an item for each of the `distinct` cells."""
        if len(by_kind) in (1, len(self)):  # they are all alike, or all differ and are in their order
            return list(by_kind) * (len(self) // len(by_kind))
        items: list[T] = np.fromiter(by_kind, object, len(by_kind))[self._distinct[1]].tolist()
        return items

    def decimals(self) -> Decimals:
        """Read the cells like 12, -0.5 and 3,25, taking either mark as the decimal one."""
        lengths = np.minimum(self._lengths, _LONGEST_DECIMAL + 1).astype(np.uint8)
        width = max(1, min(int(lengths.max()), _LONGEST_DECIMAL))
        characters = np.ascontiguousarray(self._words(width).view(np.uint8)[:, :width].T)  # a row for each position
        digits = characters - np.uint8(ord("0"))
        is_digit, is_comma = digits < 10, characters == ord(",")
        is_mark, is_negative = is_comma | (characters == ord(".")), characters[0] == ord("-")
        whole = np.zeros(len(self))
        for factors, addends in zip(is_digit * np.uint8(9) + np.uint8(1), digits * is_digit, strict=True):
            whole *= factors
            whole += addends
        marks = is_mark.sum(axis=0, dtype=np.uint8)
        through_mark = (is_mark * np.arange(1, width + 1, dtype=np.uint8)[:, None]).max(axis=0)
        places = (lengths - through_mark) * (marks > 0)
        figures = is_digit.sum(axis=0, dtype=np.uint8)
        is_bare = (figures + marks + is_negative == lengths) & (figures > places) & (marks <= (places > 0))
        is_bare &= (whole > 0) | ~is_negative
        values = np.where(is_bare, np.where(is_negative, -whole, whole) / _POWERS_OF_TEN[places], np.nan)

        from_zero = np.where(is_negative, characters[min(1, width - 1)], characters[0]) == ord("0")
        shapes = (lengths.astype(np.intp) * 16 + places) * 8 + is_negative * 4 + from_zero * 2 + is_comma.any(axis=0)
        first = np.full(17 * 16 * 8, len(self))
        np.minimum.at(first, shapes * is_bare, np.arange(len(self)))
        is_telling = ~is_bare & (lengths > 0)
        is_telling[first[first < len(self)]] = True
        telling = np.flatnonzero(is_telling)
        return Decimals(values, telling, self[telling])

    @staticmethod
    def possibly_among(values: "array[float]", wanted: frozenset[float]) -> list[float]:
        """The values that are in a small set, and a few others."""
        numbers = np.frombuffer(values)
        found: list[float] = numbers[_sieve(wanted)[_slots(numbers)]].tolist()
        return found

    @cached_property
    def _distinct(self) -> tuple[list[str], NDArray[np.intp]]:
        """The different cells, and which of them each row has."""
        if (width := max(1, int(self._lengths.max()))) > _WIDEST:
            return self[:], np.arange(len(self))
        words = self._words(width)
        if (words == words[0]).all():
            return self[:1], np.zeros(len(self), np.intp)
        hashes = words[:, 0].copy()
        for more in words.T[1:]:
            hashes = (hashes ^ hashes >> np.uint64(29)) * _SCRAMBLE + more
        kinds, choices = np.unique(hashes, return_inverse=True)
        distinct = np.empty((len(kinds), words.shape[1]), words.dtype)
        distinct[choices] = words
        if len(kinds) == len(self) or (distinct[choices] != words).any():  # nothing repeats, or two hashes clash
            distinct, choices = words, np.arange(len(self))
        return b"\0".join(distinct.view(f"S{8 * words.shape[1]}").ravel().tolist()).decode().split("\0"), choices

    def _words(self, width: int) -> NDArray[np.uint64]:
        """Each cell's first bytes, eight to a word, with zeros after its end."""
        from_each_byte = np.ndarray(len(self._text) - 7, "<u8", self._text, strides=(1,))
        words = np.empty((len(self), -(-width // 8)), "<u8")
        for at in range(words.shape[1]):
            masks = _FIRST_BYTES.take(self._lengths - 8 * at, mode="clip")
            words[:, at] = from_each_byte[self._starts + 8 * at] & masks
        return words


def cut(text: str, separator: str) -> list[Packed] | None:
    """The columns of some lines. None unless all are equally wide, and any quotes only stand around whole cells."""
    encoded = f"{text}\n".encode(errors="replace") + bytes(_WIDEST)
    raw = np.frombuffer(encoded, np.uint8)
    is_line_end = raw == ord("\n")
    ends = np.flatnonzero(is_line_end | (raw == ord(separator)))
    rows = np.count_nonzero(is_line_end)
    width = len(ends) // rows
    if len(ends) % rows or not is_line_end[ends[width - 1 :: width]].all():
        return None
    starts = np.concatenate([[0], ends[:-1] + 1])
    if '"' in text:
        is_quoted = (raw[starts] == ord('"')) & (raw[ends - 1] == ord('"')) & (ends - starts > 1)
        if 2 * np.count_nonzero(is_quoted) != np.count_nonzero(raw == ord('"')):
            return None
        starts, ends = starts + is_quoted, ends - is_quoted
    lengths = ends - starts
    return [Packed(encoded, starts[at::width].copy(), lengths[at::width].copy()) for at in range(width)]


@lru_cache(4)
def _sieve(wanted: frozenset[float]) -> NDArray[np.bool_]:
    sieve = np.zeros(1 << 16, bool)
    sieve[_slots(np.array(list(wanted), float))] = True
    return sieve


def _slots(values: NDArray[np.float64]) -> NDArray[np.intp]:
    return ((values + 0.0).view(np.uint64) * _SCRAMBLE >> np.uint64(48)).astype(np.intp)
