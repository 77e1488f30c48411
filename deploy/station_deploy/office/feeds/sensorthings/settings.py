"""A [feeds.NAME] table with `type = "sensorthings"`."""

from datetime import date
from pathlib import Path
from typing import Any

from msgspec import Struct, field, structs

from station_agent.config.convert import at, convert
from station_agent.errors import InputError
from station_agent.times import Duration
from station_deploy.office.feeds.common_settings import check_first_day, checked_url, tables_in

_EXAMPLE = "https://host/FROST-Server/v1.1"


class Datastream(Struct, frozen=True, kw_only=True):
    id: int | str
    unit: str | None = None  # what the server's unit means, where its spelling is not known here


class SensorThings(Struct, frozen=True, kw_only=True):
    url: str
    key_file: Path | None = None
    key_env: str | None = None
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    first_day: date | None = field(default=None, name="from")
    delay: Duration = Duration(0)
    send_limits: bool = False
    stations: dict[str, dict[str, Any]] = {}  # each channel's Datastream

    def __post_init__(self) -> None:
        parts = checked_url(self.url, ("http", "https"), _EXAMPLE)
        if not (parts.hostname and self.url.isascii()) or parts.query or parts.fragment or "@" in parts.netloc:
            raise ValueError(f"write `url` like {_EXAMPLE}")
        if bool(self.password_file or self.password_env) != bool(self.username):
            raise ValueError("`username` and `password_file` (or `password_env`) go together")
        check_first_day(self.first_day)


def read_sensorthings(table: dict[str, Any], folder: Path) -> SensorThings:
    settings = convert(table | {"stations": {}}, SensorThings, folder)
    stations: dict[str, dict[str, Datastream]] = {}
    used: dict[str, str] = {}
    for station, channels in tables_in(table.get("stations"), "stations.spring-01 = { level = 12 }").items():
        for channel, given in channels.items():
            with at(f"{(place := f'stations.{station}.{channel}')}:"):
                stream = convert(given if isinstance(given, dict) else {"id": given}, Datastream, folder)
                if (other := used.setdefault(str(stream.id), place)) != place:
                    raise InputError(f"{other} has the same Datastream. Each channel needs its own")
            stations.setdefault(station, {})[channel] = stream
    return structs.replace(settings, stations=stations)
