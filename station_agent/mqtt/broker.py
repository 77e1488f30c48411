"""Where a broker is and how to log in to it: the [mqtt] table."""

import os
import ssl
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.times import Duration

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Broker(Struct, frozen=True, kw_only=True):
    url: str
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None
    keepalive: Duration = Duration(60_000)

    def __post_init__(self) -> None:
        # No message repeats the url: it may hold a password.
        if "@" in self.url:
            raise ValueError("`url` must not hold a login. Use `username` and `password_file`")
        parts = urlsplit(self.url)
        if parts.scheme not in _PORTS or not parts.hostname or parts.path.strip("/") or parts.port == 0:
            raise ValueError("write `url` like mqtt://host:1883, or mqtts://host:8883 for TLS")
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates are set but `url` is not encrypted. Start it with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if (self.password_file or self.password_env) and not self.username:
            raise ValueError("a password needs `username`")
        if not 1 <= self.keepalive.seconds <= 65535:
            raise ValueError("`keepalive` must lie between 1s and 18h")

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or _PORTS[parts.scheme]

    def password(self) -> str | None:
        """Read at each connection, so that a new password needs no restart."""
        if self.password_file:
            return read_secret(self.password_file)
        if self.password_env and self.password_env not in os.environ:
            raise InputError(f"the environment variable {self.password_env}, which `password_env` names, is not set.")
        return os.environ[self.password_env] if self.password_env else None

    def tls_context(self) -> ssl.SSLContext | None:
        """Always verifies the certificate and its host name."""
        if not self.tls:
            return None
        file = self.ca_file
        try:
            context = ssl.create_default_context(cafile=file)
            if file := self.cert_file:
                context.load_cert_chain(file, self.key_file, password=lambda: "")
        except OSError as error:
            raise InputError(f"{file}: cannot be used for TLS ({error.strerror}). It must be a PEM file.") from None
        return context


def read_secret(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise InputError(f"{path}: the password cannot be read ({cause}).") from None
