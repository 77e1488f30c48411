"""Installing a model, and going back to an earlier one."""

from functools import partial

from station_agent.alerts.own import ROLLED_BACK
from station_agent.child import ChildFailed, ChildStopped
from station_agent.commands.request import Request
from station_agent.errors import InputError
from station_agent.jobs.model_job import in_child
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import Manifest
from station_agent.station.model_fit import check_fit
from station_agent.station.station import Station
from station_agent.tasks import Task, awaiting


class Activate(Request, frozen=True):
    """Check and self-test a bundle that has been added to the registry, and only then make it the active one."""

    name: str
    version: str

    def run(self, station: Station) -> Task[Manifest]:
        path = station.registry.path(self.name, self.version)
        try:
            check_fit(read_manifest(path), station.config)
            yield from awaiting(partial(in_child, "try_out", type(None), path))
        except (InputError, ChildFailed, ChildStopped) as error:
            station.registry.discard(self.name, self.version)
            if isinstance(error, InputError):  # the user knows the bundle by its own name, not by the copy's
                raise InputError(str(error).removeprefix(f"{path}: ")) from None
            raise InputError(f"Model '{self.name}' failed its self-test: {error}.") from None
        return _now_active(station, station.registry.activate(self.name, self.version))


class RollBack(Request, frozen=True):
    name: str
    version: str | None = None  # by default the one before

    def run(self, station: Station) -> Manifest:
        return _now_active(station, station.registry.rollback(self.name, self.version))


def _now_active(station: Station, manifest: Manifest) -> Manifest:
    board = station.board
    board.resolve(ROLLED_BACK + manifest.name, board.say("replaced", name=manifest.name, active=manifest.version))
    station.revised()
    return manifest
