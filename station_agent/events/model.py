"""A detector's model, as its bundle's manifest holds it, and the one setting that a station adds."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from station_agent.errors import InputError
from station_agent.events.past import Past
from station_agent.events.sphere import Sphere
from station_agent.languages import Text, untranslated
from station_agent.models.manifest import Manifest, check_name
from station_agent.times import DAY_MS

MOST_CHANNELS = 32
PROGRAM = "distance"

ALARMS_PER_MONTH = 4.0
FEWEST_ALARMS, MOST_ALARMS = 0.5, 30.0
# The distance outside the sphere that gives ALARMS_PER_MONTH, and how the rate falls as that grows: as this power of
# it. Both were measured on real records (docs/accuracy.md). A station's own history can lower the first but not raise
# it, since it may hold events that nobody has labelled.
USUAL_LIMIT = 2.45
_TAIL = 2.7

Positive = Annotated[float, Meta(gt=0)]


class Watched(Struct, frozen=True, kw_only=True):
    """A channel that is judged."""

    name: str
    interval_ms: Annotated[int, Meta(gt=0, le=DAY_MS)]
    least: Positive  # no scale is smaller: the sensor's resolution
    cautious: tuple[Positive, Positive]  # the quick and the slow scale until the channel has a past of its own
    rises_in_storms: bool = False  # a level or a flow


class Gauge(Struct, frozen=True, kw_only=True):
    """A rain channel. It is not judged, but can explain what the others do."""

    name: str
    to_mm: Positive = 1.0  # the rain that a reading of 1 stands for
    running_total: bool = False


class Details(Struct, frozen=True, kw_only=True):
    channels: Annotated[list[Watched], Meta(min_length=1, max_length=MOST_CHANNELS)]
    gauges: list[Gauge] = []
    sphere: Sphere
    limit: Positive = USUAL_LIMIT  # the distance at which an alarm begins, at ALARMS_PER_MONTH
    until_ms: int  # the time of the last reading that it was trained on
    zoned: bool  # whether those readings' times had a zone. If not, they were counted as UTC
    pasts: list[Past]  # of each channel at that time, for a record that carries on from there
    taught: list[tuple[int, int]] = []  # the periods that an operator called normal, and the sphere has taken in

    def __post_init__(self) -> None:
        if not len(self.sphere.axes) == 2 * len(self.channels) == 2 * len(self.pasts):
            raise ValueError("its sphere does not match its channels")

    def limit_for(self, alarms_per_month: float) -> float:
        return float(self.limit * (ALARMS_PER_MONTH / alarms_per_month) ** (1 / _TAIL))

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.channels] + [each.name for each in self.gauges]


class EventsTable(Struct, frozen=True, kw_only=True):
    """An [events.NAME] table."""

    model: str
    alarms_per_month: float = ALARMS_PER_MONTH

    def __post_init__(self) -> None:
        check_name(self.model)
        if not FEWEST_ALARMS <= self.alarms_per_month <= MOST_ALARMS:
            raise ValueError(f"alarms_per_month: it must be from {FEWEST_ALARMS:g} to {MOST_ALARMS:g}")


def details_of(manifest: Manifest) -> Details:
    if manifest.kind != "detector":
        kind = manifest.kind.replace("_", " ")
        raise InputError(
            Text(
                f"Model '{manifest.name}' is a {kind}, not a detector. Make one with: station-train events",
                f"模型“{manifest.name}”是 {manifest.kind} 类型，不是异常检测模型。请用 station-train events 训练。",
            )
        )
    try:
        details = msgspec.convert(manifest.details, Details)
        if details.names != [each.name for each in manifest.inputs]:
            raise ValueError("its channels do not match its inputs")
    except ValueError as error:
        raise InputError(
            Text(
                f"Model '{manifest.name}' is not a detector that this version can run ({error}). Train it again.",
                f"本版本无法运行异常检测模型“{manifest.name}”，请重新训练。{untranslated(error)}",
            )
        ) from None
    return details
