"""What /api/station answers: the part of the configuration that gives the numbers their meaning, and no secret."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from station_agent.alerts.rules import Rule
from station_agent.alerts.sentences import Language
from station_agent.config.schema import Config
from station_agent.grading.live import Binding
from station_agent.records import Aggregate
from station_agent.times import from_ms, now_ms
from station_agent.units import symbol


class Limit(Struct):
    rule: str
    below: float | None
    above: float | None


class ChannelFacts(Struct, kw_only=True):
    name: str
    label: str
    symbol: str  # the unit as it is printed
    aggregate: Aggregate
    is_depth: bool
    held: bool
    limits: list[Limit]


class IndicatorFacts(Struct):
    en: str
    zh: str
    symbol: str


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


def describe(config: Config) -> Description:
    zone, rules = config.zone, config.alerts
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
                held=channel.held,
                limits=_limits({key: rule for key, rule in rules.items() if rule.channel == name}),
            )
            for name, channel in config.channels.items()
        ],
        grades=[_grade(name, binding) for name, binding in config.bindings.items()],
        forecasts=[
            ForecastFacts(name, _limits({key: rule for key, rule in rules.items() if rule.forecast == name}))
            for name in config.forecasts
        ],
    )


def _limits(rules: dict[str, Rule]) -> list[Limit]:
    return [Limit(name, rule.below, rule.above) for name, rule in rules.items() if rule.change is None]


def _grade(name: str, binding: Binding) -> GradeFacts:
    standard = binding.standard
    indicators = [feed.indicator for feed in binding.feeds]
    return GradeFacts(
        name=name,
        standard=standard.title,
        labels=standard.labels,
        acceptable=standard.acceptable,
        indicators={each.key: IndicatorFacts(each.name_en, each.name_zh, symbol(each.unit)) for each in indicators},
    )
