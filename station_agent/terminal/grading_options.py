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
    """A file's samples; with a model, the grader and the samples of its indicators; and what the user was told."""
    from station_agent.files.reader import read_table
    from station_agent.grading.from_files.samples import read_samples, remarks
    from station_agent.grading.limit_tables import load_standard

    standard = load_standard(standard_name, water_body)
    keys = None if indicators is None else [chosen.key for chosen in standard.select(listed(indicators))]
    grader = None
    if model:
        from station_agent.grading.model import read_grader

        grader = read_grader(model, standard, "numpy")
    table = read_table(file, options, need_times=False)
    samples = read_samples(table, standard, keys)
    own = read_samples(table, standard, grader.keys) if grader and grader.keys != samples.keys else samples
    notes = list(remarks(samples, own))
    if unread := [key for key in samples.keys if key not in own.keys]:
        notes.append(f"The model does not read {', '.join(unread)}, so model_class can be better than class.")
    if grader and own.unofficial:
        notes.append(f"model_class is unofficial: the model reads {', '.join(own.unofficial)}.")
    for remark in notes:
        note(remark)
    return samples, (grader, own) if grader else None, notes
