"""Values and times out of what a sensor sends: JSON, or a bare number."""

import json
import math
import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Final

import msgspec

from station_agent.records import RawValue
from station_agent.times import to_ms

LARGEST_BYTES = 256 * 1024
ABSENT: Final = object()

Path = tuple[str, ...]

_decode_json = msgspec.json.Decoder().decode
# Possessive, or a long run of digits that ends in a letter would be tried again from every digit.
_NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
# Firmware prints a failed conversion as nan, inf or ovf, and Python as NaN or Infinity. None of them is JSON.
_NOT_FINITE = re.compile(r"(?<=[:,\[])\s?\s?-?(?:nan|inf|infinity|ovf)(?=\s*[,}\]])", re.IGNORECASE)
_LONGEST_WORD = 80


class BadPayload(Exception):
    """Nothing can be read from this message."""


def decode(payload: bytes) -> object:
    if len(payload) > LARGEST_BYTES:
        raise BadPayload(f"it is larger than {LARGEST_BYTES // 1024} KiB")
    try:
        try:
            return _decode_json(payload)
        except msgspec.MsgspecError:
            # One field that is not a finite number must not cost the others.
            text = payload.decode("utf-8-sig").strip("\0 \t\r\n")
            return float(text) if _NUMBER.fullmatch(text) else json.loads(_NOT_FINITE.sub("null", text))
    except UnicodeDecodeError:
        raise BadPayload("it is not UTF-8") from None
    except RecursionError:
        raise BadPayload("it is nested too deeply") from None
    except ValueError:
        raise BadPayload("it is neither JSON nor a number") from None


def parse_path(text: str | None) -> Path:
    """`a.b.0.c` and `a.b[0].c` are the same path. `a["PM2.5"]` names a key that holds a dot."""
    if not text:
        return ()
    step = r"""\.?(?:\[(-?\d+)\]|\["([^"]+)"\]|\['([^']+)'\]|([^.\[\]]+))"""
    steps = list(re.finditer(step, text))
    if "".join(match[0] for match in steps) != text:
        raise ValueError(f"'{text}' is not a path. Write it like object.level or values[0].level")
    return tuple(match[match.lastindex or 0] for match in steps)


def lookup(document: object, path: Path) -> object:
    for step in path:
        if isinstance(document, dict):
            document = document.get(step, ABSENT)
        elif isinstance(document, list):
            try:
                document = document[int(step)]
            except (ValueError, IndexError):
                return ABSENT
        else:
            return ABSENT
    return document


def raw_value(found: object) -> RawValue:
    """A finite number; None for null, NaN and infinity; anything else as a word, which only a status can use."""
    if found is None:
        return None
    if isinstance(found, bool):
        return "true" if found else "false"
    if isinstance(found, str) and not _NUMBER.fullmatch(found.strip()):
        return found[:_LONGEST_WORD].encode(errors="replace").decode()
    if not isinstance(found, str | int | float):
        return "an object" if isinstance(found, dict) else "a list"
    try:
        number = float(found)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def pick(document: object, paths: Mapping[str, Path]) -> dict[str, RawValue]:
    """Each point's value. Points that the document does not hold are left out."""
    values: dict[str, RawValue] = {}
    top = document if isinstance(document, dict) else {}
    for name, path in paths.items():
        found = top.get(path[0], ABSENT) if len(path) == 1 and top else lookup(document, path)
        if type(found) is float and found - found == 0:
            values[name] = found
        elif found is not ABSENT:
            values[name] = raw_value(found)
    return values


def device_time_ms(found: object, zone: tzinfo, arrived_ms: int) -> int | None:
    """An ISO time, or Unix seconds, milliseconds, microseconds or nanoseconds. None when it is none of these."""
    if isinstance(found, str) and not _NUMBER.fullmatch(found):
        try:
            moment = datetime.fromisoformat(found.strip().replace("/", "-").upper())
        except ValueError:
            return None
        if moment.tzinfo:
            return to_ms(moment)
        # In the hour that the end of summer time repeats, a live message means the nearer of the two.
        readings = (to_ms(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
        return min(readings, key=lambda time_ms: abs(time_ms - arrived_ms))
    number = raw_value(found)
    if not isinstance(number, float) or not 0 <= number < 1e20:
        return None
    if number < 1e11:
        return round(number * 1000)
    return round(number if number < 1e14 else number / 1e3 if number < 1e17 else number / 1e6)
