"""The brokers."""

import logging
import secrets
import time
from collections.abc import Iterator

from station_agent.commands.doctor.finding import Finding
from station_agent.config.schema import Config
from station_agent.mqtt import link as links
from station_agent.mqtt.broker import Broker
from station_agent.uplink.status import Status

_ANSWER_WITHIN_S = 35
_ACCESS_LIST = "Allow it in the broker's access list."
_FIXES = {
    "login": "Correct `username` and the password, here or on the broker.",
    "password": "Put the password where the configuration says.",
    "expired": "Renew the broker's certificate. If it is current, the station's clock is wrong.",
    "certificate": "Name the authority that signed it as `ca_file`, and use the host name that it is made out to.",
}
_OTHERWISE = "Check the url, mqtt:// or mqtts://, the station's network, and that the broker is running."


def brokers(config: Config, status: Status | None) -> Iterator[Finding]:
    topics: dict[Broker, list[str]] = {config.mqtt: []} if config.mqtt else {}
    for source in config.sources.values():
        if source.type == "mqtt" and (broker := source.broker or config.mqtt):
            topics.setdefault(broker, []).append(source.settings.topic)
    if not topics:
        yield Finding("broker", "ok", "None is configured: the station logs and alerts locally.")
    for broker, filters in topics.items():
        is_uplink = broker is config.mqtt
        if is_uplink and status and status.broker_connected:
            yield Finding("broker", "ok", f"The agent is connected to {broker.url}.")
        else:
            yield from _try(broker, filters)
    for problem in status.problems if status else ():
        if problem.startswith("The broker "):
            yield Finding("broker", "failed", problem, _ACCESS_LIST)


def _try(broker: Broker, filters: list[str]) -> Iterator[Finding]:
    """Under a name of its own and with no will: the agent's name would take over its session."""
    logging.getLogger(links.__name__).setLevel(logging.ERROR)
    link = links.Link(broker, f"station-doctor-{secrets.token_hex(4)}", filters, persistent=False)
    deadline_s = time.monotonic() + _ANSWER_WITHIN_S
    while not (link.subscribed or link.problem) and time.monotonic() < deadline_s:
        link.turn()
        link.wait(0.02)
    problem = None if link.subscribed else link.problem or "it does not answer"
    link.close()
    if problem:
        fix = next((fix for word, fix in _FIXES.items() if word in problem), _OTHERWISE)
        yield Finding("broker", "failed", f"No connection to {broker.url}: {problem}.", fix)
    else:
        yield Finding("broker", "ok", f"{broker.url} takes the connection.")
    for topic, reason in link.refused_filters.items():
        yield Finding("broker", "failed", f"{broker.url} refuses the subscription to {topic} ({reason}).", _ACCESS_LIST)
