"""The columns of a chunk, parted into measurements and labels."""

from collections.abc import Sequence

from msgspec import Struct, field

from station_agent import units
from station_agent.errors import InputError
from station_agent.files import headings, values
from station_agent.files.header import Header
from station_agent.files.indicators import indicator_key
from station_agent.files.table import Column, ReadOptions
from station_agent.files.vendors import BY_NAME

LEFT_OUT = "-"  # as in --column 'Depth=-'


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


def rename(columns: Sequence[Column], options: ReadOptions, *, keep_units: bool) -> None:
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
    columns = [Column.empty(titles[at], header.names[at] or titles[at], header.units[at]) for at in range(len(titles))]
    rename(columns, options, keep_units=False)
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


def note_marks(series: Sequence[Series], numbers: Numbers) -> None:
    for each in series:
        shown = numbers.marks.get(each.column.heading, "")
        numbers.marks[each.column.heading] = shown + values.marks_shown(each.cells, besides=shown)


def read_series(
    series: Sequence[Series], lines: Sequence[int], header: Header, options: ReadOptions, numbers: Numbers
) -> list[Column]:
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
