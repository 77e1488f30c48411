"""What the overview says of a station's water: its level for the season, its class and its forecast."""

from msgspec import Struct, field

from station_agent.config.schema import Config
from station_agent.forecasting.long_range.message import Month
from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.forecasting.message import Forecast, ForecastStep, Threshold
from station_agent.grading.message import GradeMessage
from station_agent.jobs.standing import GradeStanding
from station_agent.models.manifest import Period
from station_agent.times import DAY_MS, SECOND_MS
from station_agent.units import symbol
from station_agent.uplink.home_assistant import current_value
from station_agent.web.description import Limit
from station_deploy.office.network import StationView
from station_deploy.office.page.facts import Facts
from station_deploy.office.page.present import Present

_SEASON_HOLDS_MS = 7 * DAY_MS


class _Measured(Struct, kw_only=True):
    """What the page needs to write a number, as in /api/station."""

    label: str
    symbol: str
    decimals: int | None
    is_depth: bool
    limits: list[Limit]
    class_limits: tuple[()] = ()


class LevelCell(_Measured, kw_only=True):
    channel: str
    value: float | None  # the last that was usable
    age_s: int | None
    current: bool
    way_up: TargetIs | None
    way_is_guessed: bool  # from the channel's name
    season: Month | None
    season_is_current: bool


class GradeCell(Struct, kw_only=True):
    name: str
    water_class: int | None = field(name="class")
    label: str
    is_worst: bool
    acceptable: str | None
    meets: bool | None
    doubt: str | None  # as in `GradeStanding`, or "unjudged" where the office does not know the standard


class ForecastCell(_Measured, kw_only=True):
    period: Period
    issued: str | None
    step: ForecastStep | None  # the last. None if there is no current forecast
    threshold: Threshold | None  # the one most likely to be crossed
    rule_probability: float | None
    has_undated_chance: bool  # which is not shown
    doubtful: bool


def level_cell(config: Config, present: Present, facts: Facts | None, now: int) -> LevelCell | None:
    if not (facts and (level := facts.level)):
        return None
    told = present.standing.status.channels[level.channel]
    value, age_s = current_value(told), told.age_s
    current = value is not None and not present.unheard
    if value is None:
        value, age_s = (level.last.value, (now - level.last.time_ms) // SECOND_MS) if level.last else (None, None)
    season, way_up = level.season, level.way_up
    # A model carries the record that it was trained on, which may be longer than the station's own.
    for forecast in present.standing.forecasts.values():
        outlook = forecast.outlook if forecast.target == level.channel and not forecast.stale else None
        if outlook and (season is None or outlook.now.years >= season.years):
            season, way_up = outlook.now, outlook.target_is
    return LevelCell(
        channel=level.channel,
        label=config.label(level.channel),
        symbol=symbol(config.channels[level.channel].unit),
        decimals=level.decimals,
        is_depth=way_up == "depth",
        limits=[
            Limit(name, rule.below, rule.above)
            for name, rule in config.alerts.items()
            if rule.channel == level.channel and rule.change is None
        ],
        value=value,
        age_s=age_s,
        current=current,
        way_up=way_up,
        way_is_guessed=season is level.season and not config.channels[level.channel].way_up,
        season=season,
        season_is_current=current and level.last is not None and now - level.last.time_ms < _SEASON_HOLDS_MS,
    )


def grade_cells(config: Config, present: Present, view: StationView) -> list[GradeCell]:
    standing = present.standing
    if not config.bindings:
        return [_grade_cell(name, grade, "unjudged") for name, grade in view.grades().items()]
    cells = []
    for name, binding in config.bindings.items():
        verdict, standard = standing.verdicts.get(name, GradeStanding(None, None)), binding.standard
        cell = _grade_cell(name, standing.grades.get(name), verdict.doubt)
        cell.meets, cell.acceptable = verdict.meets, standard.label(standard.acceptable)
        cell.is_worst = cell.water_class == standard.worst_class
        cells.append(cell)
    return cells


def _grade_cell(name: str, grade: GradeMessage | None, doubt: str | None) -> GradeCell:
    water_class, label = (grade.water_class, grade.label) if grade else (None, None)
    return GradeCell(
        name=name, water_class=water_class, label=label or "?", is_worst=False, acceptable=None, meets=None, doubt=doubt
    )


def forecast_cells(config: Config, present: Present, facts: Facts | None) -> list[ForecastCell]:
    none = Forecast(issued="", model="")
    return [_forecast_cell(config, present.standing.forecasts.get(name, none), facts) for name in config.forecasts]


def _forecast_cell(config: Config, forecast: Forecast, facts: Facts | None) -> ForecastCell:
    # A chance without its date, as version 0.1.0 sends it, would say nothing.
    dated = {rule: each for rule, each in forecast.thresholds.items() if each.until}
    rule = max(dated, key=lambda name: dated[name].probability, default=None)
    level = facts.level if facts and facts.level and facts.level.channel == forecast.target else None
    channel = config.channels.get(forecast.target)
    return ForecastCell(
        label=config.label(forecast.target),
        symbol=symbol(forecast.unit or ""),
        decimals=level.decimals if level else None,
        is_depth=level.way_up == "depth" if level else bool(channel and channel.is_depth),
        limits=[Limit(name, each.below, each.above) for name, each in dated.items()],
        period=forecast.period,
        issued=forecast.issued or None,
        step=forecast.steps[-1] if forecast.steps and not forecast.stale else None,
        threshold=dated[rule] if rule else None,
        rule_probability=config.alerts[rule].probability if rule and rule in config.alerts else None,
        has_undated_chance=len(dated) < len(forecast.thresholds),
        doubtful=bool(forecast.degraded or (forecast.skill and forecast.skill.worse_than_persistence)),
    )
