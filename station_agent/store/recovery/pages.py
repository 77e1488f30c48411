"""The records in an SQLite file, read page by page (https://www.sqlite.org/fileformat2.html).

SQLite reaches a row only through the header, the schema and every page above it, so one bad sector can hide all
readings. Read like this, a bad page costs only its own rows.
"""

import functools
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from station_agent.store.schema import PAGE_BYTES

_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 10, 13
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_LEAST_ON_PAGE = (PAGE_BYTES - 12) * 32 // 255 - 23
_LONGEST_RECORD_BYTES = 4 * 2**20
_NONSENSE = (IndexError, KeyError, ValueError, struct.error)

Record = tuple[int | None, list[Any]]  # the rowid, or None in a table WITHOUT ROWID and in an index; and the values


class Pages:
    def __init__(self, database: BinaryIO, log: BinaryIO | None) -> None:
        self._database = database.fileno()
        self._log = log.fileno() if log else -1
        self._in_log = self._committed_frames() if log else {}
        self.count = max([-(-os.fstat(self._database).st_size // PAGE_BYTES), *self._in_log])

    def records(self, number: int) -> list[Record]:
        page, found = self._page(number), []
        if len(page) == PAGE_BYTES and (kind := page[0]) in (_INDEX_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
            with suppress(struct.error):
                starts = struct.unpack_from(
                    f">{int.from_bytes(page[3:5])}H", page, 12 if kind == _INDEX_INTERIOR else 8
                )
                for start in starts:
                    try:
                        found.append(self._record(page, kind, start))
                    except _NONSENSE:
                        continue
        return found

    def _record(self, page: bytes, kind: int, at: int) -> Record:
        size, at = _varint(page, at + 4 if kind == _INDEX_INTERIOR else at)
        rowid, most = None, (PAGE_BYTES - 12) * 64 // 255 - 23
        if kind == _TABLE_LEAF:
            (rowid, at), most = _varint(page, at), PAGE_BYTES - 35
        content = page[at : at + size] if size <= most else self._overflowing(page, at, size, most)
        columns, end = _layout(content[: content[0]])  # no table here has a header of more than 127 bytes
        if not end == size == len(content):
            raise ValueError
        return rowid, [read(content[start:stop]) for read, start, stop in columns]

    def _overflowing(self, page: bytes, at: int, size: int, most: int) -> bytes:
        here = _LEAST_ON_PAGE + (size - _LEAST_ON_PAGE) % (PAGE_BYTES - 4)
        at_link = at + (here if here <= most else _LEAST_ON_PAGE)
        content, link = page[at:at_link], page[at_link : at_link + 4]
        while len(content) < size <= _LONGEST_RECORD_BYTES and len(page := self._page(int.from_bytes(link))) > 4:
            content, link = content + page[4:], page[:4]
        return content[:size]

    def _page(self, number: int) -> bytes:
        if number in self._in_log:
            return _read(self._log, self._in_log[number], PAGE_BYTES)
        return _read(self._database, (number - 1) * PAGE_BYTES, PAGE_BYTES)

    def _committed_frames(self) -> dict[int, int]:
        """Where the write-ahead log has the newest version of each page."""
        salts, at = _read(self._log, 16, 8), _LOG_HEADER_BYTES
        committed: dict[int, int] = {}
        pending: dict[int, int] = {}
        while len(frame := _read(self._log, at, 16)) == 16 and frame[8:] == salts:
            number, pages_after_commit = struct.unpack(">II", frame[:8])
            pending[number] = at + _FRAME_HEADER_BYTES
            if pages_after_commit:
                committed |= {number: place for number, place in pending.items() if number <= pages_after_commit}
                pending.clear()
            at += _FRAME_HEADER_BYTES + PAGE_BYTES
        return committed


def _read(descriptor: int, at: int, size: int) -> bytes:
    try:
        return os.pread(descriptor, size, at)
    except OSError:  # a bad sector
        return b""


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError


@functools.lru_cache(1024)
def _layout(header: bytes) -> tuple[list[tuple[Callable[[bytes], Any], int, int]], int]:
    """How to read each column, from where to where; and the record's size."""
    columns, start = [], len(header)
    for serial_type in _serial_types(header):
        read, size = _column(serial_type)
        columns.append((read, start, start + size))
        start += size
    return columns, start


def _serial_types(header: bytes) -> Iterator[int]:
    at = 1
    while at < len(header):
        serial_type, at = _varint(header, at)
        yield serial_type


def _column(serial_type: int) -> tuple[Callable[[bytes], Any], int]:
    if serial_type >= 12:
        return (bytes.decode if serial_type % 2 else bytes), (serial_type - 12) // 2
    if serial_type == 7:
        return lambda data: struct.unpack(">d", data)[0], 8
    if serial_type in _INTEGER_BYTES:
        return functools.partial(int.from_bytes, signed=True), _INTEGER_BYTES[serial_type]
    constant = {0: None, 8: 0, 9: 1}[serial_type]
    return lambda _: constant, 0
