"""Noticing that the rows of one column are really several series, told apart by a column of no known heading."""

from collections.abc import Container, Hashable, Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from operator import gt, lt
from typing import cast

from station_agent.files.indicators import indicator_key
from station_agent.files.table import Column, Table

_REPEATED_SHARE = 0.25  # of the rows. Fewer are duplicate samples, or the hour that autumn repeats
_MOST_NUMBER_COLUMNS = 10  # what names a series stands before its measurements


def runs_one_way(times: Sequence[int] | Sequence[datetime]) -> bool:
    """Whether the times only rise or only fall, as those of one series do."""
    return all(map(lt, times, times[1:])) or all(map(gt, times, times[1:]))


def telling_heading(
    table: Table, column: Column, rows: Sequence[int], measured: Container[str], *, continued: bool = False
) -> str | None:
    """The heading of a column that parts these rows of `column` into series which cover the same time.

    `measured` are the headings of the columns known to be measurements.
    `continued`: the table is a later block of its file, so its first series began before it.
    """
    times = [cast(datetime, table.times[row]) for row in rows]
    if runs_one_way(times):
        return None
    repeats = len({(time, column.values[row]) for time, row in zip(times, rows, strict=True)}) - len(set(times))
    for heading, cells in _candidates(table, measured):
        names = [cells[row] for row in rows]
        if not 1 < len(set(names)) <= len(rows) / 2 or len(set(zip(names, times, strict=True))) < len(rows):
            continue
        if repeats >= _REPEATED_SHARE * len(rows) or _one_after_another(names, times, continued):
            return heading
    return None


def _candidates(table: Table, measured: Container[str]) -> Iterator[tuple[str, Sequence[Hashable]]]:
    """The labels, and then the other columns of numbers, such as a depth."""
    yield from ((heading, texts) for heading, texts in table.labels.items() if heading not in table.time_headings)
    for column in table.columns[:_MOST_NUMBER_COLUMNS]:
        if (
            column.heading not in measured
            and not indicator_key(column.name)
            and all(value == value for value in column.values)
        ):
            yield column.heading, column.values


def _one_after_another(names: Sequence[Hashable], times: Sequence[datetime], continued: bool) -> bool:
    """Whether each name has one run of rows in time order, and runs overlap in time."""
    runs = [[time for _, time in run] for _, run in groupby(zip(names, times, strict=True), lambda pair: pair[0])]
    if len(runs) > len(set(names)) or not all(map(runs_one_way, runs)):
        return False
    spans = sorted((min(run), max(run)) for run in runs if len(run) > 1)
    return continued or any(later[0] <= earlier[1] for earlier, later in pairwise(spans))
