"""Who may edit on the page, and that a request to do so comes from the page itself.

A login is a cookie that scripts cannot read and that the browser sends to no other site. A request that changes
something must also be JSON, must not be marked by the browser as another site's, and must have the login's token.
"""

import hashlib
import hmac
import logging
import secrets
import threading
import time
import unicodedata
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
from bottle import request, response
from msgspec import Struct

from station_agent.languages import Text
from station_agent.web.access import PasswordGate
from station_agent.web.refusals import Refused

log = logging.getLogger(__name__)

T = TypeVar("T")

TOKEN_HEADER = "X-Review-Token"
LASTS_S = 12 * 3600
_MOST_SESSIONS = 20  # of one editor; the oldest gives way

# These are 403, since a 401 would make the browser forget the password that reads the page.
_WRONG = Text("The name or the password is wrong.", "用户名或密码错误。")
_LOG_IN = Text(
    "Log in first. A login ends after 12 hours, and when the service restarts.",
    "请先登录。登录在 12 小时后或服务重启时失效。",
)
_OTHER_SITE = Text("This request did not come from the office's own page.", "该请求并非来自中心自己的页面。")


class Session(Struct, frozen=True):
    name: str
    token: str
    ends_s: float


class Logins:
    def __init__(self, passwords: Mapping[str, str], place: str, clock: Callable[[], float] = time.monotonic) -> None:
        """`passwords` are by editor. `place` tells this office from others on one host, which share their cookies."""
        self._gates = {_folded(name): (name, PasswordGate(password, clock)) for name, password in passwords.items()}
        self._nobody = "", PasswordGate(secrets.token_hex(32), clock)  # guessing names is limited too
        self._cookie = f"office-{_digest(place)[:8]}"
        self._clock = clock
        self._lock = threading.Lock()
        self._sessions: dict[str, Session] = {}  # by the digest of the cookie

    def current(self) -> Session | None:
        session = self._sessions.get(_digest(request.get_cookie(self._cookie, "")))
        return session if session and self._clock() < session.ends_s else None

    def editor(self) -> str:
        """The name of whoever sent this request. It is refused unless they are logged in and it has their token."""
        if not (session := self.current()):
            raise Refused(403, _LOG_IN)
        if not hmac.compare_digest(_digest(request.headers.raw(TOKEN_HEADER, "")), _digest(session.token)):
            raise Refused(403, _OTHER_SITE)
        return session.name

    def log_in(self, name: str, password: str) -> None:
        editor, gate = self._gates.get(_folded(name), self._nobody)
        address = request.environ["REMOTE_ADDR"]
        if not gate.admits(address, password):
            raise Refused(403, _WRONG)
        cookie = secrets.token_urlsafe(32)
        with self._lock:
            own = [key for key, session in self._sessions.items() if session.name == editor]
            for key in own[: 1 - _MOST_SESSIONS]:
                del self._sessions[key]
            self._sessions[_digest(cookie)] = Session(editor, secrets.token_urlsafe(32), self._clock() + LASTS_S)
        log.info("%s has logged in to edit, from %s", editor, address)
        # With no path, it belongs to the folder of the login's address, also under a reverse proxy's path.
        secure = request.headers.raw("Origin", "").startswith("https:")
        response.set_cookie(self._cookie, cookie, max_age=LASTS_S, httponly=True, samesite="strict", secure=secure)

    def log_out(self) -> None:
        with self._lock:
            self._sessions.pop(_digest(request.get_cookie(self._cookie, "")), None)
        response.delete_cookie(self._cookie)


def posted(kind: type[T]) -> T:
    """The body of a request from the page itself. Another site can send JSON only if CORS allows it."""
    site, origin = request.headers.raw("Sec-Fetch-Site"), request.headers.raw("Origin")
    # Browsers send the first only to localhost and over HTTPS.
    from_own_host = origin is None or origin.partition("://")[2] == request.headers.raw("Host")
    is_own = site == "same-origin" if site else from_own_host
    if not is_own or request.content_type.partition(";")[0].strip() != "application/json":
        raise Refused(403, _OTHER_SITE)
    try:
        return msgspec.json.decode(request.body.read(), type=kind)
    except (ValueError, RecursionError) as error:
        raise Refused(400, Text(f"The request cannot be read: {error}.", f"无法读取请求：{error}。")) from None


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
