"""The [feeds.NAME] tables of office.toml."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from station_agent.config.convert import at
from station_agent.errors import InputError, suggestion
from station_agent.uplink.topics import STATION_ID
from station_deploy.office.feeds.hj212.settings import Hj212, read_hj212
from station_deploy.office.feeds.postgres.settings import Postgres, read_postgres
from station_deploy.office.feeds.sensorthings.settings import SensorThings, read_sensorthings

FeedSettings = Postgres | SensorThings | Hj212

_READERS: dict[str, Callable[[dict[str, Any], Path], FeedSettings]] = {
    "postgresql": read_postgres,
    "sensorthings": read_sensorthings,
    "hj212": read_hj212,
}


def read_feeds(tables: Mapping[str, Any], folder: Path) -> dict[str, FeedSettings]:
    feeds: dict[str, FeedSettings] = {}
    for name, table in tables.items():
        with at(f"[feeds.{name}]"):
            if not isinstance(table, dict):
                raise InputError("is not a table. Give each feed a name, like [feeds.grafana]")
            if not re.fullmatch(r"[\w-]{1,64}", name):
                raise InputError("the name is also a file's, so use up to 64 letters, digits, - and _")
            if (kind := str(table.get("type", "")).lower()) not in _READERS:
                raise InputError(f"`type` is {'not known' if kind else 'missing'}. {suggestion(kind, _READERS)}")
            feeds[name] = _READERS[kind]({key: value for key, value in table.items() if key != "type"}, folder)
            for station in feeds[name].stations or ():
                if not STATION_ID.fullmatch(station):
                    raise InputError(f"stations: '{station}' is not a station's id. Use the `id` of its [station]")
    return feeds
