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
from station_agent.web.api import Api
from station_agent.web.assets import asset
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


def make_app(api: Api, password: str | None, language: Language) -> Bottle:
    admit = PasswordGate(password) if password else require_local_name
    routes: dict[str, Callable[..., Answer]] = {
        "/": asset,
        "/static/<name:path>": asset,
        "/api/station": _as_json(api.station),
        "/api/now": _as_json(api.now),
        "/api/status": _as_json(api.status),
        "/api/grades": _as_json(api.grades),
        "/api/forecasts": _as_json(api.forecasts),
        "/api/alerts": _as_json(api.alerts),
        "/api/episodes": _as_json(api.episodes),
        "/api/sketches": _as_json(api.sketches),
        "/api/history": _as_json(api.history),
        "/api/readings.csv": api.downloads.csv,
        "/api/download": _as_json(api.downloads.check),
        "/healthz": api.healthz,
        "/metrics": api.metrics,
    }

    def before() -> None:
        if not (password and request.path == "/healthz"):
            admit(request)

    app = Bottle()
    app.uninstall(True)
    app.default_error_handler = partial(_error, language)
    app.add_hook("before_request", before)
    for path, handler in routes.items():
        app.get(path, callback=_served(handler))
    return app


def _as_json(handler: Callable[[], object]) -> Callable[[], bytes]:
    def answer() -> bytes:
        response.content_type = "application/json"
        return msgspec.json.encode(handler())

    return answer


def _served(handler: Callable[..., Answer]) -> Callable[..., Answer]:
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
