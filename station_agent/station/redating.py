"""Moving the readings that a wrong clock stamped, once the clock has been set."""

import logging

from station_agent.clock import STEP_MS, Step
from station_agent.station.station import Station
from station_agent.tasks import Task

log = logging.getLogger(__name__)

_MOVES_A_SLICE = 1000


def after_clock_step(station: Station, step: Step) -> Task[None]:
    """Call before the next reading is stamped. The task that it returns does the moving."""
    stamps = station.stamps
    if step.earlier_stand:
        stamps.forget()
    if step.by_ms or stamps.earlier:
        stamps.clock_set(step.by_ms)
    moves = []
    for stretch in stamps.earlier if step.believed else ():
        moves.append((stretch, stretch.behind_ms if abs(stretch.behind_ms) > STEP_MS else 0))
        stretch.behind_ms = 0
    if step.by_ms:
        station.counters["clock_steps"] += 1
        count = sum(len(stretch.times) for stretch, by_ms in moves if by_ms)
        log.warning("The clock was set by %+.0f s. Re-dating %d readings.", step.by_ms / 1000, count)

    def move() -> Task[None]:
        for stretch, by_ms in moves:
            times, channels = stretch.times, stretch.channels
            # The leading end first, so that no reading lands on one that has yet to move.
            for done, at in enumerate(range(len(times))[:: -1 if by_ms > 0 else 1], start=1):
                times[at] = station.store.move(times[at], channels[at], by_ms, verified=station.clock.verified)
                if done % _MOVES_A_SLICE == 0:
                    station.pipeline.store_changed()
                    yield None
        if moves or step.by_ms:
            station.revised()

    return move()
