"""The [report] table of office.toml. The defaults follow Chinese practice, as far as it could be verified."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from station_agent.records import Words
from station_agent.times import DAY_MS, Duration

Percent = Annotated[float, Meta(gt=1, le=100)]  # over 1, so that a share such as 0.6 is refused

GB3838_DECIMALS = {"ph": 0, "do": 1, "codmn": 1, "codcr": 1, "nh3n": 2, "tp": 3, "tn": 2}


class Rules(Struct, frozen=True, kw_only=True):
    """All that decides a figure. An approval keeps them."""

    day_percent: Percent = 60.0  # of a day's readings that must be valid
    month_percent: Percent = 60.0  # of a month's days that must be valid
    non_detect: Literal["half", "limit", "zero"] = "half"
    ph_mean: Literal["hydrogen", "plain"] = "hydrogen"
    rounded: bool = True  # whether values are rounded before they are graded
    digits: Annotated[int, Meta(ge=1, le=12)] = 3  # significant ones, at most
    decimals: dict[str, Annotated[int, Meta(ge=0, le=12)]] = {}  # by indicator, over GB3838_DECIMALS
    required: tuple[str, ...] = ()  # indicators without which a class is incomplete, even where no channel has them


class ReportSettings(Rules, frozen=True, kw_only=True):
    organisation: Words = ""
    target: str | int | None = None  # by default the worst class that the standard calls acceptable
    targets: dict[str, str | int] = {}  # by station
    monthly: bool = True  # whether the service writes each month's reports
    wait: Duration = Duration(7 * DAY_MS)  # for stations that are behind, before a month's reports are final

    @property
    def rules(self) -> Rules:
        return Rules(**{name: getattr(self, name) for name in Rules.__struct_fields__})
