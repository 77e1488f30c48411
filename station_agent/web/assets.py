"""The page's own files. They are read for each request, which keeps them out of the daemon's memory."""

import zlib
from pathlib import Path

from bottle import request, response

from station_agent.web.refusals import Refusal

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_FILES = {path.relative_to(_FOLDER).as_posix(): path for path in _FOLDER.rglob("*") if path.suffix in _TYPES}


def asset(name: str = "index.html") -> bytes:
    if name not in _FILES:
        raise Refusal("not_found")
    content = _FILES[name].read_bytes()
    tag = f'W/"{zlib.crc32(content):08x}"'
    response.content_type = _TYPES[_FILES[name].suffix]
    response.set_header("Cache-Control", "private, no-cache")
    response.set_header("ETag", tag)
    if request.get_header("If-None-Match") == tag:
        response.status = 304
        return b""
    return content
