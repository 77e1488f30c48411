"""The options that commands share, declared once: where the broker is, and which stations to command."""

import json
import os
from datetime import UTC, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Struct
from typer import Option

from station_agent.errors import InputError, StationError
from station_agent.terminal.app import Command, takes
from station_agent.terminal.json_output import AsJson
from station_agent.times import HOUR_MS, Duration, parse_instant, parse_zone

if TYPE_CHECKING:
    from station_agent.mqtt.broker import Broker
    from station_deploy.health import Report

PASSWORD_VARIABLE = "STATION_BROKER_PASSWORD"

Stations = Annotated[list[str] | None, Option("--station", metavar="ID", help="A station's id. Repeatable.")]
Key = Annotated[Path, Option(metavar="FILE", envvar="STATION_DEPLOY_KEY", help="The private key, deploy.key.")]


class Dispatch(Struct, frozen=True):
    """Whom a signed command goes to, and how."""

    stations: list[str] | None  # None: none were named
    every_station: bool
    key: Path
    timeout: Duration
    expires: Duration
    as_json: bool


def _broker(
    *,
    url: Annotated[
        str, Option("--broker", metavar="URL", envvar="STATION_BROKER", help="mqtt://host, or mqtts://host for TLS.")
    ],
    username: Annotated[str | None, Option(metavar="NAME", envvar="STATION_BROKER_USERNAME", help="The login.")] = None,
    password_file: Annotated[
        Path | None, Option(metavar="FILE", help=f"Holds the password. Or set {PASSWORD_VARIABLE}.")
    ] = None,
    ca_file: Annotated[
        Path | None,
        Option(metavar="FILE", envvar="STATION_BROKER_CA_FILE", help="Who signed the broker's certificate."),
    ] = None,
    cert_file: Annotated[
        Path | None, Option(metavar="FILE", envvar="STATION_BROKER_CERT_FILE", help="A client certificate.")
    ] = None,
    key_file: Annotated[
        Path | None, Option(metavar="FILE", envvar="STATION_BROKER_KEY_FILE", help="The client certificate's key.")
    ] = None,
) -> "Broker":
    from station_agent.mqtt.broker import Broker

    try:
        broker = Broker(
            url=url,
            username=username,
            password_file=password_file,
            password_env=PASSWORD_VARIABLE if username and PASSWORD_VARIABLE in os.environ else None,
            ca_file=ca_file,
            cert_file=cert_file,
            key_file=key_file,
        )
    except ValueError as error:
        text = str(error).replace("`url`", "--broker")
        for key in ("username", "password_file", "cert_file", "key_file"):
            text = text.replace(f"`{key}`", f"--{key.replace('_', '-')}")
        raise InputError(f"{text}.") from None
    broker.password()
    broker.tls_context()
    return broker


def _dispatch(
    *,
    stations: Stations = None,
    every_station: Annotated[bool, Option("--all", help="Every station that has a status on the broker.")] = False,
    key: Key,
    timeout: Annotated[str, Option(metavar="DURATION", help="How long to wait for a station.")] = "60s",
    expires: Annotated[str, Option(metavar="DURATION", help="How long the command stays valid.")] = "30d",
    as_json: AsJson = False,
) -> Dispatch:
    if stations and every_station:
        raise InputError("Give --station or --all, not both.")
    return Dispatch(checked(stations), every_station, key, Duration.parse(timeout), Duration.parse(expires), as_json)


def checked(stations: list[str] | None) -> list[str] | None:
    from station_agent.uplink.topics import STATION_ID

    for station in stations or ():
        if not STATION_ID.fullmatch(station):
            raise InputError(f"--station {station!r}: an id is ASCII letters, digits, - _ and . Repeat it for several.")
    return list(dict.fromkeys(stations)) if stations else None


def zone_for(times: list[str], status: "Report | None") -> tzinfo:
    """The station's zone, in which these typed times are read. It need not be known if each has an offset."""
    if status and status.timezone:
        return parse_zone(status.timezone)
    for text in map(str.strip, times):
        if not has_offset(text):
            example = text if ":" in text else f"{text}T00:00"
            raise StationError(f"Its time zone is not known. Write the time with an offset, like {example}+08:00.")
    return UTC


def has_offset(text: str) -> bool:
    """Whether a typed time is the same in every zone. Raises InputError if it is no time."""
    return abs(parse_instant(text, UTC) - parse_instant(text, parse_zone("+12:00"))) < HOUR_MS


def print_json(content: object) -> None:
    """In ASCII, so that no station can put a control character on the terminal."""
    print(json.dumps(content))


connects = takes("broker", _broker)


def signs(command: Command) -> Command:
    return connects(takes("dispatch", _dispatch)(command))
