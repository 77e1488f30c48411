"""The routes, and what every answer has in common."""

import zlib
from collections.abc import Callable, Iterator

import msgspec
from bottle import Bottle, HTTPError, request, response

from station_agent.errors import InputError, StationError
from station_agent.web.access import PasswordGate, require_local_name
from station_agent.web.api import Api
from station_agent.web.assets import asset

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

Answer = bytes | str | Iterator[bytes]


def make_app(api: Api, password: str | None) -> Bottle:
    admit = PasswordGate(password) if password else require_local_name
    routes: dict[str, Callable[..., Answer]] = {
        "/": asset,
        "/static/<name:path>": asset,
        "/api/station": _as_json(api.station),
        "/api/status": _as_json(api.status),
        "/api/grades": _as_json(api.grades),
        "/api/forecasts": _as_json(api.forecasts),
        "/api/alerts": _as_json(api.alerts),
        "/api/history": _as_json(api.history),
        "/api/readings.csv": api.download,
        "/healthz": api.healthz,
        "/metrics": api.metrics,
    }

    def before() -> None:
        if not (password and request.path == "/healthz"):
            admit(request)

    app = Bottle()
    app.uninstall(True)
    app.default_error_handler = _error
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
        except InputError as error:
            raise HTTPError(400, str(error)) from None
        except StationError as error:
            raise HTTPError(503, str(error)) from None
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
    """Waitress would hold a whole answer for each visitor who does not read it. Between pieces, it waits for them."""
    if len(body) <= _PIECE_BYTES:
        return body
    response.content_length = len(body)
    return (body[at : at + _PIECE_BYTES] for at in range(0, len(body), _PIECE_BYTES))


def _error(error: HTTPError) -> bytes:
    _set_headers()
    response.content_type = "application/json"
    return msgspec.json.encode({"error": error.body})


def _set_headers() -> None:
    for name, value in (_HEADERS | {"Cache-Control": "no-store", "Vary": "Accept-Encoding"}).items():
        response.set_header(name, value)
