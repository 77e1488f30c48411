"""A station's bulletins as a model's archive of forecasts."""

import re
from collections.abc import Mapping
from datetime import date, tzinfo
from pathlib import Path

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.forecasting.daily import day_bounds, day_of
from station_agent.forecasting.hours import HOURS_NEEDED, HourClock
from station_agent.forecasting.message import first_day_needed
from station_agent.models.manifest import Manifest
from station_agent.times import HOUR_MS
from station_agent.units import conversion
from station_agent.weather import bulletin
from station_agent.weather.bulletin import QUANTITIES

Issues = dict[str, list[tuple[date, Mapping[date, float]]]]


class Bulletins(Struct, frozen=True):
    """Where a station's bulletins are, and what is needed to read them in its own terms."""

    folder: Path
    zone: tzinfo
    units: dict[str, str]  # of the channels
    now_ms: int
    for_training: bool = False  # a model of hours then gets them all, and not only those that a forecast needs

    def issues(self, manifest: Manifest, clock: HourClock, last: date) -> Issues:
        """The forecasts of each driver that the model expects some of, for a forecast from the period `last`.

        Those that have come since then count as issued in it, so that the published forecast has the newest weather.
        """
        roles = (manifest.details.get("expected") or {}).get("roles", {})
        names = {driver: name for driver, role in roles.items() if (name := quantity_for(driver, role))}
        issues: Issues = {driver: [] for driver in names}
        if not names:
            return issues
        by_period = self._newest_by_period(manifest, clock)
        periods = {issued_ms: period for period, issued_ms in by_period.items()}
        for each in bulletin.read(self.folder, list(periods)):
            for driver, name in names.items():
                is_hourly = manifest.period == "hour"
                values = each.hours(name, clock) if is_hourly else each.days(name, self.zone, manifest.day_starts)
                factor, offset = self._conversion(driver, name, "h" if is_hourly else "d")
                converted = {period: value * factor + offset for period, value in values.items()}
                issues[driver].append((min(periods.get(each.issued_ms, last), last), converted))
        return issues

    def _newest_by_period(self, manifest: Manifest, clock: HourClock) -> dict[date, int]:
        times_ms = [each for each in bulletin.issue_times_ms(self.folder) if each <= self.now_ms + HOUR_MS]
        if manifest.period == "hour":
            since_ms = 0 if self.for_training else self.now_ms - HOURS_NEEDED * HOUR_MS
            return {clock.last_complete_hour(each + HOUR_MS - 1): each for each in times_ms if each >= since_ms}
        since_ms = day_bounds(first_day_needed(manifest), self.zone)[0]
        return {day_of(each, self.zone, manifest.day_starts): each for each in times_ms if each >= since_ms}

    def _conversion(self, driver: str, name: str, per: str) -> tuple[float, float]:
        quantity, unit = QUANTITIES[name], self.units[driver]
        given = f"{quantity.unit}/{per}" if quantity.is_amount and "/" in unit else quantity.unit
        try:
            return conversion(given, unit) if unit else (1.0, 0.0)
        except InputError as error:
            raise InputError(f"The weather forecast does not fit channel '{driver}': {error}") from None


def quantity_for(driver: str, role: str) -> str | None:
    """The quantity in a bulletin that stands for a driver, if any."""
    if re.search(r"baro|^(air_?)?pressure|气压", driver.casefold()):
        return "pressure"
    return next((name for name, each in QUANTITIES.items() if each.role == role), None)
