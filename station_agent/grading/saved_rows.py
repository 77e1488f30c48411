"""Small tables that hold no measurements, such as limits, objectives and coordinates, as people save them."""

import re
from itertools import islice
from pathlib import Path

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions

MOST_ROWS = 200_000
NUMBER = r"[-+]?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?"


def saved_rows(path: Path, sheet: str | None = None) -> list[tuple[int, list[str]]]:
    """Each row that fills two cells or more, with its line. That leaves out titles, remarks and empty rows."""
    from station_agent.files.reader import naming, open_source  # a station on a built-in standard does without it

    with naming(path):
        rows = (
            (line, [cell.strip() for cell in cells])
            for line, cells in open_source(path, ReadOptions(sheet=sheet)).rows()
        )
        filled = list(islice((row for row in rows if sum(map(bool, row[1])) > 1), MOST_ROWS + 1))
        if len(filled) > MOST_ROWS:
            raise InputError(f"it has over {MOST_ROWS:,} rows. Save only those you need.")
    return filled


def parse_number(cell: str) -> float:
    """With a decimal point or comma. Raises ValueError with a sentence for the user."""
    if not re.fullmatch(NUMBER, cell):
        raise ValueError(f"'{cell}' is not a number. Write it like 0.05")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(
            f"the comma in '{cell}' could mark thousands or decimals. Write it with a point or with neither"
        )
    return float(cell.replace(",", "."))
