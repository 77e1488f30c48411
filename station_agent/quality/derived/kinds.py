"""The forms of a channel's `derive` key. Lengths in the settings are in the derived channel's own unit."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.quality.expression import Expression
from station_agent.times import MINUTE_MS, Duration
from station_agent.units import conversion, without_zero

GRAVITY_M_S2 = 9.80665
_FRESH_WATER_KG_M3 = 1000.0

# Takes the values of a kind's `inputs`, in order.
Formula = Callable[..., float | None]


class Kind(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="kind"):
    # How far in time the other inputs may lie from the first, which sets the pace.
    max_age: Duration = Duration(20 * MINUTE_MS)


class Barometric(Kind, frozen=True, kw_only=True, tag="barometric"):
    """The height of water above a pressure sensor."""

    pressure: str
    barometer: str | None = None
    vented: bool = False
    density: float = _FRESH_WATER_KG_M3
    max_age: Duration = Duration(90 * MINUTE_MS)  # barometers often report hourly

    def __post_init__(self) -> None:
        if self.vented == (self.barometer is not None):
            raise ValueError("give either barometer (for an absolute sensor) or vented = true, which excludes the air")
        if not 900 <= self.density <= 1500:
            raise ValueError("density is in kg/m3: 1000 for fresh water, about 1025 for sea water")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.pressure,) if self.barometer is None else (self.pressure, self.barometer)

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        per_pascal = conversion("m", unit)[0] / (self.density * GRAVITY_M_S2)
        total_pa, air_pa = pascals(input_units[0]), pascals(input_units[-1])
        return lambda pressure, air=0.0: (pressure * total_pa - air * air_pa) * per_pascal


def pascals(unit: str) -> float:
    """The size of a unit of pressure. Level loggers state pressure as a length of fresh water."""
    try:
        return conversion(unit, "m")[0] * _FRESH_WATER_KG_M3 * GRAVITY_M_S2
    except InputError:
        return conversion(unit, "kPa")[0] * 1000


def _length_factor(from_unit: str, to_unit: str) -> float:
    conversion(to_unit, "m")  # two pressures convert into each other too, but are no depth
    return conversion(without_zero(from_unit), to_unit)[0]


class Depth(Kind, frozen=True, kw_only=True, tag="depth"):
    """Depth to water below the measuring point. It grows as the water falls."""

    column: str
    sensor_depth: float

    def __post_init__(self) -> None:
        if not 0 < self.sensor_depth < math.inf:
            raise ValueError("sensor_depth is how far the sensor hangs below the measuring point, so above zero")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.column,)

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        factor = _length_factor(input_units[0], unit)
        return lambda column: self.sensor_depth - column * factor


class Elevation(Kind, frozen=True, kw_only=True, tag="elevation"):
    """The water surface on a datum, from the depth below a point or the column above one."""

    datum: str
    reference: float  # the elevation of that point: the measuring point, or the sensor or gauge zero
    depth: str = ""
    column: str = ""

    def __post_init__(self) -> None:
        if bool(self.depth) == bool(self.column):
            raise ValueError("give either depth (water below the reference) or column (water above it)")
        if not self.datum.strip():
            raise ValueError('name the datum, like datum = "NAVD88"')

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.depth or self.column,)

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        upward = _length_factor(input_units[0], unit) * (-1 if self.depth else 1)
        return lambda length: self.reference + length * upward


class Rating(Kind, frozen=True, kw_only=True, tag="rating"):
    """Discharge = coefficient * (stage - zero_flow) ** exponent, in the two channels' own units."""

    stage: str
    coefficient: float
    exponent: float
    zero_flow: float = 0.0
    rated_to: float = math.inf  # the highest gauged stage; above it the result is suspect

    def __post_init__(self) -> None:
        if not (self.coefficient > 0 and self.exponent > 0 and self.rated_to > self.zero_flow):
            raise ValueError("coefficient and exponent must be above zero, and rated_to above zero_flow")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.stage,)

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        return lambda stage: self.coefficient * math.pow(max(0.0, stage - self.zero_flow), self.exponent)


class Table(Kind, frozen=True, kw_only=True, tag="table"):
    """Straight lines between [stage, result] points, in the two channels' own units."""

    stage: str
    points: tuple[tuple[float, float], ...]

    def __post_init__(self) -> None:
        finite = all(math.isfinite(number) for point in self.points for number in point)
        if len(self.points) < 2 or not finite or any(low[0] >= high[0] for low, high in pairwise(self.points)):
            raise ValueError("points must be two or more [stage, result] pairs, in order of rising stage")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.stage,)

    @property
    def rated_to(self) -> float:
        """Above this the last line is extended and the result is suspect, so that a record flood still alerts."""
        return self.points[-1][0]

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        stages = [stage for stage, _ in self.points]

        def look_up(stage: float) -> float | None:
            if stage < stages[0]:
                return 0.0 if self.points[0][1] == 0 else None
            upper = min(bisect_right(stages, stage), len(stages) - 1)
            (low_stage, low), (high_stage, high) = self.points[upper - 1 : upper + 1]
            return low + (high - low) * (stage - low_stage) / (high_stage - low_stage)

        return look_up


class Arithmetic(Kind, frozen=True, kw_only=True, tag="expression", dict=True):
    """A formula on other channels, each in its own unit."""

    expression: str

    def __post_init__(self) -> None:
        if not self.inputs:
            raise ValueError("the formula must name a channel")

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return Expression(self.expression).names

    def formula(self, input_units: Sequence[str], unit: str) -> Formula:
        return Expression(self.expression)


class Counter(Kind, frozen=True, kw_only=True, tag="counter"):
    """The amount since the previous reading of a running total, such as a rain gauge's tips."""

    counter: str
    per_count: float | None = None  # without it, the total's unit is converted
    wraps_at: float | None = None  # the first count that the counter cannot hold: 128 for 7 bits
    max_per_hour: float | None = None

    def __post_init__(self) -> None:
        for key in ("per_count", "wraps_at", "max_per_hour"):
            if (number := getattr(self, key)) is not None and not 0 < number < math.inf:
                raise ValueError(f"{key} must be above zero")

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.counter,)


class Model(Kind, frozen=True, kw_only=True, tag="model"):
    """A soft sensor: an installed model estimates the value."""

    model: str
    inputs: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.inputs:
            raise ValueError('inputs must name the channels that the model reads, like ["toc"]')


Derivation = Barometric | Depth | Elevation | Rating | Table | Arithmetic | Counter | Model
