"""The brokers: whether each takes the agent's kind of connection, and what it is known to lose."""

import secrets
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import structs

from station_agent.alerts.builtin import MESSAGES_LOST, TAKEN_OVER
from station_agent.commands.doctor.finding import Finding
from station_agent.config.schema import Config
from station_agent.errors import StationError
from station_agent.mqtt.broker import Broker
from station_agent.mqtt.filters import unshared
from station_agent.mqtt.link import Link
from station_agent.store.database import snapshot
from station_agent.uplink import shortcomings, topics
from station_agent.uplink.shortcomings import SHORTCOMINGS, Shortcoming
from station_agent.uplink.status import Status
from station_agent.writer import health

_ANSWER_WITHIN_S = 35
_WILL = b"{}".ljust(640)  # about the size of the agent's smallest
_ACCESS_LIST = "Allow it in the broker's access list."
_FIXES = {
    "last will": "On Mosquitto, see `retain_available`, `max_qos` and `max_packet_size`.",
    "client id": "Let the broker take any client id that starts with the agent's.",
    "login": "Correct `username` and the password, here or on the broker.",
    "password": "Put the password where the configuration says.",
    "expired": "Renew the broker's certificate. If it is current, the station's clock is wrong.",
    "certificate": "Name the authority that signed it as `ca_file`, and use the host name that it is made out to.",
    "does not speak": "Take `protocol` out of the configuration.",
    "the broker refused": "See the broker's log.",
}
_OTHERWISE = "Check the url, mqtt:// or mqtts://, the station's network, and that the broker is running."


def brokers(config: Config, status: Status | None) -> Iterator[Finding]:
    """`status` is the running agent's. A broker that it has no trouble reaching is not called a second time."""
    filters: dict[Broker, list[str]] = {config.mqtt: []} if config.mqtt else {}
    for source in config.sources.values():
        if source.is_subscribed and (broker := source.broker or config.mqtt):
            # Joining a shared subscription would take messages away from the agent.
            filters.setdefault(broker, []).append(unshared(source.settings.topic))
    if not filters:
        yield Finding("broker", "ok", "None is configured: the station logs and alerts locally.")
        return
    findings: list[Finding] = []
    for broker, sensors in filters.items():
        if status and _is_connected(config, broker, status):
            findings.append(Finding("broker", "ok", f"The agent is connected to {broker.url}."))
        else:
            findings += _try(config, broker, sensors)
    for problem in status.problems if status else ():
        if problem.startswith("The broker "):
            findings.append(Finding("broker", "failed", problem, _ACCESS_LIST))
    yield from dict.fromkeys([*findings, *_seen_by_the_agent(config)])


def _is_connected(config: Config, broker: Broker, status: Status) -> bool:
    if broker is config.mqtt:
        return bool(status.broker_connected)
    has_had_time = (status.uptime_s or 0) > _ANSWER_WITHIN_S
    return has_had_time and not any(each.startswith(f"No connection to {broker.url}:") for each in status.problems)


def _seen_by_the_agent(config: Config) -> Iterator[Finding]:
    """What only a connection that lasts can find out, such as a sensor that publishes at QoS 0."""
    with suppress(StationError, sqlite3.Error), snapshot(config.database) as db:  # the database has its own check
        yield from map(_warning, SHORTCOMINGS.read(db))
        for alert in health.alerts(db):
            if alert.state == "firing" and alert.rule == TAKEN_OVER:
                yield Finding("broker", "failed", alert.message, "Do as it says. The alert then ends by itself.")
            elif alert.state == "firing" and alert.rule == MESSAGES_LOST:
                fix = f"Do as it says, then run `station-agent alerts ack {MESSAGES_LOST}`."
                yield Finding("broker", "warning", alert.message, fix)


def _try(config: Config, broker: Broker, sensors: list[str]) -> Iterator[Finding]:
    """Connect as the agent does, with a lasting session and a retained will, but under another id and will topic."""
    is_uplink = broker is config.mqtt
    client_id = f"{broker.client_id or f'station-agent-{config.station.id}'}-doctor-{secrets.token_hex(2)}"
    will = topics.full(config.station.id, "doctor"), _WILL
    link = Link(broker, client_id, (), will=(lambda _: will) if is_uplink else None, quiet=True)
    # A broker that names sessions by user hands over the agent's own, which must be left as it is.
    is_agents_session = _settle(link)
    filters = sensors + ([topics.command(config.station.id, "+")] if is_uplink else [])
    if link.subscribed and not is_agents_session:
        link.reconfigure(broker, filters)
        _settle(link)
    if not link.subscribed:
        problem = link.problem or "it does not answer"
        fix = next((fix for word, fix in _FIXES.items() if word in problem), _OTHERWISE)
        link.close()
        yield Finding("broker", "failed", f"No connection to {broker.url}: {problem}.", fix)
        return
    found = [Finding("broker", "ok", f"{broker.url} takes the connection (MQTT {link.protocol}).")]
    for topic, reason in link.refused_filters.items():
        refusal = f"{broker.url} refuses the subscription to {topic} ({reason})."
        found.append(Finding("broker", "failed", refusal, _ACCESS_LIST))
    limits, same_version = link.limits, structs.replace(broker, protocol=link.protocol)
    link.close()
    keeps_sessions = is_agents_session or _end_session(same_version, client_id)
    if is_uplink:
        found += map(_warning, shortcomings.for_publishing(broker.url, limits))
    if sensors and not broker.accept_loss:
        found += map(_warning, shortcomings.short_session(broker.url, limits.session_s if keeps_sessions else 0))
    yield from found


def _end_session(broker: Broker, client_id: str) -> bool:
    """Remove a session from the broker, and say whether the broker had kept it."""
    kept = True
    for persistent in (True, False):
        link = Link(broker, client_id, (), persistent=persistent, quiet=True)
        found = _settle(link)
        if persistent and link.connected:
            kept = found
        link.close()
    return kept


def _settle(link: Link) -> bool:
    """Drive the link until it has subscribed or failed. True: it connected and found a session waiting."""
    deadline_s, kept = time.monotonic() + _ANSWER_WITHIN_S, False
    while not (link.subscribed or link.problem) and time.monotonic() < deadline_s:
        link.wait(0.02)
        kept = link.turn().session_kept or kept
    return kept


def _warning(shortcoming: Shortcoming) -> Finding:
    return Finding("broker", "warning", shortcoming.found, shortcoming.fix)
