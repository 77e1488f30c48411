"""One weather forecast, hour by hour, and the folder in which a station keeps them. No NumPy."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta, tzinfo
from math import ceil, fsum
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from station_agent.durable import write_durably
from station_agent.forecasting.daily import day_bounds, day_of
from station_agent.forecasting.hours import HourClock
from station_agent.times import DAY_MS, HOUR_MS

_KEPT_MS = 3 * 366 * DAY_MS
_Instant = Annotated[int, Meta(ge=-2 * 10**12, le=10**13)]  # UTC milliseconds, from 1906 to 2286


class Quantity(Struct, frozen=True):
    variable: str  # Open-Meteo's name for it
    unit: str
    role: str | None  # of the drivers that it stands for, whatever their names
    is_amount: bool  # an hour's value is then the total of the hour before its stamp


QUANTITIES = {
    "rain": Quantity("precipitation", "mm", "rain", is_amount=True),
    "evap": Quantity("et0_fao_evapotranspiration", "mm", "evaporation", is_amount=True),
    "temp": Quantity("temperature_2m", "degC", "temperature", is_amount=False),
    "pressure": Quantity("surface_pressure", "hPa", None, is_amount=False),
}


class Bulletin(Struct, frozen=True):
    issued_ms: _Instant  # when it was fetched
    start_ms: _Instant  # of the first value; the others follow an hour apart
    values: dict[str, list[float | None]]  # by the keys of QUANTITIES

    def hours(self, name: str, clock: HourClock) -> dict[date, float]:
        return {
            clock.last_complete_hour(self.start_ms + (place + 1) * HOUR_MS - 1): value
            for place, value in enumerate(self.values.get(name, []))
            if value is not None
        }

    def days(self, name: str, zone: tzinfo, day_starts: str) -> dict[date, float]:
        """The total or the mean of each day that lacks none of its hours."""
        values, is_amount, days = self.values.get(name, []), QUANTITIES[name].is_amount, {}
        first = day_of(self.start_ms, zone, day_starts)
        for day in (first + timedelta(count) for count in range(len(values) // 24 + 2)):
            start, end = (ceil((ms - self.start_ms) / HOUR_MS) for ms in day_bounds(day, zone, day_starts))
            if is_amount:
                start, end = start + 1, end + 1
            own = [value for value in values[max(start, 0) : max(end, 0)] if value is not None]
            if len(own) == end - start:
                days[day] = round(fsum(own) / (1 if is_amount else len(own)), 3)
        return days


def keep(folder: Path, bulletin: Bulletin) -> None:
    """Add a bulletin to the folder, and delete the oldest one or two if they are three years older."""
    folder.mkdir(exist_ok=True)
    write_durably(folder / f"{bulletin.issued_ms}.json", msgspec.json.encode(bulletin))
    # Only a few at a time, so that a clock that is years ahead cannot empty the folder.
    for issued_ms in issue_times_ms(folder)[:2]:
        if issued_ms < bulletin.issued_ms - _KEPT_MS:
            (folder / f"{issued_ms}.json").unlink(missing_ok=True)


def issue_times_ms(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.json") if path.stem.isdecimal())


def read(folder: Path, times_ms: list[int]) -> Iterator[Bulletin]:
    """The bulletins issued at these times. One that cannot be read counts as never issued."""
    for issued_ms in times_ms:
        with suppress(OSError, msgspec.DecodeError):
            yield msgspec.json.decode((folder / f"{issued_ms}.json").read_bytes(), type=Bulletin)
