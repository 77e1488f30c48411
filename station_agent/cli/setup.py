"""station-agent init and check"""

from collections.abc import Sized
from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.errors import InputError
from station_agent.terminal.app import note


def init(
    config: Annotated[Path, Option("--config", "-c", metavar="FILE", help="Where to write it.")] = Path("station.toml"),
    station: Annotated[str, Option("--id", metavar="ID", help="The station's name in topics.")] = "station-01",
    timezone: Annotated[str | None, Option(metavar="ZONE", help="[default: this computer's]")] = None,
    broker: Annotated[str, Option(metavar="URL", help="The MQTT broker.")] = "mqtt://127.0.0.1:1883",
    data_dir: Annotated[str, Option(metavar="FOLDER", help="Where the readings and models go.")] = "data",
) -> None:
    """Write a commented configuration to start from.

    \b
    Example:
      station-agent init --id spring-01 --timezone Asia/Shanghai
    """
    from tzlocal import get_localzone_name

    from station_agent.config.load import build_config, parse_toml
    from station_agent.config.sample import sample_config

    text = sample_config(station, timezone or get_localzone_name() or "UTC", broker, data_dir)
    build_config(parse_toml(text.encode()), config)
    config.parent.mkdir(parents=True, exist_ok=True)
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{config} is already there, and was left as it is. Name another file with -c.") from None
    note(f"Wrote {config}. Describe your sensors in it, then run `station-agent check` and `station-agent run`.")


def check(config: ConfigPath = None) -> None:
    """Validate the configuration, without touching a sensor or the network.

    \b
    Example:
      station-agent check -c station.toml
    """
    from station_agent.commands.preflight import preflight

    loaded = load(config)
    for remark in preflight(loaded):
        note(remark)
    parts: dict[str, Sized] = {
        "source": loaded.sources,
        "channel": loaded.channels,
        "alert rule": loaded.alerts,
        "grade": loaded.grading,
        "forecast": loaded.forecasts,
        **({"event detector": loaded.events} if loaded.events else {}),
    }
    counts = ", ".join(f"{len(items)} {name}{'s' * (len(items) != 1)}" for name, items in parts.items())
    print(f"{loaded.path} is valid: {counts}.")
