"""Telling systemd how the service is doing (sd_notify)."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that a sensor's command cannot feed the watchdog.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        self._feed_every_s = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6 / 4
        self._fed_s = 0.0

    def send(self, *lines: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
                connection.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, address)

    def feed_watchdog(self) -> None:
        if time.monotonic() - self._fed_s >= self._feed_every_s:
            self._fed_s = time.monotonic()
            self.send("WATCHDOG=1")
