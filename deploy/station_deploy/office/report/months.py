"""A calendar month."""

import re
import unicodedata
from calendar import monthrange
from datetime import date, timedelta, tzinfo
from typing import NamedTuple

from station_agent.errors import InputError
from station_agent.forecasting.daily import day_bounds
from station_agent.languages import Text


class Month(NamedTuple):
    year: int
    number: int

    @classmethod
    def parse(cls, text: str) -> "Month":
        found = re.fullmatch(
            r"((?:19|20|21)\d\d)[-/.年](0?[1-9]|1[0-2])月?", unicodedata.normalize("NFKC", text).strip()
        )
        if not found:
            raise InputError(
                Text(
                    f"'{text}' is not a month. Write it like 2026-05.", f"“{text}”不是月份。请写成 2026-05 这样的形式。"
                )
            )
        return cls(int(found[1]), int(found[2]))

    @classmethod
    def of(cls, day: date) -> "Month":
        return cls(day.year, day.month)

    def __str__(self) -> str:
        return f"{self.year}-{self.number:02}"

    def plus(self, months: int) -> "Month":
        year, number = divmod(12 * self.year + self.number - 1 + months, 12)
        return Month(year, number + 1)

    @property
    def first_day(self) -> date:
        return date(self.year, self.number, 1)

    @property
    def days(self) -> list[date]:
        return [self.first_day + timedelta(offset) for offset in range(monthrange(self.year, self.number)[1])]

    def bounds(self, zone: tzinfo) -> tuple[int, int]:
        return day_bounds(self.first_day, zone)[0], day_bounds(self.plus(1).first_day, zone)[0]

    def edges_ms(self, zone: tzinfo) -> list[int]:
        """The start of each day, and the end of the last."""
        return [*(day_bounds(day, zone)[0] for day in self.days), self.bounds(zone)[1]]
