"""station-deploy keygen"""

from pathlib import Path
from typing import Annotated

from typer import Option

from station_agent.terminal.app import note


def keygen(out: Annotated[Path, Option(metavar="FOLDER", help="Where to write the two files.")]) -> None:
    """Make the key that signs commands: deploy.key for the office, deploy.pub for the stations.

    \b
    Example:
      station-deploy keygen --out keys
    """
    from station_deploy.keys import write_keys

    private, public = write_keys(out)
    print(private, public, sep="\n")
    note(
        f"Keep {private.name} secret and back it up. Copy {public.name} to each station, and name it in station.toml:\n"
        '  [remote]\n  trusted_keys = ["keys/deploy.pub"]'
    )
