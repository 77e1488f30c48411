"""A file's rows as samples: the standard's indicators, in its units, placed among its limits."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from station_agent.errors import InputError
from station_agent.files.table import Column, Table, column_option, encoding_hint
from station_agent.grading import rule
from station_agent.grading.from_files.columns import (
    Source,
    columns_by_key,
    doubts_about,
    nitrogen_species,
    sources_by_key,
)
from station_agent.grading.results import Results, place, place_sum
from station_agent.grading.standards import Indicator, Standard
from station_agent.records import NOT_DETECTED


class Samples(Results, kw_only=True):
    """Results with the table that they were read from. `take` leaves the table whole."""

    table: Table
    headings: tuple[str, ...]  # of the columns that were read
    assumed: list[tuple[Indicator, Column]]  # those that state no unit, and are read in the standard's
    notes: list[str]  # what the user should know about the cells


def read_samples(table: Table, standard: Standard, keys: Sequence[str] | None = None) -> Samples:
    """A table's samples of the indicators `keys`, or else of all in the official assessment that it has."""
    columns, species = columns_by_key(table, standard), nitrogen_species(table, standard)
    present = {*columns, "din"} if species else set(columns)
    named = standard.official() if keys is None else standard.select(keys)
    indicators = tuple(indicator for indicator in named if keys is not None or indicator.key in present)
    filled = {*species, *(key for key in present if key not in columns or not all(map(Column.is_empty, columns[key])))}
    doubts = doubts_about(table, [indicator for indicator in named if indicator.key not in filled])
    if not (doubts or any(indicator.key in present for indicator in indicators)):
        raise _nothing_to_grade(table, standard, named)

    parts = [structs.replace(each, key=key) for each in indicators if each.key == "din" for key in species]
    sources = sources_by_key(table, standard, [*indicators, *parts], columns | species, doubts)
    used = [(indicator, source) for indicator in (*indicators, *parts) for source in sources[indicator.key]]
    shape = (len(table.lines), len(indicators))
    samples = Samples(
        table=table,
        standard=standard,
        indicators=indicators,
        values=np.full(shape, np.nan, order="F"),
        qualifiers=np.zeros(shape, np.uint8, order="F"),
        positions=np.full(shape, np.nan, order="F"),
        worst_positions=np.full(shape, np.nan, order="F"),
        headings=tuple(source.column.heading for _, source in used),
        assumed=[(indicator, source.column) for indicator, source in used if source.unit_from_key],
        notes=[],
    )
    notes = samples.notes
    if taken := [f"{indicator.key} in {indicator.unit}" for indicator, _ in samples.assumed]:
        notes.append(f"No unit is stated, so these are read in the standard's own: {', '.join(taken)}.")
    for at, indicator in enumerate(indicators):
        if indicator.key in columns:
            place(samples, at, *_merge(table, indicator, sources[indicator.key], notes))
            notes += _in_other_units(columns[indicator.key], sources[indicator.key])
        elif indicator.key in present:
            notes.append(f"{indicator.key} is the sum of {', '.join(species)}.")
            place_sum(samples, at, [_merge(table, part, sources[part.key], notes) for part in parts])
        else:
            notes.append(f"{table.path} has no column for {indicator.key}, so it is missing in every row.")
    if count := np.count_nonzero(samples.qualifiers == NOT_DETECTED):
        notes.append(f"Non-detects that state no detection limit: {count}. They count as 0, in class_at_worst too.")
    return samples


def _in_other_units(columns: Sequence[Column], sources: Sequence[Source]) -> list[str]:
    """Remarks on a long table's results in a unit that does not convert, where others of that parameter did."""
    used = {(source.column.heading, source.column.unit) for source in sources}
    headings = {heading for heading, _ in used}
    return [
        f"Results of '{column.heading}' in '{column.unit or 'no unit'}' cannot be converted, and count as missing."
        for column in columns
        if column.heading in headings and (column.heading, column.unit) not in used
    ]


def remarks(samples: Samples, *others: Samples) -> Iterator[str]:
    """Everything to tell the user about a file. `others` are further indicators that were read from it for a model."""
    table, standard = samples.table, samples.standard
    yield from dict.fromkeys(note for read in (samples, *others) for note in read.notes)
    if table.file_format == "station database":
        yield from table.notes
    if table.rejected:
        line, reason = table.rejected[0]
        yield f"Lines left out: {len(table.rejected)}. The first is line {line}: {reason}."
    yield from table.unused({heading for read in (samples, *others) for heading in read.headings})
    present = columns_by_key(table, standard)
    extra = [key for key in present if not standard.indicators[key].official and standard.indicators[key].sides]
    if left_out := [key for key in extra if key not in samples.keys]:
        yield f"The official assessment leaves out {', '.join(left_out)}. Name it in --indicators to count it."
    if samples.unofficial:
        yield f"This result is unofficial: the official assessment leaves out {', '.join(samples.unofficial)}."
    official = standard.official()
    if (counted := len(samples.keys) - len(samples.unofficial)) < len(official):
        yield f"Graded on {counted} of the {len(official)} indicators that {standard.title} assesses."


def _merge(
    table: Table, indicator: Indicator, sources: list[Source], notes: list[str]
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """One indicator's columns as one. Where two of them give a row different results, neither is chosen."""
    values, qualifiers = np.full(len(table.lines), np.nan), np.zeros(len(table.lines), np.uint8)
    for source in sources:
        own, own_qualifiers = _converted(table, indicator, source, notes)
        present = ~np.isnan(own)
        differs = ~np.isclose(own, values, rtol=1e-9, atol=0) | (own_qualifiers != qualifiers)
        if (clashes := np.flatnonzero(present & ~np.isnan(values) & differs)).size:
            headings = " and ".join(f"'{source.column.heading}'" for source in sources)
            raise InputError(
                f"{table.path}, line {table.lines[clashes[0]]}: columns {headings} give different values for "
                f"{indicator.key}. Choose one, as in {column_option(source.column.heading, indicator.key)}."
            )
        values[present], qualifiers[present] = own[present], own_qualifiers[present]
    return values, qualifiers


def _converted(
    table: Table, indicator: Indicator, source: Source, notes: list[str]
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    column = source.column
    qualifiers = np.frombuffer(column.qualifiers, np.uint8)
    with np.errstate(over="ignore"):
        values = np.where(qualifiers == NOT_DETECTED, 0.0, np.frombuffer(column.values) * source.factor + source.offset)
    values = rule.without_drift(indicator, values)
    impossible = np.flatnonzero(~np.isnan(values) & ~rule.gradable(indicator, values, qualifiers))
    values[impossible] = np.nan
    if impossible.size:
        first = f"line {table.lines[impossible[0]]}: {column.values[impossible[0]]:g}"
        notes.append(f"Column '{column.heading}': {impossible.size} impossible, counted as missing (first on {first}).")
    notes += table.unreadable(column)
    return values, qualifiers


def _nothing_to_grade(table: Table, standard: Standard, wanted: Sequence[Indicator]) -> InputError:
    headings = ", ".join([*table.labels, *(column.heading for column in table.columns)][:30])
    return InputError(
        f"{table.path}: no column holds an indicator to grade by {standard.title} "
        f"({', '.join(indicator.key for indicator in wanted)}). Its columns are: {headings}. "
        f"Say what one is, as in --column 'HEADING={wanted[-1].key}:{wanted[-1].unit or 'pH'}'."
        + "".join(f" {hint}" for hint in encoding_hint(table.encoding, [headings]))
    )
