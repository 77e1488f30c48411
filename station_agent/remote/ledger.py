"""Which commands have been run, and which come too late.

It is a file beside the database, so that restoring or replacing the database lets no command run twice. Nothing that
stops a replay depends on the station's clock.
"""

import logging
from pathlib import Path

import msgspec
from msgspec import Struct

from station_agent.durable import write_durably
from station_agent.errors import InputError
from station_agent.languages import Text
from station_agent.remote.protocol import Command, Outcome, Pull
from station_agent.times import DAY_MS, HOUR_MS, iso, now_ms

log = logging.getLogger(__name__)

OUTCOMES_KEPT = 200
_LEAD_MS = HOUR_MS  # how far the office's clock may be ahead
# A restart forgets the pulls. None is ever left queued, so only a day's worth can then be replayed, not a month's.
_PULL_LASTS_MS = DAY_MS
_CHECK_CLOCK = Text(
    "Check the office computer's clock, and give the command again.", "请检查中心计算机的时钟，然后重新下发。"
)


class _Book(Struct):
    outcomes: list[Outcome] = []  # oldest first
    forgotten_ms: int = -1  # a command issued at or before this may have run, though its outcome is gone
    known_ms: int = 0  # the true time is known to be no earlier than this
    changed_ms: dict[str, int] = {}  # by subject: when the command that last changed it was issued


class Ledger:
    def __init__(self, path: Path | None, published: list[Outcome]) -> None:
        """If the file is lost or damaged, the ledger starts from `published`, the outcomes that the database holds.

        Without a path it is in memory.
        """
        self._path = path
        try:
            self._book = msgspec.json.decode(path.read_bytes(), type=_Book) if path else _Book()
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
            raise InputError(
                Text(
                    f"It is older than the commands remembered here, so it may be a replay. {_CHECK_CLOCK}",
                    f"该命令早于本站记录的所有命令，可能是重放。{_CHECK_CLOCK.zh}",
                )
            )

    def witness(self, command: Command, verified_now_ms: int | None) -> None:
        """Update the known time: from the clock if that is verified, else from the command's signed time of issue."""
        self._book.known_ms = verified_now_ms or max(self._book.known_ms, command.issued_ms)

    def check(self, command: Command, verified_now_ms: int | None) -> None:
        """Raise InputError if a command that has no outcome yet must not run."""
        book, known_ms = self._book, verified_now_ms or self._book.known_ms
        if command.expires_ms < known_ms:
            raise InputError(f"It expired at {iso(command.expires_ms)}, and it is {iso(known_ms)} or later.")
        # An unverified clock is safe to use here. If it is ahead, the command is refused and can be given again. If it
        # is behind, it lets through only what the check above did.
        if not verified_now_ms and command.expires_ms < (clock_ms := now_ms()):
            raise InputError(
                f"It expired at {iso(command.expires_ms)}, and the station's unverified clock says {iso(clock_ms)}. "
                "If that clock is ahead, give a longer --expires."
            )
        if verified_now_ms and isinstance(command.action, Pull) and command.issued_ms < known_ms - _PULL_LASTS_MS:
            raise InputError(f"It is dated {iso(command.issued_ms)}, and a pull lasts only a day. {_CHECK_CLOCK}")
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
        if self._path is None:
            # An office whose clock was ahead for a day must not shut itself out once that is mended.
            book.forgotten_ms = min(book.forgotten_ms, book.known_ms)
            return
        try:
            self._path.parent.mkdir(exist_ok=True)
            write_durably(self._path, msgspec.json.encode(book))
        except OSError as error:
            log.error("%s cannot be written (%s). The outcome is kept in memory.", self._path, error.strerror)
