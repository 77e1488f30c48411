"""One poll of one Modbus device, on a line that it may share with others."""

import logging
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from station_agent.languages import Text, text_of, zh, zh_span
from station_agent.records import RawValue
from station_agent.sources.interface import SourceError
from station_agent.sources.modbus.master import (
    READ_FUNCTIONS,
    Master,
    NoAnswer,
    Refused,
    Request,
    RtuMaster,
    TcpMaster,
    Unsettled,
)
from station_agent.sources.modbus.registers import Point, Span, decode, decodings, plan_reads, shown
from station_agent.sources.modbus.settings import Settings
from station_agent.sources.serial_line import Line, LineLost, Shared, open_serial, open_socket

log = logging.getLogger(__name__)

_START_POLLS = 3  # an unanswered start request is sent with this many polls, in case noise spoilt it


def _make_master(settings: Settings) -> Master:
    if settings.address is None:
        port = partial(open_serial, settings.url, settings.baud, settings.parity, settings.stop_bits)
        return RtuMaster(Line(settings.url, port), settings.baud)
    line = Line(settings.url, partial(open_socket, *settings.address, settings.timeout.seconds))
    return TcpMaster(line) if settings.protocol == "tcp" else RtuMaster(line, baud=None)


_masters = Shared(_make_master, close=lambda master: master.line.close())


class ModbusPoller:
    def __init__(self, settings: Settings, points: Mapping[str, Point]) -> None:
        self.problems: dict[str, Text] = {}
        self._settings = settings
        self._points = dict(points)
        self._reads = plan_reads((point.span for point in points.values()), settings.merge)
        self._warm_at: float | None = None  # None until the device has been started
        self._starts_left = 0
        self._start_unanswered = False
        self._remarks: dict[str, str | None] = {}  # by point, as last logged
        self._master = _masters.join(settings, self)

    def close(self) -> None:
        _masters.leave(self)

    def poll(self, trace: list[str] | None = None) -> dict[str, RawValue]:
        with self._master.line.lock:
            self._master.line.trace = trace
            self.problems = {}
            try:
                warm_in_s = self._start() - time.monotonic()
                if warm_in_s > 0 and trace is None:
                    self.problems = dict.fromkeys(self._points, Text("the probe is warming up", "探头正在预热"))
                    return {}
                time.sleep(max(0.0, warm_in_s))
                return self._read_all(trace)
            except SourceError:
                self._warm_at = None  # it may have lost power
                raise

    def _start(self) -> float:
        """Start the probe if it needs that, and return the time from which its readings count."""
        if self._warm_at is None:
            self._starts_left = _START_POLLS if self._settings.start else 0
        if self._starts_left and self._answers_start():
            self._starts_left, self._warm_at = 0, time.monotonic() + self._settings.warm_up.seconds
        elif self._warm_at is None:
            if self._settings.warm_up.ms:
                self._read_all(trace=None)  # warming up counts from the first answer
            self._warm_at = time.monotonic() + self._settings.warm_up.seconds
        return self._warm_at

    def _answers_start(self) -> bool:
        """Models that measure unasked refuse the request or ignore it, and are read all the same."""
        self._starts_left -= 1
        self._start_unanswered = True
        try:
            with suppress(Refused):
                self._ask(Request(self._settings.device_id, bytes.fromhex(self._settings.start), starts=True))
        except NoAnswer:
            self._master.line.note("The start request got no answer.")
            return False
        self._start_unanswered = False
        return True

    def _read_all(self, trace: list[str] | None) -> dict[str, RawValue]:
        values: dict[str, RawValue] = {}
        queue = deque(self._reads)
        silences_left = 1  # a dead device must not hold the line for a timeout per point
        while queue and (silences_left or trace is not None):
            read = queue.popleft()
            try:
                function = READ_FUNCTIONS[read.table]
                data = self._ask(Request.read(self._settings.device_id, function, read.start, read.end - read.start))
            except Refused as refusal:
                self._blame(
                    read,
                    Text(
                        f"{self._device} refused {read} ({refusal}).",
                        f"{self._device.zh} 拒绝读取{read.text.zh}（{zh(refusal)}）。",
                    ),
                )
                parts = self._parts(read)
                queue.extendleft(reversed(parts))
                if refusal.lasting and all(point.span != read for point in self._points.values()):
                    self._move_last(read, parts)
            except NoAnswer as silence:
                self._blame(read, self._silent(read.text, silence))
                silences_left = max(0, silences_left - 1)
                if not isinstance(silence, Unsettled):
                    # Some devices ignore a register they lack: the next poll begins with another.
                    self._move_last(read, [read])
                continue
            except LineLost as loss:
                self.problems |= {name: text_of(loss) for name in self._points if name not in values}
                break
            else:
                values |= self._decode(read, data, trace)
            silences_left = 2
        return self._account(values, trace)

    def _account(self, values: dict[str, RawValue], trace: list[str] | None) -> dict[str, RawValue]:
        for name in self._points:
            if name not in values:
                self.problems.setdefault(
                    name,
                    Text(
                        f"{self._device} fell silent before it was asked.",
                        f"{self._device.zh} 在读取此项之前已无应答。",
                    ),
                )
        if self._points and not values:
            raise SourceError(next(iter(self.problems.values())))
        if trace is not None:
            trace.extend(f"{name}: {problem}" for name, problem in self.problems.items())
        return values

    def _ask(self, request: Request) -> bytes:
        return self._master.ask(request, self._settings.timeout.seconds, self._settings.retries)

    def _points_in(self, read: Span) -> dict[str, Point]:
        return {name: point for name, point in self._points.items() if read.holds(point.span)}

    def _decode(self, read: Span, data: bytes, trace: list[str] | None) -> dict[str, RawValue]:
        values: dict[str, RawValue] = {}
        for name, point in self._points_in(read).items():
            wire = point.bytes_in(read, data)
            value = decode(wire, point.type, point.order)
            if trace is not None:
                place = f"{point.table} register {point.register}"
                trace.append(
                    f"{name}: {place} holds {wire.hex(' ').upper()}: {point.type} {point.order} {shown(value)}"
                )
                trace.extend(f"    {line}" for line in decodings(wire))
            self.problems.pop(name, None)
            unmet = point.unmet(read, data)
            if self._start_unanswered and not any(data):
                unmet = Text(
                    "it did not answer the start request and gives only zeros, so it may not be measuring",
                    "未应答启动命令，且读数全为零，可能并未开始测量",
                )
                self._starts_left = 1
            if unmet:
                self.problems[name] = Text(f"{self._device}: {unmet}.", f"{self._device.zh}：{unmet.zh}。")
            values[name] = None if unmet else value
            self._remark(name, None if unmet else point.second_best(read, data), trace)
        return values

    def _remark(self, name: str, remark: str | None, trace: list[str] | None) -> None:
        if remark and trace is not None:
            trace.append(f"{name}: {remark}.")
        elif remark and remark != self._remarks.get(name):
            log.warning("%s, %s: %s.", self._device, name, remark)
        self._remarks[name] = remark

    def _parts(self, read: Span) -> list[Span]:
        """The shorter reads that this one stands in for."""
        return plan_reads({point.span for point in self._points_in(read).values()} - {read}, merge=0)

    def _move_last(self, read: Span, replacements: list[Span]) -> None:
        self._reads = [other for other in self._reads if other != read and other not in replacements] + replacements

    def _blame(self, read: Span, problem: Text) -> None:
        self.problems |= dict.fromkeys(self._points_in(read), problem)

    @property
    def _device(self) -> Text:
        return Text(
            f"Device {self._settings.device_id} on {self._settings.url}",
            f"{self._settings.url} 上的设备 {self._settings.device_id}",
        )

    def _silent(self, asked: Text, silence: NoAnswer) -> Text:
        line = (
            Text("tcp:// against rtu+tcp://", "url 应为 tcp:// 还是 rtu+tcp://")
            if self._settings.address
            else Text("the A and B wires, baud and parity", "A、B 接线、波特率和校验位")
        )
        return Text(
            f"{self._device} gave {silence} within {self._settings.timeout} when asked for {asked}. "
            f"Check its power, device_id, and {line}.",
            f"读取{asked.zh} 时，{self._device.zh} 在 {zh_span(self._settings.timeout)}内{zh(silence)}。"
            f"请检查供电、device_id，以及 {line.zh}。",
        )
