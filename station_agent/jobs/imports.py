"""The writer's part of an import: applying a staging file in slices, and finishing what a dead process began."""

import logging
import pickle
import time
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from station_agent.child import ChildFailed, ChildStopped, run_child
from station_agent.errors import InputError, StationError
from station_agent.jobs.upkeep import roll_up
from station_agent.station import rederiving
from station_agent.station.station import Station
from station_agent.store import corrections, staging
from station_agent.store.staging import Heading, Progress, Writes
from station_agent.tasks import Task, awaiting
from station_agent.units import same_unit

log = logging.getLogger(__name__)

T = TypeVar("T")

_SLICE_S = 0.02  # the last frame and the commit come on top
_STAGING_LIMIT_S = 1800
_ROLL_UP_SLICES = 30


def stage_in_child(station: Station, function: str, result: type[T], **arguments: Any) -> Task[T]:
    """Call a function of the `importing` package with the configuration in force, which may not be the one on disk."""
    target = f"station_agent.station.importing.{function}"
    work = partial(run_child, target, result, limit_s=_STAGING_LIMIT_S, pickled=pickle.dumps(station.config))
    try:
        return (yield from awaiting(partial(work, **arguments)))
    except (ChildFailed, ChildStopped) as error:
        raise StationError(f"The file could not be read: {error}.") from None


def apply_staged(station: Station, name: str) -> Task[Progress]:
    """Each slice is committed with how far the file has been applied."""
    store, data_dir = station.store, station.config.station.data_dir
    with staging.opened(data_dir, name) as file:
        heading = staging.read_frame(file, Heading) or Heading({})
        ids = _ids(station, heading)
        progress = staging.unfinished(store).get(name, Progress(file.tell()))
        file.seek(progress.offset)
        counters, changed, stop_s = {}, False, time.monotonic() + _SLICE_S
        while writes := staging.read_frame(file, Writes):
            if time.monotonic() > stop_s:
                staging.keep_progress(store, name, progress)
                station.pipeline.store_changed()
                yield None
                stop_s = time.monotonic() + _SLICE_S
            changed = changed or writes != Writes(counters=writes.counters)
            staging.apply(store, writes, ids, progress)
            progress.offset, counters = file.tell(), writes.counters
        staging.keep_progress(store, name, progress)
        if changed or counters:
            station.imported([channel for channel, _ in heading.channels.values()], counters)
        yield from rederiving.finish(station)
        staging.keep_progress(store, name, None)
        # Corrections made or undone since the file was staged did not reach the readings that it derives.
        missed = [each for each in corrections.corrections(store.db) if each.undone == (each.id in heading.corrections)]
        yield from rederiving.follow(station, missed)
        yield None
        (data_dir / name).unlink(missing_ok=True)
    if station.links.started_s is None:
        # The daemon's upkeep does this by itself, and takes up the rest of a large import when it next starts.
        yield from islice(roll_up(station), _ROLL_UP_SLICES)
    return progress


def _ids(station: Station, heading: Heading) -> dict[int, int]:
    units = station.config.units
    for name, unit in heading.channels.values():
        if name not in units or not same_unit(unit, units[name]):
            raise InputError(
                f"The running agent has no channel '{name}' in '{unit}'. "
                "Have it read its configuration again (systemctl reload station-agent), then repeat the import."
            )
    return {number: station.ids[name] for number, (name, _) in heading.channels.items()}


def finish_abandoned(station: Station) -> Task[None]:
    """An import that had begun to change the store is finished. One that had not is forgotten."""
    store, data_dir = station.store, station.config.station.data_dir
    for path in staging.abandoned(data_dir):
        if path.name in staging.unfinished(store):
            try:
                yield from apply_staged(station, path.name)
                log.warning("An import that had been interrupted is now complete.")
            except StationError as error:
                log.warning("An import that was interrupted cannot be finished: %s", error)
        path.unlink(missing_ok=True)
    for name in staging.unfinished(store):
        if not (data_dir / name).exists():
            staging.keep_progress(store, name, None)
