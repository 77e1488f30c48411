"""Makes the daemon's clocks and waits run faster.

Sockets, the broker and the sensors keep real time, so the modules that talk to them are left out. So that a poll or a
model run does not last for hours, and a busy machine skips none, the clock has its usual speed while one is under way.
"""

import select
import subprocess
import sys
import threading
import time
from importlib import import_module
from types import SimpleNamespace

_REAL_TIME = ("station_agent.mqtt.", "station_agent.sources.modbus", "station_agent.sources.serial")
_LONGEST_LEAP_NS = 10 * 60 * 10**9  # between two looks at the clock, which the machine may have kept waiting


class FastClock:
    def __init__(self, times):
        self._times, self._lock = times, threading.RLock()
        self._looked_ns, self._passed_ns, self._slow_calls = time.monotonic_ns(), 0, 0

    def passed_ns(self):
        with self._lock:
            before_ns, self._looked_ns = self._looked_ns, time.monotonic_ns()
            speed = 1 if self._slow_calls else self._times
            self._passed_ns += min((self._looked_ns - before_ns) * speed, _LONGEST_LEAP_NS)
            return self._passed_ns

    def at_usual_speed(self, function):
        def slowed(*arguments, **options):
            self._count_slow_calls(+1)
            try:
                return function(*arguments, **options)
            finally:
                self._count_slow_calls(-1)

        return slowed

    def _count_slow_calls(self, change):
        with self._lock:
            self.passed_ns()
            self._slow_calls += change

    def select(self, readers, writers, errors, timeout_s):
        """At least a millisecond, or the loop would do nothing but tick."""
        # The end of a slow call wakes the writer, and no other thread.
        speed = 1 if self._slow_calls and threading.current_thread() is threading.main_thread() else self._times
        return select.select(readers, writers, errors, timeout_s and max(timeout_s / speed, 0.001))


def speed_up(times):
    import_module("station_agent.daemon.start")
    import_module("station_agent.daemon.loop")
    clock, wall_ns = FastClock(times), time.time_ns()
    fast = SimpleNamespace(**vars(time))
    fast.monotonic_ns = clock.passed_ns
    fast.monotonic = lambda: clock.passed_ns() / 1e9
    fast.time_ns = lambda: wall_ns + clock.passed_ns()
    modules = {name.removeprefix("station_agent."): module for name, module in sys.modules.items()}
    for name, module in list(sys.modules.items()):
        if name.startswith("station_agent.") and not name.startswith(_REAL_TIME) and vars(module).get("time") is time:
            module.time = fast
    polling = modules["sources.polling"]
    polling.Polling._poll = clock.at_usual_speed(polling.Polling._poll)
    subprocess.run = clock.at_usual_speed(subprocess.run)
    modules["daemon.loop"].select = polling.select = clock
    polling.boot_ms = modules["clock"].boot_ms = lambda: 0
    modules["uplink.sender"].CONFIRM_WITHIN_S *= times
    modules["daemon.loop"].GOODBYE_S *= times
