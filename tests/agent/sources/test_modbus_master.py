"""The matching of RTU replies, on a simulated clock, under any mix of delays, losses and noise."""

from contextlib import suppress
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.sources.modbus import master as modbus_master
from station_agent.sources.modbus.master import NoAnswer, Refused, Request, RtuMaster
from support.modbus import answer, with_crc

TIMEOUT_S = 1.0
# Every register holds its own word. Register 4 and beyond are refused.
REGISTERS = {device_id: {register: 100 * device_id + register for register in range(4)} for device_id in (1, 2)}

mishaps = st.lists(st.sampled_from([0.01, 0.01, 0.9, 1.1, 1.5, 2.5, 4.5, 9, 19, "lost", "garbled", "cut"]), max_size=30)
reads = st.builds(Request.read, st.integers(1, 2), st.just(3), st.integers(0, 4), st.integers(1, 2))


class Wire:
    """A line and its clock. Each device answers in order."""

    def __init__(self, mishaps):
        self.now_s = 1000.0
        self.mishaps = mishaps
        self._coming = []
        self._busy_until_s = dict.fromkeys(REGISTERS, 0)

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds

    def send(self, frame):
        mishap = self.mishaps.pop() if self.mishaps else 0.01
        reply = with_crc(answer(REGISTERS, frame))
        reply = {"lost": b"", "garbled": reply[:3] + b"\xee" + reply[3:], "cut": reply[:-3]}.get(mishap, reply)
        due_s = max(self._busy_until_s[frame[0]], self.now_s + (0.01 if isinstance(mishap, str) else mishap)) + 0.001
        self._busy_until_s[frame[0]] = due_s
        if reply:
            self._coming = sorted([*self._coming, (due_s, reply[:4]), (due_s + 1e-6, reply[4:] or b"\0")])

    def note(self, text):
        pass

    def backlog(self):
        arrived = b"".join(data for due_s, data in self._coming if due_s <= self.now_s)
        self._coming = [(due_s, data) for due_s, data in self._coming if due_s > self.now_s]
        return arrived

    def receive(self, deadline):
        self.now_s = max(self.now_s, min([deadline, *(due_s for due_s, _ in self._coming)]))
        return self.backlog()


@settings(max_examples=200)
@given(mishaps, st.lists(st.tuples(reads, st.sampled_from([0, 0, 2, 30])), max_size=20), st.integers(0, 2))
def test_data_always_belongs_to_its_request_and_the_bus_recovers(mishaps, requests, retries):
    wire = Wire(mishaps)
    master = RtuMaster(wire, baud=9600)
    with patch.object(modbus_master, "time", wire):
        for request, pause_s in requests:
            with suppress(NoAnswer, Refused):
                assert master.ask(request, TIMEOUT_S, retries) == answer(REGISTERS, request.message)[3:]
            wire.sleep(pause_s)
        wire.mishaps = []
        wire.sleep(20 * TIMEOUT_S)
        assert master.ask(Request.read(1, 3, 2, 1), TIMEOUT_S, retries=0) == (102).to_bytes(2)
