"""The [sources.NAME] table of a Modbus device."""

import os.path
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from station_agent.sources.interface import Need, NetworkDevice, PolledSettings, SerialPort
from station_agent.sources.modbus.registers import LONGEST_READ
from station_agent.times import MINUTE_MS, Duration

_URL_FORMS = "url must be tcp://host:port, rtu+tcp://host:port, or a serial port such as /dev/serial/by-id/usb-..."
_DEFAULT_PORT = 502
_START_FUNCTIONS = (3, 4, 6, 16)


class Settings(PolledSettings, frozen=True, kw_only=True):
    url: str
    device_id: int = 1
    timeout: Duration = Duration(1000)
    retries: int = 1
    merge: int = 0  # the most registers in one read of several points; some devices allow only 2 or 4
    baud: int = 9600
    parity: Literal["N", "E", "O"] = "N"
    stop_bits: Literal[1, 2] = 1
    start: str = ""  # a request in hex, from the function code on, for probes that must be told to measure
    warm_up: Duration = Duration(0)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_path = "/" in self.url and "://" not in self.url
        if not is_path and self.address is None:
            raise ValueError(_URL_FORMS)
        # On a serial line 0 is the broadcast address, which no device answers.
        lowest_id = 0 if self.protocol == "tcp" else 1
        for key, low, high in (
            ("device_id", lowest_id, 255),
            ("retries", 0, 10),
            ("merge", 0, LONGEST_READ),
            ("baud", 300, 4_000_000),
        ):
            if not low <= getattr(self, key) <= high:
                raise ValueError(f"{key} must be from {low} to {high}")
        if not 0 < self.timeout.ms <= MINUTE_MS:
            raise ValueError("timeout must be longer than zero and at most 1m")
        if self.start and not _is_request(self.start):
            raise ValueError('start must be a request of function 3, 4, 6 or 16 in hex, like "03 2500 0000"')

    @property
    def protocol(self) -> str:
        scheme, separator, _ = self.url.partition("://")
        return scheme.lower() if separator else "rtu"

    @property
    def address(self) -> tuple[str, int] | None:
        """The host and port of a well-formed network url."""
        try:
            parts = urlsplit(self.url)
            port = parts.port
        except ValueError:
            return None
        if parts.scheme not in ("tcp", "rtu+tcp") or not parts.hostname or parts.path.strip("/") or port == 0:
            return None
        return parts.hostname, port or _DEFAULT_PORT

    @property
    def needs(self) -> Need:
        return NetworkDevice(self.url, self.address) if self.address else SerialPort(Path(self.url))

    @property
    def bus(self) -> str:
        return "{}:{}".format(*self.address) if self.address else os.path.normpath(self.url)

    @property
    def wiring(self) -> str:
        line = "" if self.address else f", {self.baud} baud 8{self.parity}{self.stop_bits}"
        return f"Modbus {self.protocol}{line}"


def _is_request(text: str) -> bool:
    try:
        pdu = bytes.fromhex(text)
    except ValueError:
        return False
    if len(pdu) < 5 or pdu[0] not in _START_FUNCTIONS:
        return False
    return len(pdu) <= 253 and (pdu[0] > 4 or int.from_bytes(pdu[3:]) <= LONGEST_READ)
