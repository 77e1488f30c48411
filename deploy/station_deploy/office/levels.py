"""Which channels are water levels, and which way is up. The page and the report agree by asking here."""

import re

from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.forecasting.long_range.way_up import TargetIs, from_heading
from station_agent.units import conversion, without_zero

# A well's "level" is often a depth, and a sonde's "depth" a height. A wrong guess would call a drought a wet month.
_EITHER_WAY = re.compile(r"level|水位|g?wl\b|depth(?![ _-]?to)", re.IGNORECASE)


def is_level(config: Config, name: str, unit: str) -> bool:
    """Where the settings do not say: a length or a flow with the name of a level."""
    if settings := config.channels.get(name):
        if settings.measures == "pressure" or settings.aggregate == "sum":  # a pressure holds the air's too
            return False
        if settings.way_up:
            return True
    heading = f"{name} {unit}"
    named = from_heading(heading) or "depth" in heading.lower()
    return bool(named) and any(_converts(unit, other) for other in ("m", "m3/s"))


def stated_way_up(config: Config, name: str) -> TargetIs | None:
    return config.channels[name].way_up if name in config.channels else None


def way_up_of(config: Config, name: str, unit: str) -> TargetIs | None:
    """As stated, or else as the channel's name or unit says beyond doubt."""
    return stated_way_up(config, name) or from_heading(_EITHER_WAY.sub(" ", f"{name} {unit}"))


def _converts(unit: str, other: str) -> bool:
    try:
        return bool(conversion(without_zero(unit), other))
    except InputError:
        return False
