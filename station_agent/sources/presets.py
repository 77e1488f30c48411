"""Known sensors: `preset` in a source and `field` in a channel stand for the keys in presets.toml."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from station_agent.errors import InputError, suggestion
from station_agent.units import conversion


@cache
def presets() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def expand_source(source: Mapping[str, Any]) -> dict[str, Any]:
    """The source's keys on top of its preset's. Raises ValueError for an unknown preset."""
    if "preset" not in source:
        return dict(source)
    keys = _named(presets(), source["preset"], "preset")["source"]
    if source.get("type", keys["type"]) != keys["type"]:
        raise ValueError(f"""preset '{source["preset"]}' is for type = "{keys["type"]}\"""")
    return {key: value for key, value in {**keys, **source}.items() if key != "preset"}


def expand_channel(source: Mapping[str, Any], channel: Mapping[str, Any]) -> dict[str, Any]:
    """The channel's keys on top of its field's. `source` is the table as written. Raises ValueError."""
    if "preset" not in source or "field" not in channel:
        return dict(channel)
    preset = _named(presets(), source["preset"], "preset")
    keys = preset["each"] | _named(preset["fields"], channel["field"], f"{source['preset']} field")
    expanded = {key: value for key, value in {**keys, **channel}.items() if key != "field"}
    offset = channel.get("offset", 0)
    # A channel that names another unit gets the value in that unit, not under that label.
    if "scale" not in channel and isinstance(expanded["unit"], str) and isinstance(offset, int | float):
        try:
            factor, shift = conversion(keys["unit"], expanded["unit"])
        except InputError as error:
            raise ValueError(f"field '{channel['field']}' is in {keys['unit']}: {error} Leave unit out.") from None
        if (factor, shift) != (1, 0):
            expanded |= {"scale": keys.get("scale", 1) * factor, "offset": offset + shift}
    return expanded


def _named(choices: Mapping[str, Any], name: object, what: str) -> Any:
    if not isinstance(name, str) or name.lower() not in choices:
        raise ValueError(f"unknown {what} '{name}'. {suggestion(str(name), choices)}")
    return choices[name.lower()]
