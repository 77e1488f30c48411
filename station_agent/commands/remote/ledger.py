"""Which commands have been run, and which come too late.

It is a file beside the database, so that restoring or replacing the database lets no command run twice. Nothing that
stops a replay depends on the station's clock.
"""

import logging
from pathlib import Path

import msgspec
from msgspec import Struct

from station_agent.commands.remote.protocol import Command, Outcome
from station_agent.durable import write_durably
from station_agent.errors import InputError
from station_agent.times import HOUR_MS, iso, now_ms

log = logging.getLogger(__name__)

OUTCOMES_KEPT = 200
_LEAD_MS = HOUR_MS  # how far the office's clock may be ahead
_CHECK_CLOCK = "Check the office computer's clock, and give the command again."


class _Book(Struct):
    outcomes: list[Outcome] = []  # oldest first
    forgotten_ms: int = -1  # a command issued at or before this may have run, though its outcome is gone
    known_ms: int = 0  # it is at least this late
    changed_ms: dict[str, int] = {}  # by subject: when the command that last changed it was issued


class Ledger:
    def __init__(self, path: Path, published: list[Outcome]) -> None:
        """`published`, the outcomes that the database holds, stands in for a file that is lost or damaged."""
        self._path = path
        try:
            self._book = msgspec.json.decode(path.read_bytes(), type=_Book)
        except (OSError, ValueError):
            newest_ms = max((outcome.issued_ms or 0 for outcome in published), default=-1)
            self._book = _Book(list(published), forgotten_ms=newest_ms)

    def latest(self, count: int, also: set[str]) -> list[Outcome]:
        outcomes = self._book.outcomes
        return [outcome for outcome in outcomes[:-count] if outcome.id in also] + outcomes[-count:]

    def outcome(self, command_id: str) -> Outcome | None:
        return next((outcome for outcome in self._book.outcomes if outcome.id == command_id), None)

    def check_remembered(self, command: Command) -> None:
        if command.issued_ms <= self._book.forgotten_ms:
            raise InputError(f"It is older than the commands remembered here, so it may be a replay. {_CHECK_CLOCK}")

    def witness(self, command: Command, verified_now_ms: int | None) -> None:
        """A signed command shows that its time of issue has come. A verified clock knows better."""
        self._book.known_ms = verified_now_ms or max(self._book.known_ms, command.issued_ms)

    def check(self, command: Command, verified_now_ms: int | None) -> None:
        """Raise InputError if a command that has no outcome yet must not run."""
        book, known_ms = self._book, verified_now_ms or self._book.known_ms
        if command.expires_ms < known_ms:
            raise InputError(f"It expired at {iso(command.expires_ms)}, and it is {iso(known_ms)} or later.")
        # A clock that is ahead only refuses a command that can be given again, and one that is behind is no worse
        # than none.
        if not verified_now_ms and command.expires_ms < (clock_ms := now_ms()):
            raise InputError(
                f"It expired at {iso(command.expires_ms)}, and the station's unverified clock says {iso(clock_ms)}. "
                "If that clock is ahead, give a longer --expires."
            )
        if command.issued_ms > known_ms + _LEAD_MS:
            raise InputError(f"It is dated {iso(command.issued_ms)}, but it is only {iso(known_ms)}. {_CHECK_CLOCK}")
        changed_ms = book.changed_ms.get(command.action.subject or "", 0)
        if command.issued_ms < changed_ms <= known_ms + _LEAD_MS:
            raise InputError(f"A later command, of {iso(changed_ms)}, has already changed {command.action.subject}.")

    def record(self, command: Command, outcome: Outcome) -> None:
        book = self._book
        book.outcomes.append(outcome)
        if outcome.state == "done" and command.action.subject:
            book.changed_ms[command.action.subject] = command.issued_ms
        if len(book.outcomes) > OUTCOMES_KEPT:
            # The one issued first goes, so that a single command from a clock set years ahead cannot shut out the rest.
            oldest = min(book.outcomes, key=lambda each: each.issued_ms or 0)
            book.outcomes.remove(oldest)
            book.forgotten_ms = max(book.forgotten_ms, oldest.issued_ms or 0)
        try:
            self._path.parent.mkdir(exist_ok=True)
            write_durably(self._path, msgspec.json.encode(book))
        except OSError as error:
            log.error("%s cannot be written (%s). The outcome is kept in memory.", self._path, error.strerror)
