"""The commands that the broker holds. Only the office may write there, so only the office can clear them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from station_agent.errors import InputError
from station_agent.mqtt.client import Message
from station_agent.remote.protocol import (
    MOST_LISTED,
    Command,
    Outcome,
    Pull,
    RemoteState,
    command_id,
    listed_ids,
    queue_list_topic,
    read_command,
)
from station_agent.times import HOUR_MS, now_ms
from station_agent.uplink import topics
from station_deploy.connection import Office, decoded, station_and_topic
from station_deploy.retained import station_filters


class Entry(Struct, frozen=True):
    station: str
    topic: str
    message: bytes
    command: Command | None  # None: it cannot be read
    outcome: Outcome | None

    @property
    def id(self) -> str:
        return self.topic.rpartition("/")[2]

    @property
    def is_spent(self) -> bool:
        if self.outcome or not self.command:
            return self.outcome is not None
        # A station keeps no outcome of a pull. One this old was left by an office that was killed.
        abandoned = isinstance(self.command.action, Pull) and self.command.issued_ms + HOUR_MS < now_ms()
        return abandoned or self.command.expires_ms < now_ms()


def read_queues(office: Office, stations: list[str] | None) -> list[Message]:
    """The retained commands of these stations, or with None of all, and their `remote` messages.

    A command that the wildcard does not bring is asked for by the id in its station's list.
    """
    names = stations or ["+"]
    filters = [topic for name in names for topic in (topics.command(name, "+"), queue_list_topic(name))]
    found = office.look_up(station_filters(stations, topics.REMOTE) + filters)
    fetched = {message.topic for message in found}
    listed = [topics.command(station, key) for station, ids in _lists(found).items() for key in ids]
    return found + office.look_up([topic for topic in listed if topic.encode() not in fetched])


def update_lists(office: Office, changes: Mapping[str, Mapping[str, bool]]) -> None:
    """Bring the stations' lists of queued commands up to date. `changes` says by station and id whether one waits."""
    lists = _lists(office.look_up([queue_list_topic(station) for station in changes]))
    for station, waits in changes.items():
        before = lists.get(station, [])
        ids = [key for key, waiting in (dict.fromkeys(before, True) | dict(waits)).items() if waiting][-MOST_LISTED:]
        if ids != before:
            office.publish(queue_list_topic(station), msgspec.json.encode(ids) if ids else b"")


def _lists(messages: Iterable[Message]) -> dict[str, list[str]]:
    return {
        station: listed_ids(message.payload)
        for message in messages
        if (station := station_and_topic(message)[0]) and message.topic == queue_list_topic(station).encode()
    }


def remote_states(messages: Iterable[Message]) -> dict[str, RemoteState]:
    states = {}
    for message in messages:
        station, topic = station_and_topic(message)
        if topic == topics.REMOTE and not _is_command(message) and (state := decoded(message, RemoteState)):
            states[station] = state
    return states


def entries(messages: list[Message]) -> list[Entry]:
    """The commands among the messages of `read_queues`, each with its outcome if the station has reported one."""
    states = remote_states(messages).items()
    outcomes = {(station, outcome.id): outcome for station, state in states for outcome in state.outcomes}
    found = []
    for message in {message.topic: message for message in messages if _is_command(message)}.values():
        if message.payload and (station := station_and_topic(message)[0]):
            outcome = outcomes.get((station, command_id(message.payload)))
            found.append(Entry(station, message.topic.decode(), message.payload, _read(message.payload), outcome))
    return found


def clear(office: Office, topic: str, message: bytes) -> None:
    """Take a command off the broker, and then its payload, so that no station starts on one that is half gone."""
    office.publish(topic, b"")
    command = _read(message)
    for number in range(command.payload.part_count if command and command.payload else 0):
        office.publish(f"{topic}/{number}", b"")


def _is_command(message: Message) -> bool:
    return message.topic.startswith(f"{topics.COMMANDS_ROOT}/".encode()) and message.topic.count(b"/") == 2


def _read(message: bytes) -> Command | None:
    with suppress(InputError):
        return read_command(message)
    return None
