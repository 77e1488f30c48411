"""One station's TCP connection to the platform: uploads that wait for their acknowledgement, and requests."""

import socket
import time
from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, os_cause
from station_agent.times import SECOND_MS, from_ms, now_ms
from station_deploy.office.feeds.common_settings import secret
from station_deploy.office.feeds.follow import Unreachable
from station_deploy.office.feeds.hj212.frames import (
    ASKS_REPLY,
    LONGEST_CP,
    LONGEST_SEGMENT,
    SPLIT,
    Frame,
    Reader,
    split,
)
from station_deploy.office.feeds.hj212.settings import WORD, Hj212, Site
from station_deploy.office.feeds.ledger import Ledger

_REPLY_ST = "91"
_DATA_ACKNOWLEDGED, _HEARTBEAT = "9014", "9015"
_MOST_REQUESTS = 32  # that wait. The platform repeats one that gets no answer


class Link:
    def __init__(self, settings: Hj212, site: Site, ledger: Ledger) -> None:
        self.requests: deque[Frame] = deque()
        self.password = ""
        self._settings, self._site, self._ledger = settings, site, ledger
        self._edition = 8 if settings.variant == "surface-water" else 4
        self._socket: socket.socket | None = None
        self._reader = Reader()
        self._sent_s = 0.0

    def keep_up(self) -> None:
        """Connect if need be, take in what the platform has sent, and send a heartbeat if one is due."""
        self._receive(0)
        heartbeat = self._settings.heartbeat
        if heartbeat and time.monotonic() - self._sent_s >= heartbeat.seconds:
            self.send(replace(self._frame(_HEARTBEAT), qn=self._next_qn()))

    def upload(self, command: str, data_time: str, groups: Iterable[str]) -> None:
        """Send one period, in parts if it is long. It returns once each part has been acknowledged."""
        self._connected()
        whole, groups = self._frame(command), list(groups)
        parts = split(data_time, groups, min(LONGEST_CP, LONGEST_SEGMENT - len(whole.segment())))
        if len(parts) > 1:
            parts = split(
                data_time, groups, LONGEST_SEGMENT - len(replace(whole, part=(9999, 9999), flag=11).segment())
            )
        for number, cp in enumerate(parts, 1):
            frame = replace(whole, qn=self._next_qn(), cp=cp)
            self._deliver(
                frame if len(parts) == 1 else replace(frame, flag=frame.flag | SPLIT, part=(len(parts), number))
            )

    def answer(self, request: Frame, command: str, cp: str = "") -> None:
        """It repeats the request's password, so that one with a wrong password is not told the right one."""
        st = _REPLY_ST if command.startswith("9") else str(self._settings.st)
        self.send(replace(request, st=st, cn=command, flag=self._edition, part=None, cp=cp))

    def send(self, frame: Frame) -> None:
        connection = self._connected()
        try:
            connection.settimeout(self._settings.timeout.seconds)
            connection.sendall(frame.encode())
        except OSError as error:
            raise self._lost(os_cause(error)) from None
        self._sent_s = time.monotonic()

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket, self._reader = None, Reader()
        self.requests.clear()

    def _frame(self, command: str) -> Frame:
        flag = self._edition | (ASKS_REPLY if self._settings.acknowledged else 0)
        return Frame(qn="0" * 17, st=str(self._settings.st), cn=command, pw=self.password, mn=self._site.mn, flag=flag)

    def _next_qn(self) -> str:
        """The time, moved on past every QN given before. It is on disk before it is used."""
        local_ms = self._ledger.next_number("qn", now_ms() + self._settings.offset_ms)
        return f"{from_ms(local_ms):%Y%m%d%H%M%S}{local_ms % SECOND_MS:03}"

    def _deliver(self, frame: Frame) -> None:
        if not frame.flag & ASKS_REPLY:
            self._receive(0)  # so that nothing is written to a connection that the platform has closed
            self.send(frame)
            return
        for _ in range(1 + self._settings.resends):  # under the same QN, so that a late reply still counts
            self.send(frame)
            deadline_s = time.monotonic() + self._settings.timeout.seconds
            while (left_s := deadline_s - time.monotonic()) > 0:
                if frame.qn in self._receive(left_s):
                    return
        self.close()
        raise StationError(
            Text(
                "The platform does not acknowledge its uploads. Check `mn`, the password, `st` and `variant`.",
                "平台没有应答上传的数据。请检查 `mn`、密码、`st` 和 `variant`。",
            )
        )

    def _receive(self, timeout_s: float) -> list[str]:
        """Put requests aside, and return the QNs that were acknowledged."""
        connection = self._connected()
        try:
            connection.settimeout(timeout_s)
            received = connection.recv(65_536)
        except BlockingIOError:
            return []
        except OSError as error:
            if isinstance(error, TimeoutError) and error.errno is None:  # this wait's, not the connection's
                return []
            raise self._lost(os_cause(error)) from None
        if not received:
            self.close()  # platforms do this to a station that they do not know, so it is this station's problem
            raise StationError(
                Text(
                    "The platform closed the connection. If this goes on, check `mn` and the password.",
                    "平台关闭了连接。如果反复出现，请检查 `mn` 和密码。",
                )
            )
        frames = self._reader.feed(received)
        for frame in frames:
            echoable = all(WORD.fullmatch(word) for word in (frame.qn, frame.pw, frame.mn))
            if echoable and not frame.cn.startswith("9") and len(self.requests) < _MOST_REQUESTS:
                self.requests.append(frame)
        return [frame.qn for frame in frames if frame.cn == _DATA_ACKNOWLEDGED]

    def _connected(self) -> socket.socket:
        if self._socket is None:
            self.password = secret(self._site.password_file, self._site.password_env) or ""
            if not WORD.fullmatch(self.password):
                raise InputError(
                    Text(
                        "The password must be one word of ASCII letters and digits.",
                        "密码只能由 ASCII 字母和数字组成。",
                    )
                )
            try:
                self._socket = socket.create_connection(self._settings.address, self._settings.timeout.seconds)
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            except OSError as error:
                raise self._lost(os_cause(error)) from None
        return self._socket

    def _lost(self, cause: Text) -> Unreachable:
        self.close()
        place = "{}:{}".format(*self._settings.address)
        return Unreachable(Text(f"No connection to {place}: {cause}.", f"无法连接 {place}：{cause.zh}。"))
