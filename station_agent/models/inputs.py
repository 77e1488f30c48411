"""Whether a station's channels can feed a model."""

import operator
from collections.abc import Callable, Mapping

from station_agent.errors import suggestion
from station_agent.models.manifest import Manifest


def mismatches(
    manifest: Manifest,
    channels: Mapping[str, tuple[str, str]],
    same_unit: Callable[[str, str], bool] = operator.eq,
) -> list[str]:
    """A sentence for each way in which `channels`, as name -> (unit, aggregate), are not what the model reads."""
    found = []
    for wanted in manifest.inputs:
        reads = f"Model '{manifest.name}' reads '{wanted.name}'"
        if wanted.name not in channels:
            found.append(f"{reads}, but the station has no such channel. {suggestion(wanted.name, channels)}")
            continue
        unit, aggregate = channels[wanted.name]
        if wanted.unit is not None and not same_unit(wanted.unit, unit):
            found.append(f"{reads} in {wanted.unit}, but the channel is in {unit}. Train it on values in {unit}.")
        if wanted.aggregate not in (None, aggregate):
            found.append(
                f"{reads} as the {wanted.aggregate} of each {manifest.period or 'period'}, but the channel has "
                f'aggregate = "{aggregate}". Change whichever is wrong.'
            )
    return found
