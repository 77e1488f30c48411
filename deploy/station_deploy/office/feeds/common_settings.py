"""What the tables of all feeds share: secrets, addresses and the first day."""

import os
from collections.abc import Collection
from datetime import date, tzinfo
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from station_agent.errors import InputError
from station_agent.forecasting.daily import day_bounds
from station_agent.languages import Text
from station_agent.mqtt.broker import read_secret

FIRST_DAY, LAST_DAY = date(1900, 1, 1), date(2200, 1, 1)


def secret(file: Path | None, variable: str | None) -> str | None:
    """It is read anew each time, so that a new one needs no restart."""
    if file:
        return read_secret(file).strip()
    if variable and variable not in os.environ:
        raise InputError(Text(f"The environment variable {variable} is not set.", f"环境变量 {variable} 未设置。"))
    return os.environ[variable].strip() if variable else None


def checked_url(url: str, schemes: Collection[str], example: str) -> SplitResult:
    """No message repeats the address, which may hold a password."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in schemes and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        sound = False
    if not sound:
        raise ValueError(f"write `url` like {example}")
    if parts.password is not None or "password=" in parts.query.lower():
        raise ValueError("`url` must not hold a password. Use `password_file` or `password_env`")
    return parts


def check_first_day(day: date | None) -> None:
    if day and not FIRST_DAY <= day <= LAST_DAY:
        raise ValueError("from: write a date like 2026-05-01")


def first_ms(day: date | None, zone: tzinfo, otherwise_ms: int) -> int:
    return day_bounds(day, zone)[0] if day else otherwise_ms


def tables_in(table: Any, example: str) -> dict[str, dict[str, Any]]:
    """The tables that a table holds, of which there must be one at least."""
    if not (table and isinstance(table, dict) and all(isinstance(each, dict) and each for each in table.values())):
        raise InputError(f"needs a table for each station, like {example}")
    return table
