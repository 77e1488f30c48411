"""Small tables that hold no measurements, such as limits, objectives and coordinates, as people save them."""

import csv
import re
from pathlib import Path

NUMBER = r"[-+]?(?:\d{1,15}(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?"


def saved_rows(path: Path, sheet: str | None = None) -> list[tuple[int, list[str]]]:
    """Each row that says something, with its line."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(enumerate(csv.reader(file), 1))
    stripped = ((line, [cell.strip() for cell in cells]) for line, cells in rows)
    return [(line, cells) for line, cells in stripped if any(cells) and not cells[0].startswith("#")]


def parse_number(cell: str) -> float:
    """With a decimal point or comma. Raises ValueError with a sentence for the user."""
    if not re.fullmatch(NUMBER, cell):
        raise ValueError(f"'{cell}' is not a number. Write it like 0.05")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(
            f"the comma in '{cell}' could mark thousands or decimals. Write it with a point or with neither"
        )
    return float(cell.replace(",", "."))
