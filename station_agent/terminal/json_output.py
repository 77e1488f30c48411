"""The --json option."""

from typing import Annotated

import msgspec
from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]


def print_json(result: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(result)).decode())
