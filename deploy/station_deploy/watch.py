"""The watcher's loop: hear, print, commit, and only then acknowledge and forward."""

import json
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from station_agent.cli.app import note
from station_agent.cli.tables import printable
from station_agent.errors import StationError
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.link import Link
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_deploy.journal import Journal, Letter
from station_deploy.lookout import OFFLINE, Lookout, Notice
from station_deploy.office import TURN_S, station_filters

if TYPE_CHECKING:
    from station_deploy.forwarding import Target

_LONGEST_LINE = 1500
_KINDS = {"info": "info", "warning": "warning", "critical": "failure"}


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    stations: list[str] | None
    grace_s: float
    as_json: bool
    lasting: bool  # the journal is on disk, so the broker may keep alerts for it between runs


def keep_watch(
    broker: Broker, journal: Journal, targets: "list[Target]", settings: Settings, stopped: Callable[[], bool]
) -> None:
    client_id = journal.settled("client_id", f"station-watch-{secrets.token_hex(4)}")
    if targets:
        journal.readdress([target.key for target in targets])
    journal.commit()
    filters = station_filters(settings.stations, topics.ALERTS + "+", topics.STATUS)
    link = Link(broker, client_id, filters, persistent=settings.lasting)
    lookout = Lookout(journal, settings.grace_s, datetime.now().astimezone().tzinfo or UTC, settings.stations)
    try:
        while not stopped():
            link.wait(TURN_S)
            _turn(link, lookout, journal, targets, settings)
    finally:
        link.close()


def _turn(link: Link, lookout: Lookout, journal: Journal, targets: "list[Target]", settings: Settings) -> None:
    arrivals = link.turn()
    if link.refused_filters:
        raise StationError(f"The broker refused to let {min(link.refused_filters)} be read. Check its access list.")
    if arrivals.opened:
        note(f"Watching {link.broker.url}.")
    now = time.monotonic(), now_ms()
    notices = lookout.link_is(link.connected, *now)
    for message in arrivals.messages:
        notices += lookout.hear(message, *now)
    for notice in notices + lookout.overdue(*now):
        print(json.dumps(msgspec.to_builtins(notice)) if settings.as_json else _line(notice), flush=True)
        if notice.state != OFFLINE:
            journal.post(_letter(notice), [target.key for target in targets])
    for target in targets:
        target.collect(journal)
    journal.commit()
    link.acknowledge(arrivals.messages)
    for target in targets:
        target.send(journal)


def _state(notice: Notice) -> str:
    if notice.state != "firing":
        return notice.state
    return "acknowledged" if notice.acknowledged else "still firing" if notice.reminder else "firing"


def _line(notice: Notice) -> str:
    words = [notice.time, notice.station, notice.rule, _state(notice), notice.severity, notice.message]
    return printable("  ".join(words)[:_LONGEST_LINE])


def _letter(notice: Notice) -> Letter:
    kind = "success" if notice.state == "resolved" else _KINDS.get(notice.severity, "warning")
    title = printable(f"{notice.station}: {notice.rule} {_state(notice)} ({notice.severity})"[:200])
    return Letter(notice.thread, kind, title, printable(f"{notice.message[:_LONGEST_LINE]} ({notice.time[:40]})"))
