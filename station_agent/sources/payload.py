"""Values and times out of what a sensor sends: JSON, key=value text, or a bare number."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Final

import msgspec

from station_agent.languages import NOTHING, Text
from station_agent.records import RawValue, Sample
from station_agent.sources.key_values import RepeatedKey, read_pairs
from station_agent.times import to_ms

LARGEST_BYTES = 256 * 1024
ABSENT: Final = object()

Path = tuple[str, ...]
EACH: Final = "[*]"  # the step to every item of a list

_decode_json = msgspec.json.Decoder().decode
# Possessive, or a long run of digits that ends in a letter would be tried again from every digit.
_NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
# Firmware prints a failed conversion as nan, inf or ovf, and Python as NaN or Infinity. None of them is JSON.
_NOT_FINITE = re.compile(r"(?<=[:,\[])\s?\s?-?(?:nan|inf|infinity|ovf)(?=\s*[,}\]])", re.IGNORECASE)
_NEXT_OBJECT = re.compile(r"(?<=\})[ \t\r]*+\n(?=\{)")  # JSON Lines
_COMPACT_TIME = re.compile(r"(20\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)", re.ASCII)
_LONE_DIGIT = re.compile(r"(?<=[-T :])(?=\d(?!\d))")
_LONGEST_WORD = 80
_LONGEST_VALUE = 500  # longer text is no number and no time; thousands of records may each ask for the envelope's


class BadPayload(Exception):
    """A message, or a part of it, cannot be read. `samples` is what could be."""

    def __init__(self, problem: Text, samples: Sequence[Sample] = ()) -> None:
        super().__init__(problem)
        self.samples = samples


def decode(payload: bytes) -> object:
    if len(payload) > LARGEST_BYTES:
        raise BadPayload(
            Text(f"it is larger than {LARGEST_BYTES // 1024} KiB", f"内容超过 {LARGEST_BYTES // 1024} KiB")
        )
    try:
        try:
            return _decode_json(payload)
        except msgspec.MsgspecError:
            return _decode_text(payload.decode("utf-8-sig").strip("\0 \t\r\n"))
    except UnicodeDecodeError:
        raise BadPayload(
            Text(
                "it is not UTF-8. Have the sender publish JSON or text, not a binary form",
                "内容不是 UTF-8 文本。请让发送方发布 JSON 或文本，不要用二进制格式",
            )
        ) from None
    except RecursionError:
        raise BadPayload(Text("it is nested too deeply", "嵌套层数过多")) from None
    except RepeatedKey as key:
        raise BadPayload(
            Text(
                f"it gives {key.args[0]!r} twice. Have the sender put each record on a line",
                f"{key.args[0]!r} 出现了两次。请让发送方每行只写一条记录",
            )
        ) from None
    except ValueError:
        looks_like_json = payload.lstrip()[:1] in (b"{", b"[")
        hint = (
            Text(
                ". Look for a stray comma, a remark, a missing quote or a cut-off end",
                "。请检查是否有多余的逗号、注释、缺少引号或结尾被截断",
            )
            if looks_like_json
            else NOTHING
        )
        raise BadPayload(
            Text(
                f"it is neither JSON nor a number nor key=value text{hint}",
                f"内容既不是 JSON，也不是数字或 key=value 文本{hint.zh}",
            )
        ) from None


def _decode_text(text: str) -> object:
    """Whatever is not strict JSON. Raises ValueError."""
    if not text:
        raise BadPayload(Text("it is empty", "内容为空"))
    if _NUMBER.fullmatch(text):
        return float(text)
    if text[0] not in '{["' and (pairs := read_pairs(text)):
        return pairs
    # One field that is not a finite number must not cost the others.
    documents = [json.loads(part) for part in _NEXT_OBJECT.split(_NOT_FINITE.sub("null", text))]
    return documents if len(documents) > 1 else documents[0]


def parse_path(text: str | None, *, many: bool = False) -> Path:
    """`a.b.0.c` and `a.b[0].c` are the same path. `a["PM2.5"]` names a key that holds a dot.

    A path to `many` things may hold [*].
    """
    if not text:
        return ()
    step = r"""\.?(?:\[(-?\d+)\]|(\[\*\])|\["([^"]+)"\]|\['([^']+)'\]|([^.\[\]]+))"""
    steps = list(re.finditer(step, text))
    if "".join(match[0] for match in steps) != text:
        raise ValueError(f"'{text}' is not a path. Write it like object.level or values[0].level")
    path = tuple(match[match.lastindex or 0] for match in steps)
    if EACH in path and not many:
        raise ValueError(f"'{text}' must lead to one value. Name the list in the source's `records`")
    return path


def path_text(path: Path) -> str:
    """A path as it is written in the configuration."""
    steps = (step if step == EACH else f"['{step}']" if re.search(r"[.\[\]]", step) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


def lookup(document: object, path: Path) -> object:
    for step in path:
        if isinstance(document, dict) or isinstance(document := unwrapped(document), dict):
            document = document.get(step, ABSENT)
        elif isinstance(document, list):
            try:
                document = document[int(step)]
            except (ValueError, IndexError):
                return ABSENT
        else:
            return ABSENT
    return document


def unwrapped(found: object) -> object:
    """JSON inside a string, such as a router's "[215,17]", as what it stands for. Anything else as it is."""
    return _inner_document(found) if isinstance(found, str) and found.startswith(("{", "[")) else found


@lru_cache(maxsize=2)  # each channel steps into the same string
def _inner_document(text: str) -> object:
    try:
        return decode(text.encode(errors="replace"))
    except BadPayload:
        return text


def raw_value(found: object) -> RawValue:
    """A finite number; None for null, NaN and infinity; anything else as a word, which only a status can use."""
    if type(found) is not int and type(found) is not float:
        if found is None:
            return None
        if isinstance(found, bool):
            return "true" if found else "false"
        if not isinstance(found, str):
            return "an object" if isinstance(found, dict) else "a list"
        if len(found) > _LONGEST_VALUE or not _NUMBER.fullmatch(found.strip()):
            return found[:_LONGEST_WORD].encode(errors="replace").decode()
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
    """A time with its year first, or Unix seconds, milliseconds, microseconds or nanoseconds. Otherwise None."""
    if isinstance(found, str) and len(found) <= _LONGEST_VALUE and not _NUMBER.fullmatch(found):
        return _written_time_ms(found.strip().replace("/", "-").upper(), zone, arrived_ms)
    number = raw_value(found)
    if not isinstance(number, float) or not 0 <= number < 1e20:
        return None
    if number < 1e11:
        return round(number * 1000)
    # As milliseconds, 20260501083000 would lie in the 27th century.
    if 2e13 <= number < 2.1e13 and (parts := _COMPACT_TIME.fullmatch(str(int(number)))):
        return _written_time_ms("{}-{}-{}T{}:{}:{}".format(*parts.groups()), zone, arrived_ms)
    return round(number if number < 1e14 else number / 1e3 if number < 1e17 else number / 1e6)


def _written_time_ms(text: str, zone: tzinfo, arrived_ms: int) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:  # 2026-5-1 8:30:00 UTC
            moment = datetime.fromisoformat(re.sub(r" ?(?:UTC|GMT)$", "Z", _LONE_DIGIT.sub("0", text)))
        except ValueError:
            return None
    if moment.tzinfo:
        return to_ms(moment)
    # In the hour that the end of summer time repeats, a live message means the nearer of the two.
    readings = (to_ms(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    return min(readings, key=lambda time_ms: abs(time_ms - arrived_ms))
