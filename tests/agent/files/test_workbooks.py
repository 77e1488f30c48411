import os
from datetime import date, time

import openpyxl
import pytest

from station_agent.errors import InputError
from station_agent.files import workbook
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from support import large_files
from support.saved_files import measured, times

ROWS = [
    ["site", "date", "time", "level (m)"],
    [7, date(2024, 3, 5), time(8, 30), 1.5],
    [None, "2024/3/6", "9:00", "#DIV/0!"],
]


def save(folder, change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(sheet)
    book.save(folder / "book.xls")
    return folder / "book.xls"


def test_a_sheet_with_a_title_a_margin_and_merged_cells(tmp_path):
    rows = [[], [None, "Report"], *([None, *row] for row in ROWS)]
    path = save(tmp_path, lambda sheet: sheet.merge_cells("B4:B5"), Notes=[["Read me"]], Empty=[], Data=rows)
    table = read_table(path, ReadOptions())
    assert (times(table), table.lines) == (["2024-03-05T08:30:00", "2024-03-06T09:00:00"], [4, 5])
    assert (measured(table), table.labels["site"]) == ({("level", "m"): [1.5, None]}, ["7", "7"])
    assert table.columns[0].unreadable == {1: "#DIV/0!"}


def test_several_tables_need_a_choice(tmp_path):
    path = save(tmp_path, North=ROWS, South=ROWS[:2])
    with pytest.raises(InputError, match=r"'North', 'South'\. Choose one with --sheet"):
        read_table(path, ReadOptions())
    assert len(read_table(path, ReadOptions(sheet="south")).lines) == 1


@pytest.mark.parametrize("write", [large_files.xls, large_files.ods])
def test_other_kinds_of_workbook(tmp_path, write):
    table = read_table(write(tmp_path / "book"), ReadOptions())
    assert (times(table), measured(table)) == (["2015-01-01T00:00:00"], {("do", None): [8.5]})


def test_a_name_that_is_not_utf8(tmp_path):
    path = save(tmp_path, Data=ROWS).rename(tmp_path / os.fsdecode("水质.xlsx".encode("gbk")))
    assert read_table(path, ReadOptions()).lines == [2, 3]


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "LARGEST_UNPACKED_MB", 1)
    with pytest.raises(InputError, match="when unpacked"):
        read_table(save(tmp_path, Data=[[f"{n}" + "x" * 30_000] for n in range(40)]), ReadOptions())


def test_a_cut_off_workbook_is_refused(tmp_path):
    path = save(tmp_path, Data=ROWS)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_table(path, ReadOptions())
