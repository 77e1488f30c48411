"""Polling a source once more, to show how its answer is decoded."""

import os
from functools import partial
from typing import ClassVar

from msgspec import structs

from station_agent.commands.probing import Probed
from station_agent.commands.request import Request
from station_agent.config.schema import Config, Source
from station_agent.errors import InputError, suggestion
from station_agent.sources.interface import SourceError
from station_agent.tasks import Task, awaiting
from station_agent.writer.station import Station


def named_source(config: Config, name: str) -> Source:
    if name not in config.sources:
        raise InputError(f"{config.path} has no source '{name}'. {suggestion(name, config.sources)}")
    return config.sources[name]


def fingerprint(source: Source) -> str:
    """A source's settings as text, which does not depend on the folder from which the configuration was read."""
    tables = [structs.asdict(each) for each in (source.settings, *source.points.values())]
    for key in ("url", "folder"):
        if isinstance(place := tables[0].get(key), str) and "://" not in place:
            tables[0][key] = os.path.realpath(place)
    return repr((list(source.points), tables))


def poll_once(source: Source) -> Probed:
    """Poll with a trace. In the daemon this shares the bus's connection, and takes its turn with the usual polls."""
    probed = Probed()
    poller = source.open_poller()
    try:
        probed.values = poller.poll(probed.trace)
    except SourceError as error:
        probed.problem = str(error)
    finally:
        poller.close()
    return probed


class Probe(Request, frozen=True):
    needs_disk: ClassVar[bool] = False

    source: str
    settings: str  # the caller's fingerprint of the source, to notice a configuration that the daemon has yet to read

    def run(self, station: Station) -> Task[Probed]:
        source = station.config.sources.get(self.source)
        if source is None or fingerprint(source) != self.settings:
            raise InputError(
                f"The running agent has other settings for source '{self.source}'. "
                "Have it read its configuration again (systemctl reload station-agent), then probe."
            )
        return (yield from awaiting(partial(poll_once, source)))
