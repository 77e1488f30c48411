"""A stream of bytes to a serial port or a network gateway, which opens itself again after any failure."""

import errno
import io
import os
import select
import socket
import termios
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from station_agent.languages import Text, os_cause
from station_agent.sources.interface import PolledSettings, SourceError

Connection = socket.socket | io.RawIOBase
T = TypeVar("T")

_READ_BYTES = 4096
_NOTED_A_REQUEST = 2000  # characters; the longest Modbus reply takes 800
_IN_USE = Text("another program or source holds it", "该串口被其他程序或数据源占用")
_NOT_A_PORT = Text(
    "it is not a serial port, or its adapter does not take this baud rate and parity",
    "它不是串口，或转换器不支持此波特率和校验方式",
)
_CAUSES = {
    errno.ENOENT: Text(
        "no such device; check that the adapter is plugged in, and name it by its /dev/serial/by-id/ path",
        "设备不存在，请确认转换器已插好，并使用 /dev/serial/by-id/ 下的路径",
    ),
    errno.EACCES: Text(
        "permission denied; add the station's user to the group that owns the port, usually dialout",
        "没有权限，请将运行本程序的用户加入该串口所属的用户组（通常为 dialout）",
    ),
    errno.EAGAIN: _IN_USE,
    errno.EBUSY: _IN_USE,
}


class LineLost(SourceError):
    """The port or connection cannot be used, whichever device is asked."""


def open_serial(path: str, baud: int, parity: str = "N", stop_bits: int = 1) -> Connection:
    import serial

    try:
        return serial.Serial(path, baud, parity=parity, stopbits=stop_bits, exclusive=True)
    except (OSError, ValueError, termios.error) as error:
        cause = _CAUSES.get(getattr(error, "errno", None) or 0, _NOT_A_PORT)
        raise LineLost(Text(f"Cannot open {path}: {cause}.", f"无法打开 {path}：{cause.zh}。")) from None


def open_socket(host: str, port: int, timeout_s: float) -> Connection:
    try:
        connection = socket.create_connection((host, port), timeout_s)
    except (OSError, UnicodeError) as error:
        cause = _why_not(error)
        raise LineLost(
            Text(
                f"Cannot connect to {host}:{port} ({cause}). Check the url, and the device's power and network.",
                f"无法连接 {host}:{port}（{cause.zh}）。请检查 url，以及设备的供电和网络。",
            )
        ) from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _why_not(error: Exception) -> Text:
    if isinstance(error, OSError) and error.strerror:
        return os_cause(error)
    return (
        Text("no answer in time", "连接超时")
        if isinstance(error, TimeoutError)
        else Text("that is not a host name", "主机名无效")
    )


class Line:
    def __init__(self, name: str, connect: Callable[[], Connection]) -> None:
        self.name = name
        self.lock = threading.Lock()  # held for a whole poll
        self.trace: list[str] | None = None  # set under the lock, for `probe`
        self._connect = connect
        self._connection: Connection | None = None
        self._room = _NOTED_A_REQUEST

    def note(self, text: str) -> None:
        """Add to the trace, which a device that never stops sending must not make endless."""
        if self.trace is not None and self._room >= 0:
            self.trace.append(text if len(text) <= self._room else f"{text[: self._room]} ... and more")
            self._room -= len(text)

    def backlog(self) -> bytes:
        """What arrived while nobody listened. A line lost meanwhile is closed, so that `send` opens it anew."""
        try:
            return self.receive(time.monotonic())
        except LineLost:
            return b""

    def open(self) -> Connection:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def send(self, data: bytes) -> None:
        self._room = _NOTED_A_REQUEST
        try:
            os.write(self.open().fileno(), data)
        except OSError as error:
            raise self._lost(os_cause(error)) from None

    def receive(self, deadline: float) -> bytes:
        """The next bytes, or none if the monotonic clock reaches `deadline` first."""
        if self._connection is None:
            return b""
        waiting = select.poll()
        waiting.register(self._connection, select.POLLIN)
        if not waiting.poll(max(0.0, deadline - time.monotonic()) * 1000):
            return b""
        try:
            data = os.read(self._connection.fileno(), _READ_BYTES)
        except OSError as error:
            raise self._lost(os_cause(error)) from None
        if not data:
            raise self._lost(Text("closed at the other end", "对方已关闭连接"))
        return data

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def _lost(self, cause: Text) -> LineLost:
        # While a dead handle stays open, Linux gives the returning adapter another name.
        self.close()
        return LineLost(
            Text(
                f"Lost {self.name} ({cause}). Check the cable; it is opened again at the next poll.",
                f"与 {self.name} 的连接中断（{cause.zh}）。请检查线缆，下次采集时将重新连接。",
            )
        )


class Shared(Generic[T]):
    """One object per bus, for as long as a poller uses it.

    The wiring is part of the key: a poll that outlasts a reload must not hand its old baud rate on to the new pollers.
    """

    def __init__(self, make: Callable[[Any], T], close: Callable[[T], None]) -> None:
        self._make, self._close = make, close
        self._lock = threading.Lock()
        self._buses: dict[tuple[str | None, str], tuple[T, set[object]]] = {}

    def join(self, settings: PolledSettings, user: object) -> T:
        key = (settings.bus, settings.wiring)
        with self._lock:
            if key not in self._buses:
                self._buses[key] = (self._make(settings), set())
            shared, users = self._buses[key]
            users.add(user)
            return shared

    def leave(self, user: object) -> None:
        with self._lock:
            for key, (shared, users) in list(self._buses.items()):
                users.discard(user)
                if not users:
                    del self._buses[key]
                    self._close(shared)
