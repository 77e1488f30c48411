"""The page's own files. They are read for each request, which keeps them out of the daemon's memory."""

import zlib
from pathlib import Path

from bottle import request, response

from station_agent.web.refusals import Refusal

FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Assets:
    """The files of these folders, under one set of names. A later folder's file takes the place of an earlier one's."""

    def __init__(self, *folders: Path) -> None:
        self._files = {
            path.relative_to(folder).as_posix(): path
            for folder in folders
            for path in folder.rglob("*")
            if path.suffix in _TYPES
        }

    def send(self, name: str = "index.html") -> bytes:
        if name not in self._files:
            raise Refusal("not_found")
        content = self._files[name].read_bytes()
        tag = f'W/"{zlib.crc32(content):08x}"'
        response.content_type = _TYPES[self._files[name].suffix]
        response.set_header("Cache-Control", "private, no-cache")
        response.set_header("ETag", tag)
        if request.get_header("If-None-Match") == tag:
            response.status = 304
            return b""
        return content


ASSETS = Assets(FOLDER)
