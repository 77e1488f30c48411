"""The options of every command that grades samples, and loading the samples that they name."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note

if TYPE_CHECKING:
    from station_agent.grading.from_files.samples import Samples
    from station_agent.grading.model import Grader

SampleFile = Annotated[
    Path, Argument(metavar="FILE", help="A laboratory sheet, a logger file or a station's database.")
]
StandardName = Annotated[
    str, Option(metavar="S", help="gbt14848 (groundwater), gb3838 (surface), gb3097 (sea), or your own table's path.")
]
WaterBody = Annotated[str | None, Option(metavar="B", help="river or lake. gb3838 needs it.")]
IndicatorKeys = Annotated[
    str | None,
    Option(metavar="A,B,C", help="Count only these. Default: all in the file that the official assessment counts."),
]
ModelPath = Annotated[Path | None, Option(metavar="BUNDLE", help="A grader, whose answer is shown beside the rule's.")]


def listed(option: str) -> list[str]:
    """The names in an option such as --indicators, typed on an English or a Chinese keyboard."""
    return [name.strip() for name in re.split("[,，、;；]", option) if name.strip()]


def load_samples(
    file: Path,
    options: ReadOptions,
    standard_name: str,
    water_body: str | None,
    indicators: str | None,
    model: Path | None = None,
) -> "tuple[Samples, tuple[Grader, Samples] | None, list[str]]":
    """Load the samples that the options name, and tell the user the remarks on them."""
    from station_agent.grading.from_files.loading import load

    loaded = load(file, options, standard_name, water_body, None if indicators is None else listed(indicators), model)
    for remark in loaded[2]:
        note(remark)
    return loaded
