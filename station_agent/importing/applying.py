"""The writer's part of an import: applying a staging file in slices, and finishing what a dead process began."""

import logging
import time
from collections.abc import Callable
from itertools import islice
from typing import ParamSpec, TypeVar

from station_agent.child import Child, ChildFailed, ChildStopped
from station_agent.errors import InputError, StationError
from station_agent.importing import staging_file
from station_agent.importing.staging_file import Heading, Progress, Writes
from station_agent.languages import Text, clause
from station_agent.store import corrections
from station_agent.store.rollups import roll_up
from station_agent.tasks import COMMIT, Task
from station_agent.units import same_unit
from station_agent.writer import rederiving
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

SLICE_S = 0.02  # the last frame and the commit come on top
_STAGING_LIMIT_S = 1800
_ROLL_UP_SLICES = 30


def in_child(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Task[T]:
    """Run one of `child_jobs`."""
    try:
        return (yield from Child(_STAGING_LIMIT_S).task(function, *args, **kwargs))
    except (ChildFailed, ChildStopped) as error:
        raise StationError(
            Text(f"The file could not be read: {error}.", f"读取未能完成：{clause(error).zh}。")
        ) from None


def apply_staged(station: Station, name: str) -> Task[Progress]:
    """Apply a staging file and delete it. Each slice is committed with its progress, so it can be resumed."""
    store, data_dir = station.store, station.config.station.data_dir
    with staging_file.opened(data_dir, name) as file, store.one_revision():
        heading = staging_file.read_frame(file, Heading) or Heading({})
        ids = _ids(station, heading)
        progress = staging_file.unfinished(store).get(name, Progress(file.tell()))
        file.seek(progress.offset)
        counters, stop_s = {}, time.monotonic() + SLICE_S
        while writes := staging_file.read_frame(file, Writes):
            if time.monotonic() > stop_s:
                staging_file.keep_progress(store, name, progress)
                yield COMMIT
                stop_s = time.monotonic() + SLICE_S
            staging_file.apply(store, writes, ids, progress)
            progress.offset, counters = file.tell(), writes.counters
        staging_file.keep_progress(store, name, progress)
        station.count_on_from(counters)
        yield from rederiving.finish(station)
        if not progress.done:
            progress.done = True
            staging_file.keep_progress(store, name, progress)
            # Corrections made or undone since the file was staged did not reach the readings that it derives.
            made = corrections.corrections(store.db)
            yield from rederiving.follow(
                station, [each for each in made if each.undone == (each.id in heading.corrections)]
            )
        yield COMMIT
        (data_dir / name).unlink(missing_ok=True)
        staging_file.keep_progress(store, name, None)
    if station.links.started_s is None:
        # The daemon's upkeep does this by itself, and takes up the rest of a large import when it next starts.
        yield from islice(roll_up(store), _ROLL_UP_SLICES)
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
    for path in staging_file.abandoned(data_dir):
        if path.name in staging_file.unfinished(store):
            try:
                yield from apply_staged(station, path.name)
                log.warning("An import that had been interrupted is now complete.")
            except StationError as error:
                log.warning("An import that was interrupted cannot be finished: %s", error)
        path.unlink(missing_ok=True)
    for name in staging_file.unfinished(store):
        if not (data_dir / name).exists():
            staging_file.keep_progress(store, name, None)
