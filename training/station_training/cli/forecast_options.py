"""The options that `forecast` and `compare forecast` share, and how their text is read."""

from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Argument, Option

from station_agent.errors import InputError
from station_agent.forecasting.periods import LONGEST_HORIZON
from station_agent.models.manifest import Period
from station_agent.records import Aggregate
from station_agent.times import DAY_MS, Duration

Repeated = list[str] | None
Data = Annotated[Path, Argument(metavar="DATA", help="A table, or a station's database.")]
Target = Annotated[str, Option(metavar="NAME", help="The column or channel to forecast.")]
Horizon = Annotated[
    int | None, Option(min=1, max=LONGEST_HORIZON, metavar="N", help="How many steps ahead. Default: 7, or 24 hours.")
]
Drivers = Annotated[
    Repeated, Option(metavar="A,B", help="The drivers to use, or none. Default: every other numeric column.")
]
Late = Annotated[Repeated, Option(metavar="NAME=1d", help="A driver that reaches the station late.")]
KnownAhead = Annotated[Repeated, Option(metavar="NAME", help="A driver whose coming values are known.")]
PeriodOption = Annotated[Period | None, Option(help="The step of the forecast. Default: the table's own, or days.")]
Hidden = Annotated[int | None, Option(min=0, max=200, metavar="N", help="Hidden units of bp and ga-bp; 0 searches.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed repeats a run.")]


def listed(values: Repeated) -> tuple[str, ...]:
    return tuple(part.strip() for value in values or () for part in value.split(",") if part.strip())


def named_drivers(values: Repeated) -> tuple[str, ...] | None:
    return None if values is None else tuple(each for each in listed(values) if each.lower() != "none")


def late_days(values: Repeated) -> dict[str, float]:
    delays = _pairs("--late", values, "pumping=1d")
    try:
        return {name: Duration.parse(text).ms / DAY_MS for name, text in delays.items()}
    except InputError as error:
        raise InputError(f"--late: {error}") from None


def stated_units(values: Repeated, target: str) -> dict[str, str]:
    return _pairs("--unit", [each if "=" in each else f"{target}={each}" for each in listed(values)], "level=m")


def stated_aggregates(values: Repeated) -> dict[str, Aggregate]:
    aggregates = {name: how.lower() for name, how in _pairs("--aggregate", values, "rain=sum").items()}
    if unknown := set(aggregates.values()) - set(get_args(Aggregate)):
        raise InputError(f"--aggregate: '{unknown.pop()}' is not one of mean, sum and last.")
    return cast(dict[str, Aggregate], aggregates)


def _pairs(option: str, values: Repeated, example: str) -> dict[str, str]:
    pairs = {}
    for pair in listed(values):
        key, _, value = (part.strip() for part in pair.rpartition("="))
        if not key or not value:
            raise InputError(f"{option}: cannot read '{pair}'. Write it like {option} {example}.")
        pairs[key] = value
    return pairs
