"""station-agent backup and restore"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load

if TYPE_CHECKING:
    from station_agent.commands.backup import Contents


def backup(
    target: Annotated[Path, Argument(metavar="FILE_OR_FOLDER", help="In a folder, the file is named by the time.")],
    config: ConfigPath = None,
) -> None:
    """Write a checked copy of the database as one file. The agent may be running.

    \b
    Example:
      station-agent backup /media/usb
    """
    from station_agent.commands.backup import back_up

    print(f"Wrote {_described(back_up(load(config), target))}.")


def restore(
    file: Annotated[Path, Argument(metavar="FILE")],
    config: ConfigPath = None,
    other_station: Annotated[bool, Option("--other-station", help="Take a backup made under another id.")] = False,
) -> None:
    """Check a backup and put it in the database's place. The agent may be running.

    The replaced database is kept beside it. Open alerts and unsent messages are carried over.

    \b
    Example:
      station-agent restore /media/usb/spring-01-20260501T080000.db
    """
    from station_agent.commands import backup as backups

    contents, kept = backups.restore(load(config), file, other_station=other_station)
    print(f"Restored {_described(contents)}.")
    if kept:
        print(f"The replaced database, with any later readings, is kept as {kept}.")


def _described(contents: "Contents") -> str:
    readings = f"readings up to {contents.newest}" if contents.newest else "no readings"
    return f"{contents.file} ({contents.megabytes} MB, {readings})"
