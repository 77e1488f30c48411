"""What /api/station answers: the part of the configuration that gives the numbers their meaning, and no secret."""

from collections import defaultdict
from datetime import timedelta
from math import isfinite
from typing import Literal
from zoneinfo import ZoneInfo

from msgspec import Struct

from station_agent.alerts.rules import Rule
from station_agent.config.schema import Config
from station_agent.grading.live import Binding
from station_agent.grading.standards import Indicator
from station_agent.languages import Language
from station_agent.records import Aggregate
from station_agent.times import from_ms, now_ms
from station_agent.units import symbol


class Limit(Struct):
    rule: str
    below: float | None
    above: float | None


class RuleFacts(Struct):
    watches: Literal["limit", "rise", "fall", "class", "unfamiliar", "forecast", "events"]
    probability: float | None


class ChannelFacts(Struct, kw_only=True):
    name: str
    label: str
    symbol: str  # the unit as it is printed
    aggregate: Aggregate
    is_depth: bool
    held: bool
    limits: list[Limit]
    class_limits: list[float]  # of the grades that read it, in its own unit


class IndicatorFacts(Struct):
    en: str
    zh: str
    symbol: str
    limits: list[float]


class GradeFacts(Struct, kw_only=True):
    name: str
    standard: str
    labels: tuple[str, ...]
    acceptable: int
    indicators: dict[str, IndicatorFacts]


class ForecastFacts(Struct):
    name: str
    limits: list[Limit]


class Description(Struct, kw_only=True):
    id: str
    name: str | None
    language: Language
    timezone: str | None  # None: a fixed offset
    utc_offset_s: int
    battery: str  # the channel that the status reports as the battery, if there is one
    channels: list[ChannelFacts]
    grades: list[GradeFacts]
    forecasts: list[ForecastFacts]
    rules: dict[str, RuleFacts]


def describe(config: Config) -> Description:
    zone = config.zone
    limits: dict[tuple[str | None, str | None], list[Limit]] = defaultdict(list)  # by channel and forecast
    for name, rule in config.alerts.items():
        if rule.change is None:
            limits[rule.channel, rule.forecast].append(Limit(name, rule.below, rule.above))
    class_limits: dict[str, list[float]] = defaultdict(list)
    for feed in (feed for binding in config.bindings.values() for feed in binding.feeds):
        class_limits[feed.channel] += [(limit - feed.offset) / feed.factor for limit in _class_limits(feed.indicator)]
    return Description(
        id=config.station.id,
        name=config.station.name,
        language=config.station.language,
        timezone=zone.key if isinstance(zone, ZoneInfo) else None,
        utc_offset_s=(from_ms(now_ms(), zone).utcoffset() or timedelta()) // timedelta(seconds=1),
        battery=config.station.battery,
        channels=[
            ChannelFacts(
                name=name,
                label=config.label(name),
                symbol=symbol(channel.unit),
                aggregate=channel.aggregate,
                is_depth=channel.is_depth,
                held=bool(config.held_by(name)),
                limits=limits[name, None],
                class_limits=class_limits[name],
            )
            for name, channel in config.channels.items()
        ],
        grades=[_grade(name, binding) for name, binding in config.bindings.items()],
        forecasts=[ForecastFacts(name, limits[None, name]) for name in config.forecasts],
        rules={name: _rule(rule) for name, rule in config.alerts.items()},
    )


def _rule(rule: Rule) -> RuleFacts:
    if rule.events is not None:
        return RuleFacts("events", None)
    if rule.forecast is not None:
        return RuleFacts("forecast", rule.probability)
    if rule.grade is not None:
        return RuleFacts("unfamiliar" if rule.unfamiliar else "class", None)
    return RuleFacts("limit" if rule.change is None else "fall" if rule.rises is None else "rise", None)


def _class_limits(indicator: Indicator) -> list[float]:
    return sorted({limit for side in indicator.sides for limit in side.values if isfinite(limit)})


def _grade(name: str, binding: Binding) -> GradeFacts:
    standard = binding.standard
    indicators = [feed.indicator for feed in binding.feeds]
    return GradeFacts(
        name=name,
        standard=standard.title,
        labels=standard.labels,
        acceptable=standard.acceptable,
        indicators={
            each.key: IndicatorFacts(each.name_en, each.name_zh, symbol(each.unit), _class_limits(each))
            for each in indicators
        },
    )
