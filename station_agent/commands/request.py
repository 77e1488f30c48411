"""A command as data. The same request runs inside the daemon, or in the caller while the daemon is stopped."""

from collections.abc import Generator
from typing import Any, ClassVar

from msgspec import Struct

from station_agent.errors import StationError
from station_agent.tasks import Task
from station_agent.writer.station import Station


class Request(Struct, frozen=True, kw_only=True, tag_field="command", tag=True, forbid_unknown_fields=True):
    needs_disk: ClassVar[bool] = True
    resumes: ClassVar[bool] = False  # if it is interrupted, asking again carries on from where it was

    def run(self, station: Station) -> Any:
        """Return the result, or be a Task that does. Refuse with InputError before writing anything."""
        raise NotImplementedError

    def as_task(self, station: Station) -> Task[Any]:
        if self.needs_disk and station.store.in_memory:
            raise StationError("The database cannot be written just now, so nothing was changed. Free some disk space.")
        result = self.run(station)
        return (yield from result) if isinstance(result, Generator) else result
