"""Small tables that hold no measurements, such as limits, objectives and coordinates, as people save them."""

from itertools import islice
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files import values
from station_agent.files.table import ReadOptions

MOST_ROWS = 200_000


def saved_rows(path: Path, sheet: str | None = None, encoding: str | None = None) -> list[tuple[int, list[str]]]:
    """Each row that fills two cells or more, with its line. That leaves out titles, remarks and empty rows."""
    from station_agent.files.reader import naming, open_source  # a station on a built-in standard does without it

    with naming(path):
        rows = (
            (line, [cell.strip() for cell in cells])
            for line, cells in open_source(path, ReadOptions(sheet=sheet, encoding=encoding)).rows()
        )
        filled = list(islice((row for row in rows if sum(map(bool, row[1])) > 1), MOST_ROWS + 1))
        if len(filled) > MOST_ROWS:
            raise InputError(f"it has over {MOST_ROWS:,} rows. Save only those you need.")
    return filled


def decimal_marks(rows: list[tuple[int, list[str]]]) -> str:
    """The decimal marks that the table's numbers prove."""
    return values.marks_shown("\0".join(filter(values.is_value, {cell for _, cells in rows for cell in cells})))


def parse_cell(text: str, marks: str) -> values.Cell:
    """A number, a non-detect or a blank. Anything else raises ValueError with a sentence for the user."""
    cell = values.read_cell(text, "," if marks == "," else ".")
    if cell is None or cell.unit:
        raise ValueError(f"'{text}' is not a number. Write it like 0.05")
    if len(marks) != 1 and "," in text + marks and cell != values.read_cell(text, ","):
        raise ValueError(f"'{text}' could have a mark for thousands or decimals. Write it so that it reads one way")
    return cell
