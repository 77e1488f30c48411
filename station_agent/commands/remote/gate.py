"""Between the broker and the desk: nothing passes without a signature, and junk costs a bounded amount."""

import time
from collections.abc import Callable
from functools import partial
from itertools import islice

from station_agent.child import run_child
from station_agent.commands.remote.protocol import split
from station_agent.config.keys import read_public_key
from station_agent.config.schema import Remote
from station_agent.errors import InputError, StationError
from station_agent.tasks import Task, Tasks, awaiting

MOST_WAITING_BYTES = 2 * 2**20  # thousands of commands, checked or not
_REST_FACTOR = 4  # after junk, rest this many times as long as checking it took ...
_LEAST_REST_S = 1.0  # ... and at least this long
_LIMIT_S = 120

Verdicts = dict[str, tuple[bytes, bool]]  # by command id: the message, and whether its signature holds


class Gate:
    def __init__(
        self, settings: Remote, tasks: Tasks, deliver: Callable[[Verdicts], bool], then: Callable[[], None]
    ) -> None:
        """`deliver` answers whether all were genuine, and `then` is called after it."""
        self.key_problems: list[str] = []
        self.problem: str | None = None
        self.overflowed = False
        self.busy = False
        self.admitted_bytes = 0  # of the commands that have passed, and wait at the desk
        self._keys: list[bytes] = []
        for path in settings.trusted_keys:
            try:
                self._keys.append(read_public_key(path))
            except InputError as error:
                self.key_problems.append(str(error))
        self._tasks = tasks
        self._deliver = deliver
        self._then = then
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._rest_until_s = 0.0

    def first_waiting(self, count: int) -> list[bytes]:
        return list(islice(self._waiting.values(), count))

    def offer(self, command_id: str, message: bytes) -> None:
        """Raises InputError for what can be refused at a glance."""
        if not self._keys:
            raise InputError("This station trusts no key. Name deploy.pub in its [remote] trusted_keys.")
        split(message)
        if command_id in self._waiting:
            return
        if self.admitted_bytes + self._waiting_bytes + len(message) > MOST_WAITING_BYTES:
            self.overflowed = True
            return
        self._waiting[command_id] = message
        self._waiting_bytes += len(message)

    def withdraw(self, command_id: str) -> None:
        self._waiting_bytes -= len(self._waiting.pop(command_id, b""))

    def turn(self) -> None:
        if self._waiting and not self.busy and time.monotonic() >= self._rest_until_s:
            self.busy = True
            self._tasks.start(self._check(dict(self._waiting)))

    def _check(self, batch: dict[str, bytes]) -> Task[None]:
        started_s = time.monotonic()
        target = "station_agent.commands.remote.signatures:verify"
        verify = partial(run_child, target, list[bool], limit_s=_LIMIT_S, messages=[*batch.values()], keys=self._keys)
        try:
            held = yield from awaiting(verify)
        except (StationError, OSError) as error:
            self.problem = f"Signatures cannot be checked ({error}), so commands from the office are waiting."
            self._rest_until_s = time.monotonic() + _LIMIT_S
            return
        finally:
            self.busy = False
        self.problem = None
        verdicts = {key: (batch[key], holds) for key, holds in zip(batch, held, strict=True) if key in self._waiting}
        for key in verdicts:
            self.withdraw(key)
        if not self._deliver(verdicts) or len(verdicts) < len(batch):
            took_s = time.monotonic() - started_s
            self._rest_until_s = time.monotonic() + max(_LEAST_REST_S, _REST_FACTOR * took_s)
        self._then()
