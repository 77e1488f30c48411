"""The routes under /review/, by which the page logs in, edits, acknowledges and approves. docs/review.md lists them.

They share one folder, because the login's cookie is sent only there.
"""

from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

from bottle import Bottle
from msgspec import Meta, Struct

from station_agent.config.convert import at
from station_agent.config.web import Web
from station_agent.errors import InputError, StationError
from station_agent.languages import Text, text_of
from station_agent.remote.protocol import LONGEST_AUTHOR, Ack, AnyEdit, OnRecord
from station_agent.store import edit_log
from station_agent.times import DAY_MS, now_ms
from station_agent.web.app import add_route, as_json
from station_agent.web.refusals import Refused
from station_deploy import edit_actions
from station_deploy.office.edits import Request, edits_of
from station_deploy.office.page import review_months
from station_deploy.office.page.login import Logins, posted
from station_deploy.office.page.site import Both, Site, both
from station_deploy.office.settings import FILE_NAME

T = TypeVar("T")

_SHOWN_FOR_MS = DAY_MS  # a request that has ended as it should

_NO_LOGIN = Text(
    f"Editing is off: the service has no login. Add [editors.NAME] with a `password_file` to {FILE_NAME}.",
    f"编辑已关闭：服务没有设置登录账户。请在 {FILE_NAME} 中添加 [editors.用户名] 及 `password_file`。",
)
_READ_KEY = Text(
    "Editing is off: the service's key may only read this station. Give it a key in the station's `trusted_keys`.",
    "编辑已关闭：服务的密钥对该站只有读取权限。请改用该站 `trusted_keys` 中的密钥。",
)
_TOO_OLD = Text(
    "This station's version cannot take corrections or rejections from the office. Upgrade it.",
    "该站的程序版本不支持从中心修正或剔除数据。请升级该站程序。",
)
_NO_REASON = Text("Give the reason, for the record.", "请填写原因，以备查证。")


class _Login(Struct):
    name: str
    password: str


class _OfStation(Struct, kw_only=True, tag_field="do", forbid_unknown_fields=True):
    station: str


class _Reject(_OfStation, tag="reject"):
    channel: str
    start_ms: OnRecord
    stop_ms: OnRecord
    note: str


class _Correct(_OfStation, tag="correct"):
    channel: str
    start_ms: OnRecord
    stop_ms: OnRecord | None
    note: str
    offset: float = 0.0
    drift: float = 0.0


class _Undo(_OfStation, tag="undo"):
    kind: Literal["correction", "rejection"]
    id: Annotated[int, Meta(gt=0)]
    channel: str
    made_ms: int
    note: str


class _Ack(_OfStation, tag="ack"):
    rule: str
    episode: str


class _OneRequest(Struct):
    id: str


class _Shown(Struct):
    """A request as the page lists it."""

    id: str
    station: str
    action: AnyEdit | Ack
    by: str
    given_ms: int
    changed_ms: int
    # waiting: the station is offline. sending: it is online. unsent, withdrawing: the broker cannot be reached.
    # pulling: done, and not yet in the copy.
    state: Literal["waiting", "sending", "unsent", "withdrawing", "withdrawn", "pulling", "done", "refused"]
    answer: Both
    too_late: bool
    is_open: bool


class _State(Struct, kw_only=True):
    name: str | None  # of whoever is logged in
    token: str | None
    can_log_in: bool
    off: Both | None  # why nothing can be sent
    read_only: list[str]  # the stations that take no command from the service's key
    requests: list[_Shown]
    # Of one station only:
    edits_off: Both | None = None  # why no correction or rejection can be sent
    edits: list[edit_log.Edit] = []
    approved: list[str] = []  # its months
    current_to_ms: int | None = None


class _Review:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._edits = edits_of(site.folder, site.network)
        self.logins = Logins(_passwords(site), str(site.folder.path.absolute()))

    def state(self, station: str | None = None) -> _State:
        session, network = self.logins.current(), self._site.network
        views = [network.station(station)] if station else network.stations()
        read_only = [view.id for view in views if view and view.copy.may_write is False]
        off = self._off(station) or (_READ_KEY if read_only and len(read_only) == len(views) else None)
        state = _State(
            name=session.name if session else None,
            token=session.token if session else None,
            can_log_in=bool(self._site.settings.editors),
            off=both(off) if off else None,
            read_only=read_only,
            requests=[self._shown(each) for each in self._edits.requests() if _is_listed(each, station)],
        )
        if station:
            self._site.require_copy(station)
            copy = self._site.folder.copy(station)
            with copy.snapshot() as db:
                state.edits = edit_log.edits(db)
            state.edits_off = state.off or (None if copy.described else both(_TOO_OLD))
            state.approved = review_months.approved_months(self._site.folder, station)
            state.current_to_ms = copy.current_to_ms
        return state

    def _shown(self, request: Request) -> _Shown:
        network, view = self._site.network, self._site.view(request.station)
        shown = _Shown(
            *(request.id, request.station, request.action, request.by, request.given_ms),
            changed_ms=request.ended_ms or request.given_ms,
            state=request.state,
            answer=Both(*request.answer),
            too_late=request.too_late,
            is_open=request.is_open,
        )
        if request.state == "waiting":
            shown.state = "unsent" if not network.broker_connected else "sending" if view.report.online else "waiting"
        elif request.state == "withdrawn" and not self._edits.is_off_the_broker(request.id):
            shown.state = "withdrawing"
        elif request.state == "done" and not isinstance(request.action, Ack):
            shown.state = "done" if (view.copy.current_to_ms or 0) >= (request.ended_ms or 0) else "pulling"
        return shown

    def _off(self, station: str | None) -> Text | None:
        if not self._site.settings.editors:
            return _NO_LOGIN
        if station and self._site.view(station).copy.may_write is False:
            return _READ_KEY
        return self._edits.problem

    def give(self, asked: _Reject | _Correct | _Undo | _Ack, by: str) -> None:
        if off := self._off(asked.station):
            raise Refused(403, off)
        action = self._ack(asked) if isinstance(asked, _Ack) else self._edit(asked, by)
        self._edits.give(asked.station, action, by)

    def _ack(self, asked: _Ack) -> Ack:
        alerts = self._site.view(asked.station).report.open_alerts
        if not any((alert.rule, alert.episode) == (asked.rule, asked.episode) for alert in alerts):
            raise InputError(Text("That alert is no longer open.", "该告警已经结束。"))
        return Ack(rule=asked.rule, episode=asked.episode)

    def _edit(self, asked: _Reject | _Correct | _Undo, by: str) -> AnyEdit:
        self._site.require_copy(asked.station)
        copy, signed = self._site.folder.copy(asked.station), edit_actions.Signed(by, asked.note.strip())
        if not copy.described:
            raise Refused(403, _TOO_OLD)
        if not signed.note:
            raise InputError(_NO_REASON)
        if isinstance(asked, _Undo):
            return edit_actions.undo(signed, asked.kind, asked.id, asked.channel, asked.made_ms)
        if asked.channel not in copy.config.channels:
            raise InputError(
                Text(f"The station no longer has a channel '{asked.channel}'.", f"该站已没有通道“{asked.channel}”。")
            )
        if isinstance(asked, _Reject):
            return edit_actions.reject(signed, asked.channel, asked.start_ms, asked.stop_ms, now_ms())
        return edit_actions.correct(signed, asked.channel, asked.start_ms, asked.stop_ms, asked.offset, asked.drift)

    def withdraw(self, asked: _OneRequest, _by: str) -> None:
        self._edits.withdraw(asked.id)

    def dismiss(self, asked: _OneRequest, _by: str) -> None:
        self._edits.dismiss(asked.id)


def _is_listed(request: Request, station: str | None) -> bool:
    is_recent = not request.dismissed and (request.ended_ms or 0) > now_ms() - _SHOWN_FOR_MS
    return station in (None, request.station) and (request.is_open or is_recent)


def _passwords(site: Site) -> dict[str, str]:
    """Raises InputError for one that is too short, or that every reader of the page knows."""
    passwords, readers = {}, Web(password_file=site.settings.web.password_file).password()
    for name, editor in site.settings.editors.items():
        with at(f"{site.folder.path / FILE_NAME}: [editors.{name}]"):
            if not (0 < len(name.strip()) <= LONGEST_AUTHOR and name.isprintable()):
                raise InputError(f"a name is 1 to {LONGEST_AUTHOR} printable characters")
            passwords[name] = Web(password_file=editor.password_file).password() or ""
            if passwords[name] == readers:
                raise InputError(
                    "its password is that of [web], which everyone who reads the page knows. Choose another"
                )
    return passwords


def add_review(app: Bottle, site: Site) -> None:
    review, months = _Review(site), review_months.Months(site)
    logins = review.logins

    def log_in() -> dict[str, str]:
        login = posted(_Login)
        logins.log_in(login.name, login.password)
        return {}

    def add_change(path: str, kind: type[T], change: Callable[[T, str], None]) -> None:
        def handler() -> dict[str, str]:
            asked = posted(kind)
            try:
                change(asked, logins.editor())
            except StationError as error:
                raise Refused(400 if isinstance(error, InputError) else 503, text_of(error)) from None
            return {}

        add_route(app, f"/review/{path}", as_json(handler), "POST")

    add_route(app, "/review/state", as_json(review.state))
    add_route(app, "/review/state/<station>", as_json(review.state))
    add_route(app, "/review/months/<month>", as_json(months.states))
    add_route(app, "/review/months/<month>/<station>", as_json(months.one))
    add_route(app, "/review/login", as_json(log_in), "POST")
    add_change("logout", dict, lambda _asked, _by: logins.log_out())
    add_change("send", _Reject | _Correct | _Undo | _Ack, review.give)  # type: ignore[arg-type]
    add_change("withdraw", _OneRequest, review.withdraw)
    add_change("dismiss", _OneRequest, review.dismiss)
    add_change("month", review_months.NewState, months.set_state)
