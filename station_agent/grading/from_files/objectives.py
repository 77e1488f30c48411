"""The CCME index of a file that states its own objectives beside each test."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from station_agent.errors import InputError
from station_agent.files.names import name_key
from station_agent.files.reader import kind_of, naming
from station_agent.files.table import ReadOptions
from station_agent.grading.ccme import Index, excursions_from, water_quality_index
from station_agent.grading.from_files.saved_rows import decimal_marks, parse_cell, saved_rows
from station_agent.records import BELOW, NOT_DETECTED

_OBJECTIVE_COLUMNS = ("variable", "value", "lower", "upper")
_SITE_HEADINGS = ("site", "station")


def by_own_objectives(path: Path, options: ReadOptions) -> Iterable[tuple[str, Index | None]]:
    """Each site's index from a file of one test a row, with the columns variable, value, lower and upper."""
    with naming(path):
        if kind_of(path) == "database":
            raise InputError("a station's database states no objectives. Pass --standard to take them from its limits.")
    rows, site_heading = saved_rows(path, options.sheet, options.encoding), options.site
    start = next((at for at, (_, cells) in enumerate(rows) if {*_OBJECTIVE_COLUMNS} <= {*map(str.lower, cells)}), None)
    if start is None:
        raise InputError(
            f"{path} does not state its objectives in the columns {', '.join(_OBJECTIVE_COLUMNS)}. "
            "Pass --standard to take them from a standard's limits."
        )
    header = [cell.lower() for cell in rows[start][1]]
    if site_heading and site_heading.lower() not in header:
        raise InputError(f"{path} has no column '{site_heading}'. Its columns are: {', '.join(rows[start][1])}.")
    site_column = site_heading.lower() if site_heading else next((h for h in _SITE_HEADINGS if h in header), None)
    marks, spellings = decimal_marks(rows), dict[str, str]()
    tests: dict[str, dict[str, list[tuple[float, float, float]]]] = {}
    for line, cells in rows[start + 1 :]:
        row = dict(zip(header, [*cells, *[""] * len(header)], strict=False))
        try:
            test = None if cells == rows[start][1] else _parse_test(row, marks)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
        if test:
            names = (row[site_column] if site_column else "", row["variable"])
            site, variable = (spellings.setdefault(name_key(name), name) for name in names)
            tests.setdefault(site, {}).setdefault(variable, []).append(test)
    if not tests:
        raise InputError(f"{path}: no row has both a value and an objective. Fill in lower or upper.")
    return [
        (site, water_quality_index({name: excursions_from(*np.array(each).T) for name, each in variables.items()}))
        for site, variables in tests.items()
    ]


def _parse_test(row: dict[str, str], marks: str) -> tuple[float, float, float] | None:
    """The value and its bounds; None where there is no value or no objective."""
    result, lower, upper = (parse_cell(row[heading], marks) for heading in ("value", "lower", "upper"))
    if lower.value > upper.value:
        raise ValueError("lower is above upper. Swap them")
    # Below a detection limit, a value counts as the best it allows.
    undetected = result.qualifier == NOT_DETECTED or (result.qualifier == BELOW and math.isnan(lower.value))
    value = 0.0 if undetected else result.value
    if math.isnan(value) or (math.isnan(lower.value) and math.isnan(upper.value)):
        return None
    if not row["variable"]:
        raise ValueError("the row names no variable. Name it, or remove the row")
    return value, lower.value, upper.value
