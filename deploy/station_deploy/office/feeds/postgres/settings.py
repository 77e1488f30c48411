"""A [feeds.NAME] table with `type = "postgresql"`."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from station_agent.config.convert import convert
from station_deploy.office.feeds.common_settings import checked_url


class Postgres(Struct, frozen=True, kw_only=True):
    url: str
    password_file: Path | None = None
    password_env: str | None = None
    schema: str = "water"
    stations: tuple[str, ...] | None = None  # None: all

    def __post_init__(self) -> None:
        checked_url(self.url, ("postgresql", "postgres"), "postgresql://user@host/database")
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", self.schema):
            raise ValueError("schema: use small letters, digits and _, and begin with a letter")
        if self.stations == ():
            raise ValueError("stations: name one at least, or leave it out to feed all")


def read_postgres(table: dict[str, Any], folder: Path) -> Postgres:
    return convert(table, Postgres, folder)
