"""The class of a month and of its days.

The limits and the single-factor rule are the station's own. How readings become a day's or a month's value follows
环办监测函〔2020〕82号, and the main pollutants 环办〔2011〕22号. Neither text could be read in full, hence `Rules`.
"""

from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_EVEN, Decimal
from math import inf

import numpy as np
from msgspec import structs

from station_agent.grading import rule
from station_agent.grading.grades import classes_at
from station_agent.grading.live import Feed
from station_agent.grading.standards import Indicator, Standard
from station_agent.records import ABOVE, BELOW, ESTIMATED, NOT_DETECTED, QUALIFIER_BITS, SPIKE, WHOLE_DAY
from station_agent.times import DAY_MS
from station_deploy.office.report.figures import Assessment, Graded, IndicatorMonth
from station_deploy.office.report.readings import DailyExtremes, Floats, Ints, Mask, Readings, Series
from station_deploy.office.report.settings import GB3838_DECIMALS, Rules

_SHARE_OF_THE_LIMIT = {"half": 0.5, "limit": 1.0, "zero": 0.0}
_NAMED_FIRST = ("cn", "hg", "pb", "cd", "cr6")  # cyanide and heavy metals
_MAIN_POLLUTANTS = 3


def rounded(value: float, decimals: int | None, digits: int) -> float:
    """Half to even, once, in decimal arithmetic (GB/T 8170). What would become 0 keeps one significant digit."""
    exact = Decimal(f"{value:.12g}")
    place = exact.adjusted() - digits + 1
    if decimals is not None:
        place = max(place, -decimals)
    result = exact.quantize(Decimal(1).scaleb(place), ROUND_HALF_EVEN)
    return float(result or exact.quantize(Decimal(1).scaleb(exact.adjusted()), ROUND_HALF_EVEN))


def decimals_of(standard: str, rules: Rules) -> dict[str, int]:
    """The usual decimals suit GB 3838's limits alone: a whole pH cannot be held against 6.5 to 8.5."""
    return (GB3838_DECIMALS if standard == "gb3838" else {}) | rules.decimals


def unmeasured(indicator: Indicator, target: int) -> IndicatorMonth:
    return IndicatorMonth(
        key=indicator.key,
        name_en=indicator.name_en,
        name_zh=indicator.name_zh,
        unit=indicator.unit,
        channel=None,
        limits=[list(side.values) for side in indicator.sides],
        target_limits=sorted(side.values[target - 1] for side in indicator.sides if target <= len(side.values)),
        at_least=indicator.sides[0].sign < 0,
    )


class _Results:
    """A channel's readings as results of an indicator, in the standard's unit."""

    def __init__(self, feed: Feed, readings: Readings) -> None:
        self._indicator = feed.indicator
        self.qualifiers = readings.status & QUALIFIER_BITS
        self.stated: Floats = rule.without_drift(
            feed.indicator, _six_digits(readings.values * feed.factor + feed.offset)
        )
        self.stated[self.qualifiers == NOT_DETECTED] = 0.0
        self.gradable: Mask = rule.gradable(feed.indicator, self.stated, self.qualifiers)
        self.valid: Mask = self.gradable & readings.valid
        # As in the station's days: no spikes, and a table's row only on a day that no sensor measured.
        rows, steady = readings.marked(WHOLE_DAY), self.valid & ~readings.marked(SPIKE)
        self.used: Mask = steady & ~(rows & (readings.by_day(steady & ~rows) > 0)[readings.day])

    def counted(self, share_of_the_limit: float) -> Floats:
        """Only a pollutant's "<x" is a non-detect. Oxygen's or a pH's counts as x."""
        sides = self._indicator.sides
        share = share_of_the_limit if len(sides) == 1 and sides[0].sign > 0 else 1.0
        return np.where(self.qualifiers == BELOW, self.stated * share, self.stated)

    def has_open_result(self) -> bool:
        """Whether one is past the instrument's range, such as ">2", and so may be any amount worse."""
        sides = self._indicator.sides
        open_ends = (BELOW, ABOVE) if len(sides) > 1 else (ABOVE if sides[0].sign > 0 else BELOW,)
        return any((self.qualifiers[self.used] == each).any() for each in open_ends)

    def positions(self) -> Floats:
        """Of each reading, at the best value that it allows, as the station's own grade takes it."""
        best = self.stated.copy()
        for qualifier in (BELOW, ABOVE):
            if (chosen := self.qualifiers == qualifier).any():
                best[chosen] = rule.best_value(self._indicator, self.stated[chosen], qualifier)
        different, places = np.unique(np.where(self.gradable, best, np.nan), return_inverse=True)
        return rule.position(self._indicator, different)[places]


class IndicatorTally:
    """Adds up an indicator's month. Without `in_detail`, it gives only the month's value and class."""

    def __init__(
        self, standard: Standard, feed: Feed, series: Series, target: int, rules: Rules, *, in_detail: bool
    ) -> None:
        self._standard, self._feed, self._series, self._target, self._rules = standard, feed, series, target, rules
        self._in_detail = in_detail
        self._of_ions = feed.indicator.key == "ph" and rules.ph_mean == "hydrogen"
        self._decimals = decimals_of(standard.name, rules).get(feed.indicator.key)
        self._found = structs.replace(unmeasured(feed.indicator, target), channel=feed.channel)
        self._filled, self._weights, self._sums, self._sums_at_limits = np.zeros((4, series.day_count))
        self._extremes = DailyExtremes(series)
        self._is_open = False
        self._worst_position = -inf

    def add(self, readings: Readings) -> None:
        found, results = self._found, _Results(self._feed, readings)
        found.valid += int(results.valid.sum())
        found.modelled |= bool((results.valid & readings.marked(ESTIMATED)).any())
        self._is_open |= results.has_open_result()
        self._filled += readings.filled(results.valid)
        used, readings_a_day = results.used, max(1, DAY_MS / (self._series.interval_ms or DAY_MS))
        weights = np.where(readings.marked(WHOLE_DAY), readings_a_day, 1.0)[used]
        self._weights += readings.by_day(used, weights)
        counted = results.counted(_SHARE_OF_THE_LIMIT[self._rules.non_detect])
        for sums, values in ((self._sums, counted[used]), (self._sums_at_limits, results.stated[used])):
            sums += readings.by_day(used, (10**-values if self._of_ions else values) * weights)
        if self._in_detail:
            self._extremes.add(readings.day[results.valid], results.stated[results.valid])
            self._add_exceedances(readings, results)

    def result(self) -> IndicatorMonth:
        found, indicator = self._found, self._feed.indicator
        valid_days = self._series.valid_days(self._filled, self._rules) & (self._weights > 0)
        found.days, found.days_needed = int(valid_days.sum()), self._series.days_needed(self._rules)
        mean, daily_means = self._means(self._sums)
        if found.days >= found.days_needed:
            found.value = self._as_graded(mean)
            found.water_class, found.class_unrounded = _class_of(indicator, found.value), _class_of(indicator, mean)
            found.multiple = multiple(indicator, found.value, self._target)
            found.class_at_worst = max(found.water_class, self._class_at_worst())
        if self._in_detail:
            means = zip(daily_means.tolist(), valid_days, strict=True)
            found.daily_mean = [each if valid else None for each, valid in means]
            found.daily = [None if each is None else self._as_graded(each) for each in found.daily_mean]
            daily_classes = classes_at(rule.position(indicator, np.array(found.daily, np.float64)))
            found.daily_class = [each or None for each in daily_classes.tolist()]
            found.daily_low, found.daily_high = self._extremes.lows, self._extremes.highs
        return found

    def _add_exceedances(self, readings: Readings, results: _Results) -> None:
        """Single readings, unrounded and with the spikes, because a month's mean hides a spill."""
        found, positions = self._found, results.positions()
        classes: Ints = classes_at(positions)
        over = classes > self._target
        found.readings_over += int((over & results.valid).sum())
        found.days_over += int(np.count_nonzero(readings.by_day(over & results.valid)))
        found.unusable_over += int((over & ~readings.valid).sum())
        if results.valid.any():
            at = int(np.where(results.valid, positions, -1).argmax())
            if positions[at] > self._worst_position:
                self._worst_position, found.worst_ms = positions[at], int(readings.times[at])
                found.worst, found.worst_class = float(results.stated[at]), int(classes[at])

    def _means(self, sums: Floats) -> tuple[float, Floats]:
        """Of the month and of each day; NaN where there is no reading."""
        with np.errstate(invalid="ignore"):
            means = np.append(sums, sums.sum()) / np.append(self._weights, self._weights.sum())
        means = -np.log10(means) if self._of_ions else means
        return float(means[-1]), means[:-1]

    def _as_graded(self, mean: float) -> float:
        return rounded(mean, self._decimals, self._rules.digits) if self._rules.rounded else float(f"{mean:.12g}")

    def _class_at_worst(self) -> int:
        worst_class = self._standard.worst_class
        if self._is_open:
            return worst_class
        at_limits = self._as_graded(self._means(self._sums_at_limits)[0])
        return int(rule.class_at(rule.position_range(self._feed.indicator, at_limits, 0, worst_class)[1]))


def multiple(indicator: Indicator, value: float, water_class: int) -> float | None:
    """(value - limit) / limit, for a pollutant that exceeds the limit of this class. Oxygen and pH have none."""
    side = indicator.sides[0]
    if len(indicator.sides) > 1 or side.sign < 0 or _class_of(indicator, value) <= water_class:
        return None
    limit = side.values[water_class - 1]
    return float(f"{(value - limit) / limit:.12g}") if limit > 0 else None


def grade_of(standard: Standard, indicators: Sequence[IndicatorMonth], target: int) -> Graded:
    """The class is a lower bound if an indicator is missing, or if one's true value may fail the target."""
    water_class = max(each.water_class or 0 for each in indicators)
    may_fail = max(each.class_at_worst or 0 for each in indicators) > max(water_class, target)
    return _graded(standard, [each.water_class for each in indicators], may_fail)


def assess(name: str, standard: Standard, indicators: list[IndicatorMonth], target: int, days: int) -> Assessment:
    grade = grade_of(standard, indicators, target)
    verdict = rule.verdict([each.key for each in indicators], [each.water_class or 0 for each in indicators])
    unknown = grade.or_worse or not grade.water_class
    return Assessment(
        name=name,
        standard=standard.name,
        title=standard.full_title,
        labels=list(standard.labels),
        target=target,
        of_indicators=len({each.key for each in standard.official()} | {each.key for each in indicators}),
        grade=grade,
        verdict="fails" if verdict.water_class > target else "unknown" if unknown else "meets",
        decided_by=list(verdict.decided_by),
        missing=list(verdict.missing),
        pollutants=_main_pollutants(standard, {each.key: each for each in indicators}),
        indicators=indicators,
        daily=[
            _graded(standard, [each.daily_class[day] if each.daily_class else None for each in indicators])
            for day in range(days)
        ],
    )


def _graded(standard: Standard, classes: Sequence[int | None], may_fail: bool = False) -> Graded:
    worst = max(each or 0 for each in classes)
    return Graded(worst or None, 0 < worst < standard.worst_class and (may_fail or None in classes))


def _main_pollutants(standard: Standard, indicators: Mapping[str, IndicatorMonth]) -> list[tuple[str, float | None]]:
    multiples = {
        key: multiple(standard.indicators[key], each.value, standard.acceptable)
        for key, each in indicators.items()
        if each.value is not None and (each.water_class or 0) > standard.acceptable
    }
    ranked = sorted(
        multiples,
        key=lambda key: (key not in _NAMED_FIRST, -(indicators[key].water_class or 0), -(multiples[key] or 0)),
    )
    return [(key, multiples[key]) for key in ranked[:_MAIN_POLLUTANTS]]


def _class_of(indicator: Indicator, value: float) -> int:
    return int(rule.class_at(rule.position(indicator, value)))


def _six_digits(values: Floats) -> Floats:
    """As the station's grade takes them: a 32-bit register holds 0.2 as 0.20000000298, which is over a limit of 0.2."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (5 - np.floor(np.log10(np.abs(values))))
        return np.where(np.isfinite(scale), np.round(values * scale) / scale, values)
