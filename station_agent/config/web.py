"""The [web] table."""

from pathlib import Path

from msgspec import Struct


class Web(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8080"
    password_file: Path | None = None
