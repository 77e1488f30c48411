"""A long table, which has a row for each result, made wide."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, repeat
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import headings, values
from station_agent.files.header import Header
from station_agent.files.measurements import Series, rename
from station_agent.files.sections import Chunk
from station_agent.files.table import MOST_CELLS, Column, ReadOptions
from station_agent.files.text import MOST_COLUMNS
from station_agent.files.vendors import BY_NAME

T = TypeVar("T")

_SIGNS = {"<": "<", ">": ">", "<=": "<", ">=": ">", "＜": "<", "u": "<", "nd": "<", "not detected": "<"}


class Samples(Struct):
    """Which rows make up each sample."""

    first_rows: list[int]
    of_row: list[int]

    def firsts(self, by_row: Sequence[T]) -> list[T]:
        return list(map(by_row.__getitem__, self.first_rows))


def gather(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """A long table's chunks as one, because a sample's rows may lie anywhere in it. Other chunks pass through."""
    for header, alike in groupby(chunks, attrgetter("header")):
        if header.roles.value is None:
            yield from alike
            continue
        whole = Chunk.under(header)
        shared: dict[str, str] = {}  # nearly every cell is a repeat
        for chunk in alike:
            whole.extend(chunk.lines, [list(map(shared.setdefault, cells, cells)) for cells in chunk.columns])
            whole.rejected += chunk.rejected
        shared.clear()
        yield whole


def fill_down(header: Header, columns: Sequence[list[str]], above: dict[str, str]) -> None:
    """Cells merged beside a sample's results are saved to CSV in its first row only.

    `above` holds those of the row before these, by heading, and is left holding the last row's.
    """
    roles = header.roles
    if not (naming := [at for at in (roles.site, roles.sample) if at is not None]):
        return
    merged = {header.headings[at]: columns[at] for at in (*naming, *roles.time_columns())}
    for row in [row for row, name in enumerate(columns[naming[0]]) if not name]:
        if not any(cells[row].strip() for cells in merged.values()):
            for heading, cells in merged.items():
                cells[row] = cells[row - 1] if row else above.get(heading, "")
    above |= {heading: cells[-1] for heading, cells in merged.items()}


def widen(header: Header, columns: Sequence[Sequence[str]], options: ReadOptions) -> tuple[list[Series], Samples]:
    """A column for each parameter and unit, with a cell for each sample."""
    roles, count = header.roles, len(columns[0])
    assert roles.value is not None

    def stripped(at: int | None) -> Iterable[str]:
        return repeat("", count) if at is None else map(str.strip, columns[at])

    parameters = map(" ".join, zip(*map(stripped, roles.parameter or [None]), strict=True))
    names, results = _one_spelling(parameters, str.casefold), columns[roles.value]
    row_units = _with_usual_units(names, _one_spelling(stripped(roles.unit), units.canonical), results)
    kinds = dict.fromkeys(zip(names, row_units, strict=True))
    if len(kinds) > MOST_COLUMNS:
        raise InputError(f"it has {len(kinds):,} parameters, and {MOST_COLUMNS:,} are read. Save only those you need.")
    samples = _group(zip(*map(stripped, (*roles.time_columns(), roles.site, roles.sample)), strict=True), names)
    if len(kinds) * len(samples.first_rows) > MOST_CELLS:
        raise InputError(
            f"its {len(kinds):,} parameters in {len(samples.first_rows):,} samples make a table of over "
            f"{MOST_CELLS:,} cells. Save only those you need."
        )
    for at, complete in ((roles.qualifier, _qualified), (roles.detection_limit, values.with_limit)):
        if at is not None:
            results = list(map(cache(complete), results, stripped(at)))
    texts = {kind: [""] * len(samples.first_rows) for kind in kinds}
    for name, unit, sample, text in zip(names, row_units, samples.of_row, results, strict=True):
        texts[name, unit][sample] = text
    series = [Series(_column(header, roles.value, *kind), cells) for kind, cells in texts.items()]
    rename([each.column for each in series], options, keep_units=True)
    return series, samples


def _one_spelling(texts: Iterable[str], meaning: Callable[[str], str]) -> list[str]:
    """Each text as it was first spelled, so that "Zinc" and "ZINC" share a column."""
    first: dict[str, str] = {}
    return list(map(cache(lambda text: first.setdefault(meaning(text), text)), texts))


def _with_usual_units(names: Sequence[str], row_units: list[str], results: Sequence[str]) -> list[str]:
    """A result with no figure, such as ND, often has no unit either."""
    if "" not in row_units:
        return row_units
    usual = {name: unit for name, unit in zip(names, row_units, strict=True) if unit}
    return [
        unit or ("" if name not in usual or any(map(str.isdigit, result)) else usual[name])
        for name, unit, result in zip(names, row_units, results, strict=True)
    ]


def _group(keys: Iterable[Hashable], names: Sequence[str]) -> Samples:
    """Rows with one key are one sample, except that a parameter which comes again belongs to another."""
    bits = {name: 1 << at for at, name in enumerate(dict.fromkeys(names))}
    samples = Samples([], [])
    numbers: dict[Hashable, int] = {}
    present: list[int] = []  # by sample, the bits of its parameters
    repeats: Counter[tuple[int, str]] = Counter()
    for row, (key, name) in enumerate(zip(keys, names, strict=True)):
        sample = numbers.setdefault(key, len(present))
        if sample < len(present) and present[sample] & bits[name]:
            repeats[sample, name] += 1
            sample = numbers.setdefault((sample, repeats[sample, name]), len(present))
        if sample == len(present):
            samples.first_rows.append(row)
            present.append(0)
        present[sample] |= bits[name]
        samples.of_row.append(sample)
    return samples


def _qualified(text: str, flag: str) -> str:
    sign = _SIGNS.get(flag.lower())
    if sign is None or (cell := values.read_cell(text)) is None or cell.qualifier:
        return text
    if math.isnan(cell.value):
        return "ND" if sign == "<" else text
    return sign + text


def _column(header: Header, value: int, parameter: str, unit: str) -> Column:
    parameter = parameter.strip() or header.headings[value]
    name, own_unit = headings.split_unit(f"{parameter} [{unit}]" if unit.strip("-/") else parameter)
    heading = header.headings[value] if BY_NAME[header.vendor].value else parameter
    return Column.empty(heading, name, own_unit or header.units[value])
