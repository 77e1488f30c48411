"""What the office has changed in the configuration: channels, rules, grades, forecasts and detectors.

The service cannot write its own configuration, so the changes are a file in the data folder, laid over station.toml.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from station_agent.config import office_channels
from station_agent.config.convert import at
from station_agent.config.office_channels import Meaning, check_same_meaning, meaning_of
from station_agent.config.schema import Config
from station_agent.errors import InputError
from station_agent.grading.limit_tables import BUILT_IN
from station_agent.languages import Text, os_cause, untranslated

Table = dict[str, Any]
# By "section.name": the table that takes its place, or None to remove it. Of a channel, only the keys that change.
Changes = dict[str, Table | None]

SECTIONS = ("channels", "events", "forecasts", "grading", "alerts")  # each may refer to those before it
MOST_TABLES = 200
UNDOS_KEPT = 10
FORMAT = 2  # 1 had no channels, and did not state its format
_MOST_PASSES = 10


class Overlay(Struct, frozen=True):
    changes: Changes = {}
    earlier: list[Changes] = []  # newest last
    command: str = ""  # the one that made it
    # Of each channel that the office has set. It outlasts an undo and a reset, as the channel's readings do.
    meanings: dict[str, Meaning] = {}
    format: int = FORMAT

    def then(self, changes: Changes, command: str) -> "Overlay":
        return Overlay(changes, [*self.earlier, self.changes][-UNDOS_KEPT:], command, self.meanings)


def overlay_path(data_dir: Path) -> Path:
    return data_dir / "remote" / "overlay.json"


def read_overlay(path: Path) -> Overlay:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Overlay)
    except (FileNotFoundError, NotADirectoryError):
        return Overlay()
    except OSError as error:
        raise InputError(
            Text(f"{path} cannot be read ({error.strerror}).", f"无法读取 {path}（{os_cause(error).zh}）。")
        ) from None
    except (ValueError, RecursionError):
        raise InputError(
            Text(
                f"{path} is damaged. `station-deploy config --reset` replaces it.",
                f"{path} 已损坏。可用 `station-deploy config --reset` 重置。",
            )
        ) from None


def encode_overlay(overlay: Overlay) -> bytes:
    # The standard library's JSON keeps TOML's inf and nan, which would otherwise turn into "no limit".
    return json.dumps(msgspec.to_builtins(overlay), indent=1).encode()


def changes_in(document: Table) -> Changes:
    """From the TOML that the office sends: whole tables, and `remove = ["alerts.NAME"]`."""
    removed = document.get("remove", [])
    if not isinstance(removed, list) or not all(isinstance(key, str) for key in removed):
        raise InputError('`remove` must be a list like ["alerts.low_level"].')
    changes: Changes = dict.fromkeys(removed)
    for section, tables in document.items():
        if section != "remove":
            _check_section(section)
            if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
                raise InputError(f"[{section}] holds only tables with a name: [{section}.NAME].")
            changes |= {f"{section}.{name}": table for name, table in tables.items()}
    if not 0 < len(changes) <= MOST_TABLES:
        raise InputError(f"it must change 1 to {MOST_TABLES} tables, such as [alerts.low_level].")
    for key, table in changes.items():
        _check_change(key, table)
    return changes


def lay_over(document: Table, changes: Changes) -> Table:
    result = document | {section: dict(document.get(section, {})) for section in SECTIONS}
    for key, table in changes.items():
        _check_change(key, table)
        section, _, name = key.partition(".")
        local = result[section].get(name, {})
        if section != "channels":  # which keep their order
            result[section].pop(name, None)
        if table is not None and section == "channels":
            with at(f"[{key}]"):
                result[section][name] = office_channels.laid_over(local, table, document.get("sources", {}))
        elif section == "channels" and local:
            raise InputError(f"remove: [{key}] is in the station's own file, and cannot be removed from the office.")
        elif table is not None:
            # The office cannot name a file of limits, but may leave the station's own in place.
            result[section][name] = ({"standard": local["standard"]} if "standard" in local else {}) | table
    return result


def build_with(document: Table, changes: Changes, build: Callable[[Table], Config]) -> Config:
    """The station's own channels keep their meaning, so that no undo or reset can relabel their readings."""
    config = build(lay_over(document, changes))
    if changed := [name for name in channels_in(changes) if name in document.get("channels", {})]:
        local = build(document)
        for name in changed:
            own = meaning_of(local.channels[name])
            check_same_meaning(name, own, dict.fromkeys(own, "") | meaning_of(config.channels[name]))
    return config


def channels_in(changes: Changes) -> list[str]:
    return [
        key.removeprefix("channels.")
        for key, table in changes.items()
        if key.startswith("channels.") and table is not None
    ]


def apply_what_fits(document: Table, changes: Changes, build: Callable[[Table], Config]) -> Config:
    """A change that no longer fits the local file is set aside, so that it never keeps a station from starting."""
    fitting = changes
    errors: dict[str, InputError] = {}
    try:
        config = build_with(document, changes, build)
    except InputError:
        fitting, config = {}, build(document)
        for _ in range(_MOST_PASSES):  # a channel may be derived from one that is tried after it
            count, errors = len(fitting), {}
            for key in sorted(changes.keys() - fitting.keys(), key=lambda key: (_order(key, changes[key]), key)):
                try:
                    config = build_with(document, fitting | {key: changes[key]}, build)
                    fitting[key] = changes[key]
                except InputError as error:
                    errors[key] = error
            if len(fitting) == count:
                break
    set_aside = [
        Text(
            f"The office's change to [{key}] is set aside: {error}",
            f"中心对 [{key}] 的修改与本站配置不符，已暂停使用。请用 `station-deploy config` 更正或撤销。"
            f"{untranslated(error)}",
        )
        for key, error in errors.items()
    ]
    in_force = tuple(described(key, fitting[key]) for key in sorted(fitting))
    return structs.replace(config, from_office=in_force, set_aside=tuple(set_aside))


def described(key: str, table: Table | None) -> str:
    return f"[{key}] is {'removed' if table is None else 'set'}"


def _order(key: str, table: Table | None) -> tuple[bool, int]:
    """A table is added before those that refer to it, and removed after them."""
    section = key.partition(".")[0]
    rank = SECTIONS.index(section) if section in SECTIONS else 0
    return table is None, -rank if table is None else rank


def _check_section(section: str) -> None:
    if section not in SECTIONS:
        raise InputError(
            f"[{section}] cannot be changed from the office, only [channels.NAME], [alerts.NAME], [grading.NAME], "
            "[forecasts.NAME] and [events.NAME]. Edit station.toml on the station."
        )


def _check_change(key: str, table: Table | None) -> None:
    _check_section(key.partition(".")[0])
    if table and "remove" in table:
        raise InputError(f"[{key}] remove: put this line at the top of the file, above the first table.")
    if table and key.startswith("channels."):
        with at(f"[{key}]"):
            office_channels.check_keys(table)
    if table and "standard" in table and str(table["standard"]).lower() not in BUILT_IN:
        raise InputError(
            f"[{key}] standard: the office can name only {', '.join(BUILT_IN)}, never a file on the station. "
            "Leave `standard` out to keep the station's own."
        )
