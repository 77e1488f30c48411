"""Where a broker is and how to log in to it: the [mqtt] table."""

import os
import ssl
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.languages import Text, os_cause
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
    accept_loss: bool = False  # it cannot keep sensors' messages, and the operator need not be told of each gap

    def __post_init__(self) -> None:
        # No message repeats the url: it may hold a password.
        if "@" in self.url:
            raise ValueError("`url` must not hold a login. Use `username` and `password_file`")
        try:
            parts = urlsplit(self.url)
            sound = parts.scheme in _PORTS and parts.hostname and not parts.path.strip("/") and parts.port != 0
        except ValueError:
            sound = False
        if not sound:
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

    def connects_like(self, other: "Broker") -> bool:
        """Whether a connection made with the other's settings is as good as one made with these."""
        keys = (key for key in Broker.__struct_fields__ if key != "accept_loss")
        return all(getattr(self, key) == getattr(other, key) for key in keys)

    def password(self) -> str | None:
        """The password, read anew at each connection, so that a new one needs no restart."""
        if self.password_file:
            return read_secret(self.password_file)
        if self.password_env and self.password_env not in os.environ:
            raise InputError(
                Text(
                    f"the environment variable {self.password_env}, which `password_env` names, is not set.",
                    f"`password_env` 指定的环境变量 {self.password_env} 未设置。",
                )
            )
        return os.environ[self.password_env] if self.password_env else None

    def tls_context(self) -> ssl.SSLContext | None:
        """The TLS settings, which always verify the certificate and its host name. None for mqtt://."""
        if not self.tls:
            return None
        file = self.ca_file
        try:
            context = ssl.create_default_context(cafile=file)
            if file := self.cert_file:
                context.load_cert_chain(file, self.key_file, password=lambda: "")
        except OSError as error:
            raise InputError(
                Text(
                    f"{file}: cannot be used for TLS ({error.strerror}). It must be a PEM file.",
                    f"{file} 无法用于 TLS（{os_cause(error).zh}）。它必须是 PEM 文件。",
                )
            ) from None
        return context


def read_secret(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = os_cause(error) if isinstance(error, OSError) else Text("it is not UTF-8", "不是 UTF-8 文本")
        raise InputError(
            Text(f"{path}: the password cannot be read ({cause}).", f"无法读取密码文件 {path}（{cause.zh}）。")
        ) from None
