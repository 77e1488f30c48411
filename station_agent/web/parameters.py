"""Reading a request's query. Whatever is wrong with it is refused by name."""

import re
import sqlite3
from collections.abc import Callable, Collection
from datetime import tzinfo
from typing import TypeVar

from bottle import request

from station_agent.errors import InputError, suggestion
from station_agent.store import queries
from station_agent.store.channel_record import Range
from station_agent.times import DAY_MS, HOUR_MS, Duration, now_ms, parse_instant
from station_agent.web.refusals import Refusal

T = TypeVar("T")

_FARTHEST_MS = 300 * 365 * DAY_MS  # from 1970


def allow(*known: str) -> None:
    """Refuse any other parameter. A misspelt one would otherwise give the default's answer without a word."""
    try:
        given = request.query.decode()
    except UnicodeError:
        raise Refusal("not_utf8") from None
    for name in given:
        if name not in known:
            raise Refusal("no_parameter", name=name, suggestion=suggestion(name, known), known="、".join(known))


def text(name: str, default: str = "") -> str:
    return str(request.query.getunicode(name, default))


def texts(name: str) -> list[str]:
    return list(dict.fromkeys(request.query.decode().getall(name)))


def count(name: str, default: int, most: int) -> int:
    written = text(name, str(default))
    if not re.fullmatch(r"[0-9]{1,9}", written) or not 1 <= int(written) <= most:
        raise Refusal("not_a_count", name=name, most=most)
    return int(written)


def choice(name: str, known: Collection[str]) -> str:
    """One of the known words, or nothing."""
    if text(name) not in ("", *known):
        raise Refusal("not_a_choice", name=name, known=", ".join(known))
    return text(name)


def stored_channel(db: sqlite3.Connection, name: str) -> queries.StoredChannel:
    channels = queries.channels(db)
    if name not in channels:
        raise Refusal("no_channel", name=name, suggestion=suggestion(name, channels))
    return channels[name]


def day_starts() -> str:
    written = text("day_starts", "00:00")
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", written):
        raise Refusal("not_a_time_of_day", text=written)
    return written


def period(zone: tzinfo, first_ms: Callable[[], int | None]) -> Range:
    """`from`, `until` and `last` as a start and a stop. `first_ms` tells where `last=all` begins."""
    start, stop, last = map(text, ("from", "until", "last"))
    if start and last:
        raise Refusal("from_and_last")
    stop_ms = _instant(stop, zone) if stop else now_ms() + 1
    if start:
        start_ms = _instant(start, zone)
    elif last == "all":
        first = first_ms()
        start_ms = max(min(stop_ms if first is None else first, stop_ms - HOUR_MS), -_FARTHEST_MS)
    else:
        start_ms = stop_ms - _parsed(Duration.parse, last or "1d", "not_a_duration").ms
    if start_ms >= stop_ms:
        raise Refusal("backward")
    if max(-start_ms, stop_ms) > _FARTHEST_MS:
        raise Refusal("too_far")
    return start_ms, stop_ms


def _instant(written: str, zone: tzinfo) -> int:
    """In a query an unescaped + reads as a space, and people paste times with their offset."""
    restored = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", written)
    return _parsed(lambda each: parse_instant(each, zone), restored, "not_a_time")


def _parsed(parse: Callable[[str], T], written: str, refusal: str) -> T:
    try:
        return parse(written)
    except InputError as error:
        raise Refusal(refusal, cause=error, text=written) from None
