"""The options that most station commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

if TYPE_CHECKING:
    from station_agent.config.schema import Config

ConfigPath = Annotated[
    Path | None,
    Option("--config", "-c", metavar="FILE", help="[default: station.toml, then /etc/station-agent/station.toml]"),
]


def load(path: Path | None) -> "Config":
    from station_agent.config.load import load_config

    return load_config(path)


def inherited(context: Context, path: Path | None) -> Path | None:
    """-c may stand before or after a subcommand."""
    return path or context.obj
