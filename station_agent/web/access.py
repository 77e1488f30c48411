"""Who may read the page."""

import hashlib
import hmac
import logging
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable

from bottle import BaseRequest, parse_auth

from station_agent.config.web import is_loopback
from station_agent.web.refusals import Refusal

log = logging.getLogger(__name__)

_WINDOW_S = 60
_WRONG_AN_ADDRESS = 5
_WRONG_IN_ALL = 60  # so that many addresses guess no faster than a few
_ADDRESSES_REMEMBERED = 64


def require_local_name(request: BaseRequest) -> None:
    """Refuse a request whose Host is not this machine's loopback.

    Any web site can point a name of its own at 127.0.0.1 and have a visitor's browser read what is there. The browser
    then sends that name as Host. A password stops this too, because browsers keep it for one site alone.
    """
    host = re.sub(r":\d*$", "", request.environ.get("HTTP_HOST", "localhost")).strip("[]").lower()
    if not is_loopback(host):
        raise Refusal("foreign_host")


class PasswordGate:
    """HTTP Basic with any user name. A guesser is turned away at once, not made to wait, so it ties up no thread."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._digest = _digest(password)
        self._clock = clock
        self._lock = threading.Lock()
        self._wrong: deque[tuple[float, str, bytes]] = deque()  # when, from where and what, within the window
        self._known: deque[str] = deque(maxlen=_ADDRESSES_REMEMBERED)  # others' guessing does not lock these out

    def __call__(self, request: BaseRequest) -> None:
        login = parse_auth(request.environ.get("HTTP_AUTHORIZATION", ""))
        # Not request.remote_addr, which believes X-Forwarded-For.
        if not (login and self.admits(request.environ["REMOTE_ADDR"], login[1])):
            challenge = {"WWW-Authenticate": 'Basic realm="Station page", charset="UTF-8"'}
            raise Refusal("password", challenge)

    def admits(self, address: str, password: str) -> bool:
        digest = _digest(password)
        with self._lock:
            now_s = self._clock()
            while self._wrong and self._wrong[0][0] <= now_s - _WINDOW_S:
                self._wrong.popleft()
            own = {tried: time_s for time_s, source, tried in self._wrong if source == address}
            # The right password is turned away too, or the answer would still tell a guesser which one it is.
            if len(own) >= _WRONG_AN_ADDRESS:
                raise _too_many(min(own.values()) - now_s)
            if len(self._wrong) >= _WRONG_IN_ALL and address not in self._known:
                raise _too_many(self._wrong[0][0] - now_s)
            if hmac.compare_digest(digest, self._digest):
                if address not in self._known:
                    self._known.append(address)
                return True
            if not self._wrong:
                log.warning("A wrong password for the station page came from %s", address)
            if digest not in own:  # a browser that repeats the old password is not guessing
                self._wrong.append((now_s, address, digest))
            return False


def _digest(password: str) -> bytes:
    """Hash a password. Hashes are equal in length, so comparing them does not give its length away."""
    return hashlib.sha256(password.encode()).digest()


def _too_many(oldest_s: float) -> Refusal:
    wait_s = math.ceil(oldest_s + _WINDOW_S)
    return Refusal("guessing", {"Retry-After": str(wait_s)}, wait_s=wait_s)
