"""Readings to a few bytes each, and back, bit for bit. It needs NumPy, so a station runs it in a child process.

Each channel becomes four columns of 64-bit integers that are mostly near zero: the change in the time step, the change
in the value counted in its last decimal place, what that count misses of the value's bits, and the status. The
columns are cut into planes of equal byte position, which LZMA then finds mostly empty.
"""

import lzma
import zlib
from collections.abc import Sequence
from operator import itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from station_agent.remote.pull.messages import MOST_CHANNELS, MOST_PAGE_READINGS, Whole

Row = tuple[int, int, float | None, int]  # time, channel, value, status
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]

_FLOAT32, _FLOAT64 = -1, -2  # in place of a number of decimals
_SCALES = (*range(13), _FLOAT32, _FLOAT64)
_TRIAL_READINGS = 1000
_COLUMNS = 4
FILTERS: list[dict[str, Any]] = [{"id": lzma.FILTER_LZMA2, "preset": 4, "dict_size": 2**21, "lc": 1, "pb": 0}]
_READING_BYTES = 8 * _COLUMNS


class _PackedChannel(msgspec.Struct, array_like=True):
    channel: Whole
    scale: int
    planes: bytes


_Content = Annotated[list[_PackedChannel], msgspec.Meta(max_length=MOST_CHANNELS)]


def pack(rows: Sequence[Row]) -> bytes:
    """`rows` are in time order within each channel, as far as possible."""
    series = []
    if rows:
        times, channels, values, statuses = zip(*rows, strict=True)
        columns = np.array([times, channels, statuses], np.int64)
        floats = np.array(values, np.float64)  # None becomes NaN, which SQLite never holds
        for channel in np.unique(columns[1]):
            own = columns[1] == channel
            series.append(_pack_series(int(channel), columns[0, own], floats[own], columns[2, own]))
    return lzma.compress(msgspec.msgpack.encode(series), lzma.FORMAT_RAW, filters=FILTERS)


def unpack(content: bytes) -> list[Row]:
    """In the order of the store's key. Raises ValueError for anything that `pack` did not make."""
    reader = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=FILTERS)
    try:
        plain = reader.decompress(content, 2 * MOST_PAGE_READINGS * _READING_BYTES)
    except lzma.LZMAError as error:
        raise ValueError(f"its readings are damaged: {error}") from None
    if not reader.eof:
        raise ValueError("its readings are cut short or too many")
    every_series = msgspec.msgpack.decode(plain, type=_Content)
    if sum(len(series.planes) for series in every_series) > MOST_PAGE_READINGS * _READING_BYTES:
        raise ValueError(f"a page has more than {MOST_PAGE_READINGS:,} readings")
    rows: list[Row] = []
    for series in every_series:
        if series.scale not in _SCALES:
            raise ValueError(f"its readings have the unknown scale {series.scale}")
        planes = np.frombuffer(series.planes, np.uint8).reshape(_COLUMNS, 8, -1)
        steps, changes, misses, statuses = (_from_planes(column) for column in planes)
        values = (_predict(changes.cumsum(), series.scale).view(np.int64) + misses).view(np.float64).tolist()
        stored = [None if value != value else value for value in values]
        channel = [series.channel] * len(stored)
        rows += zip(steps.cumsum().cumsum().tolist(), channel, stored, statuses.tolist(), strict=True)
    rows.sort(key=itemgetter(0, 1))
    return rows


def _pack_series(channel: int, times: Integers, values: Floats, statuses: Integers) -> _PackedChannel:
    trial = values[~np.isnan(values)]
    trial = trial[max(0, len(trial) - _TRIAL_READINGS) // 2 :][:_TRIAL_READINGS]
    scale = min(_SCALES, key=lambda scale: len(zlib.compress(_value_planes(trial, scale), 1)))
    steps = _changes(_changes(times))
    return _PackedChannel(channel, scale, _planes(steps) + _value_planes(values, scale) + _planes(statuses))


def _value_planes(values: Floats, scale: int) -> bytes:
    with np.errstate(all="ignore"):
        if scale == _FLOAT64:
            counts = values.view(np.int64)
        elif scale == _FLOAT32:
            counts = np.nan_to_num(values.astype(np.float32)).view(np.int32).astype(np.int64)
        else:
            counts = np.nan_to_num(np.rint(values * 10**scale)).clip(-(2**53), 2**53).astype(np.int64)
    return _planes(_changes(counts)) + _planes(values.view(np.int64) - _predict(counts, scale).view(np.int64))


def _predict(counts: Integers, scale: int) -> Floats:
    """Only operations that IEEE 754 defines exactly, so that every computer gets the same bits."""
    if scale == _FLOAT64:
        return counts.view(np.float64)
    with np.errstate(all="ignore"):
        return counts.astype(np.int32).view(np.float32).astype(np.float64) if scale == _FLOAT32 else counts / 10**scale


def _changes(numbers: Integers) -> Integers:
    return np.diff(numbers, prepend=np.int64(0))


def _planes(numbers: Integers) -> bytes:
    folded = (numbers << 1) ^ (numbers >> 63)  # 0, -1, 1, -2 become 0, 1, 2, 3
    return folded.astype("<i8").view(np.uint8).reshape(-1, 8).T.tobytes()


def _from_planes(planes: NDArray[np.uint8]) -> Integers:
    folded = np.ascontiguousarray(planes.T).view("<u8").ravel()
    numbers: Integers = (folded >> np.uint64(1)).astype(np.int64) ^ -(folded & np.uint64(1)).astype(np.int64)
    return numbers
