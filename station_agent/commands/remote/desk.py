"""Commands from arrival to outcome.

A command is stored in the commit that lets it be acknowledged, and stays there until its outcome is in the ledger.
After a restart or a reload it is therefore checked and run again from the start, which every action can bear.
"""

import logging
import shutil
import sqlite3
import time

from msgspec import Struct, structs

from station_agent.commands.remote.actions import perform
from station_agent.commands.remote.gate import Gate, Verdicts
from station_agent.commands.remote.ledger import Ledger
from station_agent.commands.remote.protocol import Blob, Command, Configure, Outcome, command_id, read_command
from station_agent.commands.remote.reports import OUTCOMES_RETAINED, Reports
from station_agent.commands.remote.transfers import Transfers
from station_agent.errors import InputError, StationError
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.station.station import Station
from station_agent.store.state import INBOX
from station_agent.tasks import Task, Tasks
from station_agent.times import now_ms
from station_agent.uplink import topics

log = logging.getLogger(__name__)

_MOST_STORED = 32  # checked, and as many unchecked. Past these, the broker's retained copy is the only one
_ASK_AGAIN_S = 30


class _Pending(Struct, frozen=True):
    id: str
    message: bytes
    command: Command


def commands_filter(station_id: str) -> str:
    """The commands alone. A part of a payload is asked for only once its command's signature has held."""
    return topics.command(station_id, "+")


class Desk:
    def __init__(self, station: Station, tasks: Tasks, link: Link) -> None:
        self._station = station
        self._tasks = tasks
        self._link = link
        self._id = station.config.station.id
        self._prefix = topics.command(self._id, "").encode()
        self._payloads = station.config.station.data_dir / "remote" / "payloads"
        self._reports = Reports(station)
        published = [outcome for outcome in self._reports.retained().outcomes if outcome.action]
        self._ledger = Ledger(self._payloads.with_name("ledger.json"), published)
        self._gate = Gate(station.config.remote, tasks, self._admit, self._advance)
        self._transfers = Transfers(link, self._id)
        self._pending: dict[str, _Pending] = {}
        self._running: dict[str, str] = {}  # by lane, the command's id
        self._uncleared: set[str] = set()  # they have run, and the broker still holds them
        self._ask_again_s = 0.0
        self._stored = INBOX.read(station.store.db)
        for message in self._stored:
            self._take(message, expected=True)
        self._discard_payloads()

    @property
    def problems(self) -> list[str]:
        return [*self._gate.key_problems, *filter(None, [self._gate.problem]), *self._reports.problems]

    def hear(self, arrivals: Arrivals) -> Arrivals:
        """Call inside the turn's transaction. Returns the arrivals that are not the office's."""
        self._transfers.hear(arrivals)
        if arrivals.opened:
            self._link.window = max(1, self._link.window - 1)  # leave a place for a reply's part
        ours = [message for message in arrivals.messages if message.topic.startswith(self._prefix)]
        for message in ours:
            self._sort(message)
        self._advance()
        if not ours:
            return arrivals
        return structs.replace(
            arrivals, messages=[m for m in arrivals.messages if not m.topic.startswith(self._prefix)]
        )

    def send(self, *, may_upload: bool) -> None:
        """Call after the commit."""
        self._transfers.send(may_upload=may_upload)
        if self._gate.overflowed and not self._gate.busy and time.monotonic() > self._ask_again_s:
            # A real command may have been dropped with the junk. Subscribing brings the retained ones again.
            self._gate.overflowed, self._ask_again_s = False, time.monotonic() + _ASK_AGAIN_S
            self._link.subscribe([commands_filter(self._id)])

    def _sort(self, message: Message) -> None:
        last_levels = message.topic.removeprefix(self._prefix).decode(errors="replace")
        if "/" in last_levels:
            self._transfers.take_part(message.topic.decode(errors="replace"), message.payload)
        elif message.payload:
            self._take(message.payload, expected=message.retained or message.redelivered)
        else:
            self._cleared(last_levels)

    def _cleared(self, key: str) -> None:
        """The office has seen the outcome, or has withdrawn the command."""
        self._uncleared.discard(key)
        self._gate.withdraw(key)
        if key in self._running.values():
            self._transfers.withdrawn.add(key)
        else:
            self._pending.pop(key, None)

    def _take(self, message: bytes, *, expected: bool) -> None:
        key = command_id(message)
        if outcome := self._ledger.outcome(key):
            self._uncleared.add(key)
            self._reports.repeated(outcome, expected=expected)
        elif key not in self._pending:
            try:
                self._gate.offer(key, message)
            except InputError as error:
                self._reports.rejected(key, str(error))

    def _admit(self, verdicts: Verdicts) -> bool:
        for key, (message, signed) in verdicts.items():
            try:
                if not signed:
                    raise InputError("It was altered, or signed with a key that is not in [remote] trusted_keys.")
                command = read_command(message)
                if command.station != self._id:
                    raise InputError(f"It is addressed to station '{command.station}', and this is '{self._id}'.")
                self._ledger.check_remembered(command)
            except InputError as error:
                self._reports.rejected(key, str(error))
            else:
                self._ledger.witness(command, self._verified_now_ms())
                self._pending[key] = _Pending(key, message, command)
        return all(key in self._pending for key in verdicts)

    def _advance(self) -> None:
        """Start what can start, and store what has not ended."""
        self._gate.turn()
        in_order = sorted(self._pending.values(), key=lambda each: each.command.issued_ms)
        self._gate.admitted_bytes = sum(len(pending.message) for pending in in_order)
        # Retained commands arrive in any order, so let the whole burst through the gate before choosing the first.
        if not self._gate.busy:
            for pending in in_order:
                if (lane := pending.command.action.lane) not in self._running:
                    self._running[lane] = pending.id
                    self._tasks.start(self._serve(pending))
        inbox = [pending.message for pending in in_order[:_MOST_STORED]] + self._gate.first_waiting(_MOST_STORED)
        if inbox != self._stored:
            self._stored = inbox
            self._station.store.put(INBOX, inbox)
        if self._reports.state_is_due:
            self._reports.retain(self._ledger.latest(OUTCOMES_RETAINED, self._uncleared))

    def _serve(self, pending: _Pending) -> Task[None]:
        command = pending.command
        try:
            outcome = yield from self._run(pending)
        except sqlite3.Error:
            raise
        except Exception as error:
            if not isinstance(error, StationError | OSError):
                log.exception("A command from the office failed")
            outcome = self._reports.outcome(pending.id, str(error), done=False, command=command)
        self._ledger.record(command, outcome)
        self._uncleared.add(pending.id)
        self._reports.retain(self._ledger.latest(OUTCOMES_RETAINED, self._uncleared))
        self._reports.finished(outcome)
        self._transfers.withdrawn.discard(pending.id)
        del self._pending[pending.id], self._running[command.action.lane]
        self._advance()
        self._discard_payloads()
        if isinstance(command.action, Configure) and outcome.state == "done":
            self._station.reload_wanted = True

    def _run(self, pending: _Pending) -> Task[Outcome]:
        command, payload = pending.command, self._payloads / pending.id / "payload"
        self._ledger.witness(command, self._verified_now_ms())
        self._ledger.check(command, self._verified_now_ms())
        if command.payload:
            yield from self._transfers.download(pending.id, command.payload, payload)
            self._ledger.check(command, self._verified_now_ms())
        result = yield from perform(self._station, pending.id, command, payload)
        yield None  # what it changed is committed before the ledger says so
        yield from self._transfers.upload(pending.id, result.reply)
        outcome = self._reports.outcome(pending.id, result.message, done=True, command=command)
        return structs.replace(outcome, reply=Blob.of(result.reply) if result.reply else None)

    def _verified_now_ms(self) -> int | None:
        return now_ms() if self._station.clock.verified else None

    def _discard_payloads(self) -> None:
        keep = {command_id(message) for message in self._stored} | self._pending.keys()
        for folder in self._payloads.glob("*"):
            if folder.name not in keep:
                shutil.rmtree(folder, ignore_errors=True)
