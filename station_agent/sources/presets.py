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


def share_stop_bits(sources: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The sources as written, with one `stop_bits` for each port on which a preset asks for two.

    A device that expects one stop bit takes a second as a pause, so two suit them all. One that is written down wins.
    """
    shared = {name: dict(table) for name, table in sources.items()}
    for table in sources.values():
        preset = presets().get(str(table.get("preset")).lower(), {}).get("source", {})
        if "stop_bits" in preset:
            on_port = [other for other in shared.values() if other.get("url") == table.get("url")]
            stop_bits = next((other["stop_bits"] for other in on_port if "stop_bits" in other), preset["stop_bits"])
            for other in on_port:
                if other.get("type", "modbus") == "modbus":
                    other.setdefault("stop_bits", stop_bits)
    return shared


def expand_channel(source: Mapping[str, Any], channel: Mapping[str, Any]) -> dict[str, Any]:
    """The channel's keys on top of its field's. `source` is the table as written. Raises ValueError."""
    if "preset" not in source or "field" not in channel:
        return dict(channel)
    preset = _named(presets(), source["preset"], "preset")
    keys = preset["each"] | _named(preset["fields"], channel["field"], f"{source['preset']} field")
    expanded = {key: value for key, value in {**keys, **channel}.items() if key != "field"}
    if channel.get("missing") and isinstance(channel["missing"], list):
        expanded["missing"] = [*keys.get("missing", ()), *channel["missing"]]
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
