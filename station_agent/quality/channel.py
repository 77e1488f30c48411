"""A [channels.NAME] table: what a channel measures, and how a sensor's raw value becomes a reading."""

import math
from typing import Literal

from msgspec import Struct, field

from station_agent.quality.derived.kinds import Depth, Derivation
from station_agent.quality.qartod import Checks
from station_agent.records import FAIL, MAINTENANCE, Aggregate, RawValue, Words
from station_agent.times import Duration


class InstrumentStatus(Struct, frozen=True, kw_only=True):
    """The status words by which an instrument says that its value is not the water's."""

    maintenance: tuple[float | str, ...] = ()
    fault: tuple[float | str, ...] = ()
    maintenance_bits: int = 0
    fault_bits: int = 0

    def meaning(self, word: RawValue) -> Literal["maintenance", "fault"] | None:
        bits = int(word) if isinstance(word, float) else 0
        if word in self.fault or bits & self.fault_bits:
            return "fault"
        if word in self.maintenance or bits & self.maintenance_bits:
            return "maintenance"
        return None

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
    def calibrated(self) -> bool:
        return bool(self.missing) or self.scale != 1 or self.offset != 0

    def is_outside_span(self, value: float | None) -> bool:
        return value is not None and self.valid is not None and not self.valid[0] <= value <= self.valid[1]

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
