"""A small table of results, which prints aligned and also fills a report's table."""

from collections.abc import Sequence

from msgspec import Struct


class Listing(Struct, frozen=True):
    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        cells = [[str(cell) for cell in row] for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells)
        return "\n  ".join([self.caption, *lines])


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"
