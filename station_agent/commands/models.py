"""Installing a model, and going back to an earlier one."""

from station_agent.alerts.builtin import ROLLED_BACK
from station_agent.commands.request import Request
from station_agent.errors import InputError, StationError
from station_agent.jobs.model_blame import points_at_machine, runtime_fault
from station_agent.jobs.model_runs import MODEL_CHILD, try_out
from station_agent.models.archive import read_manifest
from station_agent.models.manifest import Manifest
from station_agent.tasks import Task
from station_agent.writer.model_fit import check_fit
from station_agent.writer.station import Station


class Activate(Request, frozen=True):
    """Check and self-test a bundle that has been added to the registry, and only then make it the active one."""

    name: str
    version: str

    def run(self, station: Station) -> Task[Manifest]:
        try:
            yield from _test(station, self.name, self.version)
        except InputError:
            station.registry.discard(self.name, self.version)
            raise
        return _now_active(station, station.registry.activate(self.name, self.version))


class RollBack(Request, frozen=True):
    """Go back to an earlier version. One that was set aside can be named too, and is self-tested first."""

    name: str
    version: str | None = None  # by default the one before

    def run(self, station: Station) -> Task[Manifest]:
        if self.version and self.version in station.registry.set_aside(self.name):
            yield from _test(station, self.name, self.version)
            return _now_active(station, station.registry.activate(self.name, self.version))
        return _now_active(station, station.registry.rollback(self.name, self.version))


def _test(station: Station, name: str, version: str) -> Task[None]:
    """Raises InputError if the bundle is at fault, and another StationError if this machine cannot test it."""
    path = station.registry.path(name, version)
    fits = False
    try:
        check_fit(read_manifest(path), station.config)
        fits = True
        yield from MODEL_CHILD.task(try_out, path)
    except StationError as error:
        fault = error if points_at_machine(error, path) else (yield from runtime_fault()) if fits else None
        if fault:
            raise StationError(
                f"Model '{name}' could not be tested on this station ({str(fault).rstrip('.')}), so it is not active. "
                "Check the station's NumPy, onnxruntime, memory and disk. The bundle is kept: install it again, or "
                f"name it with `rollback {name} --to {version}`."
            ) from None
        if isinstance(error, InputError):  # the user knows the bundle by its own name, not by the copy's
            raise InputError(str(error).removeprefix(f"{path}: ")) from None
        raise InputError(f"Model '{name}' failed its self-test: {error}.") from None


def _now_active(station: Station, manifest: Manifest) -> Manifest:
    alerts = station.alerts
    alerts.resolve(ROLLED_BACK + manifest.name, alerts.say("replaced", name=manifest.name, active=manifest.version))
    return manifest
