"""The [web] table."""

import re
from ipaddress import ip_address
from pathlib import Path

from msgspec import Struct

from station_agent.errors import InputError
from station_agent.mqtt.broker import read_secret

_SHORTEST_PASSWORD = 8


class Web(Struct, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8080"
    password_file: Path | None = None

    def __post_init__(self) -> None:
        if not (is_loopback(self.address[0]) or self.password_file):
            raise ValueError(
                f"listen: other machines can reach {self.listen}, so the page needs a password. "
                'Write one into a file and name that as `password_file`, or use "127.0.0.1:8080"'
            )

    @property
    def address(self) -> tuple[str, int]:
        """Numeric, so that no name server decides who can reach the page."""
        parts = re.fullmatch(r"(?:([\d.]+)|\[(.+:.*)\]|localhost):(\d{1,5})", self.listen.strip().lower())
        try:
            if parts and 0 < int(parts[3]) < 2**16:
                return str(ip_address(parts[1] or parts[2] or "127.0.0.1")), int(parts[3])
        except ValueError:
            pass
        raise ValueError('listen: write an IP address and a port, like "127.0.0.1:8080", "0.0.0.0:8080" or "[::]:8080"')

    @property
    def url(self) -> str:
        """Where a browser on the station itself finds the page."""
        host, port = self.address
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    def password(self) -> str | None:
        if self.password_file is None:
            return None
        password = read_secret(self.password_file)
        if len(password.strip()) < _SHORTEST_PASSWORD or not password.isprintable():
            raise InputError(
                f"{self.password_file}: the password must be one line of {_SHORTEST_PASSWORD} characters or more."
            )
        return password


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
