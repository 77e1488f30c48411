"""The station's clock, and how far to trust it. A board without a battery boots in 1970, or yesterday."""

import ctypes
import time
from typing import Literal

from msgspec import Struct

from station_agent.times import DAY_MS, MINUTE_MS, now_ms

EARLIEST_STATION_MS = 1_767_225_600_000  # 2026-01-01: this software did not run before
EARLIEST_DEVICE_MS = 978_307_200_000  # 2001-01-01: devices that lost their time start in 1970, 1980 or 2000
LATEST_DEVICE_MS = 4_039_372_800_000  # 2098-01-01
SKEW_MS = 10 * MINUTE_MS  # two good clocks may differ by this much
LONGEST_POWER_CUT_MS = 300 * DAY_MS  # how far behind a clock that resumed from its saved time may be
STEP_MS = 2000  # a smaller one goes unnoticed
STEADY_S = 3600
_UNSYNCHRONISED_ERROR_US = 16_000_000

Trust = Literal["ntp", "always"]
Verdict = Literal["possible", "doubtful", "impossible"]


class _Timex(ctypes.Structure):
    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 256),
    )


_libc = ctypes.CDLL(None)


def kernel_synchronised() -> bool:
    """Ask the kernel, which every NTP client informs. A plausible year proves nothing."""
    state = _Timex()
    return bool(_libc.ntp_adjtime(ctypes.byref(state)) >= 0 and state.maxerror < _UNSYNCHRONISED_ERROR_US)


def present_ends_ms() -> int:
    """A stored time later than this is a plan or a mistake, and never the latest reading."""
    now = now_ms()
    return now + SKEW_MS if now >= EARLIEST_STATION_MS else LATEST_DEVICE_MS


class ClockStep(Struct, frozen=True):
    """The wall clock was set, or (by 0 ms) has become verified."""

    by_ms: int
    believed: bool  # the clock is now more likely right than before
    earlier_stand: bool = False  # the times stamped before it are right all the same


class Clock:
    def __init__(self, trust: Trust = "ntp") -> None:
        self.trust = trust
        self.verified = self._verified()
        self._boot_ms = boot_ms()
        self._set_s = self._doubted_s = time.monotonic()

    @property
    def steady(self) -> bool:
        """Verified for an hour on end, without a step."""
        return self.verified and time.monotonic() - self._doubted_s >= STEADY_S

    def stepped(self) -> bool:
        return abs(boot_ms() - self._boot_ms) > STEP_MS

    def review(self) -> ClockStep | None:
        """Ask again whether the clock is verified, and report what has happened to it since the last review."""
        was_steady, was_verified, self.verified = self.steady, self.verified, self._verified()
        set_ms, now_s = boot_ms(), time.monotonic()
        by_ms, self._boot_ms = set_ms - self._boot_ms, set_ms
        if not was_verified:
            self._doubted_s = now_s
        if abs(by_ms) <= STEP_MS:
            return ClockStep(0, believed=True) if self.verified and not was_verified else None
        # A crystal gathers up to 100 ppm bit by bit; the earlier stamps are then nearer the truth than the step.
        drift = abs(by_ms) < (now_s - self._set_s) * 0.1
        self._set_s = self._doubted_s = now_s
        believed = self.verified or (not was_verified and by_ms > 0)
        return ClockStep(by_ms, believed, earlier_stand=drift or was_steady)

    def judge(self, device_ms: int, arrived_ms: int, *, agreed: bool) -> Verdict:
        """Whether a device's time can be true. `agreed`: this device has already confirmed the station's clock."""
        if not EARLIEST_DEVICE_MS <= device_ms <= LATEST_DEVICE_MS:
            return "impossible"
        ahead_ms = device_ms - arrived_ms
        if ahead_ms <= SKEW_MS or arrived_ms < EARLIEST_STATION_MS:
            return "possible"
        return "impossible" if self.verified or agreed or ahead_ms > LONGEST_POWER_CUT_MS else "doubtful"

    def _verified(self) -> bool:
        return now_ms() >= EARLIEST_STATION_MS and (self.trust == "always" or kernel_synchronised())


def boot_ms() -> int:
    """When the machine started, by the wall clock as it is now set."""
    while True:  # a pause between reading the two clocks must not look like a step
        before_ms, wall_ms, after_ms = _since_boot_ms(), now_ms(), _since_boot_ms()
        if after_ms - before_ms < STEP_MS // 4:
            return wall_ms - before_ms


def _since_boot_ms() -> int:
    """CLOCK_BOOTTIME runs on through a suspend."""
    return time.clock_gettime_ns(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) // 1_000_000
