"""A large file's columns are cut with NumPy. They must read exactly as its rows do."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files import packed, sections, text
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions

ODD = ["", " ", "<0.01", "ND", "n/a", "broken", "-9999", "9999", "99.9", "1e3", "+1", ".5", "5.", "007", "-0", "-"]
ODD += ["--1", "1.2.3", "1-2", "1.234", "0.123", "1,234", "2,5", "1234567890.1234567", "3 mg/L", "未检出"]
ODD += ['"4.5"', '"', "x" * 70]
DECIMALS = st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,7})?", fullmatch=True)
CELLS = st.lists(st.one_of(st.sampled_from(ODD), DECIMALS), min_size=1, max_size=6)


def read(path):
    try:
        table = read_table(path, ReadOptions())
    except InputError as error:
        return str(error)
    return repr((table.lines, table.times, table.columns, table.labels, table.rejected, table.notes))


@settings(max_examples=120, deadline=None, derandomize=True)
@given(CELLS, CELLS, st.sampled_from(";\t,"), st.booleans(), st.sampled_from([None, "", "2nd well{0}{0}{0}", "a{0}b"]))
def test_columns_read_as_rows_do(tmp_path_factory, first, second, separator, is_long, stray):
    lines = [["time", "site", "parameter", "value"] if is_long else ["time", "site", "level (m)", "TP (mg/L)"]]
    for row in range(14):
        time, figures = (
            f"2024-05-01 {row:02}:00",
            [cells[row % len(cells)] if row > 5 else "2" for cells in (first, second)],
        )
        lines.append([time, " 断面 ", *(["TP" if row % 2 else "DO", figures[0]] if is_long else figures)])
    written = [separator.join(cells) for cells in lines]
    written[10:10] = [] if stray is None else [stray.format(separator)]
    path = tmp_path_factory.getbasetemp() / "packed.csv"
    path.write_text("\n".join(written), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sections, "HEAD_ROWS", 2)  # so that both ways have one block
        by_rows = read(path)
        patch.setattr(sections, "_FIRST_BLOCK_CELLS", 0)
        patch.setattr(text, "_LEAST_PACKED", 0)
        assert read(path) == by_rows


@given(st.lists(DECIMALS, min_size=1, max_size=20))
def test_decimals_are_rounded_as_python_rounds_them(cells):
    found = packed.cut("\n".join(cells), ",")[0].decimals()
    for row, (cell, value) in enumerate(zip(cells, found.values, strict=True)):
        assert value == float(cell) or (math.isnan(value) and row in found.telling)


def test_a_large_file_keeps_its_lines_gap_codes_and_quoted_line_breaks(tmp_path):
    times = (np.datetime64("2024-01-01T00:00") + np.arange(90_000)).astype(str)
    lines = [f'"{time}",{row % 50 / 4},' for row, time in enumerate(times)]
    for row, cells in {40_000: "-9999,", 40_001: "<0.5,", 40_002: "9999,", 80_000: '1,"two\nlines"'}.items():
        lines[row] = f"{times[row]},{cells}"
    (tmp_path / "large.csv").write_text("\n".join(["time,level (m),remark", *lines]))
    table = read_table(tmp_path / "large.csv", ReadOptions())
    level = table.columns[0]
    assert table.lines == [*range(2, 80_003), *range(80_004, 90_003)]
    assert str(level.values[39_999:40_003].tolist()) == "[12.25, nan, 0.5, nan]" and level.qualifiers[40_001]
    assert level.unreadable == {40_002: "9999"}
