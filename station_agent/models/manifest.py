"""What a bundle says about itself. Reading this needs no NumPy, so the resident process may."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from station_agent.errors import InputError
from station_agent.records import Aggregate

FORMAT = 1
MAX_INPUTS = 200
MAX_NAME_LENGTH = 60  # at four bytes a character, still a legal file name

Kind = Literal["forecaster", "grader", "soft_sensor", "detector"]
Period = Literal["hour", "day", "month", "year"]


class Input(Struct, frozen=True, kw_only=True):
    """A quantity the model reads: a table's column in the office, the channel of that name on the station."""

    name: str
    unit: str | None = None  # None: whatever the channel's unit is
    aggregate: Aggregate | None = None  # how readings become one value a period; None for a model of single samples
    delay: int = 0  # periods after which its value is known


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    kind: Kind
    name: str
    version: str = ""  # the start of the bundle's checksum; empty until it is written
    method: str
    inputs: Annotated[tuple[Input, ...], Meta(max_length=MAX_INPUTS)]  # a forecaster's first input is its target
    period: Period | None = None
    day_starts: str = "00:00"  # station time at which a day's values begin
    trained_until: str | None = None  # the first day or hour that training did not see, in ISO 8601
    settings: dict[str, Any] = field(default_factory=dict)  # enough to train it again
    backtest: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # what this kind needs to run, as its own struct


def check_name(name: str) -> None:
    """Refuse a model name that cannot be a folder's name on the station."""
    usable = 0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()
    if not usable or name.startswith(".") or "/" in name or "\\" in name:
        raise InputError(
            f"{name[:80]!r} cannot be a model's name. Use 1 to {MAX_NAME_LENGTH} printable characters, "
            "with no slash, no dot at the start and no space at either end."
        )
