"""The user's own samples, each with the class that they gave it."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from station_agent.errors import InputError, suggestion
from station_agent.files.table import Table
from station_agent.grading.from_files.samples import read_samples
from station_agent.grading.model import Integers
from station_agent.grading.standards import Standard
from station_training.grading.sampling import Examples, by_the_rule

_NO_CLASS = ("", "-", "--", "—", "/", "*", "na", "n/a", "nan", "null")


class LabelledSamples(Struct, frozen=True):
    table: Table
    rows: Integers  # of the table: those with a class and at least one indicator
    examples: Examples
    keys: tuple[str, ...]
    label: str | None  # the heading of their classes; None where the rule gave them
    notes: list[str]


def read_labelled(table: Table, standard: Standard, keys: Sequence[str], label: str | None) -> LabelledSamples:
    """Read a table's samples with their classes from the column `label`, or from the rule if there is no label.

    Without `keys`, the indicators are those in the file that the official assessment counts.
    """
    samples = read_samples(table, standard, keys or None)
    heading, classes = (
        _classes(table, standard, label) if label else ("", by_the_rule(samples.indicators, samples.values).classes)
    )
    measured = ~np.isnan(samples.values)
    rows = np.flatnonzero((classes > 0) & measured.any(axis=1))
    if not len(rows):
        raise InputError(f"{table.path}: no row has both a class and a value of {', '.join(samples.keys)}.")
    if label and (absent := [key for key, seen in zip(samples.keys, measured[rows].T, strict=True) if not seen.any()]):
        raise InputError(
            f"{table.path}: no labelled row has a value of {', '.join(absent)}. Leave it out of --indicators, "
            f"or say which column holds it, as in --column 'HEADING={absent[0]}'."
        )
    notes = list(samples.notes)
    if left_out := len(table.lines) - len(rows) + len(table.rejected):
        notes.append(f"Rows left out for having no class or none of the indicators: {left_out}.")
    notes += table.unused({*samples.headings, heading})
    return LabelledSamples(
        table, rows, Examples(samples.values, classes).take(rows), samples.keys, heading or None, notes
    )


def _classes(table: Table, standard: Standard, label: str) -> tuple[str, Integers]:
    """The label column's heading, and its classes, with 0 for an empty cell."""
    heading, cells = _cells(table, label)
    known = {}
    for cell in dict.fromkeys(cells):
        try:
            known[cell] = 0 if cell.strip().lower() in _NO_CLASS else standard.class_of(cell)
        except InputError as error:
            raise InputError(
                f"{table.path}, line {table.lines[cells.index(cell)]}, column '{heading}': {error}"
            ) from None
    return heading, np.array([known[cell] for cell in cells], dtype=np.int64)


def _cells(table: Table, label: str) -> tuple[str, list[str]]:
    """Find the label column's heading and cells, among the text (I, II, III) or the measurements (1, 2, 3)."""
    wanted = label.strip().casefold()
    for heading, cells in table.labels.items():
        if heading.strip().casefold() == wanted:
            return heading, cells
    for column in table.columns:
        if wanted in (column.heading.strip().casefold(), column.name.casefold()):
            numbers = ("" if math.isnan(value) else f"{value:g}" for value in column.values)
            return column.heading, [column.unreadable.get(row, number) for row, number in enumerate(numbers)]
    headings = [*table.labels, *(column.heading for column in table.columns)]
    raise InputError(f"{table.path} has no column '{label}' for --label. {suggestion(label, headings)}")
