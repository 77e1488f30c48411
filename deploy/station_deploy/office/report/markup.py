"""HTML from typed cells. Whatever is not `Markup` is escaped."""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from html import escape
from math import floor
from typing import NamedTuple

from station_agent.languages import Language, Text, worded
from station_deploy.office.report.words import Cell, Share, number

_LONG_WORD = 18  # characters; a cell with a longer one may break anywhere, or it would push its table off the paper


class Markup(str):
    __slots__ = ()


class Styled(NamedTuple):
    cell: Cell
    style: str


class Writer:
    def __init__(self, language: Language) -> None:
        self.language = language

    def text(self, cell: Cell) -> str:
        if isinstance(cell, Markup):
            return cell
        if isinstance(cell, str):
            return escape(worded(cell, self.language))
        if isinstance(cell, Share):
            return f"{floor(cell * 1000 + 1e-9) / 10:.1f}%"  # down, so that 100.0% means all
        if isinstance(cell, date):
            return f"{cell:%Y-%m-%d %H:%M}" if isinstance(cell, datetime) else str(cell)
        return "–" if cell is None else f"{cell:,}" if isinstance(cell, int) else number(cell)

    def tag(self, name: str, *content: Cell, style: str = "") -> Markup:
        return Markup(f"""<{name}{style and f' class="{style}"'}>{"".join(map(self.text, content))}</{name}>""")

    def table(self, headings: Sequence[Text], rows: Iterable[Sequence[Cell | Styled]], style: str = "") -> Markup:
        styled = [[cell if isinstance(cell, Styled) else Styled(cell, "") for cell in row] for row in rows]
        numeric = [any(_is_number(row[at]) for row in styled) for at in range(len(headings))]
        head = (
            self.tag("th", heading if style == "days" else _spelled_out(heading), style="n" if right else "")
            for heading, right in zip(headings, numeric, strict=True)
        )
        body = (self.tag("tr", *map(self._cell, row, numeric)) for row in styled)
        table = self.tag("table", self.tag("thead", self.tag("tr", *head)), self.tag("tbody", *body), style=style)
        return self.tag("div", table, style="wide")

    def facts(self, pairs: Sequence[tuple[Text, Cell | Styled]]) -> Markup:
        """Two names and their values to a line."""
        cells = [
            Markup(self.tag("th", name) + self._cell(cell if isinstance(cell, Styled) else Styled(cell, ""), False))
            for name, cell in pairs
        ]
        return self.tag(
            "table", *(self.tag("tr", *cells[at : at + 2]) for at in range(0, len(cells), 2)), style="facts"
        )

    def _cell(self, styled: Styled, right: bool) -> Markup:
        cell, style = styled
        is_one_word = isinstance(cell, str) and cell.isascii() and " " not in cell  # an id is not broken at its hyphen
        kind = "n" if right else "t" if isinstance(cell, date) or is_one_word else ""
        if isinstance(cell, str) and max(map(len, cell.split()), default=0) > _LONG_WORD:
            kind = "long"
        return self.tag("td", None if cell == "" else cell, style=" ".join(dict.fromkeys(f"{kind} {style}".split())))


def _is_number(styled: Styled) -> bool:
    return isinstance(styled.cell, int | float) or "n" in styled.style.split()


def _spelled_out(heading: Text) -> Text:
    return Text(heading[:1].upper() + heading[1:].replace("_", " "), heading.zh) if heading.islower() else heading
