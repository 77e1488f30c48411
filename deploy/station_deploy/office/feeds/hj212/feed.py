"""One station as an HJ 212 field unit: its periods as they close or change, and its answers to the platform."""

import logging
import sqlite3
import zlib
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from station_agent.errors import StationError
from station_agent.languages import Text
from station_agent.store.changes import Span, stop_after
from station_agent.times import DAY_MS, END_OF_TIME_MS, HOUR_MS, MINUTE_MS, iso, now_ms, to_ms
from station_deploy.office.feeds.common_settings import first_ms
from station_deploy.office.feeds.follow import EARLIEST_MS, Feed, Track
from station_deploy.office.feeds.hj212.frames import Frame
from station_deploy.office.feeds.hj212.link import Link
from station_deploy.office.feeds.hj212.periods import COMMANDS, Period, Periods
from station_deploy.office.feeds.hj212.settings import Hj212
from station_deploy.office.feeds.ledger import Ledger, Position, Sent, State
from station_deploy.office.folder import Copy, Folder

log = logging.getLogger(__name__)

_LIVE_FOR_MS = HOUR_MS  # an older reading is no live value, and goes only into its hour and day
_ARRIVING_MS = MINUTE_MS  # a period stays open this long, for readings that are on their way to the station
_REMARK_FOR_MS = 35 * DAY_MS
_MOST_PERIODS_ASKED = 10_000
_ROWS_A_STEP = 2000

_ANSWERED, _FINISHED, _NOTICE_TAKEN = "9011", "9012", "9013"
_ACCEPTED, _REFUSED, _WRONG_PASSWORD, _WRONG_MN, _UNKNOWN_COMMAND = 1, 2, 3, 4, 8  # QnRtn
_DONE, _BAD_CONDITIONS, _SYSTEM_FAULT, _NO_DATA = 1, 3, 6, 100  # ExeRtn
_SETTERS = ("1000", "1012", "1062", "1064", "1072")  # a six-character password in clear is too little to allow these


class Hj212Feed(Feed):
    def __init__(self, settings: Hj212, station: str, folder: Folder, ledger: Ledger) -> None:
        self.stations = [station]
        self._settings, self._station, self._folder = settings, station, folder
        self._site = settings.stations[station]
        self._link = Link(settings, self._site, ledger)
        self._uploads = {
            command: _Uploads(ledger, station, settings, Periods(settings, self._site, upload), self._link)
            for upload, command in COMMANDS.items()
        }

    def tracks(self, station: str) -> list[Track[Any]]:
        return [self._uploads[command] for upload, command in COMMANDS.items() if upload in self._settings.uploads]

    def attend(self) -> None:
        self._link.keep_up()
        while self._link.requests:
            self._answer(self._link.requests.popleft())

    def close(self) -> None:
        self._link.close()

    def _answer(self, request: Frame) -> None:
        link, live, verdict = self._link, self._uploads["2011"], self._verdict(request)
        if request.cn == "2012" and verdict == _ACCEPTED:
            live.stopped = True
            log.warning("%s: the platform has stopped its live uploads.", self._station)
            link.answer(request, _NOTICE_TAKEN)
            return
        link.answer(request, _ANSWERED, f"QnRtn={verdict}")
        if verdict != _ACCEPTED:
            return
        result = _DONE
        if request.cn == "2011":
            live.stopped = False
        elif request.cn in self._uploads:
            result = self._history(self._uploads[request.cn], request.fields)
        else:
            link.answer(request, request.cn, self._readable()[request.cn])
        link.answer(request, _FINISHED, f"ExeRtn={result}")

    def _verdict(self, request: Frame) -> int:
        if request.mn != self._site.mn:
            return _WRONG_MN
        if request.pw != self._link.password:
            return _WRONG_PASSWORD
        if request.cn in _SETTERS or (request.cn == "2011" and "live" not in self._settings.uploads):
            return _REFUSED
        return _ACCEPTED if request.cn in (*self._uploads, *self._readable(), "2012") else _UNKNOWN_COMMAND

    def _readable(self) -> dict[str, str]:
        return {
            "1011": f"SystemTime={self._uploads['2011'].periods.stamp(now_ms())}",
            "1061": f"RtdInterval={self._settings.live_every.seconds:.0f}",
            "1063": f"MinInterval={self._settings.minutes}",
        }

    def _history(self, uploads: "_Uploads", fields: dict[str, str]) -> int:
        """Send the closed periods that begin from BeginTime to EndTime, both included. Returns ExeRtn."""
        periods, result = uploads.periods, _NO_DATA
        try:
            begin_ms, end_ms = (self._instant(fields[name]) for name in ("BeginTime", "EndTime"))
        except (KeyError, ValueError, OverflowError):
            return _BAD_CONDITIONS
        if not 0 <= end_ms - begin_ms <= _MOST_PERIODS_ASKED * periods.length_ms:
            return _BAD_CONDITIONS
        start_ms = max(periods.start_of(begin_ms), first_ms(self._settings.first_day, self._settings.zone, EARLIEST_MS))
        while True:
            try:
                periods.expect((copy := self._folder.copy(self._station)).config)
                if start_ms >= (stop_ms := min(periods.start_of(end_ms) + periods.length_ms, uploads.closed_ms(copy))):
                    return result
                with copy.snapshot() as db:
                    batch = uploads.read(db, Span(start_ms, stop_after(db, start_ms, stop_ms, _ROWS_A_STEP)))
            except StationError as error:
                log.warning("%s: the platform's request for history cannot be met. %s", self._station, error)
                return _SYSTEM_FAULT
            if uploads.send_periods(batch, uploads.position().generation, asked=True):
                result = _DONE
            start_ms = batch.stop_ms

    def _instant(self, stamp: str) -> int:
        if len(stamp) != len("YYYYMMDDhhmmss"):
            raise ValueError(stamp)
        return to_ms(datetime.strptime(stamp, "%Y%m%d%H%M%S").replace(tzinfo=self._settings.zone))


class _Batch(Struct):
    start_ms: int
    stop_ms: int
    periods: dict[int, Period]


class _Uploads(Track[_Batch]):
    """The ledger holds a checksum of each factor as it was sent, so a period goes again only if it has changed."""

    most_rows = _ROWS_A_STEP

    def __init__(self, ledger: Ledger, station: str, settings: Hj212, periods: Periods, link: Link) -> None:
        super().__init__(ledger, station, "hj212", settings.stations[station].mn, periods.command, periods.length_ms)
        self.periods = periods
        self.stopped = False  # by the platform
        self._settings, self._link = settings, link

    def closed_ms(self, copy: Copy) -> int:
        """The periods before this have ended, and the copy holds what the station has of them."""
        return self.periods.start_of(min(copy.current_to_ms or EARLIEST_MS, now_ms()) - _ARRIVING_MS)

    def window(self, copy: Copy) -> tuple[int, int]:
        settings = self._settings
        # Unless told otherwise it begins with the day of its first run, and does not flood a platform with years.
        first_day_ms = self.began_ms - (self.began_ms + settings.offset_ms) % DAY_MS
        since_ms = first_ms(settings.first_day, settings.zone, first_day_ms)
        if not self.periods.is_live:
            return since_ms, self.closed_ms(copy)
        return max(since_ms, self.periods.start_of(now_ms() - _LIVE_FOR_MS)), END_OF_TIME_MS

    def prepare(self, copy: Copy) -> bool:
        self.periods.expect(copy.config)
        stale = self.ledger.stale(self.number, now_ms() - _REMARK_FOR_MS)
        self.remark = stale and self._remark(*stale)  # in one step, since another thread makes notices of it
        return False

    def _remark(self, count: int, start_ms: int, end_ms: int) -> Text:
        command, first, last = (
            self.periods.command,
            iso(start_ms, self._settings.zone),
            iso(end_ms, self._settings.zone),
        )
        return Text(
            f"CN {command}: {count:,} of the periods from {first} to {last} changed after they were sent. "
            "Ask the platform to request them again.",
            f"CN {command}：{first} 至 {last} 有 {count} 个时段在上传后发生了变化。请联系平台重新提取。",
        )

    def source(self, db: sqlite3.Connection) -> str:
        units = {factor.code: factor.unit for factor in self._settings.stations[self.station].factors.values()}
        return repr(sorted((channel, code, units[code]) for channel, (code, _) in self.periods.factors(db).items()))

    def round_up(self, stop_ms: int) -> int:
        return self.periods.start_of(stop_ms - 1) + self.periods.length_ms

    def read(self, db: sqlite3.Connection, span: Span) -> _Batch:
        if self.stopped or span.start_ms == span.stop_ms:
            return _Batch(0, 0, {})
        start_ms, stop_ms = self.periods.start_of(span.start_ms), self.round_up(span.stop_ms)
        return _Batch(start_ms, stop_ms, {each.start_ms: each for each in self.periods.read(db, start_ms, stop_ms)})

    def send(self, batch: _Batch, after: Position) -> None:
        self.send_periods(batch, after.generation, asked=False)
        if self.periods.is_live:  # what has left the window is never sent again, and would be a row a minute for good
            self.ledger.record(self.number, {}, forget=self.ledger.sent(self.number, EARLIEST_MS, after.since_ms))

    def send_periods(self, batch: _Batch, generation: int, *, asked: bool) -> int:
        """Send those that are new or changed, or all if the platform has `asked`. Returns how many were sent."""
        periods, known, count = self.periods, self.ledger.sent(self.number, batch.start_ms, batch.stop_ms), 0
        for at in sorted(batch.periods.keys() | known.keys()):
            period, old = batch.periods.get(at) or Period(at, periods.stamp(at), {}), known.get(at)
            before: dict[str, int] = msgspec.json.decode(old.content) if old else {}
            groups = dict(period.groups)
            if old and old.generation == generation and not periods.is_live:
                groups |= {code: periods.withdrawn(code) for code in before if code not in groups}
            if not groups:
                continue
            sums = {code: zlib.crc32(f"{period.data_time}{group}".encode()) for code, group in groups.items()}
            new = Sent(msgspec.json.encode(sums).decode(), generation)
            arrived = old if old and old.state != State.UNSURE and not asked else None
            changed = not sums.items() <= before.items()
            if not arrived or (changed and (self._settings.resend_changes or periods.is_live)):
                old = new._replace(state=State.UNSURE)
                self.ledger.record(self.number, {at: old})
                self._link.upload(periods.command, period.data_time, groups.values())
                count += 1
            elif changed:
                new = Sent(arrived.content, generation, State.STALE)
            if new != old:
                self.ledger.record(self.number, {at: new})
        return count
