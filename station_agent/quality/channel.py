"""A [channels.NAME] table: what a channel measures, and how a sensor's raw value becomes a reading."""

import math
from functools import lru_cache
from typing import Literal

from msgspec import Struct, field

from station_agent.quality.derived.kinds import Depth, Derivation, Elevation
from station_agent.quality.qartod import Checks
from station_agent.records import FAIL, MAINTENANCE, Aggregate, RawValue, Words
from station_agent.times import Duration

_TRUTHS = {"true": 1.0, "false": 0.0}


@lru_cache(maxsize=256)
def _comparable(word: bool | RawValue) -> RawValue:
    """One form for the spellings of a status word: true, "True", "1" and 1 are alike, and so are "CAL" and "cal"."""
    if not isinstance(word, str):
        return None if word is None else float(word)
    text = word.strip().casefold()
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return _TRUTHS.get(text, text)


class InstrumentStatus(Struct, frozen=True, kw_only=True):
    """The status words by which an instrument says that its value is not the water's."""

    maintenance: tuple[bool | float | str, ...] = ()
    fault: tuple[bool | float | str, ...] = ()
    good: tuple[bool | float | str, ...] = ()  # if given, any word that is not listed, and no word at all, is a fault
    maintenance_bits: int = 0
    fault_bits: int = 0

    def meaning(self, word: RawValue) -> Literal["maintenance", "fault"] | None:
        word = _comparable(word)
        bits = int(word) if isinstance(word, float) else 0
        if word in map(_comparable, self.fault) or bits & self.fault_bits:
            return "fault"
        if word in map(_comparable, self.maintenance) or bits & self.maintenance_bits:
            return "maintenance"
        return "fault" if self.good and word not in map(_comparable, self.good) else None

    def marks(self, word: RawValue) -> int:
        """The same as bits of a reading's status."""
        return {"fault": FAIL, "maintenance": MAINTENANCE, None: 0}[self.meaning(word)]


class Channel(Struct, frozen=True, kw_only=True):
    unit: Words = ""
    source: str | None = None
    label: Words | None = None
    measures: Literal["elevation", "depth", "water_column", "pressure"] | None = None
    valid: tuple[float, float] | None = None
    expect_every: Duration | None = None
    aggregate: Aggregate = "mean"
    scale: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    held: bool = False
    status: InstrumentStatus | None = None
    checks: Checks = field(default_factory=Checks)
    derive: Derivation | None = None

    def __post_init__(self) -> None:
        if self.valid and not self.valid[0] < self.valid[1]:
            raise ValueError("`valid` is the sensor's span: write the lower end first, like [0, 500]")
        if not self.scale or not math.isfinite(self.scale + self.offset):
            raise ValueError("`scale` and `offset` must be finite numbers, and `scale` not 0")
        if self.expect_every and not self.expect_every.ms:
            raise ValueError("`expect_every` must be longer than 0s")
        if self.derive and self.source:
            raise ValueError("a channel has either a `source` or `derive`, not both")

    @property
    def is_depth(self) -> bool:
        """Whether the number grows as the water falls."""
        return self.measures == "depth" or isinstance(self.derive, Depth)

    @property
    def way_up(self) -> Literal["height", "depth"] | None:
        """Whether a higher number is more water or less, if the settings say."""
        if self.is_depth:
            return "depth"
        return "height" if self.measures or isinstance(self.derive, Elevation) else None

    @property
    def calibrated(self) -> bool:
        return bool(self.missing) or self.scale != 1 or self.offset != 0

    def calibrate(self, raw: float | None) -> float | None:
        if raw is None or raw in self.missing:
            return None
        if self.scale == 1 and not self.offset:
            return raw
        # Twelve digits: 3 x 0.1 is then 0.3, and does not cross a limit of 0.3.
        value = float(f"{raw * self.scale + self.offset:.12g}")
        return value if math.isfinite(value) else None


def status_point(channel: str) -> str:
    """The name under which a source delivers this channel's status word. No channel's name holds a newline."""
    return f"{channel}\nstatus"
