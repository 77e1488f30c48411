"""Everything the user chooses about a forecaster. The bundle keeps it, so that it can be trained again."""

from datetime import date
from typing import Literal

from msgspec import Struct

from station_agent.forecasting.long_range.way_up import TargetIs
from station_agent.models.manifest import Period
from station_agent.records import Aggregate

RecipeChoice = Literal["default", "paper", "spring", "depth"]
Descent = Literal["gd", "momentum", "lm"]


class Settings(Struct, frozen=True, kw_only=True):
    target: str
    drivers: tuple[str, ...] | None = None  # None: every other numeric column
    method: str = "auto"
    horizon: int = 7
    until: date | None = None
    seed: int = 0
    period: Period | None = None  # None: the table's own step
    day_starts: str = "00:00"
    dip_days: int | None = None  # the usual days between levels, if they are not daily and the period is a day
    zone: str | None = None  # of the data, for a model of hours
    units: dict[str, str] = {}
    aggregates: dict[str, Aggregate] = {}
    late: dict[str, float] = {}  # in days
    known: tuple[str, ...] = ()  # drivers whose coming values are known
    target_is: TargetIs | None = None  # which way is up; None: not known
    target_is_by: Literal["--target-is", "its channel", "its name"] = "--target-is"
    recipe: RecipeChoice = "default"
    trainer: Descent = "lm"
    hidden: int | None = None  # None: the recipe's; 0: search
