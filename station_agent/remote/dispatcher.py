"""Commands from arrival to outcome.

A command is stored in the commit that lets it be acknowledged, and stays there until its outcome is in the ledger.
After a restart or a reload it is therefore checked and run again from the start, which every action can bear.

A pull changes nothing and comes every few minutes, so it is kept in memory only, and costs the card nothing. The office
asks again for one that is lost.
"""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct, structs

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, text_of
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Arrivals, Link
from station_agent.remote.actions import perform
from station_agent.remote.ledger import Ledger
from station_agent.remote.maintenance import ShiftedPeriods
from station_agent.remote.protocol import Blob, Command, Configure, Outcome, Pull, command_id, read_command
from station_agent.remote.queue_list import QueueList
from station_agent.remote.reports import OUTCOMES_RETAINED, Reports
from station_agent.remote.signature_queue import SignatureQueue, Verdicts
from station_agent.remote.transfers import Transfers
from station_agent.store.state import INBOX
from station_agent.tasks import COMMIT, Task, Tasks, run_to_end
from station_agent.times import SECOND_MS, now_ms
from station_agent.uplink import topics
from station_agent.writer.station import Station

log = logging.getLogger(__name__)

_MOST_STORED = 32  # checked commands, and as many unchecked ones. The rest are kept only by the broker
ASK_AGAIN_S = 30
_PULL = b'"do":"pull"'  # marks a pull before its signature is checked; in a note, the quotes would be escaped


class _Pending(Struct, frozen=True):
    id: str
    message: bytes
    command: Command
    may_write: bool  # the key that signed it


def commands_filter(station_id: str) -> str:
    """The filter for commands without their payloads, which are asked for only once the signature has held."""
    return topics.command(station_id, "+")


class Dispatcher:
    def __init__(self, station: Station, tasks: Tasks, link: Link, reload: Callable[[], None]) -> None:
        """`reload` asks the daemon to read its configuration again."""
        self._reload = reload
        self._station = station
        self._tasks = tasks
        self._link = link
        self._id = station.config.station.id
        self._prefix = topics.command(self._id, "").encode()
        self._payloads = station.config.station.data_dir / "remote" / "payloads"
        self._reports = Reports(station)
        published = [outcome for outcome in self._reports.retained().outcomes if outcome.action]
        self._ledger = Ledger(self._payloads.with_name("ledger.json"), published)
        self._pull_ledger = Ledger(None, [])
        self._signatures = SignatureQueue(station.config.remote, tasks, self._admit, self._advance)
        self._transfers = Transfers(link, self._id)
        self._pending: dict[str, _Pending] = {}
        self._running: dict[str, str] = {}  # by lane, the command's id
        self._uncleared: set[str] = set()  # they have run, and the broker still holds them
        self._ask_again_s = 0.0
        self._queue_list = QueueList(link, self._id)
        self._shifted = ShiftedPeriods(station)
        self._prompt: dict[str, float] = {}  # when each command arrived, of those that came without waiting
        self._stored = INBOX.read(station.store.db)
        for message in self._stored:
            self._take(message, expected=True)
        self._discard_payloads()

    @property
    def problems(self) -> list[Text]:
        return [*self._signatures.key_problems, *filter(None, [self._signatures.problem]), *self._reports.problems]

    def hear(self, arrivals: Arrivals) -> None:
        """Take the office's messages and the broker's answers, and store the commands among them."""
        self._transfers.hear(arrivals)
        if arrivals.opened:
            self._link.window = max(1, self._link.window - 1)  # leave a place for a reply's part
            self._queue_list.connection_opened()
        for message in arrivals.messages:
            self._sort(message)
        if self._shifted.due:
            run_to_end(self._shifted.follow(), lambda: None)  # at once, before a reading is judged by the new time
        self._advance()

    def send(self, *, may_upload: bool) -> None:
        """Ask for the parts that are needed, and send those of replies."""
        self._transfers.send(may_upload=may_upload)
        self._queue_list.ask(lambda key: key in self._pending or key in self._uncleared or key in self._signatures)
        if self._signatures.overflowed and not self._signatures.busy and time.monotonic() > self._ask_again_s:
            # A real command may have been dropped with the junk. Subscribing brings the retained ones again.
            self._signatures.overflowed, self._ask_again_s = False, time.monotonic() + ASK_AGAIN_S
            self._link.subscribe([commands_filter(self._id)])

    def _sort(self, message: Message) -> None:
        last_levels = message.topic.removeprefix(self._prefix).decode(errors="replace")
        if message.topic == self._queue_list.topic.encode():
            self._queue_list.take(message.payload)
        elif "/" in last_levels:
            self._transfers.take_part(message.topic.decode(errors="replace"), message.payload)
        elif message.payload:
            again, key = message.retained or message.redelivered, command_id(message.payload)
            is_first = key not in self._pending and key not in self._signatures
            self._take(message.payload, expected=again)
            if again:
                self._prompt.pop(key, None)
            elif is_first and not message.waited and key in self._signatures:
                self._prompt[key] = time.monotonic()
        else:
            self._cleared(last_levels)

    def _cleared(self, key: str) -> None:
        """The office has seen the outcome, or has withdrawn the command."""
        self._uncleared.discard(key)
        self._signatures.withdraw(key)
        if key in self._running.values():
            self._transfers.withdrawn.add(key)
        else:
            self._pending.pop(key, None)

    def _take(self, message: bytes, *, expected: bool) -> None:
        key = command_id(message)
        if outcome := self._ledger.outcome(key) or self._pull_ledger.outcome(key):
            self._uncleared.add(key)
            self._reports.repeated(outcome, expected=expected)
        elif key not in self._pending:
            try:
                self._signatures.offer(key, message)
            except InputError as error:
                self._reports.rejected(key, text_of(error))

    def _admit(self, verdicts: Verdicts) -> bool:
        for key, (message, right) in verdicts.items():
            try:
                if right is None:
                    raise InputError(
                        Text(
                            "It was altered, or signed with a key that is not in [remote] trusted_keys.",
                            "命令被改动过，或签名所用的密钥不在 [remote] trusted_keys 中。",
                        )
                    )
                command = read_command(message)
                if command.station != self._id:
                    raise InputError(
                        Text(
                            f"It is addressed to station '{command.station}', and this is '{self._id}'.",
                            f"该命令发往站点“{command.station}”，而本站是“{self._id}”。",
                        )
                    )
                if right == "read" and (command.payload or not isinstance(command.action, Pull)):
                    raise InputError(
                        Text(
                            "Its key is in [remote] read_keys, and may only pull. Use a key in trusted_keys.",
                            "该命令的密钥在 [remote] read_keys 中，只能拉取数据。请改用 trusted_keys 中的密钥。",
                        )
                    )
                self._ledger_of(command).check_remembered(command)
            except InputError as error:
                self._reports.rejected(key, text_of(error))
            else:
                self._ledger_of(command).witness(command, self._verified_now_ms())
                self._pending[key] = _Pending(key, message, command, right == "write")
        return all(key in self._pending for key in verdicts)

    def _ledger_of(self, command: Command) -> Ledger:
        return self._pull_ledger if isinstance(command.action, Pull) else self._ledger

    def _advance(self) -> None:
        """Start what can start, and store what has not ended."""
        self._signatures.turn()
        in_order = sorted(self._pending.values(), key=lambda each: each.command.issued_ms)
        self._signatures.admitted_bytes = sum(len(pending.message) for pending in in_order)
        # Retained commands arrive in any order, so check the whole burst's signatures before choosing the first.
        if not self._signatures.busy:
            for pending in in_order:
                if (lane := pending.command.action.lane) not in self._running:
                    self._running[lane] = pending.id
                    self._tasks.start(self._serve(pending))
        self._prompt = {key: at for key, at in self._prompt.items() if key in self._pending or key in self._signatures}
        inbox = [pending.message for pending in in_order[:_MOST_STORED]] + self._signatures.first_waiting(_MOST_STORED)
        inbox = [message for message in inbox if _PULL not in message]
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
            outcome = self._reports.outcome(pending.id, text_of(error), done=False, command=command)
        self._ledger_of(command).record(command, outcome)
        if isinstance(command.action, Pull):
            self._reports.record(outcome, logging.DEBUG)
            with suppress(StationError):
                yield from self._transfers.deliver(topics.OUTCOMES + outcome.id, msgspec.json.encode(outcome))
        else:
            self._uncleared.add(pending.id)
            self._reports.retain(self._ledger.latest(OUTCOMES_RETAINED, self._uncleared))
            self._reports.finished(outcome)
        self._transfers.withdrawn.discard(pending.id)
        del self._pending[pending.id], self._running[command.action.lane]
        self._advance()
        self._discard_payloads()
        if isinstance(command.action, Configure) and outcome.state == "done":
            self._reload()

    def _run(self, pending: _Pending) -> Task[Outcome]:
        command, payload = pending.command, self._payloads / pending.id / "payload"
        ledger = self._ledger_of(command)
        ledger.witness(command, self._verified_now_ms())
        ledger.check(command, self._verified_now_ms())
        if command.payload:
            yield from self._transfers.download(pending.id, command.payload, payload)
            ledger.check(command, self._verified_now_ms())
        arrived_s = None if pending.id in self._queue_list.ids else self._prompt.get(pending.id)
        age_ms = None if arrived_s is None else round((time.monotonic() - arrived_s) * SECOND_MS)
        result = yield from perform(self._station, pending.id, command, payload, age_ms, pending.may_write)
        yield COMMIT  # what it changed is committed before the ledger says so
        yield from self._transfers.upload(pending.id, result.reply)
        outcome = self._reports.outcome(pending.id, result.message, done=True, command=command)
        reply = Blob.of(result.reply) if result.reply else None
        return structs.replace(outcome, reply=reply, not_taken=result.not_taken, clock_behind_ms=result.clock_behind_ms)

    def _verified_now_ms(self) -> int | None:
        return now_ms() if self._station.clock.verified else None

    def _discard_payloads(self) -> None:
        keep = {command_id(message) for message in self._stored} | self._pending.keys()
        for folder in self._payloads.glob("*"):
            if folder.name not in keep:
                shutil.rmtree(folder, ignore_errors=True)
