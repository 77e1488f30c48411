"""A station's grade from its channels' recent readings. Pure and without NumPy, so the resident process runs it."""

from collections.abc import Container, Mapping, Sequence
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from station_agent.errors import InputError, suggestion
from station_agent.grading import rule
from station_agent.grading.limit_tables import load_standard
from station_agent.grading.message import GradeMessage, IndicatorState, summarise
from station_agent.grading.standards import Indicator, Standard
from station_agent.languages import Language, worded
from station_agent.records import ESTIMATED, NOT_DETECTED, QUALIFIER_BITS, QUALIFIERS, Reading, usable
from station_agent.times import HOUR_MS, SECOND_MS, Duration, iso

if TYPE_CHECKING:
    from station_agent.grading.model import Grader

RECENT_READINGS = 7  # a dead sensor's estimate is the median of this many
_QUALIFIER_CODES = {text: code for code, text in QUALIFIERS.items()}


class GradingConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A [grading.NAME] table."""

    standard: str
    water_body: str | None = None
    every: Duration = Duration(HOUR_MS)
    model: str | None = None
    indicators: dict[str, str] = field(default_factory=dict)  # key -> channel, where the channel has another name


class Feed(Struct, frozen=True, kw_only=True):
    """The channel that measures an indicator."""

    indicator: Indicator
    channel: str
    factor: float
    offset: float
    counted: bool  # False: the official assessment leaves it out, and only the model may read it

    @property
    def possible(self) -> tuple[float, float]:
        """What can be graded, zero drift included, in the channel's unit."""
        lowest, highest = self.indicator.possible
        return (lowest - self.indicator.zero_drift - self.offset) / self.factor, (highest - self.offset) / self.factor

    def in_standard_unit(self, value: float) -> float:
        return rule.without_drift(self.indicator, _rounded(value * self.factor + self.offset))


class Binding(Struct, frozen=True):
    standard: Standard
    feeds: tuple[Feed, ...]

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(feed.channel for feed in self.feeds)


def bind(config: GradingConfig, channel_units: Mapping[str, str | None], folder: Path = Path()) -> Binding:
    """Find each indicator's channel. A user's own table is looked for in `folder`."""
    standard = load_standard(config.standard, config.water_body, folder)
    named = {standard.select([key])[0].key: channel for key, channel in config.indicators.items()}
    for key, channel in named.items():
        if channel not in channel_units:
            raise InputError(f"indicators.{key}: there is no channel '{channel}'. {suggestion(channel, channel_units)}")
    like_keys = {channel.lower(): channel for channel in channel_units if channel not in named.values()}
    feeds = []
    for key, indicator in standard.indicators.items():
        source = named.get(key) or like_keys.get(key)
        counted = indicator.official or key in named
        if source and indicator.sides and (counted or config.model):
            factor, offset = _conversion(standard, indicator, source, channel_units[source])
            feeds.append(Feed(indicator=indicator, channel=source, factor=factor, offset=offset, counted=counted))
    if not any(feed.counted for feed in feeds):
        keys = [indicator.key for indicator in standard.official()]
        raise InputError(
            f"No channel is named like an indicator of {standard.title} ({', '.join(keys)}). "
            'Rename one, or map it: indicators = {KEY = "CHANNEL"}.'
        )
    return Binding(standard, tuple(feeds))


class Classifier:
    """The class of one indicator's readings, quickly enough for every reading."""

    def __init__(self, standard: Standard, feed: Feed) -> None:
        self._feed = feed
        self._worst_class = standard.worst_class
        # Between two values of one class on one side of the ideal, all are of that class. So for each class and side
        # this holds the lowest and highest value seen, and the answer. Water on a limit keeps changing between two.
        self._spans: dict[tuple[tuple[int, int], bool], tuple[float, float, tuple[int, int]]] = {}

    def classes(self, value: float, qualifier: int) -> tuple[int, int]:
        """The class and the class at worst of a value in the channel's unit; 0 for one that cannot be graded."""
        if not qualifier:
            for lowest, highest, classes in self._spans.values():
                if lowest <= value <= highest:
                    return classes
        indicator, converted = (
            self._feed.indicator,
            0.0 if qualifier == NOT_DETECTED else self._feed.in_standard_unit(value),
        )
        if not rule.gradable(indicator, converted, qualifier):
            return 0, 0
        best, worst = rule.position_range(indicator, converted, qualifier, self._worst_class)
        classes = int(rule.class_at(best)), int(rule.class_at(worst))
        if not qualifier:
            kind = classes, converted > indicator.sides[0].ideal
            lowest, highest, _ = self._spans.get(kind, (value, value, classes))
            self._spans[kind] = min(lowest, value), max(highest, value), classes
        return classes

    def position(self, value: float) -> float:
        return rule.position(self._feed.indicator, self._feed.in_standard_unit(value))


def assess(
    binding: Binding,
    readings: Mapping[str, Sequence[Reading]],
    fresh: Container[str],
    now_ms: int,
    zone: tzinfo = UTC,
    previous: GradeMessage | None = None,
    language: Language = "en",
) -> GradeMessage:
    """The grade at `now_ms`. `readings` are by channel, corrected, in the channel's unit and oldest first.

    `fresh` names the channels whose last valid reading is recent. A stale indicator keeps counting at its last valid
    value, so a sensor cannot improve the class by dying. `previous` carries that value on once the readings no longer
    reach back to it.
    """
    standard = binding.standard
    before = previous.indicators if previous else {}
    states = {
        feed.indicator.key: _state(
            standard,
            feed,
            readings.get(feed.channel, ()),
            before.get(feed.indicator.key),
            now_ms,
            feed.channel in fresh,
        )
        for feed in binding.feeds
    }
    counted = {key: state for key, state in states.items() if state.counted}
    verdict = rule.verdict(list(counted), [state.water_class or 0 for state in counted.values()])
    water_class = verdict.water_class or None
    missing = tuple(key for key, state in counted.items() if not state.fresh)
    estimated = max((state.water_class if state.fresh else state.estimate_class) or 0 for state in counted.values())
    message = GradeMessage(
        time=iso(now_ms, zone),
        standard=standard.name,
        water_body=standard.water_body,
        water_class=water_class,
        label=standard.label(water_class) if water_class else None,
        class_at_worst=max(state.class_at_worst or 0 for state in counted.values()) or None,
        score=max((state.position for state in counted.values() if state.position is not None), default=None),
        decided_by=verdict.decided_by,
        complete=not missing,
        missing=missing,
        stale=tuple(key for key in missing if key not in verdict.missing),
        estimated_class=estimated if missing and estimated else None,
        estimated_label=standard.label(estimated) if missing and estimated else None,
        unofficial=not all(standard.indicators[key].official for key in counted),
        indicators=states,
    )
    return structs.replace(message, summary=worded(summarise(message, standard), language))


def with_model(message: GradeMessage, grader: "Grader", name: str) -> GradeMessage:
    """Add a grader's answer beside the standard's. This needs NumPy, so it runs in a child process."""
    from station_agent.grading.model import TENDENCIES

    values = {
        key: [rule.best_value(indicator, state.value or 0.0, _QUALIFIER_CODES[state.qualifier])]
        for key, indicator in zip(grader.keys, grader.indicators, strict=True)
        if (state := message.indicators.get(key)) and state.water_class
    }
    if not values:
        return message
    answer = grader.grade(values)
    return structs.replace(
        message,
        model=name,
        model_class=int(answer.model_class[0]),
        model_score=round(float(answer.model_score[0]), 4),
        model_unofficial=not grader.official,
        tendency=TENDENCIES[int(answer.tendency[0])] or None,
        unfamiliar=bool(answer.unfamiliar[0]),
    )


def _conversion(standard: Standard, indicator: Indicator, channel: str, unit: str | None) -> tuple[float, float]:
    try:
        return indicator.conversion_from(unit or "")
    except InputError:
        has = f"is in '{unit}'" if unit else "has no unit"
        raise InputError(
            f"Channel '{channel}' {has}, but {standard.title} needs {indicator.key} in '{indicator.unit or 'pH'}' or "
            "a unit that converts to it. Correct the channel's unit, or rename the channel to leave it out."
        ) from None


def _state(
    standard: Standard,
    feed: Feed,
    readings: Sequence[Reading],
    before: IndicatorState | None,
    now_ms: int,
    fresh: bool,
) -> IndicatorState:
    indicator = feed.indicator
    state = IndicatorState(channel=feed.channel, unit=indicator.unit, counted=feed.counted)
    if recent := _recent_valid(feed, readings):
        latest = recent[0]
        values = sorted(rule.best_value(indicator, each.value or 0.0, each.status & QUALIFIER_BITS) for each in recent)
        state.time_ms, state.value = latest.time_ms, latest.value
        state.qualifier = QUALIFIERS[latest.status & QUALIFIER_BITS]
        state.modelled = bool(latest.status & ESTIMATED)
        state.estimate = _rounded((values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2)
    if before and (before.channel, before.unit) == (state.channel, state.unit) and before.time_ms is not None:
        # A reading that is still there but no longer valid was disowned, as by a maintenance period entered later.
        gone = all(reading.time_ms != before.time_ms for reading in readings)
        if gone and (not recent or recent[0].time_ms < before.time_ms <= now_ms):
            state = structs.replace(before, counted=feed.counted)
    if state.time_ms is None:
        return state

    qualifier = _QUALIFIER_CODES[state.qualifier]
    best, worst = rule.position_range(indicator, state.value or 0.0, qualifier, standard.worst_class)
    state.water_class, state.class_at_worst = int(rule.class_at(best)), int(rule.class_at(worst))
    state.position = round(best, 4)
    state.age_s = max(0, round((now_ms - state.time_ms) / SECOND_MS))
    state.fresh = fresh
    state.estimate_class = int(rule.class_at(rule.position(indicator, state.estimate or 0.0)))
    return state


def _recent_valid(feed: Feed, readings: Sequence[Reading]) -> list[Reading]:
    """The newest readings that say something about the water, newest first, in the standard's unit."""
    recent = []
    for reading in reversed(readings):
        qualifier = reading.status & QUALIFIER_BITS
        undetected = QUALIFIERS[qualifier] == "ND"
        if not usable(reading.status):
            continue
        if reading.value is None and not undetected:
            continue
        value = 0.0 if undetected else feed.in_standard_unit(reading.value or 0.0)
        if rule.gradable(feed.indicator, value, qualifier):
            recent.append(Reading(reading.time_ms, None if undetected else value, reading.status))
            if len(recent) == RECENT_READINGS:
                break
    return recent


def _rounded(value: float) -> float:
    """A 32-bit register holds 0.2 as 0.20000000298, which is over a limit of 0.2. Six digits always survive it."""
    return float(f"{value:.6g}")
