"""A channel's usable readings as the Observations of one Datastream.

The standard has no way to send a row twice safely, so the server is asked what it holds before anything is sent. The
ledger holds the value that each time should have, and whether the Observation there is this feed's own. No other is
ever changed or deleted.
"""

import math
import sqlite3
import time
from collections.abc import Iterable
from operator import sub
from statistics import median_low
from typing import Any

from msgspec import Struct

from station_agent.errors import InputError, StationError
from station_agent.languages import NOTHING, Text, zh
from station_agent.records import QUALIFIER_BITS, usable
from station_agent.store import queries
from station_agent.store.changes import Span
from station_agent.times import DAY_MS, END_OF_TIME_MS, SECOND_MS, iso, now_ms
from station_agent.units import is_known, same_unit
from station_deploy.office.feeds.common_settings import first_ms
from station_deploy.office.feeds.follow import EARLIEST_MS, Feed, Track, channel_named, converter
from station_deploy.office.feeds.ledger import Ledger, Position, Sent, State
from station_deploy.office.feeds.sensorthings.client import Client, Observation, Refused
from station_deploy.office.feeds.sensorthings.settings import Datastream, SensorThings
from station_deploy.office.folder import Copy

RECHECK_S = 3600.0  # how often the server is asked again about what it would not change
_ROWS_A_REQUEST = 1000
_NOT_ALLOWED = (400, 403, 404, 405, 409, 422, 501)
_UNQUOTE = Text(" If the server's ids are numbers, write it without quotes.", "如果服务器的编号是数字，请去掉引号。")

_Held = dict[int, list[Observation]]


class _Batch(Struct):
    start_ms: int
    stop_ms: int
    unit: str
    values: dict[int, float | None]  # by time. None: a reading that must not go out


class SensorThingsFeed(Feed):
    def __init__(self, settings: SensorThings, ledger: Ledger) -> None:
        self.stations = list(settings.stations)
        self._settings, self._ledger, self._client = settings, ledger, Client(settings)

    def tracks(self, station: str) -> list[Track[Any]]:
        streams = self._settings.stations[station].items()
        return [_Stream(self._ledger, station, name, each, self._settings, self._client) for name, each in streams]


class _Stream(Track[_Batch]):
    def __init__(
        self, ledger: Ledger, station: str, channel: str, stream: Datastream, settings: SensorThings, client: Client
    ) -> None:
        super().__init__(ledger, station, "sensorthings", settings.url.rstrip("/"), channel, str(stream.id))
        self._channel, self._stream, self._settings, self._client = channel, stream, settings, client
        self._recheck_s = 0.0
        self._recheck_from_ms = EARLIEST_MS
        self._unseen = (0, 0.0)  # a reading that was accepted and never appeared, and when to send it again

    def window(self, copy: Copy) -> tuple[int, int]:
        delay_ms = self._settings.delay.ms
        until_ms = (now_ms() - delay_ms) // SECOND_MS * SECOND_MS if delay_ms else END_OF_TIME_MS
        return first_ms(self._settings.first_day, copy.config.zone, EARLIEST_MS), until_ms

    def prepare(self, copy: Copy) -> bool:
        """Ask again about a slice of the stale Observations, which someone may have mended by hand."""
        stale = self.ledger.stale(self.number)
        self.remark = stale and self._remark(copy, *stale)
        if not stale or time.monotonic() < self._recheck_s:
            return False
        if entries := self.ledger.stale_entries(self.number, self._recheck_from_ms, _ROWS_A_REQUEST):
            self._reconcile(entries)
            self._recheck_from_ms = max(entries) + 1
        else:
            self._recheck_s, self._recheck_from_ms = time.monotonic() + RECHECK_S, EARLIEST_MS
        return True

    def source(self, db: sqlite3.Connection) -> str:
        return f" {channel_named(db, self._channel).id} {self._stream.unit} {self._settings.send_limits}"

    def read(self, db: sqlite3.Connection, span: Span) -> _Batch:
        channel = channel_named(db, self._channel)
        if span.start_ms == span.stop_ms or channel.id not in (span.channels or [channel.id]):
            return _Batch(0, 0, channel.unit, {})
        start_ms, stop_ms = span.start_ms // SECOND_MS * SECOND_MS, -(-span.stop_ms // SECOND_MS) * SECOND_MS
        values: dict[int, float | None] = {}
        for time_ms, _, value, status, _ in queries.in_span(db, Span(start_ms, stop_ms, (channel.id,))):
            # An Observation is a bare number, so "<0.01" would read as a measurement of 0.01.
            sendable = usable(status) and (self._settings.send_limits or not status & QUALIFIER_BITS)
            if values.get(second_ms := time_ms // SECOND_MS * SECOND_MS) is None:
                values[second_ms] = value if sendable and value is not None and math.isfinite(value) else None
        return _Batch(start_ms, stop_ms, channel.unit, values)

    def send(self, batch: _Batch, after: Position) -> None:
        known = self.ledger.sent(self.number, batch.start_ms, batch.stop_ms)
        if not (known or batch.values):
            return
        convert = converter(self._channel, batch.unit, self._servers_unit())
        wanted = {at: None for at, old in known.items() if old.generation == after.generation} | batch.values
        due, unchanged = {}, {}
        for at, value in sorted(wanted.items()):
            old = known.get(at)
            new = Sent(None if value is None else convert(value), after.generation, old.state if old else State.NEW)
            if old and old.content == new.content and old.state == State.CONFIRMED:
                unchanged[at] = new
            elif old or value is not None:
                due[at] = new
        self.ledger.record(self.number, {at: new for at, new in unchanged.items() if new != known[at]})
        entries = list(due.items())
        for first in range(0, len(entries), _ROWS_A_REQUEST):
            self._reconcile(dict(entries[first : first + _ROWS_A_REQUEST]))

    def _reconcile(self, entries: dict[int, Sent]) -> None:
        """Make the server hold each entry's content, once, and record how that went."""
        held = self._held(entries)
        own = {at for at, each in entries.items() if each.state not in (State.NEW, State.FOREIGN) or at not in held}
        # A stale entry stays stale meanwhile: it may lie behind the cursor, where nothing else would come back to it.
        meanwhile = {at: State.STALE if entries[at].state >= State.STALE else State.UNSURE for at in own}
        self.ledger.record(self.number, {at: entries[at]._replace(state=state) for at, state in meanwhile.items()})
        absent = {at: each.content for at, each in entries.items() if each.content is not None and at not in held}
        # A request that was cut off earlier may be carried out yet, and would then double these.
        doubtful = any(entries[at].state not in (State.NEW, State.CONFIRMED) for at in absent)
        if absent and self._add(absent, doubtful=doubtful):
            held |= {at: [Observation("", "", value)] for at, value in absent.items()}
        elif absent and not absent.keys() <= (held := self._held(entries)).keys():
            raise self._not_shown()
        if wrong := [at for at in sorted(own) if at in held and not _agrees(held[at], entries[at].content)]:
            self._amend({at: (held[at], entries[at].content) for at in wrong})
            held = self._held(entries)
        settled, gone = {}, []
        for at, each in entries.items():
            if each.content is None and (at not in held or at not in own):
                gone.append(at)
            elif _agrees(held.get(at, []), each.content):
                settled[at] = each._replace(state=State.CONFIRMED)
            else:
                settled[at] = each._replace(state=State.STALE if at in own else State.FOREIGN)
        self.ledger.record(self.number, settled, forget=gone)

    def _held(self, entries: Iterable[int]) -> _Held:
        """Asked for in runs, so that two changes a year apart do not fetch the year between them."""
        times = sorted(entries)
        longest_ms = min(100 * median_low([*map(sub, times[1:], times)] or [0]), 31 * DAY_MS)
        held: _Held = {}
        start_ms = times[0]
        for at, following in zip(times, [*times[1:], END_OF_TIME_MS], strict=True):
            if following - at > longest_ms:
                held |= self._client.observations(self._stream.id, start_ms, at + SECOND_MS)
                start_ms = following
        return held

    def _add(self, rows: dict[int, float], *, doubtful: bool) -> bool:
        """Send rows that the server lacks. True if all went so smoothly that they need not be read back."""
        if doubtful:
            (time_ms, value), *rest = rows.items()
            self._add_one(time_ms, value)
            rows = dict(rest)
        if not rows or self._add_together(rows):
            return not doubtful
        held = self._held(rows)
        for number, at in enumerate(at for at in rows if at not in held):  # a single row is told why it is refused
            if number:
                self._client.create_one(self._stream.id, at, rows[at])
            else:
                self._add_one(at, rows[at])
        return False

    def _add_together(self, rows: dict[int, float]) -> bool:
        """Whether the server says that it stored them all, and shows the last."""
        try:
            return self._client.create(self._stream.id, rows.items()) and bool(self._held([max(rows)]))
        except Refused as refusal:
            if refusal.status not in _NOT_ALLOWED:  # CreateObservations is an extension, which a server may lack
                raise
            return False

    def _add_one(self, time_ms: int, value: float) -> None:
        """Send a row and look for it. A server that hides what it stores must not be sent it over and over."""
        if self._unseen[0] == time_ms and time.monotonic() < self._unseen[1]:
            raise self._not_shown()
        self._client.create_one(self._stream.id, time_ms, value)
        if not self._held([time_ms]):
            self._unseen = time_ms, time.monotonic() + RECHECK_S
            raise self._not_shown()

    def _not_shown(self) -> StationError:
        stream = self._stream.id
        return StationError(
            Text(
                f"Datastream {stream} does not show readings that the server accepted. May the login read it?",
                f"服务器已接受的数据在 Datastream {stream} 中查不到。请确认该账号也有读取权限。",
            )
        )

    def _amend(self, changes: dict[int, tuple[list[Observation], float | None]]) -> None:
        """Change or delete Observations, until the server says that this is not allowed."""
        try:
            for observations, value in changes.values():
                for surplus in observations if value is None else observations[1:]:
                    self._client.delete(surplus.id)
                if value is not None and not _agrees(observations[:1], value):
                    self._client.change(observations[0].id, value)
        except Refused as refusal:
            if refusal.status not in _NOT_ALLOWED:
                raise

    def _servers_unit(self) -> str:
        stream = self._stream
        try:
            unit = self._client.unit(stream.id)
        except Refused as refusal:
            quoted = isinstance(stream.id, str) and stream.id.isdigit()
            hint = _UNQUOTE if quoted else NOTHING
            raise StationError(
                Text(
                    f"Datastream {stream.id} of {self._channel} cannot be read. {refusal}{hint}",
                    f"无法读取 {self._channel} 的 Datastream {stream.id}。{zh(refusal)}{hint.zh}",
                )
            ) from None
        spelled = [each for each in (unit.symbol, unit.name) if each and each.strip()]
        stated = next(filter(is_known, spelled), None)
        if stated is not None and stream.unit is not None and not same_unit(stated, stream.unit):
            raise InputError(
                Text(
                    f"Datastream {stream.id} is in '{stated}', but its `unit` here is '{stream.unit}'.",
                    f"Datastream {stream.id} 的单位是“{stated}”，而此处的 `unit` 是“{stream.unit}”。",
                )
            )
        return next(each for each in (stream.unit, stated, *spelled, "") if each is not None)

    def _remark(self, copy: Copy, count: int, start_ms: int, end_ms: int) -> Text:
        first, last, stream = iso(start_ms, copy.config.zone), iso(end_ms, copy.config.zone), self._stream.id
        return Text(
            f"{self._channel}: {count:,} of the Observations of Datastream {stream} from {first} to {last} differ "
            "from the station's readings or are no longer usable. "
            "Delete them on the server, and the right ones follow within an hour.",
            f"{self._channel}：Datastream {stream} 中 {first} 至 {last} 有 {count} 条观测与站点数据不一致或已不可用。"
            "请在服务器上将其删除，正确的数据随后会补发。",
        )


def _agrees(observations: list[Observation], value: float | None) -> bool:
    """Whether the server holds this value just once, as nearly as a single-precision number can."""
    if value is None or len(observations) != 1:
        return value is None and not observations
    result = observations[0].result
    return isinstance(result, int | float) and math.isclose(result, value, rel_tol=1e-7)
