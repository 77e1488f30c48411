"""Commands wait here until their signatures are checked, a batch at a time, so that junk costs a bounded amount."""

import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Literal

from station_agent.child import Child
from station_agent.config.keys import read_public_key
from station_agent.config.schema import Remote
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, text_of, zh
from station_agent.remote.protocol import split
from station_agent.remote.signatures import verify
from station_agent.tasks import Task, Tasks

MOST_WAITING_BYTES = 2 * 2**20  # thousands of commands, checked or not
_REST_FACTOR = 4  # after junk, rest this many times as long as checking it took ...
_LEAST_REST_S = 1.0  # ... and at least this long
_LIMIT_S = 120

Right = Literal["read", "write"]
Verdicts = dict[str, tuple[bytes, Right | None]]  # by command id: the message, and what the key that signed it may do


class SignatureQueue:
    def __init__(
        self, settings: Remote, tasks: Tasks, deliver: Callable[[Verdicts], bool], then: Callable[[], None]
    ) -> None:
        """`deliver` takes a batch's verdicts and returns whether all were genuine. `then` is called after it."""
        self.key_problems: list[Text] = []
        self.problem: Text | None = None
        self.overflowed = False
        self.busy = False
        self.admitted_bytes = 0  # of the commands that have passed, and wait in the dispatcher
        self._keys: dict[bytes, Right] = {}
        listed: dict[Right, tuple[Path, ...]] = {"read": settings.read_keys, "write": settings.trusted_keys}
        for right, paths in listed.items():
            for path in paths:
                try:
                    self._keys[read_public_key(path)] = right
                except InputError as error:
                    self.key_problems.append(text_of(error))
        self._tasks = tasks
        self._deliver = deliver
        self._then = then
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0
        self._rest_until_s = 0.0

    def __contains__(self, command_id: str) -> bool:
        return command_id in self._waiting

    def first_waiting(self, count: int) -> list[bytes]:
        return list(islice(self._waiting.values(), count))

    def offer(self, command_id: str, message: bytes) -> None:
        """Queue a command for its check. Raises InputError if it is too large or unsigned, or no key is trusted."""
        if not self._keys:
            raise InputError(
                Text(
                    "This station trusts no key. Name deploy.pub in its [remote] trusted_keys.",
                    "本站未信任任何密钥。请在 [remote] trusted_keys 中加入 deploy.pub。",
                )
            )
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
        try:
            signers = yield from Child(_LIMIT_S).task(verify, [*batch.values()], [*self._keys])
        except (StationError, OSError) as error:
            self.problem = Text(
                f"Signatures cannot be checked ({error}), so commands from the office are waiting.",
                f"无法校验签名（{zh(error)}），中心下发的命令正在等待。",
            )
            self._rest_until_s = time.monotonic() + _LIMIT_S
            return
        finally:
            self.busy = False
        self.problem = None
        rights = [self._keys.get(signer or b"") for signer in signers]
        verdicts = {key: (batch[key], right) for key, right in zip(batch, rights, strict=True) if key in self._waiting}
        for key in verdicts:
            self.withdraw(key)
        if not self._deliver(verdicts) or len(verdicts) < len(batch):
            took_s = time.monotonic() - started_s
            self._rest_until_s = time.monotonic() + max(_LEAST_REST_S, _REST_FACTOR * took_s)
        self._then()
