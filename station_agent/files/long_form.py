"""A long table, which has a row for each result, made wide."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, repeat
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import headings, media, values
from station_agent.files.header import Header
from station_agent.files.measurements import TextColumn, rename, row_media
from station_agent.files.names import name_key
from station_agent.files.sections import Chunk
from station_agent.files.table import MOST_CELLS, Column, ReadOptions
from station_agent.files.text import MOST_COLUMNS
from station_agent.files.vendors import BY_NAME, EXPORT
from station_agent.records import MAINTENANCE, MARKS, WORST_USABLE

T = TypeVar("T")

_SIGNS = {
    "<": re.compile(r"[<＜]=?|u|nd|not detected.*|(?:present )?below \w+ .*limit|résultat < .*", re.IGNORECASE),
    ">": re.compile(r"[>＞]=?|(?:present )?above \w+ .*limit|résultat > (?:au )?seuil de saturation", re.IGNORECASE),
}
_NOT_OF_THE_WATER = re.compile(r"rejected|invalid|无效|.*\b(?:blank|spike)(?: duplicate)?|空白样?", re.IGNORECASE)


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
            repeats = chunk.packed or [list(map(shared.setdefault, cells, cells)) for cells in chunk.columns]
            whole.extend(chunk.lines, repeats)
            whole.rejected += chunk.rejected
            whole.titles += chunk.titles
        shared.clear()
        yield whole


def fill_down(header: Header, columns: Sequence[list[str]], above: dict[str, str]) -> None:
    """Fill in the site, sample and time of rows that leave them empty, as merged cells do when saved to CSV.

    `above` holds those of the row before these, by heading, and is left holding the last row's.
    """
    roles = header.roles
    if not (naming := [at for at in (roles.site, roles.sample) if at is not None]):
        return
    merged = {header.headings[at]: columns[at] for at in (*naming, *roles.time_columns())}
    names = columns[naming[0]]
    for row in () if all(map(str.strip, set(names))) else [row for row, name in enumerate(names) if not name.strip()]:
        if not any(cells[row].strip() for cells in merged.values()):
            for heading, cells in merged.items():
                cells[row] = cells[row - 1] if row else above.get(heading, "")
    above |= {heading: cells[-1] for heading, cells in merged.items()}


def set_aside(chunk: Chunk) -> None:
    """Empty the results that the file marks as rejected or as not of the water, and list them as left out."""
    header, columns = chunk.header, chunk.columns
    assert header.roles.value is not None
    tests: dict[int, Callable[[str], object]] = dict.fromkeys(header.roles.standing, _NOT_OF_THE_WATER.fullmatch)
    if header.vendor == EXPORT:
        folded = [heading.lower() for heading in header.headings]
        tests = {
            folded.index("remarks"): lambda remarks: MARKS[MAINTENANCE] in remarks,
            folded.index("flag"): lambda flag: flag[:1] > str(WORST_USABLE),
        }
    emptied = [columns[at] for at in (header.roles.value, header.roles.qualifier) if at is not None]
    for at, test in tests.items():
        marks = {text for text in set(columns[at]) if test(text.strip())}
        for row in [row for row, text in enumerate(columns[at]) if text in marks] if marks else ():
            if any(cells[row].strip() for cells in emptied):
                chunk.rejected.append((chunk.lines[row], f"its {header.headings[at]} is '{columns[at][row].strip()}'"))
            for cells in emptied:
                cells[row] = ""
    chunk.rejected.sort()


def widen(header: Header, columns: Sequence[Sequence[str]], options: ReadOptions) -> tuple[list[TextColumn], Samples]:
    """A column for each parameter and unit, with a cell for each sample."""
    roles, count = header.roles, len(columns[0])
    assert roles.value is not None

    def stripped(at: int | None) -> Iterable[str]:
        return repeat("", count) if at is None else map(str.strip, columns[at])

    parameters, *more = map(stripped, roles.parameter or [None])
    if more:
        parameters = map(" ".join, zip(parameters, *more, strict=True))
    if roles.variants:
        parameters = map(
            ", ".join, map(filter, repeat(None), zip(parameters, *map(stripped, roles.variants), strict=True))
        )
    if of_rows := row_media(header, columns):
        named = (name.strip() or header.headings[roles.value] for name in parameters)
        parameters = map(cache(media.named), named, of_rows)
    names, results = _one_spelling(parameters, str.casefold), columns[roles.value]
    written_units = stripped(roles.unit)
    if roles.limit_unit is not None:
        written_units = map(cache(_unit_or_limits), results, written_units, stripped(roles.limit_unit))
    if roles.basis is not None:
        written_units = map(cache(_with_basis), written_units, stripped(roles.basis))
    row_units = _with_usual_units(names, _one_spelling(written_units, units.canonical), results)
    has_units = any(row_units)
    kinds = dict.fromkeys(zip(names, row_units, strict=True) if has_units else zip(dict.fromkeys(names), repeat("")))
    if len(kinds) > MOST_COLUMNS:
        raise InputError(f"it has {len(kinds):,} parameters, and {MOST_COLUMNS:,} are read. Save only those you need.")
    naming = (stripped(at) if at is None else map(cache(name_key), columns[at]) for at in (roles.site, roles.sample))
    samples = _group(zip(*map(stripped, roles.time_columns()), *naming, strict=True), names)
    if len(kinds) * len(samples.first_rows) > MOST_CELLS:
        raise InputError(
            f"its {len(kinds):,} parameters in {len(samples.first_rows):,} samples make a table of over "
            f"{MOST_CELLS:,} cells. Save only those you need."
        )
    if any(at is not None and any(columns[at]) for at in (roles.qualifier, roles.detection_limit)):
        results = list(map(cache(_qualified), results, stripped(roles.qualifier), stripped(roles.detection_limit)))
    texts = {kind: [""] * len(samples.first_rows) for kind in kinds}
    if len(by_name := {name: cells for (name, _), cells in texts.items()}) == len(texts):  # each has one unit
        homes = map(by_name.__getitem__, names)
    else:
        homes = map(texts.__getitem__, zip(names, row_units, strict=True))
    for cells, sample, text in zip(homes, samples.of_row, results, strict=True):
        cells[sample] = text
    series = [TextColumn(_column(header, roles.value, *kind), cells) for kind, cells in texts.items()]
    rename([each.column for each in series], options, keep_units=True)
    return series, samples


def _one_spelling(texts: Iterable[str], meaning: Callable[[str], str]) -> list[str]:
    """Each text as it was first spelled, so that "Zinc" and "ZINC" share a column."""
    first: dict[str, str] = {}
    return list(map(cache(lambda text: first.setdefault(meaning(text), text)), texts))


def _unit_or_limits(result: str, unit: str, limit_unit: str) -> str:
    """A row's unit. A result with no figure will take its detection limit's figure, and so takes its unit."""
    return unit if any(map(str.isdigit, result)) else limit_unit or unit


def _with_basis(unit: str, basis: str) -> str:
    return f"{unit} {basis}" if unit and basis.startswith("as ") and not units.split_basis(unit)[1] else unit


def _with_usual_units(names: Sequence[str], row_units: list[str], results: Sequence[str]) -> list[str]:
    """Each row's unit. A result with neither figure nor unit, such as ND, takes that of its parameter."""
    if all(row_units) or not any(row_units):
        return row_units
    usual = {name: unit for name, unit in zip(names, row_units, strict=True) if unit}
    return [
        unit or ("" if name not in usual or any(map(str.isdigit, result)) else usual[name])
        for name, unit, result in zip(names, row_units, results, strict=True)
    ]


def _group(keys: Iterable[Hashable], names: Sequence[str]) -> Samples:
    """Group rows into samples. Rows with one key are one sample, but a repeated parameter starts another."""
    samples = Samples([], [])
    numbers: dict[Hashable, int] = {}
    present: list[int] = []  # by sample, the bits of its parameters
    repeats: Counter[tuple[int, int]] = Counter()
    bits = {name: 1 << at for at, name in enumerate(dict.fromkeys(names))}
    last_key, first, note = None, 0, samples.of_row.append

    def number_of(key: Hashable) -> int:
        if (number := numbers.setdefault(key, len(present))) == len(present):
            samples.first_rows.append(len(samples.of_row))
            present.append(0)
        return number

    for key, bit in zip(keys, map(bits.__getitem__, names), strict=True):
        if key != last_key:  # a sample's rows mostly follow each other
            last_key, first = key, number_of(key)
        sample = first
        if present[sample] & bit:
            repeats[sample, bit] += 1
            sample = number_of((sample, repeats[sample, bit]))
        present[sample] |= bit
        note(sample)
    return samples


def _qualified(text: str, flag: str, limit: str) -> str:
    """A result as one cell, such as <0.01, from its columns of value, qualifier and detection limit."""
    sign = next((sign for sign, pattern in _SIGNS.items() if pattern.fullmatch(flag)), None) if flag else None
    if sign and (cell := values.read_cell(text)) and not cell.qualifier:
        if not math.isnan(cell.value):
            return sign + text
        text = "ND" if sign == "<" else sign + limit if limit else flag
    return values.with_limit(text, limit)


def _column(header: Header, value: int, parameter: str, unit: str) -> Column:
    parameter = parameter.strip() or header.headings[value]
    unit = unit or BY_NAME[header.vendor].parameter_units.get(parameter, "")
    name, own_unit = headings.split_unit(f"{parameter} [{unit}]" if unit.strip("-/") else parameter)
    heading = header.headings[value] if BY_NAME[header.vendor].value else parameter
    return Column.empty(heading, name, own_unit or header.units[value])
