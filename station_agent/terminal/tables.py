"""Tables for people to read."""

import shutil
import sys
from collections.abc import Iterable, Sequence

_WIDTH_WHEN_PIPED = 400


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Iterable[str] = ()) -> None:
    """Columns named in `right` are aligned as numbers. Cells are text, never markup; None is a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    numeric = set(right)
    columns = [Column(Text(name), justify="right" if name in numeric else "left", overflow="fold") for name in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(_cell(cell))) for cell in row))
    Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_WHEN_PIPED).print(table)


def printable(text: str) -> str:
    """Text from a sensor or a station must not be able to steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _cell(cell: object) -> str:
    return "-" if cell is None else f"{cell:.7g}" if isinstance(cell, float) else str(cell)
