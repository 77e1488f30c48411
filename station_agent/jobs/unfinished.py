"""Finishing what a dead process began: an import, or the derived channels of a corrected stretch."""

import time

from station_agent.importing.applying import finish_abandoned
from station_agent.tasks import OneAtATime, Task, Tasks
from station_agent.writer import rederiving
from station_agent.writer.station import Station

_LOOK_EVERY_S = 60


class UnfinishedWork:
    def __init__(self, station: Station, tasks: Tasks) -> None:
        self._station = station
        self._work = OneAtATime(tasks)
        self._due_s = 0.0

    def tick(self) -> None:
        if not self._work.busy and time.monotonic() >= self._due_s and not self._station.store.in_memory:
            self._due_s = time.monotonic() + _LOOK_EVERY_S
            self._work.start(self._finish())

    def _finish(self) -> Task[None]:
        yield from finish_abandoned(self._station)
        yield from rederiving.finish(self._station)
