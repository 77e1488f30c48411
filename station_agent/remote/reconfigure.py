"""Changing the overlay. It runs in a child process, because it builds the whole configuration several times."""

from functools import partial
from pathlib import Path

import msgspec
from msgspec import structs

from station_agent.commands.preflight import check_files
from station_agent.config.convert import at
from station_agent.config.load import build_config, parse_toml, read_document
from station_agent.config.office_channels import (
    Meaning,
    added_up,
    check_calibration_is_restated,
    check_same_meaning,
    meaning_of,
)
from station_agent.config.overlay import (
    MOST_TABLES,
    Changes,
    Overlay,
    Table,
    apply_what_fits,
    build_with,
    changes_in,
    channels_in,
    described,
    encode_overlay,
    overlay_path,
    read_overlay,
)
from station_agent.config.schema import Config
from station_agent.durable import write_durably
from station_agent.errors import InputError
from station_agent.models.registry import Registry
from station_agent.remote.payloads import signed_content
from station_agent.remote.protocol import Blob
from station_agent.store import queries
from station_agent.store.database import snapshot
from station_agent.store.store import check_units
from station_agent.writer.model_fit import check_fit

_LARGEST_BYTES = 128 * 1024  # the daemon reads them, and each earlier state that can be gone back to, at every start


def change_overlay(path: Path, blob: Blob | None, config_path: Path, change: str, command_id: str) -> str:
    """Write the overlay if the daemon will be able to load it, and say what is then in force."""
    with at(f"The station's own {config_path.name} must be mended first:"):
        document = read_document(config_path)
        local = build_config(document, config_path)
        check_files(local)
        with snapshot(local.database) as db:
            check_units(db, local.units)
    build = partial(build_config, path=config_path)
    file = overlay_path(local.station.data_dir)
    try:
        overlay = read_overlay(file)
    except InputError:
        if change != "reset":
            raise
        overlay = Overlay()

    if overlay.command == command_id:
        pass  # written just before a restart
    elif change == "reset":
        overlay = overlay.then({}, command_id)
    elif change == "undo":
        if not overlay.earlier:
            raise InputError("There is no change from the office left to undo.")
        overlay = Overlay(overlay.earlier[-1], overlay.earlier[:-1], command_id, overlay.meanings)
    else:
        new = changes_in(parse_toml(signed_content(path, blob)))
        before = apply_what_fits(document, overlay.changes, build)
        changes = _merged(overlay.changes, new, document)
        in_force = {
            key: changes[key] for key in changes if key in new or described(key, changes[key]) in before.from_office
        }
        config = build_with(document, in_force, build)
        # A reading may come before the reload, so a channel that is in use is held to its meaning even with none.
        for name in channels_in(new) & before.channels.keys():
            check_same_meaning(name, meaning_of(before.channels[name]), meaning_of(config.channels[name]))
        _check_models(config, new)
        _check_size(changes)
        overlay = overlay.then(changes, command_id)

    config = apply_what_fits(document, overlay.changes, build)
    overlay = structs.replace(overlay, meanings=_checked_meanings(config, local, overlay))
    file.parent.mkdir(exist_ok=True)
    write_durably(file, encode_overlay(overlay))
    return " ".join([f"From the office: {', '.join(config.from_office) or 'nothing'}.", *config.set_aside])


def _checked_meanings(config: Config, local: Config, overlay: Overlay) -> dict[str, Meaning]:
    """Refuse channels that would relabel stored readings. Returns what to remember of them for the next change."""
    with snapshot(config.database) as db:
        stored = {name: each for name, each in queries.channels(db).items() if queries.has_readings(db, each.id)}
    meanings = {name: meaning for name, meaning in overlay.meanings.items() if name in stored}
    for name in channels_in(overlay.changes):
        if described(f"channels.{name}", {}) not in config.from_office:
            continue
        own = meaning_of(local.channels[name]) if name in local.channels else {}  # the station's file has the last word
        known, meaning = meanings.get(name, {}) | own, meaning_of(config.channels[name])
        if name in stored:
            check_same_meaning(name, known | {"unit": stored[name].unit, "aggregate": stored[name].aggregate}, meaning)
        meanings[name] = known | meaning
    return meanings


def _merged(old: Changes, new: Changes, document: Table) -> Changes:
    changes = old | new
    for name in channels_in(new):
        key = f"channels.{name}"
        earlier, later = old.get(key) or {}, new[key] or {}
        with at(f"[{key}]"):
            check_calibration_is_restated(added_up(document.get("channels", {}).get(name, {}), earlier), later)
        changes[key] = added_up(earlier, later)
    for key in [key for key, table in new.items() if table is None]:
        section, _, name = key.partition(".")
        if name not in document.get(section, {}):
            if key not in old:
                raise InputError(f"remove: this station has no [{key}].")
            del changes[key]
    return changes


def _check_size(changes: Changes) -> None:
    if len(changes) > MOST_TABLES or len(msgspec.json.encode(changes)) > _LARGEST_BYTES:
        raise InputError(
            f"The office's changes may add up to {MOST_TABLES} tables and {_LARGEST_BYTES // 1024} KiB. "
            "Start afresh with --reset."
        )


def _check_models(config: Config, new: Changes) -> None:
    registry = Registry(config.models_folder)
    for place, model in config.models_in_use():
        if place[1:-1] in new and (manifest := registry.active(model)):
            check_fit(manifest, config)
