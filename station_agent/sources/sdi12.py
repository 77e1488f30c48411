"""SDI-12 sensors behind a USB adapter, which makes the break and the 1200 baud framing and passes text through.

This follows version 1.3 of the specification. The high-volume commands of 1.4 are not supported.
"""

import logging
import os.path
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from station_agent.languages import Text
from station_agent.records import RawValue
from station_agent.sources.interface import Need, PolledSettings, Poller, SerialPort, SourceError
from station_agent.sources.sdi12_recorder import Recorder
from station_agent.sources.serial_line import Connection, Line, Shared, open_serial
from station_agent.times import MINUTE_MS, Duration

SAMPLE = """\
[sources.ctd]
type = "sdi12"
url = "/dev/serial/by-id/usb-..."
address = "0"
command = "M"                   # MC adds a checksum; also C, CC, R0, and M1 to M9 for further sets of values
every = "5m"
baud = 9600                     # of the adapter; terminator = "\\r\\n" if it wants whole lines

[channels.water_column]
source = "ctd"
position = 1                    # the first value that the sensor sends
missing = [-9999]
unit = "m"
"""

_IDENTIFY_EVERY_S = 3600

log = logging.getLogger(__name__)


class Settings(PolledSettings, frozen=True, kw_only=True):
    url: str
    address: str | int = "0"
    command: str = "M"
    timeout: Duration = Duration(1500)  # a full page takes 0.7 s on the wire
    baud: int = 9600
    terminator: Literal["", "\r", "\n", "\r\n"] = ""
    open_pause: Duration = Duration(2500)  # adapters built on an Arduino restart when their port is opened

    def __post_init__(self) -> None:
        super().__post_init__()
        if "/" not in self.url or "://" in self.url:
            raise ValueError("url must be the adapter's serial port, such as /dev/serial/by-id/usb-...")
        if not re.fullmatch("[0-9A-Za-z]", str(self.address)):
            raise ValueError('address must be one digit or letter, like "0"')
        if not re.fullmatch("[MC]C?[1-9]?|RC?[0-9]", self.command):
            raise ValueError("command must be M, MC, C or CC, with 1 to 9 after it if needed, or R0 to R9, RC0 to RC9")
        if not 0 < self.timeout.ms <= MINUTE_MS or self.open_pause.ms > MINUTE_MS:
            raise ValueError("timeout must be longer than zero, and it and open_pause at most 1m")
        if not 300 <= self.baud <= 4_000_000:
            raise ValueError("baud must be the speed of the adapter's USB side, such as 9600 or 115200")

    @property
    def needs(self) -> Need:
        return SerialPort(Path(self.url))

    @property
    def bus(self) -> str:
        return os.path.normpath(self.url)

    @property
    def wiring(self) -> str:
        return f"SDI-12, {self.baud} baud, terminator {self.terminator!r}, open_pause {self.open_pause}"


class Point(Struct, frozen=True, kw_only=True):
    position: int

    def __post_init__(self) -> None:
        if not 1 <= self.position <= 99:
            raise ValueError("position must be from 1 (the sensor's first value) to 99")


def _make_recorder(settings: Settings) -> Recorder:
    def connect() -> Connection:
        port = open_serial(settings.url, settings.baud)
        time.sleep(settings.open_pause.seconds)
        return port

    return Recorder(Line(settings.url, connect), settings.terminator)


_recorders = Shared(_make_recorder, close=lambda recorder: recorder.line.close())


class Sdi12Poller:
    def __init__(self, settings: Settings, points: Mapping[str, Point]) -> None:
        self.problems: dict[str, Text] = {}
        self._settings = settings
        self._points = dict(points)
        self._address = str(settings.address)
        self._identity: str | None = None
        self._identify_at = 0.0
        self._recorder = _recorders.join(settings, self)

    def close(self) -> None:
        _recorders.leave(self)

    def poll(self, trace: list[str] | None = None) -> dict[str, RawValue]:
        with self._recorder.line.lock:
            self._recorder.line.trace = trace
            self.problems = {}
            try:
                measured = self._recorder.measure(self._address, self._settings.command, self._settings.timeout.seconds)
            except SourceError:
                self._identify_at = 0.0  # it may be being replaced
                raise
            if trace is not None or time.monotonic() >= self._identify_at:
                self._identify(trace)
        if trace is not None:
            trace.extend(f"position {position}: {value}" for position, value in enumerate(measured, 1))
        return self._pick(measured)

    def _pick(self, measured: list[float]) -> dict[str, RawValue]:
        values: dict[str, RawValue] = {}
        for name, point in self._points.items():
            if point.position <= len(measured):
                values[name] = measured[point.position - 1]
            else:
                self.problems[name] = Text(
                    f"Sensor {self._address} on {self._settings.url} gives {len(measured)} values for "
                    f"{self._settings.command}, so there is no position {point.position}.",
                    f"{self._settings.url} 上的传感器 {self._address} "
                    f"对 {self._settings.command} 命令只返回 {len(measured)} 个值，"
                    f"没有第 {point.position} 个。",
                )
        if self.problems and not values:
            raise SourceError(next(iter(self.problems.values())))
        return values

    def _identify(self, trace: list[str] | None) -> None:
        """Log the sensor's identity, and warn when it changes: a swapped probe looks like a step in the water."""
        self._identify_at = time.monotonic() + _IDENTIFY_EVERY_S
        identity = self._recorder.identify(self._address, self._settings.timeout.seconds)
        if identity is None:
            return
        sensor = f"Sensor {self._address} on {self._settings.url}"
        if trace is not None:
            trace.append(f"identity: {identity}")
        if self._identity not in (None, identity):
            log.warning("%s was %s and is now %s. Check its calibration.", sensor, self._identity, identity)
        elif self._identity is None and trace is None:
            log.info("%s is %s.", sensor, identity)
        self._identity = identity


def open_poller(settings: Settings, points: Mapping[str, Point]) -> Poller:
    return Sdi12Poller(settings, points)
