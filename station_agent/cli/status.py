"""station-agent status"""

from typing import TYPE_CHECKING

from station_agent.cli.config_option import ConfigPath, load
from station_agent.records import FAIL, FLAG_WORDS, MAINTENANCE, MARKS, REJECTED
from station_agent.terminal.json_output import AsJson, print_json
from station_agent.terminal.tables import print_table, printable
from station_agent.times import SECOND_MS, rough_age

if TYPE_CHECKING:
    from station_agent.config.schema import Config
    from station_agent.uplink.status import ChannelStatus, Status

_ANSWER_WITHIN_S = 20
_MARK_WORDS = {"<": "below this limit", ">": "above this limit", "ND": "not detected"}


def status(config: ConfigPath = None, as_json: AsJson = False) -> None:
    """Show the station's health: latest readings, open alerts, link, clock, disk and models.

    \b
    Example:
      station-agent status --json
    """
    health = current_status(load(config))
    if as_json:
        print_json(health)
    else:
        _print(health)


def current_status(config: "Config") -> "Status":
    """From the daemon, or from the database while it is stopped."""
    from contextlib import closing

    from station_agent.commands.alerts import ShowStatus
    from station_agent.commands.control import NotRunning, ask_daemon
    from station_agent.store.database import connect_memory, snapshot
    from station_agent.uplink.status import Status
    from station_agent.writer.health import stored_status

    try:
        return ask_daemon(config, ShowStatus(), Status, _ANSWER_WITHIN_S)
    except NotRunning:
        with snapshot(config.database) if config.database.exists() else closing(connect_memory()) as db:
            return stored_status(config, db)


def _print(health: "Status") -> None:
    title = f"{health.station} ({health.name})" if health.name else health.station
    state = "is not running" if health.uptime_s is None else f"has been running for {_age(health.uptime_s)}"
    print(printable(f"{title} {state}, version {health.version}"), end="\n\n")
    print_table(
        ("Channel", "Value", "Unit", "Age", "State"),
        (
            (
                name,
                channel.value,
                channel.unit,
                None if channel.age_s is None else _age(channel.age_s),
                ", ".join(_state_of(channel)),
            )
            for name, channel in health.channels.items()
        ),
        right=("Value", "Age"),
    )
    print()
    for heading, lines in _details(health).items():
        for number, line in enumerate(lines):
            print(f"{heading if number == 0 else '':<10}{printable(line)}")


def _state_of(channel: "ChannelStatus") -> list[str]:
    words = [FLAG_WORDS[channel.flag] if channel.flag else "no data yet"]
    if channel.flag == FAIL and not {MARKS[MAINTENANCE], MARKS[REJECTED]}.isdisjoint(channel.marks):
        words = ["not used"]
    if channel.stale:
        words.append("stale")
    if channel.maintenance and "maintenance" not in channel.marks:
        words.append("in maintenance")
    return words + [_MARK_WORDS.get(mark, mark.replace("_", " ")) for mark in channel.marks]


def _details(health: "Status") -> dict[str, list[str]]:
    disk, backlog = health.disk, health.backlog
    days = "" if disk.days_left is None else f", enough for about {disk.days_left} days"
    waiting = f"{backlog.messages} messages waiting, unsent readings up to {_age(backlog.readings_s)} old"
    counted = ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in health.counters.items() if count)
    return {
        "Alerts": [
            f"{alert.rule} ({alert.severity}{', acknowledged' if alert.acknowledged else ''}): {alert.message}"
            for alert in health.open_alerts
        ]
        or ["none open"],
        "Grades": [f"{name}: {summary}" for name, summary in health.grades.items()],
        "Models": [
            f"{name} {model.version} ({model.method}" + (")" if model.skill is None else f", skill {model.skill:.2f})")
            for name, model in health.models.items()
        ],
        "Broker": [f"{'connected' if health.broker_connected else 'not connected'}; {waiting}"]
        if health.broker_connected is not None or backlog.messages
        else [],
        "Clock": [f"{health.time}, {'verified' if health.clock_verified else 'not verified by NTP'}"],
        "Disk": [
            f"{disk.free_mb} MB free{days}; database {disk.database_mb} MB{'' if disk.writable else ', NOT WRITABLE'}"
        ],
        "Office": health.from_office,
        "Counted": [counted] if counted else [],
        "Problems": health.problems,
    }


def _age(seconds: int) -> str:
    return rough_age(seconds * SECOND_MS)
