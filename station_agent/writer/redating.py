"""Moving the readings that a wrong clock stamped, once the clock has been set."""

import logging

from station_agent.clock import STEP_MS, ClockStep
from station_agent.store import maintenance
from station_agent.tasks import COMMIT, Task
from station_agent.times import now_ms
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

_MOVES_A_SLICE = 1000


def after_clock_step(station: Station, step: ClockStep) -> Task[None]:
    """Carry holds, rate windows and maintenance over to the new time, and return the task that moves the readings.

    It must run before the next reading is stamped.
    """
    stamps = station.stamps
    stamped = stamps.stamped_channels() if step.by_ms else set()
    for state in station.channels.values():
        for watch in state.watches if state.id in stamped else ():
            watch.clock_set(step.by_ms)
    if step.earlier_stand:
        stamps.forget()
    if step.by_ms or stamps.earlier:
        stamps.clock_set(step.by_ms)
    moves = []
    for stretch in stamps.earlier if step.believed else ():
        moves.append((stretch, stretch.behind_ms if abs(stretch.behind_ms) > STEP_MS else 0))
        stretch.behind_ms = 0
    stamps.reserve(now_ms(), max((max(stretch.times) + by_ms for stretch, by_ms in moves if stretch.times), default=0))
    for stretch, by_ms in moves:
        for number, start_ms in stretch.periods.items() if by_ms else ():
            maintenance.move(station.store, number, start_ms, by_ms)
            stretch.periods[number] += by_ms
    if step.by_ms:
        station.counters["clock_steps"] += 1
        count = sum(len(stretch.times) for stretch, by_ms in moves if by_ms)
        log.warning("The clock was set by %+.0f s. Re-dating %d readings.", step.by_ms / 1000, count)

    def move() -> Task[None]:
        with station.store.one_revision():
            for stretch, by_ms in moves:
                times, channels = stretch.times, stretch.channels
                # The leading end first, so that no reading lands on one that has yet to move.
                for done, at in enumerate(range(len(times))[:: -1 if by_ms > 0 else 1], start=1):
                    times[at] = station.store.move(times[at], channels[at], by_ms, verified=station.clock.verified)
                    if done % _MOVES_A_SLICE == 0:
                        yield COMMIT

    return move()
