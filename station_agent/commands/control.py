"""Getting a request to the one writer: over the daemon's Unix socket, or by taking its lock while it is stopped."""

import os
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from station_agent.commands.ownership import give_to_agent
from station_agent.commands.request import Request
from station_agent.commands.table import AnyRequest
from station_agent.config.convert import at
from station_agent.config.schema import Config
from station_agent.errors import InputError, Interrupted, StationError
from station_agent.store.database import FolderInUse, cause_of, writers_lock
from station_agent.store.store import Store
from station_agent.tasks import run_to_end
from station_agent.writer.station import Station

T = TypeVar("T")

SOCKET_NAME = "agent.sock"

_LARGEST_REQUEST_BYTES = 1024 * 1024
_LONGEST_ADDRESS_BYTES = 100
_WAIT_FOR_WRITER_S = 30


class NotRunning(StationError):
    """No daemon is listening."""


class _Reply(Struct):
    result: Any = None
    error: str | None = None
    bad_input: bool = False
    interrupted: bool = False


def submit(config: Config, request: Request, result: type[T]) -> T:
    """Returns once what the request changed is on disk."""
    deadline_s = time.monotonic() + _WAIT_FOR_WRITER_S
    give_to_agent(config.station.data_dir)
    while True:
        try:
            return ask_daemon(config, request, result)
        except NotRunning:
            pass
        except Interrupted:
            if not request.resumes:
                raise
            deadline_s = time.monotonic() + _WAIT_FOR_WRITER_S
            continue
        try:
            with writers_lock(config.station.data_dir):
                return msgspec.convert(msgspec.to_builtins(_run_here(config, request)), result)
        except FolderInUse:  # the daemon is just starting, or another command has the lock
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.2)


def ask_daemon(config: Config, request: Request, result: type[T], timeout_s: float | None = None) -> T:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout_s)
        try:
            with _address(config.station.data_dir) as address:
                connection.connect(address)
        except (FileNotFoundError, ConnectionRefusedError):
            raise NotRunning("The agent is not running.") from None
        except PermissionError:
            raise StationError(f"{config.station.data_dir} belongs to the agent's user. Run this with sudo.") from None
        try:
            connection.sendall(msgspec.json.encode(request) + b"\n")
            reply = msgspec.json.decode(connection.makefile("rb").read(), type=_Reply)
        except (OSError, msgspec.DecodeError):
            raise Interrupted("The agent did not answer. Look at its log, then run this again.") from None
    if reply.error is not None:
        raise (InputError if reply.bad_input else Interrupted if reply.interrupted else StationError)(reply.error)
    return msgspec.convert(reply.result, result)


class Listener:
    """The daemon's end. `execute` is called on another thread."""

    def __init__(self, data_dir: Path, execute: Callable[[Request], Future[Any]]) -> None:
        self._path = data_dir / SOCKET_NAME
        self._execute = execute
        self._path.unlink(missing_ok=True)
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            with _address(data_dir) as address:
                self._socket.bind(address)
            self._path.chmod(0o660)
        except OSError:
            self._socket.close()
            raise
        self._socket.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._answer, args=(self._socket.accept()[0],), daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.settimeout(10)
            line = connection.makefile("rb").readline(_LARGEST_REQUEST_BYTES)
            try:
                reply = _Reply(self._execute(msgspec.json.decode(line, type=AnyRequest)).result())
            except msgspec.DecodeError:
                reply = _Reply(error="The running agent does not know this command. Restart it.")
            except Exception as error:
                reply = _Reply(
                    error=str(error),
                    bad_input=isinstance(error, InputError),
                    interrupted=isinstance(error, Interrupted),
                )
            connection.sendall(msgspec.json.encode(reply))


def _run_here(config: Config, request: Request) -> Any:
    try:
        with closing(Store(config.database)) as store:
            with at(f"{config.path}:"):
                station = Station(config, store)
            return run_to_end(request.as_task(station), station.commit)
    except sqlite3.Error as error:
        raise StationError(
            f"{config.database}: {cause_of(error)}. `station-agent doctor` looks for the cause."
        ) from error
    finally:
        give_to_agent(config.station.data_dir)


@contextmanager
def _address(data_dir: Path) -> Iterator[str]:
    """A socket's path may hold only about a hundred bytes, so a deep folder is named through an open handle."""
    if len(os.fsencode(data_dir / SOCKET_NAME)) <= _LONGEST_ADDRESS_BYTES:
        yield str(data_dir / SOCKET_NAME)
        return
    folder = os.open(data_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)
