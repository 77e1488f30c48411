"""The [weather] table, which lets a station fetch its own weather forecasts."""

from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from station_agent.times import DAY_MS, HOUR_MS, Duration


class WeatherSettings(Struct, frozen=True, kw_only=True):
    url: str | None = None  # None: Open-Meteo's own, free or for customers as there is a key or not
    key_file: Path | None = None
    every: Duration = Duration(6 * HOUR_MS)

    def __post_init__(self) -> None:
        if self.url is not None and not is_address(self.url):
            raise ValueError('url: write an address like "https://api.open-meteo.com/v1/forecast", without a login')
        if not HOUR_MS <= self.every.ms <= DAY_MS:
            raise ValueError("every: it must be from 1h to 1d")


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False
