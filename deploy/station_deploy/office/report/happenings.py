"""A month's alerts, outages and operators' records. Each is cut at the month's ends, so later days do not change it."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TypeVar

import numpy as np
from msgspec import structs

from station_agent.alerts.cadence import STALE_AFTER
from station_agent.records import FLAG_BITS, MISSING, WHOLE_DAY
from station_agent.store import annotations, edit_log, episodes
from station_agent.store.channel_record import Range
from station_agent.store.queries import StoredChannel
from station_agent.times import DAY_MS, HOUR_MS, to_ms
from station_deploy.office.report.figures import AlertEpisode, Edit, Outage
from station_deploy.office.report.readings import Ints, Readings, Series

SHORTEST_OUTAGE_MS = HOUR_MS

_OfChannels = TypeVar("_OfChannels", Outage, Edit)


def alerts(db: sqlite3.Connection, period: Range) -> list[AlertEpisode]:
    """The episodes that were open at any time in the period."""
    sql = """SELECT episode FROM (SELECT json_extract(message, '$.episode') AS episode,
            json_extract(message, '$.state') = 'resolved' AS resolved,
            (julianday(json_extract(message, '$.time')) - julianday('1970-01-01')) * 86400000 AS time FROM alert_log)
        GROUP BY episode HAVING min(time) < ?2 + 1000 AND (NOT max(resolved) OR max(time) >= ?1 - 1000)"""
    ids = [episode for (episode,) in db.execute(sql, period)]
    found = []
    for episode in episodes.episodes(db, len(ids), "", "", ids):
        start_ms, stop_ms = _instant(episode.start.time), _instant(episode.end.time) if episode.end else None
        if start_ms < period[1] and (stop_ms is None or stop_ms >= period[0]):
            said = [episode.start, *(each for each in episode.worsened if _instant(each.time) < period[1])]
            found.append(
                AlertEpisode(
                    rule=episode.rule,
                    severity=episode.severity,
                    start_ms=start_ms,
                    stop_ms=stop_ms if stop_ms is not None and stop_ms < period[1] else None,
                    message=" → ".join(dict.fromkeys((said[0].message, said[-1].message))),
                    late=episode.late,
                )
            )
    return sorted(found, key=lambda each: (each.start_ms, each.rule))


def _instant(text: str) -> int:
    return to_ms(datetime.fromisoformat(text))


class Outages:
    """Each lasts from the last valid reading to the next, within the part of the month that the copy knows."""

    def __init__(self, series: Series, known: Range) -> None:
        self._series, self._known = series, known
        self._since_ms = known[0]
        self._received: Ints = np.empty(0, np.int64)  # the times of the latest readings that are not valid
        self._found: list[Outage] = []

    def add(self, readings: Readings) -> None:
        known = (readings.times >= self._known[0]) & (readings.times < self._known[1])
        valid = known & readings.valid
        received = known & ~valid & (readings.status & FLAG_BITS != MISSING)
        self._received = np.append(self._received[-1:], readings.times[received])
        times = readings.times[valid]
        starts = np.maximum.accumulate(np.append(self._since_ms, times + readings.marked(WHOLE_DAY)[valid] * DAY_MS))
        self._found += self._between(starts[:-1], times)
        self._since_ms = int(starts[-1])

    def result(self) -> list[Outage]:
        return [*self._found, *self._between(np.array([self._since_ms]), np.array([self._known[1]]))]

    def _between(self, starts: Ints, stops: Ints) -> Iterator[Outage]:
        if not (interval_ms := self._series.interval_ms):
            return
        names = (self._series.channel.name,)
        for at in np.flatnonzero(stops - starts > max(SHORTEST_OUTAGE_MS, STALE_AFTER * interval_ms)):
            start_ms, stop_ms = int(starts[at]), int(stops[at])
            first, last = np.searchsorted(self._received, (start_ms, stop_ms))
            yield Outage(channels=names, start_ms=start_ms, stop_ms=stop_ms, silent=bool(first == last))


def edits(db: sqlite3.Connection, channels: Iterable[StoredChannel], period: Range) -> list[Edit]:
    """Those in force. An undone one has left no trace in the figures."""
    authors = {(each.kind, each.start_ms, each.note): each.by for each in edit_log.entries(db) if not each.undoes}
    return together(edit for channel in channels for edit in _edits_of(db, channel, period, authors))


def _edits_of(
    db: sqlite3.Connection, channel: StoredChannel, period: Range, authors: Mapping[tuple[edit_log.Kind, int, str], str]
) -> Iterator[Edit]:
    names = (channel.name,)
    for rejected in (False, True):
        for start_ms, stop_ms, note in annotations.set_aside(db, channel.id, period, rejected=rejected):
            yield Edit(
                kind="rejection" if rejected else "maintenance",
                channels=names,
                start_ms=max(start_ms, period[0]),
                stop_ms=min(stop_ms, period[1]),
                note=note,
                by=authors.get(("rejection", start_ms, note), "") if rejected else "",
            )
    for start_ms, stop_ms, note, shift, drift in annotations.corrections(db, channel.id, period):
        ends = max(start_ms, period[0]), min(stop_ms, period[1])
        first, second = (round(shift + drift * (end - start_ms) / (stop_ms - start_ms), 9) for end in ends)
        yield Edit(
            kind="correction",
            channels=names,
            start_ms=ends[0],
            stop_ms=ends[1],
            note=note,
            by=authors.get(("correction", start_ms, note), ""),
            first=first,
            second=second,
        )
    for time_ms, value, sensor_value, note in annotations.dips(db, channel.id, period):
        yield Edit(
            kind="dip",
            channels=names,
            start_ms=time_ms,
            stop_ms=None,
            note=note,
            by=authors.get(("dip", time_ms, note), ""),
            first=value,
            second=sensor_value,
        )


def together(records: Iterable[_OfChannels]) -> list[_OfChannels]:
    """One record for the channels that share it, in time order."""
    shared: dict[_OfChannels, list[list[str]]] = defaultdict(list)
    for record in records:
        # Two equal corrections of one channel add up, so they stay two records.
        groups = shared[structs.replace(record, channels=())]
        if (group := next((each for each in groups if record.channels[0] not in each), None)) is None:
            groups.append(group := [])
        group += record.channels
    merged = [structs.replace(record, channels=tuple(names)) for record, groups in shared.items() for names in groups]
    return sorted(merged, key=lambda each: each.start_ms)
