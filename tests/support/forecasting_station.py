"""The simulated writer with a model installed, and the jobs that forecast."""

import json
import pickle
import time
from typing import get_type_hints

import msgspec

from station_agent.child import Child
from station_agent.jobs.forecast import ForecastJob
from station_agent.tasks import Tasks
from support.bundles import install


class ForecastingStation:
    def __init__(self, writer, bundle, patch):
        patch.setattr(time, "monotonic", lambda: writer.now_ms / 1000)
        patch.setattr(Child, "run", _in_this_process)
        self.writer, self._tasks = writer, Tasks(lambda: None)
        install(writer.station.registry, bundle)
        self._jobs = [ForecastJob("level", writer.station, self._tasks, lambda: None)]

    def add_job(self, kind):
        """Start a job, in place of any other of its kind."""
        self._jobs = [*(job for job in self._jobs if not isinstance(job, kind)), kind(self.writer.station, self._tasks)]

    def after(self, wait_ms):
        """The published forecast, once that time has passed and the jobs have done what is due."""
        self.writer.now_ms += wait_ms
        for job in self._jobs:
            job.tick()
            while job.busy:
                self._tasks.step()
                self.writer.station.commit()
                self._tasks.committed()
                time.sleep(0.002)
        return self.writer.retained("forecasts/level")

    def alerts(self):
        """The message of each open alert."""
        messages = (json.loads(text) for (text,) in self.writer.query("SELECT message FROM alert_log ORDER BY id"))
        return {each["rule"]: each["message"] for each in messages if each["rule"] in self.writer.firing}


def _in_this_process(_child, function, *arguments):
    found = function(*pickle.loads(pickle.dumps(arguments)))
    return msgspec.msgpack.decode(msgspec.msgpack.encode(found), type=get_type_hints(function)["return"])
