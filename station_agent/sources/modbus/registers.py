"""Where a value lies in a Modbus device, how its bytes become a number, and which reads fetch it."""

import math
import struct
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from station_agent.languages import Text

LAST_REGISTER = 0xFFFF
LONGEST_READ = 125
_LARGEST_FLOAT32 = 3.4028235e38

Table = Literal["holding", "input"]
Type = Literal["int16", "uint16", "int32", "uint32", "float32", "float64"]
Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]

_FORMATS: dict[Type, str] = {
    "int16": ">h",
    "uint16": ">H",
    "int32": ">i",
    "uint32": ">I",
    "float32": ">f",
    "float64": ">d",
}
_CHINESE_TABLES: dict[Table, str] = {"holding": "保持寄存器", "input": "输入寄存器"}
_ORDERS: tuple[Order, ...] = ("ABCD", "CDAB", "BADC", "DCBA")


class Span(NamedTuple):
    """Consecutive registers."""

    table: Table
    start: int
    end: int  # one past the last

    def holds(self, other: "Span") -> bool:
        return self.table == other.table and self.start <= other.start and other.end <= self.end

    def __str__(self) -> str:
        return str(self.text)

    @property
    def text(self) -> Text:
        if self.end - self.start == 1:
            return Text(f"{self.table} register {self.start}", f"{_CHINESE_TABLES[self.table]} {self.start}")
        return Text(
            f"{self.table} registers {self.start} to {self.end - 1}",
            f"{_CHINESE_TABLES[self.table]} {self.start} 至 {self.end - 1}",
        )


class Point(Struct, frozen=True, kw_only=True):
    register: int
    type: Type  # no default: a signed register read as unsigned looks right until the first frost
    table: Table = "holding"
    order: Order = "ABCD"
    block: tuple[int, int] | None = None  # first register and count, for a device that answers only whole blocks
    # Register -> what it must hold for the value to count: a unit code, or a list of quality codes with the best first.
    require: dict[str, int | tuple[int, ...]] = {}

    def __post_init__(self) -> None:
        if (
            not all(register.isdecimal() and len(register) < 9 for register in self.require)
            or () in self.require.values()
        ):
            raise ValueError("require takes register numbers and the values they must hold, like {41 = 0}")
        if not all(0 <= wanted <= 0xFFFF for codes in self.require.values() for wanted in _listed(codes)):
            raise ValueError("require compares a register without its sign, so its values must be from 0 to 65535")
        span = self.span
        if span.start < 0 or span.end > LAST_REGISTER + 1:
            raise ValueError(
                f"register must lie within 0 to {LAST_REGISTER}. It is the wire address: "
                "a manual's 400001 is holding register 0, and its 300001 is input register 0"
            )
        if not span.holds(self._needed):
            raise ValueError(f"block = [first register, count] must cover {self._needed}")
        if span.end - span.start > LONGEST_READ:
            raise ValueError(f"register, require and block must fit in one read of {LONGEST_READ} registers")

    @property
    def _own(self) -> Span:
        return Span(self.table, self.register, self.register + struct.calcsize(_FORMATS[self.type]) // 2)

    @property
    def _needed(self) -> Span:
        registers = [self.register, self._own.end - 1, *map(int, self.require)]
        return Span(self.table, min(registers), max(registers) + 1)

    @property
    def span(self) -> Span:
        """What is always fetched in one read, so that a value and its quality code belong together."""
        return Span(self.table, self.block[0], sum(self.block)) if self.block else self._needed

    def bytes_in(self, read: Span, data: bytes) -> bytes:
        return data[2 * (self.register - read.start) : 2 * (self._own.end - read.start)]

    def unmet(self, read: Span, data: bytes) -> Text | None:
        """Why the value does not count."""
        for place, found, codes in self._required(read, data):
            if found not in codes:
                return Text(
                    f"{place} holds {found}, and the value counts only while it is {' or '.join(map(str, codes))}",
                    f"{place.text.zh} 的值为 {found}，只有为 {' 或 '.join(map(str, codes))} 时读数才有效",
                )
        return None

    def second_best(self, read: Span, data: bytes) -> str | None:
        """A code with which the value counts, but which is not the first of its list."""
        for place, found, codes in self._required(read, data):
            if found != codes[0]:
                return f"{place} holds {found}, not {codes[0]}. The value is taken; look that code up in the manual"
        return None

    def _required(self, read: Span, data: bytes) -> Iterator[tuple[Span, int, tuple[int, ...]]]:
        for register, codes in self.require.items():
            (found,) = struct.unpack_from(">H", data, 2 * (int(register) - read.start))
            yield Span(self.table, int(register), int(register) + 1), found, _listed(codes)


def _listed(codes: int | tuple[int, ...]) -> tuple[int, ...]:
    return codes if isinstance(codes, tuple) else (codes,)


def decode(wire: bytes, type_: Type, order: Order) -> float | None:
    """None for NaN and infinity, which sensors send for an inactive channel and beyond their range."""
    words = [wire[at : at + 2] for at in range(0, len(wire), 2)]
    if order in ("CDAB", "DCBA"):
        words.reverse()
    if order in ("BADC", "DCBA"):
        words = [word[::-1] for word in words]
    value = float(struct.unpack(_FORMATS[type_], b"".join(words))[0])
    if not math.isfinite(value):
        return None
    return _shortest_decimal(value) if type_ == "float32" else value


def _shortest_decimal(value: float) -> float:
    """7.2 rather than 7.199999809265137, which would fall on the wrong side of a limit of 7.2."""
    exact = struct.pack(">f", value)
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    return next(near for near in candidates if abs(near) <= _LARGEST_FLOAT32 and struct.pack(">f", near) == exact)


def decodings(wire: bytes) -> list[str]:
    """Every way to read the bytes, a line per order, for finding the right one at the well."""
    types = [type_ for type_, form in _FORMATS.items() if struct.calcsize(form) == len(wire)]
    orders: tuple[Order, ...] = _ORDERS if len(wire) > 2 else ("ABCD", "BADC")
    return [
        f"{order}  " + "  ".join(f"{type_} {shown(decode(wire, type_, order)):<15}" for type_ in types).rstrip()
        for order in orders
    ]


def shown(value: float | None) -> str:
    return "no number" if value is None else f"{value:.15g}"


def plan_reads(spans: Iterable[Span], merge: int) -> list[Span]:
    """Reads that cover the spans, joined while they stay within `merge` registers."""
    reads: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.table, span.start, -span.end)):
        if reads and reads[-1].holds(span):
            continue
        if reads and reads[-1].table == span.table and span.end - reads[-1].start <= merge:
            reads[-1] = reads[-1]._replace(end=span.end)
        else:
            reads.append(span)
    return reads
