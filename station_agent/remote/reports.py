"""Telling the office, and the log, what became of each command."""

import logging
import time
from collections import deque
from contextlib import suppress

import msgspec
from msgspec import structs

from station_agent.errors import StationError
from station_agent.languages import NOTHING, Text, zh
from station_agent.remote.protocol import LONGEST_OUTCOME, AnyEdit, Command, Outcome, RemoteState, action_name
from station_agent.store import outbox
from station_agent.times import iso, now_ms
from station_agent.uplink import topics
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

OUTCOMES_RETAINED = 10
_REJECTIONS_RETAINED = 5
BURST = 20  # reports about junk and repeats; after these ...
_REFILL_S = 60.0  # ... one in this time. Each costs card wear and mobile data
_SHOWN_FOR_S = 24 * 3600


class Reports:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._allowance = float(BURST)
        self._allowance_s = time.monotonic()
        self._rejections: deque[Outcome] = deque(maxlen=_REJECTIONS_RETAINED)
        self._shown_until_s = 0.0
        self._revision: int | None = None  # of the station, when the retained state was last made
        self._last_refusal = NOTHING

    @property
    def state_is_due(self) -> bool:
        in_use = self._station.config.remote.trusted_keys or self._rejections
        return bool(in_use) and self._revision != self._station.revision

    @property
    def problems(self) -> list[Text]:
        why = self._last_refusal
        recent = time.monotonic() < self._shown_until_s
        return [Text(f"A command was refused: {why}", f"已拒绝一条远程命令：{why.zh}")] if recent else []

    def retained(self) -> RemoteState:
        payload = outbox.retained(self._station.store.db, topics.REMOTE).get(topics.REMOTE)
        return msgspec.json.decode(payload, type=RemoteState) if payload else RemoteState()

    def retain(self, outcomes: list[Outcome]) -> None:
        self._revision = self._station.revision
        registry, versions = self._station.registry, {}
        for name in registry.names():
            with suppress(StationError, OSError):  # a damaged history, which the status names
                history = registry.history(name)
                versions[name] = [version for version in (history.active, *history.earlier) if version]
        if (state := RemoteState(versions=versions, outcomes=[*self._rejections, *outcomes])) != self.retained():
            self._station.publish(topics.REMOTE, msgspec.json.encode(state))

    def outcome(self, command_id: str, message: str, *, done: bool, command: Command | None = None) -> Outcome:
        in_chinese = command and isinstance(command.action, AnyEdit) and zh(message) != message
        return Outcome(
            id=command_id,
            state="done" if done else "refused",
            message=str(message)[:LONGEST_OUTCOME],
            message_zh=zh(message)[:LONGEST_OUTCOME] if in_chinese else None,
            time=iso(now_ms(), self._station.zone),
            action=action_name(command.action) if command else None,
            issued_ms=command.issued_ms if command else None,
        )

    def finished(self, outcome: Outcome) -> None:
        self.record(outcome, logging.INFO)
        self._publish(outcome)

    def record(self, outcome: Outcome, level_if_done: int) -> None:
        """Log and count an outcome."""
        level = level_if_done if outcome.state == "done" else logging.WARNING
        log.log(
            level, "Command %s from the office (%s) %s: %s", outcome.id, outcome.action, outcome.state, outcome.message
        )
        self._station.counters[f"commands_{outcome.state}"] += 1

    def rejected(self, command_id: str, why: Text) -> None:
        """Report a message that the office did not sign for this station, at a limited rate: anyone may send many."""
        self._station.counters["commands_refused"] += 1
        if self._allowed():
            log.warning("Command %s was refused: %s", command_id, why)
            self._rejections.append(self.outcome(command_id, why, done=False))
            self._last_refusal = Text(why[:LONGEST_OUTCOME], why.zh[:LONGEST_OUTCOME])
            self._shown_until_s, self._revision = time.monotonic() + _SHOWN_FOR_S, None
            self._publish(self._rejections[-1])

    def repeated(self, outcome: Outcome, *, expected: bool) -> None:
        """Answer a command that has already run. It is `expected` if the broker only repeated its retained copy."""
        if expected:
            self._revision = None
            return
        self._station.counters["commands_replayed"] += 1
        if self._allowed():
            log.warning("Command %s was replayed, and was refused: it has been dealt with before.", outcome.id)
            self._publish(structs.replace(outcome, repeated=True))

    def _publish(self, outcome: Outcome) -> None:
        self._station.publish(topics.OUTCOMES + outcome.id, msgspec.json.encode(outcome), retain=False)

    def _allowed(self) -> bool:
        now_s = time.monotonic()
        self._allowance = min(BURST, self._allowance + (now_s - self._allowance_s) / _REFILL_S)
        self._allowance_s = now_s
        if self._allowance < 1:
            return False
        self._allowance -= 1
        return True
