"""Bulletins as the rows of a table that `station-train forecast` reads."""

from collections.abc import Iterator, Sequence
from datetime import date, tzinfo

from msgspec import Struct

from station_agent.forecasting.hours import HourClock
from station_agent.weather.bulletin import QUANTITIES, Bulletin


class Steps(Struct, frozen=True):
    """The days or hours that a table has its rows for."""

    hourly: bool
    zone: tzinfo
    day_starts: str

    def headings(self, names: Sequence[str]) -> list[str]:
        return ["time" if self.hourly else "date", *(f"{name} ({QUANTITIES[name].unit})" for name in names)]

    def rows(self, bulletin: Bulletin, names: Sequence[str]) -> Iterator[tuple[date, list[object]]]:
        """The date and the cells of each step that has any value."""
        clock = HourClock.of(self.zone)
        columns = [
            bulletin.hours(name, clock) if self.hourly else bulletin.days(name, self.zone, self.day_starts)
            for name in names
        ]
        for step in sorted(set[date]().union(*columns)):
            text = clock.text(step)
            yield date.fromisoformat(text[:10]), [text, *(column.get(step, "") for column in columns)]
