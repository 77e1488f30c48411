"""Any other sensor: a program that prints a number or JSON."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from station_agent.languages import Text, zh, zh_span
from station_agent.records import RawValue
from station_agent.sources import payload
from station_agent.sources.interface import Need, PolledSettings, Poller, Program, SourceError
from station_agent.sources.payload import LARGEST_BYTES
from station_agent.times import HOUR_MS, Duration

SAMPLE = """\
[sources.battery]
type = "command"
run = ["/usr/local/bin/read-battery", "--json"]  # the program and its arguments; no shell is involved
every = "5m"
timeout = "30s"

[channels.battery]
source = "battery"
field = "volts"                 # leave out if the program prints a bare number
unit = "V"
"""

_SHOWN_BYTES = 500
_EXIT_CHECK_S = 0.05
_DEATH_WAIT_S = 1.0


class Settings(PolledSettings, frozen=True, kw_only=True):
    run: tuple[str, ...]
    timeout: Duration = Duration(30_000)
    folder: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.run or not self.run[0] or any("\0" in word for word in self.run):
            raise ValueError('run must list the program and its arguments, like ["./read-level", "--json"]')
        if not 0 < self.timeout.ms <= HOUR_MS:
            raise ValueError("timeout must be longer than zero and at most 1h")

    @property
    def needs(self) -> Need:
        return Program(self.run[0], self.folder or ".")


class Point(Struct, frozen=True, kw_only=True):
    field: str | None = None

    def __post_init__(self) -> None:
        payload.parse_path(self.field)


class CommandPoller:
    def __init__(self, settings: Settings, points: Mapping[str, Point]) -> None:
        self.problems: dict[str, Text] = {}
        self._settings = settings
        self._points = dict(points)
        self._paths = {name: payload.parse_path(point.field) for name, point in points.items()}

    def close(self) -> None:
        """Nothing outlives a poll."""

    def poll(self, trace: list[str] | None = None) -> dict[str, RawValue]:
        program = self._settings.run[0]
        self.problems = {}
        status, output, errors = self._run()
        if trace is not None:
            trace.append(f"ran      {list(self._settings.run)}: exit status {status}")
            trace.extend(
                f"{label} {_shown(text)}" for label, text in (("printed ", output), ("stderr  ", errors)) if text
            )
        if status:
            last_words = f": {_shown(errors.strip().splitlines()[-1])}" if errors.strip() else ""
            raise SourceError(
                Text(
                    f"{program} failed with status {status}{last_words}.",
                    f"{program} 运行失败，退出码为 {status}{last_words.replace(': ', '：', 1)}。",
                )
            )
        try:
            values = payload.pick(payload.decode(output), self._paths)
        except payload.BadPayload as error:
            raise SourceError(
                Text(
                    f"{program} must print a number or JSON, but printed {_shown(output)}: {error}",
                    f"{program} 应输出数字或 JSON，实际输出为 {_shown(output)}：{zh(error)}",
                )
            ) from None
        for name, point in self._points.items():
            if name not in values:
                wanted = (
                    Text(f"field '{point.field}'", f"字段“{point.field}”")
                    if point.field
                    else Text("bare number", "单独的数字")
                )
                self.problems[name] = Text(
                    f"{program} printed no {wanted}: {_shown(output)}.",
                    f"{program} 的输出中没有{wanted.zh}：{_shown(output)}。",
                )
        if self.problems and not values:
            raise SourceError(next(iter(self.problems.values())))
        return values

    def _run(self) -> tuple[int, bytes, bytes]:
        settings = self._settings
        try:
            # In a session of its own, so that its children can be ended with it. One that starts its own escapes.
            process = subprocess.Popen(
                settings.run,
                cwd=settings.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            raise SourceError(
                Text(
                    f"Cannot run {settings.run[0]} ({error.strerror}: {error.filename}). "
                    "run lists an executable file and then each argument by itself.",
                    f"无法运行 {settings.run[0]}（{zh(error)}）。run 应先写可执行文件，再逐个写出参数。",
                )
            ) from None
        assert process.stdout and process.stderr
        with process.stdout, process.stderr:
            try:
                output, errors = self._read(process, process.stdout.fileno(), process.stderr.fileno())
                return process.returncode, output, errors
            finally:
                _end_group(process)

    def _read(self, process: subprocess.Popen[bytes], stdout: int, stderr: int) -> tuple[bytes, bytes]:
        """Until the program exits, even if a child that it left behind keeps the pipes open."""
        program, timeout = self._settings.run[0], self._settings.timeout
        deadline = time.monotonic() + timeout.seconds
        printed = {stdout: b"", stderr: b""}
        with selectors.DefaultSelector() as pipes:
            for pipe in printed:
                pipes.register(pipe, selectors.EVENT_READ)
            while time.monotonic() < deadline:
                if not pipes.get_map():
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(deadline - time.monotonic())
                exited = process.poll() is not None
                ready = pipes.select(0 if exited else _EXIT_CHECK_S)
                if exited and not ready:
                    return printed[stdout], printed[stderr]
                for key, _ in ready:
                    if data := os.read(key.fd, LARGEST_BYTES):
                        printed[key.fd] += data
                    else:
                        pipes.unregister(key.fd)
                printed[stderr] = printed[stderr][-_SHOWN_BYTES:]
                if len(printed[stdout]) > LARGEST_BYTES:
                    raise SourceError(
                        Text(
                            f"{program} printed over {LARGEST_BYTES // 1024} KiB. Print one reading.",
                            f"{program} 的输出超过 {LARGEST_BYTES // 1024} KiB。每次只应输出一条读数。",
                        )
                    )
        raise SourceError(
            Text(
                f"{program} did not finish within {timeout} and was ended. Raise timeout if it needs longer.",
                f"{program} 未在 {zh_span(timeout)}内结束，已被终止。如需更长时间，请增大 timeout。",
            )
        )


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # A program stuck in a driver may not die at once; subprocess reaps it later.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_DEATH_WAIT_S)


def _shown(text: bytes) -> str:
    return repr(text[:_SHOWN_BYTES].decode(errors="replace").strip())


def open_poller(settings: Settings, points: Mapping[str, Point]) -> Poller:
    return CommandPoller(settings, points)
