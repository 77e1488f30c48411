"""A file's samples, as every command and function that grades loads them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.grading.from_files.samples import Samples, read_samples, remarks
from station_agent.grading.limit_tables import load_standard

if TYPE_CHECKING:
    from station_agent.grading.model import Grader


def load(
    file: Path,
    options: ReadOptions,
    standard_name: str,
    water_body: str | None,
    indicators: Sequence[str] | None,
    model: Path | None,
) -> "tuple[Samples, tuple[Grader, Samples] | None, list[str]]":
    """The samples; with a model, the grader and the samples of its indicators; and what to tell the user."""
    standard = load_standard(standard_name, water_body)
    keys = None if indicators is None else [chosen.key for chosen in standard.select(indicators)]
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
    return samples, (grader, own) if grader else None, notes
