"""The table that `station-agent grade` prints: a file's identifying columns, then each sample's grade."""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, TextIO

import numpy as np
from numpy.typing import NDArray

from station_agent.files.spreadsheet import csv_cells, write_csv
from station_agent.files.text import BATCH_ROWS
from station_agent.grading import indices
from station_agent.grading.from_files.samples import Samples
from station_agent.grading.grades import grade_samples

if TYPE_CHECKING:
    from station_agent.grading.model import Grader

Columns = dict[str, Sequence[str]]  # cells ready to be joined with commas
BLOCK_ROWS = 16_000  # bounds the memory that text and a model's layers take


def write_grades(
    stream: TextIO, samples: Samples, index_names: Sequence[str] = (), model: "tuple[Grader, Samples] | None" = None
) -> None:
    """The header, then a row for each sample. `model` is a grader and the samples of its own indicators."""
    labels = samples.table.labels
    for start in range(0, len(samples.values), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        block = samples.take(rows)
        columns = _rule_columns(block)
        if model:
            columns |= _model_columns(model[0], model[1].take(rows))
        for name in index_names:
            columns |= INDICES[name](block)
        if not start:
            # A file that was graded before has a class of its own, and scripts look ours up by name.
            own = [f"input_{heading}" if heading.lower() in columns else heading for heading in labels]
            write_csv(stream, [[*own, *columns]])
        cells = [*(csv_cells(cells[rows]) for cells in labels.values()), *columns.values()]
        lines = map(",".join, zip(*cells, strict=True))
        while batch := list(islice(lines, BATCH_ROWS)):  # a file's own cells may be long
            stream.write("\n".join(batch) + "\n")


def _rule_columns(samples: Samples) -> Columns:
    grades = grade_samples(samples)
    columns: Columns = {
        "class": _classes(grades.classes),
        "label": _words(("", *samples.standard.labels), grades.classes),
        "class_at_worst": _classes(grades.classes_at_worst),
        "decided_by": _words([";".join(verdict.decided_by) for verdict in grades.verdicts], grades.verdict_of_row),
        "missing": _words([";".join(verdict.missing) for verdict in grades.verdicts], grades.verdict_of_row),
        "score": _decimals(grades.scores),
    }
    if samples.unofficial:
        columns["assessment"] = ["unofficial"] * len(grades.classes)
    return columns


def _model_columns(grader: "Grader", samples: Samples) -> Columns:
    from station_agent.grading.model import TENDENCIES

    answer = grader.grade(samples.by_key())
    columns: Columns = {
        "model_class": _classes(answer.model_class),
        "model_score": _decimals(answer.model_score),
        "tendency": [TENDENCIES[tendency] for tendency in answer.tendency.tolist()],
        "unfamiliar": _words(("", "false", "true"), (answer.model_class > 0) * (1 + answer.unfamiliar)),
    }
    if not grader.official:
        columns["model_assessment"] = ["unofficial"] * len(answer.model_class)
    return columns


def _fuzzy_columns(samples: Samples) -> Columns:
    result = indices.fuzzy(samples)
    return {"fuzzy_class": _classes(result.classes), "fuzzy_score": _decimals(result.scores)}


def _nemerow_columns(samples: Samples) -> Columns:
    result = indices.nemerow(samples)
    grades = _words(("", *indices.NEMEROW_GRADES), result.grades)
    bacteria = _words(("", *(f" ({label})" for label in samples.standard.labels)), result.bacterial_classes)
    return {
        "nemerow_f": _decimals(result.values),
        "nemerow_grade": [grade and grade + suffix for grade, suffix in zip(grades, bacteria, strict=True)],
    }


INDICES = {"fuzzy": _fuzzy_columns, "nemerow": _nemerow_columns}


def _classes(classes: NDArray[np.int64]) -> list[str]:
    return _words(("", *map(str, range(1, classes.max(initial=0) + 1))), classes)


def _words(words: Sequence[str], choices: NDArray[np.integer]) -> list[str]:
    chosen: list[str] = np.array(csv_cells(words), object)[choices].tolist()
    return chosen


def _decimals(numbers: NDArray[np.float64]) -> list[str]:
    """To four decimals. Scores lie under ten, and looking those up is several times quicker than formatting each."""
    scaled = numbers * 10_000
    steps = np.rint(scaled)
    with np.errstate(invalid="ignore"):
        listed = (scaled >= 0) & (steps < 100_000) & (abs(scaled - steps) < 0.499)  # and not on a tie
    cells: list[str] = _under_ten()[np.where(listed, steps, 0).astype(np.intp)].tolist()
    for row in np.flatnonzero(~listed).tolist():
        cells[row] = "" if np.isnan(numbers[row]) else f"{numbers[row] + 0.0:.4f}"
    return cells


@cache
def _under_ten() -> NDArray[np.object_]:
    starts, ends = [f"{number / 100:.2f}" for number in range(1000)], [f"{number:02}" for number in range(100)]
    return np.array([start + end for start in starts for end in ends], object)
