"""The requests of SensorThings 1.1 that the feed makes. Times are whole seconds, as some servers keep them."""

import base64
import ssl
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from http.client import HTTPException
from typing import Annotated, Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, HTTPSHandler, OpenerDirector, Request, build_opener

import msgspec
from msgspec import Meta, Struct, field

from station_agent.errors import InputError, StationError
from station_agent.languages import Text, untranslated, zh
from station_agent.times import SECOND_MS, from_ms, to_ms
from station_deploy.office.feeds.common_settings import secret
from station_deploy.office.feeds.follow import Unreachable
from station_deploy.office.feeds.sensorthings.settings import SensorThings

T = TypeVar("T")
Id = int | str

_TIMEOUT_S = 120
_LARGEST_REPLY_BYTES = 4 * 2**20
_PAGE = 100  # some servers refuse a larger `$top`
_WHOLE_SERVER = (401, 429, 502, 503, 504)


class Refused(StationError):
    def __init__(self, text: Text, status: int) -> None:
        super().__init__(text)
        self.status = status


class Observation(Struct):
    id: Id = field(name="@iot.id")
    time: str = field(name="phenomenonTime")
    result: Any = None


class Unit(Struct):
    symbol: str | None = None
    name: str | None = None


class _Datastream(Struct):
    unit: Unit = field(name="unitOfMeasurement")


class _Page(Struct):
    value: list[Observation]
    more: str | None = field(default=None, name="@iot.nextLink")


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would turn a POST into a GET, and could take the key to another host."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Client:
    def __init__(self, settings: SensorThings) -> None:
        self._settings = settings
        self._host = urlsplit(settings.url).hostname

    def unit(self, stream: Id) -> Unit:
        return self._decoded(self._ask("GET", f"Datastreams({_literal(stream)})"), _Datastream).unit

    def observations(self, stream: Id, start_ms: int, stop_ms: int) -> dict[int, list[Observation]]:
        """What the server holds in this range, by time.

        A range with more than a page is halved. Pages would need an order, which not every server can give.
        """
        query = {
            "$filter": f"phenomenonTime ge {_time(start_ms)} and phenomenonTime lt {_time(stop_ms)}",
            "$select": "id,phenomenonTime,result",
            "$top": _PAGE,
        }
        path = f"Datastreams({_literal(stream)})/Observations?{urlencode(query, safe='$,:', quote_via=quote)}"
        page = self._decoded(self._ask("GET", path), _Page)
        found: dict[int, list[Observation]] = {}
        for observation in page.value:
            if "/" not in observation.time:  # a period is another program's
                found.setdefault(self._second_of(observation, start_ms, stop_ms), []).append(observation)
        if (page.more or len(page.value) >= _PAGE) and stop_ms - start_ms > SECOND_MS and page.value:
            middle_ms = (start_ms + stop_ms) // (2 * SECOND_MS) * SECOND_MS
            return self.observations(stream, start_ms, middle_ms) | self.observations(stream, middle_ms, stop_ms)
        return found

    def create(self, stream: Id, rows: Iterable[tuple[int, float]]) -> bool:
        """Whether the server says that it stored every row. The status is 201 even when it stored none."""
        array = [[_time(time_ms), value] for time_ms, value in rows]
        body = [{"Datastream": {"@iot.id": stream}, "components": ["phenomenonTime", "result"], "dataArray": array}]
        links = self._decoded(self._ask("POST", "CreateObservations", body), list[str])
        return len(links) == len(array) and all(
            "Observations(" in link and not link.startswith("error") for link in links
        )

    def create_one(self, stream: Id, time_ms: int, value: float) -> None:
        """Unlike `create`, this is told the reason for a refusal."""
        body = {"Datastream": {"@iot.id": stream}, "phenomenonTime": _time(time_ms), "result": value}
        self._ask("POST", "Observations", body)

    def change(self, observation: Id, value: float) -> None:
        self._ask("PATCH", f"Observations({_literal(observation)})", {"result": value})

    def delete(self, observation: Id) -> None:
        self._ask("DELETE", f"Observations({_literal(observation)})")

    def _second_of(self, observation: Observation, start_ms: int, stop_ms: int) -> int:
        try:
            time_ms = to_ms(msgspec.convert(observation.time, Annotated[datetime, Meta(tz=True)]))
        except msgspec.ValidationError as error:
            raise self._not_sensorthings(error) from None
        if not start_ms <= time_ms < stop_ms:
            raise self._not_sensorthings("it ignores $filter")
        return time_ms // SECOND_MS * SECOND_MS

    def _decoded(self, content: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self._not_sensorthings(error) from None

    def _not_sensorthings(self, cause: object) -> Unreachable:
        return Unreachable(
            Text(
                f"The reply from {self._host} is not SensorThings ({cause}). Check `url`, which ends like /v1.1.",
                f"{self._host} 的应答不是 SensorThings 格式。请检查 `url`（通常以 /v1.1 结尾）。{untranslated(cause)}",
            )
        )

    @cached_property
    def _opener(self) -> OpenerDirector:
        try:
            context = ssl.create_default_context(cafile=self._settings.ca_file)
        except OSError:
            raise Unreachable(
                Text("`ca_file` cannot be read as a PEM file.", "无法将 `ca_file` 读取为 PEM 文件。")
            ) from None
        return build_opener(_NoRedirects, HTTPSHandler(context=context))

    def _login(self) -> tuple[dict[str, str], list[str]]:
        """The headers, and the words that no message may repeat."""
        settings, headers = self._settings, {}
        try:
            key, password = (
                secret(settings.key_file, settings.key_env),
                secret(settings.password_file, settings.password_env),
            )
        except InputError as error:
            raise Unreachable(*error.args) from None
        if key and not (key.isascii() and key.isprintable()):
            raise Unreachable(Text("The key must be one line of ASCII.", "密钥必须是一行 ASCII 字符。"))
        if key:
            headers["X-Api-Key"] = key
        if password:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{settings.username}:{password}".encode()).decode()
        return headers, [word for word in (*(each.split()[-1] for each in headers.values()), key, password) if word]

    def _ask(self, method: str, path: str, body: object = None) -> bytes:
        host, (headers, secrets) = self._host, self._login()
        headers |= {"User-Agent": "station-deploy", "Accept": "application/json", "Content-Type": "application/json"}
        content = None if body is None else msgspec.json.encode(body)
        request = Request(f"{self._settings.url.rstrip('/')}/{path}", content, headers, method=method)
        try:
            try:
                with self._opener.open(request, timeout=_TIMEOUT_S) as reply:
                    return bytes(reply.read(_LARGEST_REPLY_BYTES))
            except HTTPError as error:
                with error:
                    status, reason = error.code, error.read(10_000).decode(errors="replace")
                if not reason or reason.lstrip().startswith("<"):
                    reason = error.reason
        except (OSError, HTTPException) as error:
            cause = getattr(
                error, "reason", error if isinstance(error, OSError) else "it does not speak HTTP, or broke off"
            )
            raise Unreachable(Text(f"{host} gave no answer: {cause}.", f"{host} 没有应答：{zh(cause)}。")) from None
        for word in secrets:
            reason = reason.replace(word, "***")
        reason = " ".join(reason.split())[:200].rstrip(".")
        text = Text(f"{host} answered {status}: {reason}.", f"{host} 返回 {status}。{untranslated(reason)}")
        raise Unreachable(text) if status in _WHOLE_SERVER or status < 400 else Refused(text, status)


def _literal(key: Id) -> str:
    return str(key) if isinstance(key, int) else "'" + quote(key.replace("'", "''"), safe="") + "'"


def _time(time_ms: int) -> str:
    return f"{from_ms(time_ms):%Y-%m-%dT%H:%M:%SZ}"
