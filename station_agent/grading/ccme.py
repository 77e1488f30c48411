"""The CCME Water Quality Index: how widely, how often and how far a site's water missed its objectives in a period.

    wqi = 100 - sqrt(F1² + F2² + F3²) / 1.732,    F3 = 100 e / (e + 1)

e is the mean excursion of all tests: value / limit - 1 for one that fails, the inverse for a minimum, and otherwise 0.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec import Struct

from station_agent.grading.results import Results
from station_agent.models.program import Floats

FEWEST_VARIABLES = 4
FEWEST_SAMPLINGS = 4
_CATEGORIES = {95: "excellent", 80: "good", 65: "fair", 45: "marginal", 0: "poor"}
_LARGEST_EXCURSION = 1e9  # no oxygen at all would otherwise be infinitely far below a minimum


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


def by_standard(
    samples: Results, rows_by_site: Mapping[str, list[int]], objective_class: int
) -> Iterator[tuple[str, Index | None]]:
    """Each site's index against the limits of one class."""
    excursions = np.full(samples.values.shape, np.nan)
    for at, indicator in enumerate(samples.indicators):
        if objective_class <= indicator.limit_count:
            limits = {side.sign: side.values[objective_class - 1] for side in indicator.sides}
            found = excursions_from(samples.values[:, at], limits.get(-1, np.nan), limits.get(1, np.nan))
            # The rule says whether a test fails, so a value on a limit is judged as it is in a grade.
            places = samples.positions[:, at]
            excursions[:, at] = np.where(places > objective_class, found.clip(min=1e-12), places * 0)
    for site, rows in rows_by_site.items():
        columns = zip(samples.keys, excursions[rows].T, strict=True)
        yield site, water_quality_index({key: found[~np.isnan(found)] for key, found in columns})
