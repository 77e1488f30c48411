"""SDI-12 sensors behind a USB adapter on a pseudo-terminal."""

import re
from dataclasses import dataclass

from station_agent.sources.sdi12_recorder import crc
from support.terminal import Adapter


@dataclass
class Sensor:
    address: str
    values: list
    announced_s: int = 0
    calls_after_s: float | None = 0.01  # when it sends its service request; None: never
    identity: str = "13EXAMPLE CTD10 101SN4711"
    pages: tuple = ()

    def measure(self, command):
        """Lay the values out in pages, as long as the command allows."""
        width = 35 if command[0] == "M" else 75
        pages = [""]
        for value in self.values:
            if len(pages[-1] + f"{value:+}") > width:
                pages.append("")
            pages[-1] += f"{value:+}"
        pages = [self.address + page for page in [*pages, *[""] * 10]]
        self.pages = tuple(page + crc(page) if command[1:2] == "C" else page for page in pages)

    def answer(self, command):
        if command[:1] in ("M", "C"):
            self.measure(command)
            return f"{self.address}{self.announced_s:03}{len(self.values):0{1 if command[0] == 'M' else 2}}"
        if command[:1] == "R":
            self.measure(command)
            return self.pages[0]
        if command[:1] == "D":
            return self.pages[int(command[1])]
        return self.address + (self.identity if command == "I" else "")


class Sdi12Adapter(Adapter):
    """`meddle(command, reply)` returns the delay and the line to send, or None for the line to send nothing."""

    def __init__(self, link, sensors, echo=False, terminator=""):
        super().__init__(link)
        self.sensors = {sensor.address: sensor for sensor in sensors}
        self.commands = []
        self.meddle = lambda command, reply: (0, reply)
        self._echo = echo
        self._terminator = terminator
        self._buffer = ""

    def heard(self, data):
        if self._echo:
            self.say(data)
        self._buffer += data.decode()
        while found := re.match(f"(.)([^!]*)!{self._terminator}", self._buffer):
            self._buffer = self._buffer[found.end() :]
            self.commands.append(found[1] + found[2])
            if sensor := self.sensors.get(found[1]):
                self._answer(sensor, found[2])

    def _answer(self, sensor, command):
        delay_s, reply = self.meddle(sensor.address + command, sensor.answer(command))
        if reply is not None:
            self.say(f"{reply}\r\n".encode("latin-1"), delay_s)
            if command[:1] == "M" and sensor.announced_s and sensor.calls_after_s is not None:
                self.say(f"{sensor.address}\r\n".encode(), sensor.calls_after_s)
