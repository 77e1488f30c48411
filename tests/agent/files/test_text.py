import csv
import io
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.files import text
from station_agent.files.headings import split_unit
from station_agent.files.indicators import match_column
from station_agent.files.table import Column
from station_agent.units import is_known
from support.saved_files import cells, read_text

WESTERN = ["Temp (°C)", "Temp, °F", "EC (µS/cm)", "As (µg/L)", "Höhe (m)", "Leitfähigkeit", "Flow (m³/s)", "Sal (‰)"]
CHINESE = [
    "水位(m)",
    "氨氮",
    "铜",
    "砷（μg/L）",
    "水温(℃)",
    "level (厘米)",
    "level（cm）",
    "pH值",
    "Cr(六价)",
    "Temp (℃)",
]
UNICODE = ["utf-8", "utf-8-sig", "utf-16"]


@pytest.mark.parametrize(
    ("time", "headings", "encodings"),
    [
        ("date", WESTERN, ["cp1252", *UNICODE]),
        ("date", [*CHINESE, "level"], [*UNICODE, "utf-16-le"]),
        ("日期", CHINESE, ["gbk"]),
        ("date", ["氨氮", "砷（μg/L）", "水温(℃)"], ["gbk"]),
    ],
)
def test_one_short_heading_is_enough(tmp_path, time, headings, encodings):
    for heading in headings:
        for encoding in encodings:
            table = read_text(tmp_path, f"{time};{heading}\r\n2024-01-01;1.5\r\n2024-01-02;2.5\r\n", encoding=encoding)
            assert [(column.heading, cells(column)) for column in table.columns] == [(heading, [1.5, 2.5])], encoding


@given(
    st.sampled_from(["", '<?xml version="1.0" encoding="windows-1252"?>', "BM1,", "x" * 4095, "\0" * 300]),
    st.text(st.characters(codec="utf-8"), min_size=1, max_size=20),
    st.sampled_from([("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]),
)
def test_utf8_and_marked_text_are_always_right(tmp_path_factory, start, written, saved_as):
    (mark, encoding), path = saved_as, tmp_path_factory.getbasetemp() / "saved.csv"
    whole = f"{start}time,{written}\n2024-01-01,1\n"
    path.write_bytes((mark + whole).encode(encoding))
    assert path.read_bytes().decode(text.encoding_of(path)).removeprefix("\ufeff") == whole


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_the_first_chinese_text_may_come_late(tmp_path, encoding):
    saved = "site,time,nh3n\n" + "A,2024-01-01,0.5\n" * 15_000 + "一号井,2024-01-02,未检出\n"
    assert cells(read_text(tmp_path, saved, encoding=encoding).columns[0])[-1] == "ND"


@pytest.mark.parametrize("lost", [37, 512])
@pytest.mark.parametrize(("heading", "encoding"), [("水温", "gbk"), ("Temp (°C)", "cp1252"), ("水温", "utf-16-le")])
def test_the_nuls_that_a_power_cut_leaves_do_not_change_the_encoding(tmp_path, heading, encoding, lost):
    rows = "".join(f"2024-01-{day:02},1.5\n" for day in range(1, 21))
    saved = f"time,{heading},氨氮\n" if encoding == "gbk" else f"time,{heading}\n"
    table = read_text(tmp_path, saved + rows + "\0" * lost + "2024-01-21,2.5\n", encoding=encoding)
    assert (table.columns[0].heading, cells(table.columns[0])[-1]) == (heading, 2.5)


def meaning(heading):
    match = match_column(Column.empty(heading, *split_unit(heading)))
    return match and (match.key, match.unit)


@pytest.mark.parametrize(("saved_as", "read_as"), list(permutations(["utf-8", "gb18030", "cp1252"], 2)))
def test_a_garbled_heading_is_never_taken_for_something_else(saved_as, read_as):
    for heading in WESTERN if saved_as == "cp1252" else WESTERN + CHINESE:
        garbled = meaning(heading.encode(saved_as).decode(read_as, errors="replace"))
        assert garbled in (None, meaning(heading)) or (garbled[1] and not is_known(garbled[1])), heading


@given(st.lists(st.lists(st.text('a1,"\n', max_size=3), min_size=2, max_size=3), max_size=8), st.integers(1, 4))
def test_rows_and_their_lines_do_not_depend_on_the_batches(rows, batch_rows):
    expected, saved = [], io.StringIO()
    for row in rows:
        expected.append((saved.getvalue().count("\n") + 1, row))
        csv.writer(saved, lineterminator="\n").writerow(row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BATCH_ROWS", batch_rows)
        assert list(text.split_rows(saved.getvalue().splitlines(), ",")) == expected
