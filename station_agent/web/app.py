"""The routes, and what every answer has in common."""

import html
import zlib
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from bottle import Bottle, HTTPError, request, response

from station_agent.errors import StationError
from station_agent.languages import Language
from station_agent.web.access import PasswordGate, require_local_name
from station_agent.web.api import Api, LiveApi
from station_agent.web.assets import ASSETS
from station_agent.web.refusals import Refusal, as_refusal

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_COMPRESS_FROM_BYTES = 1400  # one packet
_GZIP = 16 + zlib.MAX_WBITS
_PIECE_BYTES = 65_536
_REFUSED_PAGE = """<!doctype html><html lang="{}"><title>station-agent</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<h1>station-agent</h1><p>{}<p><a href="">{}</a>"""
_AGAIN = {"en": "Try again", "zh": "重试"}

Answer = bytes | str | Iterator[bytes]
Handler = Callable[..., Answer]


def make_app(api: LiveApi, password: str | None, language: Language) -> Bottle:
    """The station's own page."""
    app = guarded_app(password, language)
    routes: dict[str, Handler] = {"/": ASSETS.send, "/static/<name:path>": ASSETS.send}
    routes |= {path: partial(handler, api) for path, handler in API_ROUTES.items()}
    for path, handler in (routes | {"/healthz": api.healthz, "/metrics": api.metrics}).items():
        add_route(app, path, handler)
    return app


def guarded_app(password: str | None, language: Language) -> Bottle:
    """An app without routes that admits only those who may read it, and words its refusals in `language`."""
    admit = PasswordGate(password) if password else require_local_name

    def before() -> None:
        if not (password and request.path == "/healthz"):
            admit(request)

    app = Bottle()
    app.uninstall(True)
    app.default_error_handler = partial(_error, language)
    app.add_hook("before_request", before)
    return app


def add_route(app: Bottle, path: str, handler: Handler, method: str = "GET") -> None:
    """The handler gets the path's wildcards by name. Its answer is given the safety headers, and is compressed."""
    app.route(path, method, callback=_served(handler))


def as_json(handler: Callable[..., object]) -> Handler:
    def answer(*given: object, **named: str) -> bytes:
        response.content_type = "application/json"
        return msgspec.json.encode(handler(*given, **named))

    return answer


# What a station's page asks for, on the station and in the office. Each handler takes the `Api`.
API_ROUTES: dict[str, Handler] = {
    "/api/station": as_json(Api.station),
    "/api/now": as_json(lambda api: api.now()),
    "/api/status": as_json(Api.status),
    "/api/grades": as_json(Api.grades),
    "/api/forecasts": as_json(Api.forecasts),
    "/api/alerts": as_json(Api.alerts),
    "/api/episodes": as_json(Api.episodes),
    "/api/sketches": as_json(Api.sketches),
    "/api/history": as_json(Api.history),
    "/api/readings.csv": lambda api: api.downloads.csv(),
    "/api/download": as_json(lambda api: api.downloads.check()),
}


def _served(handler: Handler) -> Handler:
    def answer(**arguments: str) -> Answer:
        _set_headers()
        try:
            body = handler(**arguments)
            if isinstance(body, Iterator):
                return _resumed(next(body), body)  # up to its first piece, a download can still be refused
        except StationError as error:
            raise Refusal("unreadable", cause=error) from None
        return _in_pieces(_compressed(body.encode() if isinstance(body, str) else body))

    return answer


def _resumed(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    yield first
    yield from rest


def _compressed(body: bytes) -> bytes:
    if len(body) < _COMPRESS_FROM_BYTES or "gzip" not in request.get_header("Accept-Encoding", ""):
        return body
    response.set_header("Content-Encoding", "gzip")
    return zlib.compress(body, 3, _GZIP)


def _in_pieces(body: bytes) -> Answer:
    """Split a large answer. Waitress then waits for a slow visitor between pieces, and does not buffer it all."""
    if len(body) <= _PIECE_BYTES:
        return body
    response.content_length = len(body)
    return (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))


def _error(language: Language, error: HTTPError) -> bytes:
    """A refusal as JSON, or as a small page for a person whose browser was turned away, as after a wrong password."""
    _set_headers()
    texts = as_refusal(error).texts
    if "text/html" in request.get_header("Accept", ""):
        response.content_type = "text/html; charset=utf-8"
        return _REFUSED_PAGE.format(language, html.escape(texts[language]), _AGAIN[language]).encode()
    response.content_type = "application/json"
    return msgspec.json.encode({"error": texts[language], "translations": texts})


def _set_headers() -> None:
    for name, value in (_HEADERS | {"Cache-Control": "no-store", "Vary": "Accept-Encoding"}).items():
        response.set_header(name, value)
