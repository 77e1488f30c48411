"""Modbus requests and their replies, matched so that a late reply is never taken for another request's.

pymodbus frames and checks the messages. Its clients are not used: on RTU they take whatever comes next for the
answer, they refuse the empty read that starts some probes, and they bring 7 MB of asyncio into the resident process.
"""

import logging
import struct
import time
from abc import ABC, abstractmethod
from typing import NamedTuple

from pymodbus.framer.base import FramerRTU, FramerSocket

from station_agent.languages import Text
from station_agent.sources.interface import SourceError
from station_agent.sources.serial_line import Line, LineLost

# Line noise would otherwise be logged byte by byte, onto the card.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL + 1)

READ_FUNCTIONS = {"holding": 3, "input": 4}
_EXCEPTION_BIT = 0x80
_GATEWAY_GOT_NO_ANSWER = (10, 11)
_EXCEPTIONS = {
    1: Text("it does not support the function; try the other table", "不支持该功能码，请改用另一种寄存器（table）"),
    2: Text("it has no such register; a manual's 40001 is register 0", "没有该寄存器，手册中的 40001 对应 register 0"),
    3: Text("it does not accept a read of this length", "不接受此读取长度"),
    4: Text("it reports a failure of its own", "设备自身故障"),
    6: Text("it is busy", "设备忙"),
}
_CRC_BYTES = 2
_LONGEST_FRAME = 260
# In timeouts after a request: how long its missing reply is waited for, and how long it is reckoned with at all.
_AWAITED = 3
_REMEMBERED = 20


class NoAnswer(SourceError):
    """The device was silent."""


class Unsettled(NoAnswer):
    """The request was held back, because its reply could not be told from one that may still come."""


class Refused(Exception):
    """The device answered with an exception."""

    def __init__(self, code: int) -> None:
        meaning = _EXCEPTIONS.get(code, Text("see its manual", "请查阅设备手册"))
        super().__init__(Text(f"exception {code}: {meaning}", f"异常码 {code}：{meaning.zh}"))
        self.lasting = code <= 3


class Request(NamedTuple):
    device_id: int
    pdu: bytes  # function, register, count or value
    starts: bool = False  # it tells a probe to measure, and the reply's content does not matter

    @classmethod
    def read(cls, device_id: int, function: int, register: int, count: int) -> "Request":
        return cls(device_id, struct.pack(">BHH", function, register, count))

    @property
    def message(self) -> bytes:
        return bytes([self.device_id]) + self.pdu

    @property
    def reply_shape(self) -> tuple[bytes, int]:
        """How the reply begins and how long it is: all that ties an RTU reply to its request."""
        if self.pdu[0] in READ_FUNCTIONS.values():
            data_bytes = 2 * self.pdu[4]
            return self.message[:2] + bytes([data_bytes]), 3 + data_bytes
        return self.message[:2], 6

    def reply_lengths(self, data: bytes) -> tuple[int, ...]:
        """The lengths that `data` may have, if it begins like a reply to this request or like an exception."""
        head, length = self.reply_shape
        if self.starts and self.pdu[0] in READ_FUNCTIONS.values() and data.startswith(head[:2] + b"\0"):
            return 3, 5  # newer Yosemitech probes give a byte count of 0, and then two filler bytes
        if data.startswith(head):
            return (length,)
        return (3,) if data.startswith(bytes([self.device_id, self.pdu[0] | _EXCEPTION_BIT])) else ()


class Master(ABC):
    """The asking end of one line. Its callers hold the line's lock."""

    def __init__(self, line: Line, networked: bool) -> None:
        self.line = line
        self._networked = networked
        self._buffer = b""
        self._heard = False

    def ask(self, request: Request, timeout_s: float, retries: int) -> bytes:
        """The data in the reply. Raises NoAnswer, Refused or LineLost."""
        self._heard = False
        self._begin(request, timeout_s)
        for retries_left in range(retries, -1, -1):
            try:
                reply = self._attempt(request, timeout_s)
            except LineLost:
                self._buffer = b""
                if not retries_left:
                    raise
            else:
                if reply is not None:
                    return _data(reply)
        if self._networked:
            # A connection that a modem or firewall dropped without a word looks just like a silent device.
            self.line.close()
        raise NoAnswer(
            Text("only bytes that are no reply to the request", "只发来无法识别的字节")
            if self._heard
            else Text("no answer", "无应答")
        )

    @abstractmethod
    def _begin(self, request: Request, timeout_s: float) -> None:
        """Make sure that no earlier reply can pass for this request's."""

    @abstractmethod
    def _attempt(self, request: Request, timeout_s: float) -> bytes | None:
        """Send the request once and return the reply, from the device id on."""

    def _send(self, frame: bytes) -> None:
        self.line.send(frame)
        self._note("sent    ", frame)

    def _listen(self, deadline: float) -> bool:
        data = self.line.receive(deadline) if time.monotonic() < deadline else b""
        self._take(data)
        self._heard |= bool(data)
        return bool(data)

    def _take(self, data: bytes) -> None:
        self._buffer = self._buffer[-_LONGEST_FRAME:] + data
        self._note("received", data)

    def _note(self, label: str, data: bytes) -> None:
        if data:
            self.line.note(f"{label} {data.hex(' ').upper()}")


def _data(reply: bytes) -> bytes:
    if not reply[1] & _EXCEPTION_BIT:
        return reply[3:]
    if reply[2] in _GATEWAY_GOT_NO_ANSWER:
        raise NoAnswer(
            Text(f"no answer behind the gateway (exception {reply[2]})", f"在网关后无应答（异常码 {reply[2]}）")
        )
    raise Refused(reply[2])


class TcpMaster(Master):
    """Modbus TCP: every reply repeats the transaction id of its request."""

    def __init__(self, line: Line) -> None:
        super().__init__(line, networked=True)
        self._framer = FramerSocket(False, None)
        self._transaction = 0

    def _begin(self, request: Request, timeout_s: float) -> None:
        self._transaction = self._framer.next_transaction_id(self._transaction)
        self._take(self.line.backlog())
        self._buffer = b""

    def _attempt(self, request: Request, timeout_s: float) -> bytes | None:
        frame = self._framer.intern_encode(request.message, self._transaction)
        self._send(frame)
        deadline = time.monotonic() + timeout_s
        while self._listen(deadline):
            # Searching for the transaction and protocol ids skips old replies, whole or cut.
            at = -1
            while (at := self._buffer.find(frame[:4], at + 1)) >= 0:
                reply = self._framer.intern_decode(self._buffer[at:])[3]
                if len(reply) in request.reply_lengths(reply):
                    return reply
        return None


class _Owed(NamedTuple):
    request: Request
    awaited_until: float
    remembered_until: float


class RtuMaster(Master):
    """Modbus RTU: a reply does not say which register it is from, so the unanswered requests are kept in order.

    A device answers in order. A reply is therefore credited to its oldest unanswered request of that shape, and shows
    that the ones before that will never be answered.
    """

    def __init__(self, line: Line, baud: int | None) -> None:
        """`baud` is None where a gateway drives the wire."""
        super().__init__(line, networked=baud is None)
        self._framer = FramerRTU(False, None)
        self._owed: list[_Owed] = []
        self._byte_s = 11 / baud if baud else 0.0
        self._frame_gap_s = max(3.5 * self._byte_s, 0.00175) if baud else 0.0

    def _begin(self, request: Request, timeout_s: float) -> None:
        self._take(self.line.backlog())
        while self._next_reply(deadline=0):
            pass
        self._owed = [owed for owed in self._owed if owed.remembered_until > time.monotonic()]
        while (rivals := self._rivals(request)) and self._next_reply(rivals[-1].awaited_until):
            pass
        while self._rivals(request):
            if not self._fence(request, timeout_s):
                raise Unsettled(Text("no answer", "无应答"))

    def _rivals(self, request: Request) -> list[_Owed]:
        if request.pdu[0] not in READ_FUNCTIONS.values():
            return []  # the reply to a write carries no value
        shape = request.reply_shape
        return [owed for owed in self._owed if owed.request != request and owed.request.reply_shape == shape]

    def _fence(self, request: Request, timeout_s: float) -> bool:
        """Read another number of registers: once that is answered, no older reply is on its way."""
        function, register, count = struct.unpack_from(">BHH", request.pdu)
        deadline = self._post(Request.read(request.device_id, function, register, 2 if count == 1 else 1), timeout_s)
        while found := self._next_reply(deadline):
            if found[0].device_id == request.device_id:
                return True
        return False

    def _attempt(self, request: Request, timeout_s: float) -> bytes | None:
        deadline = self._post(request, timeout_s)
        while found := self._next_reply(deadline):
            if found[0] == request:
                return found[1]
        return None

    def _post(self, request: Request, timeout_s: float) -> float:
        """Send the request and return the time by which its reply is due."""
        frame = self._framer.intern_encode(request.message, 0)
        if self._frame_gap_s:
            time.sleep(self._frame_gap_s)
        self._send(frame)
        on_wire = time.monotonic() + self._byte_s * (len(frame) + request.reply_shape[1] + _CRC_BYTES)
        self._owed.append(_Owed(request, on_wire + _AWAITED * timeout_s, on_wire + _REMEMBERED * timeout_s))
        return on_wire + timeout_s

    def _next_reply(self, deadline: float) -> tuple[Request, bytes] | None:
        while not (found := self._find_reply()):
            if not self._listen(deadline):
                return None
        return found

    def _find_reply(self) -> tuple[Request, bytes] | None:
        """Take the first whole reply out of the buffer, past noise and an adapter's echo."""
        devices = {owed.request.device_id for owed in self._owed}
        for at in (at for at, byte in enumerate(self._buffer) if byte in devices):
            data = self._buffer[at : at + _LONGEST_FRAME]
            for place, (request, _, _) in enumerate(self._owed):
                for length in request.reply_lengths(data):
                    if not data.startswith(self._framer.intern_encode(data[:length], 0)):
                        continue
                    self._buffer = self._buffer[at + length + _CRC_BYTES :]
                    self._owed[: place + 1] = [
                        owed for owed in self._owed[:place] if owed.request.device_id != request.device_id
                    ]
                    return request, data[:length]
        self._buffer = self._buffer if self._owed else b""
        return None
