"""The times under which totals, such as rain, are stored.

The store stamps a total at the end of its interval, except that a day's total bears the date on which it fell.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.files.table import Table
from station_agent.importing.report import Stamp
from station_agent.times import HOUR_MS, Duration, to_ms

_DAILY_MS = 20 * HOUR_MS
_CLOCK = re.compile(r"(?<![\d:+-])(\d\d?):\d\d")


class Restamping(Struct, frozen=True):
    remark: str
    later_ms: int = 0
    later_days: int = 0  # on the calendar, so the hour survives a change of the clocks

    def times_ms(self, moments: Sequence[datetime]) -> list[int]:
        days = timedelta(days=self.later_days)
        return [to_ms(moment + days) + self.later_ms for moment in moments]


def usual_step_ms(*runs_ms: Sequence[int]) -> int | None:
    """The commonest interval, and among equals the shortest: a dry spell's rows are often left out."""
    gaps = Counter(later - earlier for times in runs_ms for earlier, later in pairwise(sorted(set(times))))
    return min(gaps, key=lambda gap: (-gaps[gap], gap), default=None)


def are_whole_days(table: Table, moments: Iterable[datetime]) -> bool:
    """Whether these times of one column are a daily table's. A single one must be written without a time of day."""
    days = set()
    for moment in moments:
        if moment.time() != time():
            return False
        days.add(moment)
    return len(days) > 1 or not _written_hours(table)


def _written_hours(table: Table) -> set[str]:
    """The hour that the first row is written with, if it has one."""
    if table.clock_heading and (clock := table.labels[table.clock_heading][0]).isdecimal():
        return {clock[:2]}
    return {found[1] for heading in table.time_headings if (found := _CLOCK.search(table.labels[heading][0]))}


def restamping(table: Table, moments: Sequence[datetime], declared: Stamp | None, step_ms: int | None) -> Restamping:
    """How to move the times of one column's totals, `moments`, to where the store keeps them."""
    hours = _written_hours(table)
    at_midnight = all(moment.time() == time() for moment in moments)
    if step_ms is None and hours and (declared == "start" or (declared and at_midnight)):
        raise InputError(
            f"{table.path}: one total does not show how long its interval is. Set the channel's expect_every."
        )
    if at_midnight and (not hours or (step_ms or _DAILY_MS) >= _DAILY_MS):
        by_custom = "24" in hours or (table.file_format == "Campbell TOA5" and step_ms is not None)
        if hours and (declared == "end" if declared else by_custom):
            return Restamping("closes a day at midnight, and is stored under that day's date", later_days=-1)
        cure = " (if midnight is the day's end, pass --totals end)" if hours and not declared else ""
        return Restamping(f"is that of the date it bears{cure}")
    if declared != "start":
        cure = "" if declared else " (if it is the start, pass --totals start)"
        return Restamping(f"is stamped at the end of its interval{cure}")
    if step_ms is None or step_ms >= _DAILY_MS:
        return Restamping("is that of the day which starts at its time, and is stored at that day's end", later_days=1)
    return Restamping(f"is stored at the end of its interval, {Duration(step_ms)} after its time", later_ms=step_ms)
