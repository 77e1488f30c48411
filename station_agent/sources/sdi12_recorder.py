"""The data recorder's side of SDI-12 version 1.3."""

import re
import time
from contextlib import suppress

from station_agent.languages import Text, text_of
from station_agent.sources.interface import SourceError
from station_agent.sources.serial_line import Line, LineLost

_TRIES = 3  # of each command, and of the whole measurement
_PAGES = 10
_LONGEST_LINE = 200  # the standard's longest reply has 81 characters
_CRC_CHARACTERS = 3
_VALUE = r"[+-](?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})"
_ADAPTER_DELAY_S = 0.2


class _Spoilt(Exception):
    """The sensor answers, but this measurement has to be started again."""


def crc(text: str) -> str:
    """The three characters that follow a data reply."""
    value = 0
    for character in text:
        value ^= ord(character)
        for _ in range(8):
            value = (value >> 1) ^ 0xA001 if value & 1 else value >> 1
    return "".join(chr(0x40 | (value >> shift) & 0x3F) for shift in (12, 6, 0))


def parse_page(reply: str, address: str, checked: bool) -> list[float] | None:
    """The values in a data reply, or None if it is not an intact one from this address."""
    if checked:
        reply, suffix = reply[:-_CRC_CHARACTERS], reply[-_CRC_CHARACTERS:]
        if suffix != crc(reply):
            return None
    if not re.fullmatch(f"{address}(?:{_VALUE})*", reply):
        return None
    return [float(value) for value in re.findall(_VALUE, reply[1:])]


def _cut(line: bytes) -> str:
    """Cut an overlong line and end it in dots, so that what is left of it cannot pass for a reply."""
    return line[:_LONGEST_LINE].decode("latin-1") + ("..." if len(line) > _LONGEST_LINE else "")


class Recorder:
    """Sends commands on one SDI-12 bus and reads the replies. Its callers hold the line's lock."""

    def __init__(self, line: Line, terminator: str) -> None:
        self.line = line
        self._terminator = terminator
        self._buffer = b""
        self._command = ""
        self._last_reply = ""

    def measure(self, address: str, command: str, timeout_s: float) -> list[float]:
        checked = command[1:2] == "C"
        for _ in range(_TRIES):
            try:
                if command.startswith("R"):
                    self._acknowledge(address, timeout_s)
                    return self._page(address, command, checked, timeout_s)[0]
                return self._collect(address, self._start(address, command, timeout_s), checked, timeout_s)
            except _Spoilt as spoilt:
                reason = text_of(spoilt)
        raise SourceError(
            Text(
                f"Sensor {address} on {self.line.name} {reason}, {_TRIES} times. Check its cable and power.",
                f"{self.line.name} 上的传感器 {address} 连续 {_TRIES} 次{reason.zh}。请检查线缆和供电。",
            )
        )

    def identify(self, address: str, timeout_s: float) -> str | None:
        """Vendor, model, version and serial number. A failure here must not cost the measurement."""
        with suppress(LineLost):
            self._send(f"{address}I!")
            if found := self._await(rf"{address}\d\d([ -~]{{8}})([ -~]{{6}})([ -~]{{3}})([ -~]*)", timeout_s):
                return " ".join(" ".join(found.groups()).split())
        return None

    def _start(self, address: str, command: str, timeout_s: float) -> int:
        """Wait until the values are ready, and return how many there are."""
        found = self._ask(address, command, r"(\d{3})(\d\d?)", timeout_s)
        ready_in_s, count = int(found[1]), int(found[2])
        if not count:
            raise SourceError(
                Text(
                    f"Sensor {address} on {self.line.name} has no values for {command}. Try another command.",
                    f"{self.line.name} 上的传感器 {address} 对 {command} 命令没有测量值。请改用其他命令。",
                )
            )
        if command.startswith("C"):
            time.sleep(ready_in_s)
        elif ready_in_s:
            # Any command would abort the measurement. The sensor calls with its address if it finishes early.
            self._await(address, ready_in_s + _ADAPTER_DELAY_S)
        return count

    def _collect(self, address: str, count: int, checked: bool, timeout_s: float) -> list[float]:
        values: list[float] = []
        for number in range(_PAGES):
            page, repeated = self._page(address, f"D{number}", checked, timeout_s)
            values += page
            if len(values) >= count:
                break
            if repeated:
                # Pages carry no number, so a second copy of this one would pass for the next.
                self._acknowledge(address, timeout_s)
        if len(values) != count:
            raise _Spoilt(
                Text(
                    f"announced {count} values and sent {len(values)}", f"声明有 {count} 个值，却发来 {len(values)} 个"
                )
            )
        return values

    def _page(self, address: str, command: str, checked: bool, timeout_s: float) -> tuple[list[float], bool]:
        """Fetch one page: its values, and whether it had to be asked for more than once."""
        for attempt in range(_TRIES):
            self._send(f"{address}{command}!")
            deadline, empty = time.monotonic() + timeout_s, False
            while (reply := self._read_line(deadline)) is not None:
                if page := parse_page(reply, address, checked):
                    return page, attempt > 0
                # An empty page means "aborted", but a late service request looks the same: keep listening.
                empty |= page is not None
                if page is None and reply[0] == address and reply[1:2] in ("+", "-"):
                    break  # garbled
            if empty:
                raise _Spoilt(Text(f"had no values for {command}", f"对 {command} 命令未返回数值"))
        heard = f" ({self._last_reply!a})" if self._last_reply else ""
        raise _Spoilt(Text(f"sent no intact reply to {command}{heard}", f"对 {command} 命令的应答不完整{heard}"))

    def _acknowledge(self, address: str, timeout_s: float) -> None:
        """Ask the sensor something else and wait for the answer, after which no older reply is on its way."""
        self._ask(address, "", "", timeout_s)

    def _ask(self, address: str, command: str, reply_pattern: str, timeout_s: float) -> re.Match[str]:
        for _ in range(_TRIES):
            self._send(f"{address}{command}!")
            if found := self._await(address + reply_pattern, timeout_s):
                return found
        heard = self._last_reply or _cut(self._buffer).replace(self._command, "")
        answer = (
            Text(f"answered {self._command} with {heard!a}", f"对 {self._command} 的应答为 {heard!a}，无法识别")
            if heard
            else Text(f"did not answer {self._command}", f"对 {self._command} 无应答")
        )
        raise SourceError(
            Text(
                f"Sensor {address} on {self.line.name} {answer}. "
                "Check its power and address, and the adapter's baud and terminator.",
                f"{self.line.name} 上的传感器 {address} {answer.zh}。请检查其供电和地址，"
                "以及转换器的 baud 和 terminator 设置。",
            )
        )

    def _await(self, pattern: str, timeout_s: float) -> re.Match[str] | None:
        deadline = time.monotonic() + timeout_s
        while (reply := self._read_line(deadline)) is not None:
            if found := re.fullmatch(pattern, reply):
                return found
        return None

    def _send(self, command: str) -> None:
        self.line.backlog()  # a lost port is noticed here, and opened again below
        self.line.open()
        self.line.backlog()  # the adapter's greeting
        self._buffer, self._command, self._last_reply = b"", command, ""
        self.line.send((command + self._terminator).encode())
        self.line.note(f"sent     {command}")

    def _read_line(self, deadline: float) -> str | None:
        """The next line that is not empty or the adapter's echo."""
        while True:
            line, ended, rest = self._buffer.partition(b"\n")
            if ended:
                self._buffer = rest
                # A break arrives as NUL. Nothing else is stripped: a CRC may hold DEL.
                if reply := _cut(line).strip("\0\r").removeprefix(self._command).strip("\0\r"):
                    self._last_reply = reply
                    self.line.note(f"received {ascii(reply)[1:-1]}")
                    return reply
            elif time.monotonic() < deadline and (data := self.line.receive(deadline)):
                self._buffer = line[: _LONGEST_LINE + 1] + data
            else:
                return None
