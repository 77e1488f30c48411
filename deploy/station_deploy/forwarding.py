"""Forwarding notices through Apprise. An address holds a secret, so it is never printed, logged or stored."""

import hashlib
import logging
import time
from concurrent.futures import Future
from functools import partial

import apprise

from station_agent.errors import InputError
from station_agent.tasks import in_background
from station_agent.terminal.app import note
from station_deploy.journal import Journal, Letter

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 120.0


class Target:
    """One service. Each has its own queue and thread, so that one which is down holds up no other."""

    def __init__(self, url: str, place: str) -> None:
        logging.getLogger("apprise").disabled = True  # its warnings quote the address
        # Declared as plain text, a station's words are escaped for services that take HTML or Markdown.
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(body_format=apprise.NotifyFormat.TEXT))
        if not self._service.add(url) or len(self._service) != 1:
            raise InputError(f"{place} is not an address that Apprise knows. Write one like mailtos://user:pass@host.")
        self.key = hashlib.sha256(url.encode()).hexdigest()[:16]
        self._name = f"The address in {place}"
        self._sending: tuple[int, Future[bool]] | None = None
        self._wait_s = _FIRST_WAIT_S
        self._due_s = 0.0

    def collect(self, journal: Journal) -> None:
        if not (self._sending and self._sending[1].done()):
            return
        (number, attempt), self._sending = self._sending, None
        delivered, was_down = not attempt.exception() and attempt.result(), self._wait_s > _FIRST_WAIT_S
        journal.tried(number, delivered=delivered)
        if delivered == was_down:
            note(
                f"{self._name}, takes notices again." if delivered else f"{self._name}, fails. Notices are kept for it."
            )
        self._due_s = 0.0 if delivered else time.monotonic() + self._wait_s
        self._wait_s = _FIRST_WAIT_S if delivered else min(1.5 * self._wait_s, _LONGEST_WAIT_S)

    def send(self, journal: Journal) -> None:
        """Start on the next letter, unless one is under way or the service is being given time to recover."""
        if not self._sending and time.monotonic() >= self._due_s and (found := journal.next_letter(self.key)):
            self._sending = found[0], in_background(partial(self._deliver, found[1]))

    def _deliver(self, letter: Letter) -> bool:
        return bool(self._service.notify(letter.body, letter.title, apprise.NotifyType(letter.kind)))


def read_targets(text: str, origin: str) -> list[Target]:
    """An address a line. Empty lines and those that start with # are skipped."""
    lines = {line.strip(): number for number, line in enumerate(text.splitlines(), start=1)}
    targets = [Target(url, f"{origin}, line {number}") for url, number in lines.items() if url[:1] not in ("", "#")]
    if not targets:
        raise InputError(f"{origin} holds no address. Write one a line, like mailtos://user:pass@host.")
    return targets
