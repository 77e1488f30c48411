"""Makes the daemon's clocks and waits run faster.

Sockets, the broker and the sensors keep real time, so the modules that talk to them are left out.
"""

import select
import sys
import time
from importlib import import_module
from types import SimpleNamespace

_REAL_TIME = ("station_agent.mqtt.", "station_agent.sources.modbus", "station_agent.sources.serial")


def speed_up(times):
    import_module("station_agent.agent.daemon")
    began_ns, wall_ns = time.monotonic_ns(), time.time_ns()

    def passed_ns():
        return (time.monotonic_ns() - began_ns) * times

    fast = SimpleNamespace(**vars(time))
    fast.monotonic_ns, fast.monotonic, fast.time_ns = (
        passed_ns,
        lambda: passed_ns() / 1e9,
        lambda: wall_ns + passed_ns(),
    )
    modules = {name.removeprefix("station_agent."): module for name, module in sys.modules.items()}
    for name, module in list(sys.modules.items()):
        if name.startswith("station_agent.") and not name.startswith(_REAL_TIME) and vars(module).get("time") is time:
            module.time = fast
    # At least a millisecond, or the loop would do nothing but tick.
    modules["agent.daemon"].select = modules["sources.polling"].select = SimpleNamespace(
        select=lambda *sets: select.select(*sets[:3], sets[3] and max(sets[3] / times, 0.001))
    )
    modules["sources.polling"].boot_ms = modules["clock"].boot_ms = lambda: 0
    modules["sources.polling"].HUNG_AFTER_S *= times
    modules["uplink.sender"]._CONFIRM_WITHIN_S *= times
    modules["agent.daemon"]._GOODBYE_S *= times
