"""What one check found."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    state: Literal["ok", "warning", "failed"]
    found: str
    fix: str | None = None
