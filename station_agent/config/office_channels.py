"""What the office may set in a [channels.NAME] table.

Only the keys listed here are taken, so a key that a later release adds is refused until it has been thought through.
None of them names a program, a host, a port, a topic, a file or a command to a probe: those belong to the source. They
pick a value out of what the source already delivers, or for Modbus name registers of the same device to be read.
"""

from collections.abc import Mapping
from typing import Any

from station_agent.config.convert import refuse_unknown
from station_agent.errors import InputError, suggestion
from station_agent.models.manifest import check_name
from station_agent.quality.channel import Channel
from station_agent.quality.derived.kinds import Elevation
from station_agent.sources.presets import expand_source
from station_agent.units import keeps_meaning

Table = dict[str, Any]
Meaning = dict[str, str]

OWN_KEYS = {
    *("unit", "source", "label", "measures", "aggregate", "valid", "expect_every", "held", "checks"),
    *("scale", "offset", "missing", "status", "derive"),
}
_REGISTER_KEYS = {"register", "type", "table", "block", "require"}
_LOCATING_KEYS = {
    "mqtt": {"field", "device", "where", "history_field", "unit_field"},
    "modbus": {"field", "order", *_REGISTER_KEYS},
    "sdi12": {"field", "position"},
    "command": {"field"},
    "file": {"column"},
}
_ANY_LOCATING = set().union(*_LOCATING_KEYS.values())
_STATUS_KEYS = {"maintenance", "fault", "good", "maintenance_bits", "fault_bits"}
# Numbers and channels' names, but for `expression`, which is parsed and never executed, and `model`, an installed one.
_DERIVE_KEYS = {
    *("kind", "max_age", "pressure", "barometer", "vented", "density", "column", "sensor_depth", "datum", "reference"),
    *("depth", "stage", "coefficient", "exponent", "zero_flow", "rated_to", "points", "expression", "counter"),
    *("per_count", "wraps_at", "max_per_hour", "model", "inputs"),
}
_PICKING_KEYS = {"source", "field", "device", "where", "register", "table", "position", "column"}  # which value it is


def check_keys(table: Table) -> None:
    """What can be checked without the station."""
    unset = table.get("unset", [])
    if not isinstance(unset, list) or not all(isinstance(key, str) and key not in table for key in unset):
        raise InputError('`unset` lists keys that are not given, like ["scale"].')
    refuse_unknown(table | dict.fromkeys(unset), OWN_KEYS | _ANY_LOCATING | {"unset"})
    for key, allowed in (("status", _STATUS_KEYS | _ANY_LOCATING), ("derive", _DERIVE_KEYS)):
        if isinstance(table.get(key), dict):
            refuse_unknown(table[key], allowed, f"{key}.")
    if isinstance(derive := table.get("derive"), dict) and "model" in derive:
        check_name(str(derive["model"]))


def added_up(earlier: Table, later: Table) -> Table:
    """Two changes to one channel, as one."""
    unset = {*earlier.get("unset", ()), *later.get("unset", ())} - later.keys()
    earlier = _without_old_place(earlier, later)
    keys = {key: value for key, value in (earlier | later).items() if key not in {*unset, "unset"}}
    return keys | ({"unset": sorted(unset)} if unset else {})


def laid_over(local: Table, change: Table, sources: Mapping[str, Table]) -> Table:
    """The station's own table with the office's keys. The others stay, so that no `scale` is lost by leaving it out."""
    table = added_up(local, change)
    table.pop("unset", None)
    if "source" not in table:
        return table
    if not isinstance(name := table["source"], str) or name not in sources:
        raise InputError(
            f"source: there is no source '{name}', and the office cannot add one. {suggestion(str(name), sources)}"
        )
    source = sources[name]
    kind = expand_source(source)["type"]
    allowed = OWN_KEYS | _LOCATING_KEYS.get(kind, set())
    own = _without_old_place(local, change)
    differing = {key: value for key, value in table.items() if value != own.get(key)}
    refuse_unknown(differing, allowed)
    takes_orders = kind == "modbus" and ("preset" in source or "start" in source)
    if takes_orders and (risky := {*differing, *(own.keys() - table.keys())} & {*_REGISTER_KEYS, "status"}):
        raise InputError(
            f"{min(risky)}: some probes take the reading of a register as an order, such as to stop measuring. So on a "
            "source with a `preset` or `start`, the office can name only a preset's `field`."
        )
    return table


def check_calibration_is_restated(present: Table, change: Table) -> None:
    """Refuse to apply one value's calibration to another, unless the office says so."""
    is_another = any(change[key] != present.get(key) for key in _PICKING_KEYS & change.keys())
    stated = {*change, *change.get("unset", ())}
    for key in ("scale", "offset"):
        if is_another and key in present and key not in stated:
            raise InputError(
                f"it has {key} = {present[key]} on the station, and is to read another value. "
                f'Give `{key}` again, or unset = ["{key}"].'
            )


def meaning_of(channel: Channel) -> Meaning:
    """What its stored numbers stand for. Where the settings do not say, there is no entry."""
    datum = channel.derive.datum if isinstance(channel.derive, Elevation) else ""
    said = {"measures": channel.measures, "way up": channel.way_up}
    return {"unit": channel.unit, "aggregate": channel.aggregate, "datum": datum} | {
        key: value for key, value in said.items() if value
    }


def check_same_meaning(name: str, stored: Meaning, new: Meaning) -> None:
    """Refuse a change that would put another label on stored readings. A basis counts as part of a unit."""
    for key in sorted(stored.keys() & new.keys(), reverse=True):
        was, wanted = stored[key], new[key]
        if was != wanted and not (key == "unit" and keeps_meaning(was, wanted) and keeps_meaning(wanted, was)):
            cure = "Convert with `scale`, or add" if key == "unit" else "Add"
            raise InputError(
                f"[channels.{name}] {key}: it is '{was}', and '{wanted}' would relabel the channel's history. "
                f"{cure} a channel with a new name."
            )


def _without_old_place(table: Table, change: Table) -> Table:
    """Where a value lies in one source says nothing of another."""
    if "source" not in table or change.get("source", table["source"]) == table["source"]:
        return table
    return {key: value for key, value in table.items() if key not in {*_ANY_LOCATING, "status"}}
