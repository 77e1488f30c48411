"""The columns of a chunk, parted into measurements and labels."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec import Struct, field

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import gap_codes, headings, media, values
from station_agent.files.cells import is_packed, stripped
from station_agent.files.header import Header
from station_agent.files.indicators import indicator_key
from station_agent.files.table import Column, ReadOptions
from station_agent.files.vendors import BY_NAME, EXPORT

LEFT_OUT = "-"  # as in --column 'Depth=-'

_SIGNS = frozenset([*"<>＜＞≤≥", "<=", ">="])
_FIGURE = re.compile(r"\s*[+-]?[.,]?\d")


class TextColumn(Struct):
    """A column whose cells are still text."""

    column: Column
    cells: Sequence[str]


class Numbers(Struct):
    """What earlier rows have settled."""

    semicolons: bool = False
    marks: dict[str, str] = field(default_factory=dict)  # by heading of each measurement: the decimal marks shown
    spans: dict[str, gap_codes.Span] = field(default_factory=dict)  # of each measurement's ordinary values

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


def rename(columns: Sequence[Column], options: ReadOptions, *, keep_units: bool) -> None:
    """Apply --column. With `keep_units` it cannot change a known unit, but can give its basis."""
    titles, names = [column.heading for column in columns], [column.name for column in columns]
    for renaming in renamings(options):
        for at in headings.named(renaming.heading, titles) or headings.named(renaming.heading, names):
            column, unit = columns[at], renaming.unit
            if keep_units and unit and column.unit and units.is_known(column.unit):
                basis = units.split_basis(unit)[1]
                unit = units.with_basis(units.split_basis(column.unit)[0], basis) if basis else None
            column.unit = unit or column.unit or headings.unread_brackets(column.heading)
            column.name, column.mapped = renaming.name, True


def wide_series(
    header: Header, cells: Sequence[Sequence[str]], options: ReadOptions, numbers: Numbers
) -> dict[int, TextColumn]:
    """The measurements among the columns, by index."""
    titles = [heading or f"column {at + 1}" for at, heading in enumerate(header.headings)]
    columns = [Column.empty(titles[at], header.names[at] or titles[at], header.units[at]) for at in range(len(titles))]
    cells = list(cells)
    for at, beside in header.roles.signs_beside.items():
        if not _SIGNS.isdisjoint(signs := stripped(cells[beside])):
            pairs = zip(signs, cells[at], strict=True)
            cells[at] = [sign + cell if sign in _SIGNS and _FIGURE.match(cell) else cell for sign, cell in pairs]
    for at, beside in header.roles.units_beside.items():
        if columns[at].unit is None:
            columns[at].unit, cells[at] = _with_units(cells[at], cells[beside])
    taken = header.roles.taken()
    series = {
        at: TextColumn(column, _decoded(cells[at], header.codes.get(at)))
        for at, column in enumerate(columns)
        if at not in taken
    }
    measured = [at for at in series if header.headings[at] and _is_measured(columns[at], cells[at], numbers)]
    of_rows = row_media(header, cells)
    parted = [part for at in measured for part in _part_by_medium(series[at], of_rows)] if any(of_rows) else []
    rename(columns + [part.column for part in parted], options, keep_units=False)
    kept = {*measured, *(at for at in series if columns[at].mapped)}
    return {at: series[at] for at in sorted(kept)} | dict(enumerate(parted, len(columns)))


def row_media(header: Header, cells: Sequence[Sequence[str]]) -> list[str]:
    """Each row's medium, or "" where it is water. Empty if the table does not say."""
    found: list[str] = []
    for at in header.roles.media:
        of_media = header.roles.value is not None and headings.find(headings.MEDIUM, [header.headings[at]]) is not None
        other = {cell: media.other_than_water(cell, of_media=of_media) for cell in set(cells[at])}
        if any(other.values()):
            found = [first or other[cell] for first, cell in zip_longest(found, cells[at])]
    return found


def _part_by_medium(whole: TextColumn, of_rows: Sequence[str]) -> Iterator[TextColumn]:
    """Move the cells of each other medium to a column of their own."""
    column = whole.column
    for medium in filter(None, dict.fromkeys(of_rows)):
        if (name := media.named(column.name, medium)) != column.name:
            pairs = list(zip(whole.cells, of_rows, strict=True))
            own = [cell if each == medium else "" for cell, each in pairs]
            whole.cells = ["" if each == medium else cell for cell, each in pairs]
            if any(own):
                yield TextColumn(Column.empty(f"{column.heading}, {medium}", name, column.unit), own)


def _with_units(cells: Sequence[str], beside: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """The first unit in a column of units, and the figures, with its own unit written after each that is in another."""
    first = next((unit for unit in beside if unit.strip()), None)
    usual = first and first.strip(" .")
    if set(beside) <= {first, ""}:
        return usual, cells
    pairs = zip(cells, beside, strict=True)
    written = [f"{cell} {unit}" if unit != first and any(map(str.isdigit, cell)) else cell for cell, unit in pairs]
    return usual, written


def _decoded(cells: Sequence[str], codes: dict[str, str] | None) -> Sequence[str]:
    return [codes.get(cell.strip(), cell) for cell in cells] if codes else cells


def _is_measured(column: Column, cells: Sequence[str], numbers: Numbers) -> bool:
    if headings.is_identifying(column.heading):
        return False
    if indicator_key(column.name) or (column.unit and units.is_known(column.unit)) or numbers.marks.get(column.heading):
        return True
    padded = any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for cell in cells[:100])
    return not padded and values.holds_values(cells)


def read_series(
    series: Sequence[TextColumn], lines: Sequence[int], header: Header, options: ReadOptions, numbers: Numbers
) -> list[Column]:
    # Of a packed column, the few cells that tell how to read all of it.
    quick = [each.cells.decimals() if is_packed(each.cells) else None for each in series]
    texts = ["\0".join(few.cells if few else each.cells) for each, few in zip(series, quick, strict=True)]
    for each, joined in zip(series, texts, strict=True):
        shown = numbers.marks.get(each.column.heading, "")
        numbers.marks[each.column.heading] = shown + values.marks_shown(joined, besides=shown)
    declared, in_file = BY_NAME[header.vendor].sentinels + header.no_value, numbers.marks_in_file()
    for each, few, joined in zip(series, quick, texts, strict=True):
        column, cells = each.column, each.cells
        mark = {"point": ".", "comma": ","}.get(options.decimal or "") or values.decimal_mark(
            joined, numbers.marks[column.heading], in_file, semicolons=numbers.semicolons
        )
        if isinstance(mark, int):
            row = int(few.telling[mark]) if few else mark
            raise InputError(
                f"line {lines[row]}: '{cells[row].strip()}' in column '{column.heading}' could have a decimal mark "
                "or a thousands mark. Pass --decimal point or --decimal comma."
            )
        presence = indicator_key(column.name) in ("odour", "visible")
        values.fill(column, few.cells if few else cells, mark, presence=presence)
        if few and not few.spread(column):
            column.unreadable = {}
            values.fill(column, list(cells), mark, presence=presence)
        key = f"{column.heading} {column.name} {column.unit}"
        if header.vendor != EXPORT and (span := gap_codes.take_out(column, cells, declared, numbers.spans.get(key))):
            numbers.spans[key] = span
    return [each.column for each in series]
