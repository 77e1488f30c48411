"""A station's summaries in time order, as the rows of an export take them."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from typing import TypeVar

from station_agent.exporting.selection import Selection, Station
from station_agent.forecasting.daily import day_of
from station_agent.forecasting.periods import last_day
from station_agent.store import queries, summaries
from station_agent.store.queries import StoredChannel
from station_agent.store.summary import Summary
from station_agent.times import BEGINNING_MS, END_OF_TIME_MS, HOUR_MS, from_ms, now_ms

Key = TypeVar("Key", int, date)
Period = tuple[date, list[tuple[StoredChannel, Summary]]]  # an hour is a datetime: its end


def periods(db: sqlite3.Connection, station: Station, selection: Selection) -> Iterator[Period]:
    """Every period that the selected times touch, whole. The user is told of values that are not what they seem."""
    thin = mixed = count = 0
    for period in _periods(db, station, selection):
        for _, each in period[1]:
            thin += each.value is None and not each.qualifier
            mixed += each.value is not None and each.non_detects > 0 and not each.qualifier
        count += 1
        yield period
    if thin:
        selection.remark(f"{station.path}: values left empty for too few readings: {thin:,}.")
    if mixed:
        selection.remark(f"{station.path}: values that count some non-detects at their limit: {mixed:,}.")
    if count and selection.every != "hour":
        today = day_of(now_ms(), station.zone, selection.day_starts)
        if period[0] == (today.replace(day=1) if selection.every == "month" else today):
            selection.remark(f"{station.path}: the last {selection.every} is not over, so its values will change.")


def _periods(db: sqlite3.Connection, station: Station, selection: Selection) -> Iterator[Period]:
    start_ms, stop_ms, channels = station.span.start_ms, station.span.stop_ms, station.channels
    if not channels or queries.oldest_ms(db) is None:
        return
    if selection.every == "hour":
        for end_ms, found in _in_order(summaries.hourly(db, channels, start_ms, stop_ms + HOUR_MS - 1), channels):
            yield from_ms(end_ms, station.zone), found
        return
    first = date.min if start_ms == BEGINNING_MS else day_of(start_ms, station.zone, selection.day_starts)
    last = date.max if stop_ms == END_OF_TIME_MS else day_of(stop_ms - 1, station.zone, selection.day_starts)
    if start_ms != BEGINNING_MS and from_ms(start_ms, station.zone).time() == time():
        first = day_of(start_ms, station.zone)  # a date means the day that starts on it, at whatever hour
    if selection.every == "day":
        yield from _in_order(summaries.daily(db, channels, first, last, selection.day_starts), channels)
        return
    last = last if last == date.max else last_day(last.replace(day=1), "month")
    yield from _in_order([summaries.monthly(db, channels, first.replace(day=1), last, selection.day_starts)], channels)


def _in_order(
    parts: Iterable[Mapping[str, Mapping[Key, Summary]]], channels: list[StoredChannel]
) -> Iterator[tuple[Key, list[tuple[StoredChannel, Summary]]]]:
    for part in parts:
        own = [(channel, part[channel.name]) for channel in channels]
        for key in sorted({key for found in part.values() for key in found}):
            yield key, [(channel, found[key]) for channel, found in own if key in found]
