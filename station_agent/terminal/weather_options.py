"""The options with which the office's commands name a place and a weather service."""

from pathlib import Path
from typing import Annotated

from typer import Option

Latitude = Annotated[float, Option(metavar="DEGREES", help="North; south is negative.")]
Longitude = Annotated[float, Option(metavar="DEGREES", help="East; west is negative.")]
WeatherUrl = Annotated[
    str | None, Option("--url", metavar="URL", help="The address to ask. Default: Open-Meteo's own.")
]
WeatherKey = Annotated[Path | None, Option(metavar="FILE", help="Holds a paying customer's key.")]
