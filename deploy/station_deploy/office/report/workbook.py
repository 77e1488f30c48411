"""The report as an Excel workbook: a plain table on each sheet, with its headings in the first row."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from io import BytesIO
from itertools import chain, islice
from typing import Any
from unicodedata import east_asian_width

from openpyxl import Workbook
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from station_agent.languages import Language, Text, worded
from station_deploy.office.report import tables
from station_deploy.office.report.network import Report
from station_deploy.office.report.tables import Row, Table
from station_deploy.office.report.words import Cell, Share

_SHEETS = (
    tables.SUMMARY,
    tables.STATIONS,
    tables.CHANGES,
    tables.CLASSES,
    tables.INDICATORS,
    tables.LEVELS,
    tables.DAYS,
    tables.DAILY_CLASSES,
    tables.ALERTS,
    tables.OUTAGES,
    tables.EDITS,
    tables.APPROVALS,
)
_STATION, _RULES = Text("station", "站点"), Text("Rules", "所用规则")
_SAMPLED_ROWS = 200  # they decide the columns' widths
_WIDEST, _TALLEST = 110, 409  # characters; points, which is Excel's limit
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_BOLD, _SHADED, _WRAPPED = (
    Font("Calibri", 11, bold=True),
    PatternFill("solid", fgColor="E3EAF0"),
    Alignment(vertical="top", wrap_text=True),
)


def workbook(report: Report) -> bytes:
    book, language = Workbook(write_only=True), report.language

    def add(table: Table, language: Language) -> None:
        rows = ((review.station, *row) for review in report.reviews for row in table.rows(review))
        _add_sheet(book, table.title, [_STATION, *table.headings], rows, language)

    for table in _SHEETS:
        add(table, language)
    _add_sheet(book, _RULES, [report.title], ([each] for each in (report.imprint, *report.rules)), language)
    if language != "en":  # scripts find it under one name, with the same headings
        add(tables.SUMMARY, "en")
    book.properties.title, book.properties.creator = worded(report.title, language), "station-agent"
    book.save(content := BytesIO())
    return content.getvalue()


def _add_sheet(book: Any, title: Text, headings: list[Text], rows: Iterable[Row], language: Language) -> None:
    sheet = book.create_sheet(worded(title, language))
    remaining: Iterator[Row] = iter(rows)
    first = list(islice(remaining, _SAMPLED_ROWS))
    for at, heading in enumerate(headings):
        widest = max([_width(heading, language) + 2, *(_width(row[at], language) for row in first)])
        sheet.column_dimensions[get_column_letter(at + 1)].width = min(widest + 2, _WIDEST)
    sheet.freeze_panes, sheet.print_title_rows = "B2" if len(headings) > 1 else "A2", "1:1"
    sheet.print_title_cols = "A:B" if len(headings) > 1 else None
    sheet.page_setup.orientation, sheet.page_setup.paperSize, sheet.page_setup.fitToHeight = "landscape", 9, 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = sum(each.width for each in sheet.column_dimensions.values()) < 200

    def as_heading(heading: Text) -> object:
        cell = WriteOnlyCell(sheet, worded(heading, language))
        cell.font, cell.fill = _BOLD, _SHADED
        return cell

    def as_cell(content: Cell) -> object:
        if isinstance(content, str):
            text = _NOT_XML.sub(" ", worded(content, language))
            is_long = _lines(text) > 1
            if not (is_long or text.startswith(("=", "#"))):
                return text or None
            cell = WriteOnlyCell(sheet, text)
            cell.data_type = "s"  # the library takes "=..." for a formula, and "#N/A" for an error
            if is_long:
                cell.alignment = _WRAPPED
        elif isinstance(content, Share):
            cell = WriteOnlyCell(sheet, float(content))
            cell.number_format = "0.00%"
        elif isinstance(content, datetime):
            cell = WriteOnlyCell(sheet, content)
            cell.number_format = "yyyy-mm-dd hh:mm"
        else:
            return content
        return cell

    sheet.append([as_heading(heading) for heading in headings])
    count = 1
    for row in chain(first, remaining):
        count += 1
        lines = max(_lines(worded(content, language)) if isinstance(content, str) else 1 for content in row)
        if lines > 1:  # LibreOffice does not fit a row to its text
            sheet.row_dimensions[count].height = min(15 * lines, _TALLEST)
        sheet.append([as_cell(content) for content in row])
    if len(headings) > 1:
        sheet.auto_filter.ref = f"A1:{get_column_letter(len(headings))}{count}"


def _lines(text: str) -> int:
    """How many it takes in the widest column."""
    if len(text) < _WIDEST // 3 and "\n" not in text:
        return 1
    return sum(1 + _width(line, "en") // (_WIDEST - 10) for line in text.splitlines())


def _width(content: Cell, language: Language) -> int:
    """In characters, of which a Chinese one takes two."""
    if isinstance(content, str):
        lines = worded(content, language).splitlines() or [""]
        return max(sum(2 if east_asian_width(each) in "WF" else 1 for each in line) for line in lines)
    if isinstance(content, date):
        return 16 if isinstance(content, datetime) else 10
    return 0 if content is None else min(10, len(str(content)))
