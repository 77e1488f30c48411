"""The columns of a chunk, parted into measurements and labels. A long table is made wide."""

import math
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from operator import add

from msgspec import Struct, field

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import headings, values
from station_agent.files.header import Header
from station_agent.files.indicators import indicator_key
from station_agent.files.table import Column, ReadOptions
from station_agent.files.text import MOST_COLUMNS
from station_agent.files.vendors import BY_NAME

MOST_CELLS = 20_000_000  # of a table whose columns are mostly empty, once it is made wide
_SIGNS = {"<": "<", ">": ">", "<=": "<", ">=": ">", "＜": "<", "u": "<", "nd": "<", "not detected": "<"}


class Series(Struct):
    """A column whose cells are still text."""

    column: Column
    cells: Sequence[str]


class Numbers(Struct):
    """What earlier rows have settled."""

    semicolons: bool = False
    marks: dict[str, str] = field(default_factory=dict)  # by heading of each measurement: the decimal marks shown

    def marks_in_file(self) -> str:
        return "".join(set("".join(self.marks.values())))


class Renaming(Struct, frozen=True):
    heading: str
    name: str
    unit: str | None


def renamings(options: ReadOptions) -> list[Renaming]:
    parsed = []
    for typed in options.columns:
        heading, _, target = typed.rpartition("=")
        name, _, unit = target.partition(":")
        if not (heading.strip() and name.strip()):
            raise InputError(f"--column '{typed}' is not HEADING=NAME or HEADING=NAME:UNIT.")
        parsed.append(Renaming(heading.strip(), name.strip(), unit.strip() or None))
    return parsed


def _empty(heading: str, name: str, unit: str | None) -> Column:
    return Column(heading=heading, name=name, unit=unit, values=array("d"), qualifiers=bytearray())


def _rename(columns: Sequence[Column], options: ReadOptions, *, keep_units: bool) -> None:
    titles, names = [column.heading for column in columns], [column.name for column in columns]
    for renaming in renamings(options):
        for at in headings.named(renaming.heading, titles) or headings.named(renaming.heading, names):
            column, unit = columns[at], renaming.unit
            if keep_units and unit and column.unit and units.is_known(column.unit):
                basis = units.split_basis(unit)[1]
                unit = f"{units.split_basis(column.unit)[0]} as {basis}" if basis else None
            column.name, column.unit, column.mapped = renaming.name, unit or column.unit, True


def wide_series(
    header: Header, cells: Sequence[Sequence[str]], options: ReadOptions, numbers: Numbers
) -> dict[int, Series]:
    """The measurements among the columns, by index."""
    titles = [heading or f"column {at + 1}" for at, heading in enumerate(header.headings)]
    columns = [_empty(titles[at], header.names[at] or titles[at], header.units[at]) for at in range(len(titles))]
    _rename(columns, options, keep_units=False)
    taken = header.roles.taken()
    return {
        at: Series(column, cells[at])
        for at, column in enumerate(columns)
        if at not in taken
        and (column.mapped or (header.headings[at] and _is_measured(column, cells[at], numbers)))
    }  # fmt: skip


def _is_measured(column: Column, cells: Sequence[str], numbers: Numbers) -> bool:
    if headings.is_identifying(column.heading):
        return False
    if indicator_key(column.name) or (column.unit and units.is_known(column.unit)) or numbers.marks.get(column.heading):
        return True
    padded = any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for cell in cells[:100])
    return not padded and values.holds_values(cells)


def fill_down(header: Header, rows: Sequence[list[str]]) -> None:
    """In a long table, cells merged beside a sample's results are saved to CSV in its first row only."""
    roles = header.roles
    if not (naming := [at for at in (roles.site, roles.sample) if at is not None]):
        return
    merged = [*naming, *roles.time_columns()]
    for above, row in pairwise(rows):
        if not row[naming[0]] and not any(row[at].strip() for at in merged):
            for at in merged:
                row[at] = above[at]


def long_series(
    header: Header, cells: Sequence[Sequence[str]], times: Sequence[str], options: ReadOptions
) -> tuple[list[Series], list[int], list[int]]:
    """A column for each parameter and unit. Also the row that each sample starts on, and the sample of each row."""
    roles, count = header.roles, len(cells[0])
    assert roles.value is not None

    def stripped(at: int | None) -> list[str]:
        return [""] * count if at is None else list(map(str.strip, cells[at]))

    parameters = map(" ".join, zip(*map(stripped, roles.parameter or [None]), strict=True))
    names = _one_spelling(list(parameters), str.casefold)
    kinds = _kinds(names, _one_spelling(stripped(roles.unit), units.canonical), cells[roles.value])
    keys = list(map("\t".join, zip(times or [""] * count, stripped(roles.site), stripped(roles.sample), strict=True)))
    starts, sample_of_row = _group(keys, names)
    distinct = dict.fromkeys(kinds)
    if len(distinct) > MOST_COLUMNS or len(distinct) * len(starts) > MOST_CELLS:
        raise InputError(f"it has {len(distinct):,} parameters in {len(starts):,} samples. Save only those you need.")
    texts = {kind: [""] * len(starts) for kind in distinct}
    results = cells[roles.value]
    for at, complete in ((roles.qualifier, _qualified), (roles.detection_limit, values.with_limit)):
        if at is not None:
            results = list(map(cache(complete), results, stripped(at)))
    for kind, sample, text in zip(kinds, sample_of_row, results, strict=True):
        texts[kind][sample] = text
    series = [Series(_long_column(header, roles.value, *kind), texts[kind]) for kind in distinct]
    _rename([each.column for each in series], options, keep_units=True)
    return series, starts, sample_of_row


def _kinds(names: Sequence[str], row_units: Sequence[str], results: Sequence[str]) -> list[tuple[str, str]]:
    """Each row's parameter and unit. A result with no figure, such as ND, often has no unit either."""
    kinds = list(zip(names, row_units, strict=True))
    if "" not in row_units:
        return kinds
    usual = {name: unit for name, unit in kinds if unit}
    return [
        (name, unit if unit or any(map(str.isdigit, result)) else usual.get(name, ""))
        for (name, unit), result in zip(kinds, results, strict=True)
    ]


def _group(keys: list[str], names: Sequence[str]) -> tuple[list[int], list[int]]:
    if len(set(map(add, keys, names))) < len(keys):  # a parameter that comes again belongs to another sample
        repeats: Counter[tuple[str, str]] = Counter()
        for row, pair in enumerate(zip(keys, names, strict=True)):
            repeats[pair] += 1
            keys[row] += f"\t{repeats[pair]}"
    samples = {key: sample for sample, key in enumerate(dict.fromkeys(keys))}
    first_rows = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
    return list(map(first_rows.__getitem__, samples)), list(map(samples.__getitem__, keys))


def _one_spelling(texts: Sequence[str], meaning: Callable[[str], str]) -> list[str]:
    """Each text as it was first spelled, so that "Zinc" and "ZINC" share a column."""
    first: dict[str, str] = {}
    spellings = {text: first.setdefault(meaning(text), text) for text in dict.fromkeys(texts)}
    return list(map(spellings.__getitem__, texts))


def _qualified(text: str, flag: str) -> str:
    sign = _SIGNS.get(flag.lower())
    if sign is None or (cell := values.read_cell(text)) is None or cell.qualifier:
        return text
    if math.isnan(cell.value):
        return "ND" if sign == "<" else text
    return sign + text


def _long_column(header: Header, value: int, parameter: str, unit: str) -> Column:
    parameter = parameter.strip() or header.headings[value]
    name, own_unit = headings.split_unit(f"{parameter} [{unit}]" if unit.strip("-/") else parameter)
    heading = header.headings[value] if BY_NAME[header.vendor].value else parameter
    return _empty(heading, name, own_unit or header.units[value])


def note_marks(series: Sequence[Series], numbers: Numbers) -> None:
    for each in series:
        heading = each.column.heading
        numbers.marks[heading] = "".join(set(numbers.marks.get(heading, "") + values.marks_shown(each.cells)))


def read_series(
    series: Sequence[Series], lines: Sequence[int], header: Header, options: ReadOptions, numbers: Numbers
) -> list[Column]:
    if options.decimal not in (None, "point", "comma"):
        raise InputError(f"--decimal is 'point' or 'comma', not '{options.decimal}'.")
    sentinels, in_file = values.SENTINELS + BY_NAME[header.vendor].sentinels, numbers.marks_in_file()
    for each in series:
        column, cells = each.column, each.cells
        mark = {"point": ".", "comma": ","}.get(options.decimal or "") or values.decimal_mark(
            cells, numbers.marks[column.heading], in_file, semicolons=numbers.semicolons
        )
        if isinstance(mark, int):
            raise InputError(
                f"line {lines[mark]}: '{cells[mark].strip()}' in column '{column.heading}' could have a decimal mark "
                "or a thousands mark. Pass --decimal point or --decimal comma."
            )
        values.fill(column, cells, mark, sentinels, presence=indicator_key(column.name) in ("odour", "visible"))
    return [each.column for each in series]
