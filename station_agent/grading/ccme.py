"""The CCME Water Quality Index: how widely, how often and how far a site's water missed its objectives in a period."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.grading.samples import Samples
from station_agent.grading.saved_rows import decimal_marks, parse_cell, saved_rows
from station_agent.grading.sites import name_key, rows_by_site
from station_agent.models.program import Floats
from station_agent.records import BELOW, NOT_DETECTED

FEWEST_VARIABLES = 4
FEWEST_SAMPLINGS = 4
_CATEGORIES = {95: "excellent", 80: "good", 65: "fair", 45: "marginal", 0: "poor"}
_LARGEST_EXCURSION = 1e9  # no oxygen at all would otherwise be infinitely far below a minimum
_OBJECTIVE_COLUMNS = ("variable", "value", "lower", "upper")
_SITE_HEADINGS = ("site", "station")


class Index(Struct, kw_only=True):
    wqi: float  # 0 to 100; unlike a score, higher is better
    scope: float  # F1: percent of the variables that ever fail
    frequency: float  # F2: percent of the tests that fail
    amplitude: float  # F3: how far they fail, from 0 to 100
    variables: int
    tests: int
    failed_tests: int
    failing: tuple[str, ...]
    enough_data: bool

    @property
    def category(self) -> str:
        """The bands are of whole numbers: 94.5 is 95."""
        return next(name for lowest, name in _CATEGORIES.items() if self.wqi + 0.5 >= lowest)


def water_quality_index(excursions: dict[str, Floats]) -> Index | None:
    """From each variable's excursions, one a test. None if there is no test."""
    tests = {name: found for name, found in excursions.items() if found.size}
    if not tests:
        return None
    everything = np.concatenate(list(tests.values()))
    failing = tuple(name for name, found in tests.items() if found.any())
    failed_tests, mean_excursion = int(np.count_nonzero(everything)), float(everything.mean())
    scope, frequency = 100 * len(failing) / len(tests), 100 * failed_tests / everything.size
    amplitude = 100 * mean_excursion / (mean_excursion + 1)
    return Index(
        wqi=max(0.0, 100 - math.hypot(scope, frequency, amplitude) / 1.732),
        scope=scope,
        frequency=frequency,
        amplitude=amplitude,
        variables=len(tests),
        tests=everything.size,
        failed_tests=failed_tests,
        failing=failing,
        enough_data=sum(found.size >= FEWEST_SAMPLINGS for found in tests.values()) >= FEWEST_VARIABLES,
    )


def excursions_from(values: Floats, lower: Floats | float, upper: Floats | float) -> Floats:
    """By what multiple each value misses its objective; 0 where it meets it. A NaN objective sets no bound."""
    with np.errstate(divide="ignore", invalid="ignore"):
        # There is no multiple of a maximum of 0, so anything found counts as twice the objective.
        over = np.where(np.equal(upper, 0), 1.0, (values - upper) / np.abs(upper))
        under = (lower - values) / np.abs(values)
    return np.where(values > upper, over, np.where(values < lower, under, 0.0)).clip(max=_LARGEST_EXCURSION)


def by_standard(samples: Samples, objective_class: int) -> Iterator[tuple[str, Index | None]]:
    """Each site's index against the limits of one class."""
    excursions = np.full(samples.values.shape, np.nan)
    for at, indicator in enumerate(samples.indicators):
        if objective_class <= indicator.limit_count:
            limits = {side.sign: side.values[objective_class - 1] for side in indicator.sides}
            found = excursions_from(samples.values[:, at], limits.get(-1, np.nan), limits.get(1, np.nan))
            # The rule says whether a test fails, so a value on a limit is judged as it is in a grade.
            places = samples.positions[:, at]
            excursions[:, at] = np.where(places > objective_class, found.clip(min=1e-12), places * 0)
    for site, rows in rows_by_site(samples.table).items():
        columns = zip(samples.keys, excursions[rows].T, strict=True)
        yield site, water_quality_index({key: found[~np.isnan(found)] for key, found in columns})


def by_own_objectives(path: Path, sheet: str | None, site_heading: str | None) -> Iterable[tuple[str, Index | None]]:
    """Each site's index from a file of one test a row, with the columns variable, value, lower and upper."""
    rows = saved_rows(path, sheet)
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
