"""A large file's columns are cut with NumPy. They must read exactly as its rows do."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files import blocks, long_form, packed, sections, text
from station_agent.files.measurements import Numbers
from station_agent.files.reader import read_table
from station_agent.files.start import find_start
from station_agent.files.table import ReadOptions

ODD = ["", " ", "<0.01", "ND", "n/a", "broken", "-9999", "9999", "99.9", "1e3", "+1", ".5", "5.", "007", "-0", "-"]
ODD += ["--1", "1.2.3", "1-2", "1.234", "0.123", "1,234", "2,5", "1234567890.1234567", "3 mg/L", "未检出"]
ODD += ['"4.5"', '"', "x" * 70]
DECIMALS = st.from_regex(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{1,7})?", fullmatch=True)
CELLS = st.lists(st.one_of(st.sampled_from(ODD), DECIMALS), min_size=1, max_size=6)


FIRST_BLOCK_ROWS = 12  # always read as rows. The rest of a file here is shorter, so both ways have the same blocks


def read(lines, separator, *, cut):
    """A table from its heading, its first block, and one run of lines that is also cut into columns or is not."""
    options, rest = ReadOptions(), "\n".join(lines[1 + FIRST_BLOCK_ROWS :])
    rows = list(text.split_rows(lines, separator))
    head = rows[: 1 + FIRST_BLOCK_ROWS]
    columns = packed.cut(rest, separator) if cut else None
    runs = [text.Run(iter(head[1:])), text.Run(iter(rows[len(head) :]), len(head) + 1, len(rest), columns)]
    conventions = blocks.Conventions(Numbers(semicolons=separator == ";"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sections, "BLOCK_CELLS", FIRST_BLOCK_ROWS * len(head[0][1]))
            chunks = list(sections.Sorter(find_start(head, options).header).sort(runs, options, ends=True))
        table = blocks.join(
            blocks.to_table("", chunk, options, conventions, lambda: chunks, need_times=True)
            for chunk in long_form.gather(chunks)
        )
    except InputError as error:
        return str(error), False
    told = (table.lines, table.times, table.columns, table.labels, table.rejected, table.notes)
    return repr(told), any(chunk.packed for chunk in chunks)


def lines_with(first, second, separator, is_long):
    lines = [["time", "site", "parameter", "value"] if is_long else ["time", "site", "level (m)", "TP (mg/L)"]]
    for row in range(FIRST_BLOCK_ROWS + 8):
        figures = [cells[row % len(cells)] if row >= FIRST_BLOCK_ROWS else "2" for cells in (first, second)]
        results = ["TP" if row % 2 else "DO", figures[0]] if is_long else figures
        lines.append([f"2024-05-01 {row:02}:00", " 断面 ", *results])
    return [separator.join(cells) for cells in lines]


@settings(max_examples=120, deadline=None, derandomize=True)
@given(CELLS, CELLS, st.sampled_from(";\t,"), st.booleans(), st.sampled_from([None, "", "2nd well{0}{0}{0}", "a{0}b"]))
def test_columns_read_as_rows_do(first, second, separator, is_long, stray):
    lines = lines_with(first, second, separator, is_long)
    lines[-4:-4] = [] if stray is None else [stray.format(separator)]
    assert read(lines, separator, cut=True)[0] == read(lines, separator, cut=False)[0]


@pytest.mark.parametrize("is_long", [False, True])
def test_plain_lines_are_read_as_columns(is_long):
    lines = lines_with(["1.5", "<0.01"], ["", "3"], ",", is_long)
    assert read(lines, ",", cut=True) == (read(lines, ",", cut=False)[0], True)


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
