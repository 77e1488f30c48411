"""The commands that the broker holds. Only the office may write there, so only the office can clear them."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from station_agent.commands.remote.protocol import Command, Outcome, RemoteState, command_id, read_command
from station_agent.errors import InputError
from station_agent.mqtt.client import Message
from station_agent.times import now_ms
from station_agent.uplink import topics
from station_deploy.office import Office, decoded, station_and_topic


class Entry(Struct, frozen=True):
    station: str
    topic: str
    message: bytes
    command: Command | None  # None: it cannot be read
    outcome: Outcome | None

    @property
    def is_spent(self) -> bool:
        return self.outcome is not None or (self.command is not None and self.command.expires_ms < now_ms())


def commands_filters(stations: list[str] | None) -> list[str]:
    return [topics.command(station, "+") for station in stations or ["+"]]


def remote_states(messages: Iterable[Message]) -> dict[str, RemoteState]:
    states = {}
    for message in messages:
        station, topic = station_and_topic(message)
        if topic == topics.REMOTE and not _is_command(message) and (state := decoded(message, RemoteState)):
            states[station] = state
    return states


def entries(messages: list[Message]) -> list[Entry]:
    """From the messages on the stations' `remote` topics and their command topics."""
    states = remote_states(messages).items()
    outcomes = {(station, outcome.id): outcome for station, state in states for outcome in state.outcomes}
    found = []
    for message in {message.topic: message for message in messages if _is_command(message)}.values():
        if message.payload and (station := station_and_topic(message)[0]):
            outcome = outcomes.get((station, command_id(message.payload)))
            found.append(Entry(station, message.topic.decode(), message.payload, _read(message.payload), outcome))
    return found


def clear(office: Office, topic: str, message: bytes) -> None:
    """The command first, so that no station starts on a payload that is going."""
    office.publish(topic, b"")
    command = _read(message)
    for number in range(command.payload.part_count if command and command.payload else 0):
        office.publish(f"{topic}/{number}", b"")


def _is_command(message: Message) -> bool:
    return message.topic.startswith(f"{topics.COMMANDS_ROOT}/".encode())


def _read(message: bytes) -> Command | None:
    with suppress(InputError):
        return read_command(message)
    return None
