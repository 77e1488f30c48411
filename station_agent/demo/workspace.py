"""The demo's folder, ports and processes, none of which outlive it."""

import asyncio
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from station_agent.demo import sweeper
from station_agent.errors import StationError

_MODULES = {
    "station-agent": "station_agent",
    "station-train": "station_training",
    "station-deploy": "station_deploy",
    "broker": "station_agent.demo.broker",
}
_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_STOP_WITHIN_S = 8
_QUOTED_LINES = 10


class Port:
    """A free loopback port, held until its server is about to start."""

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.number: int = self._socket.getsockname()[1]

    def release(self) -> int:
        self._socket.close()
        return self.number

    async def listening(self) -> None:
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.number)) == 0:
                    return
            await asyncio.sleep(0.1)


class Workspace:
    def __init__(self, folder: Path, group: int) -> None:
        self.folder = folder
        self._group = group
        self._processes: list[Process] = []
        self._servers: dict[str, Process] = {}  # by the name of the log

    async def run(self, command: str, log: str) -> str:
        """Run one of the project's commands to its end, and return what it printed."""
        process = await self._start(command, log, subprocess.PIPE)
        output, _ = await process.communicate()
        if process.returncode:
            raise self._failure(f"`{command}` failed", log)
        return output.decode()

    async def serve(self, command: str, log: str) -> None:
        """Run a command that should not end."""
        process = self._servers[log] = await self._start(command, log, subprocess.DEVNULL)
        status = await process.wait()
        if log in self._servers:
            raise self._failure(f"`{command}` stopped with status {status}", log)

    def cut_off(self, log: str) -> None:
        """End the server that has this log, as a power cut would."""
        self._servers.pop(log).kill()

    async def stop(self) -> None:
        """The last first, so that the station can say goodbye to its broker."""
        for process in reversed(self._processes):
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.communicate(), _STOP_WITHIN_S)

    async def _start(self, command: str, log: str, stdout: int) -> Process:
        program, *arguments = shlex.split(command)
        with self._log(log).open("ab") as stderr:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", _MODULES[program], *arguments),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=os.environ | _ENVIRONMENT,
                process_group=self._group,
            )
        self._processes.append(process)
        return process

    def _log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def _failure(self, what: str, log: str) -> StationError:
        lines = self._log(log).read_text(encoding="utf-8", errors="replace").splitlines()
        return StationError("\n".join([f"the demo's {what}.", *lines[-_QUOTED_LINES:]]))


@asynccontextmanager
async def open_workspace(keep: Path | None) -> AsyncIterator[Workspace]:
    folder = keep or Path(tempfile.mkdtemp(prefix="station-demo-"))
    (folder / "logs").mkdir(parents=True)
    command = [sys.executable, "-I", sweeper.__file__, *([] if keep else [str(folder)])]
    pipe = subprocess.PIPE
    leader = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0)
    workspace = Workspace(folder, leader.pid)
    try:
        yield workspace
    finally:
        try:
            await workspace.stop()
        finally:
            await asyncio.to_thread(leader.communicate)
