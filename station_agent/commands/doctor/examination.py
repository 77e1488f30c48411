"""All the checks, and those of the station itself: agent, clock, disk, database and models."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from station_agent.clock import EARLIEST_STATION_MS, Clock
from station_agent.commands.alerts import ShowStatus
from station_agent.commands.control import NotRunning, ask_daemon
from station_agent.commands.doctor import access, links
from station_agent.commands.doctor.finding import Finding
from station_agent.commands.preflight import check_files
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.jobs.model_runs import MODEL_CHILD, try_out
from station_agent.models.registry import Registry
from station_agent.store.database import check_pages, is_damage, log_bytes, snapshot
from station_agent.store.space import MB, free_bytes
from station_agent.store.store import check_units
from station_agent.times import iso, now_ms, rough_age
from station_agent.uplink.status import LOW_DAYS, LOW_MB, Status
from station_agent.writer import health
from station_agent.writer.model_fit import check_fit

_ANSWER_WITHIN_S = 20
_FULL_MB = 2
_LONG_LOG_MB = 32


def examine(config: Config) -> Iterator[Finding]:
    status, running = None, True
    try:
        status = ask_daemon(config, ShowStatus(), Status, _ANSWER_WITHIN_S)
        yield Finding("agent", "ok", f"It has been running for {rough_age(1000 * (status.uptime_s or 0))}.")
    except NotRunning:
        running = False
        yield Finding("agent", "warning", "It is not running.", "Run `sudo systemctl start station-agent`.")
    except StationError as error:
        yield Finding("agent", "failed", str(error), "See `journalctl -u station-agent`.")
    yield from _files(config)
    yield from access.permissions(config)
    yield from access.ports(config, status, running=running)
    yield from links.brokers(config, status)
    yield _clock(config)
    yield _disk(config, status)
    yield from _database(config)
    yield from _models(config)


def _files(config: Config) -> Iterator[Finding]:
    try:
        check_files(config)
        if config.web:
            config.web.password()
    except StationError as error:
        yield Finding("permissions", "failed", str(error), "Put the file there, readable by the agent's user.")


def _clock(config: Config) -> Finding:
    shown = iso(now_ms() // 1000 * 1000, config.zone)
    fix = (
        "Run `sudo timedatectl set-ntp true`, and let UDP port 123 out. "
        'If a GPS or a real-time clock keeps it right, set trust_clock = "always" in [station].'
    )
    if now_ms() < EARLIEST_STATION_MS:
        return Finding("clock", "failed", f"It says {shown}, which cannot be true.", fix)
    if not Clock(config.station.trust_clock).verified:
        return Finding("clock", "warning", f"It says {shown}, unverified by NTP, so its stamps are marked.", fix)
    return Finding("clock", "ok", f"It says {shown}, verified.")


def _disk(config: Config, status: Status | None) -> Finding:
    free_mb, days = free_bytes(config.database) // MB, None
    with suppress(StationError), snapshot(config.database) as db:  # the database's own check says what is wrong
        days = health.disk(config.database, db).days_left
    found = f"{free_mb} MB are free" + ("." if days is None else f", enough for about {days} days.")
    fix = "Free some space (`sudo journalctl --vacuum-size=50M`), fit a larger card, or set keep_readings in [station]."
    if status and not status.disk.writable:
        fix = "`station-agent alerts` names the cause. Do not restart the agent before it is mended."
        return Finding("disk", "failed", f"{found} The agent cannot write, and readings wait in memory.", fix)
    if free_mb < LOW_MB or (days is not None and days < LOW_DAYS):
        return Finding("disk", "failed" if free_mb < _FULL_MB else "warning", found, fix)
    return Finding("disk", "ok", found)


def _database(config: Config) -> Iterator[Finding]:
    path = config.database
    try:
        if not path.exists():
            yield Finding("database", "ok", f"There is none yet. The agent will make {path}.")
            return
        check_pages(path)
        with snapshot(path) as db:
            check_units(db, config.units)
        yield Finding("database", "ok", f"{path} is whole ({path.stat().st_size / MB:.1f} MB).")
    except (sqlite3.Error, OSError) as error:
        fix = "Check that this user may read it, and that no other program has locked it."
        if is_damage(error):
            fix = (
                "Start or reload the agent: within 5 minutes it sets the file aside and recovers what can be read. "
                "Or run `station-agent restore BACKUP`. Then replace the card."
            )
        yield Finding("database", "failed", f"{path}: {error}.", fix)
    except StationError as error:
        yield Finding("database", "failed", str(error), "Do as it says, or run `station-agent restore BACKUP`.")
    if (log_mb := log_bytes(path) // MB) > _LONG_LOG_MB:
        fix = f"Close the program that keeps a query open. `sudo fuser -v {path}` names it."
        yield Finding("database", "warning", f"Its write-ahead log has grown to {log_mb} MB.", fix)
    for kept in sorted(path.parent.glob(f"{path.stem}.damaged-*.db")):
        fix = "Replace the card, and move that file to the office."
        yield Finding("database", "warning", f"A damaged database was set aside as {kept}.", fix)


def _models(config: Config) -> Iterator[Finding]:
    registry, install = Registry(config.models_folder), "Run `station-agent models install BUNDLE`"
    wanted = {model: place for place, model in config.models_in_use()}
    if not wanted:
        yield Finding("models", "ok", "The configuration uses none.")
    for name, place in wanted.items():
        try:
            manifest = registry.active(name)
            if manifest is None:
                yield Finding("models", "failed", f"{place} needs '{name}', which is not installed.", f"{install}.")
                continue
            check_fit(manifest, config)
            if bundle := registry.active_path(name):
                MODEL_CHILD.run(try_out, bundle)
            yield Finding("models", "ok", f"{name} {manifest.version} fits the channels and passes its self-test.")
        except (StationError, OSError) as error:
            yield Finding("models", "failed", f"{name}: {error}", f"{install}, or `models rollback {name}`.")
