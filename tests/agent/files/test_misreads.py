"""Figures that are not what they seem: codes for a gap, other media, and other sites' tables."""

import pytest

from station_agent.errors import InputError
from station_agent.files import sections
from station_agent.files.reader import read_blocks
from station_agent.files.table import ReadOptions
from support.importing import Desk, rows_every
from support.saved_files import cells, measured, read_text

LEVEL = '[channels.level]\nunit = "m"\n'
TEMP = '[channels.temp]\nunit = "degC"\n'


@pytest.mark.parametrize(
    ("others", "code"),
    [
        *(([1.2, 1.4], code) for code in (99999, 9999, 999.9, 99.99, -99.99, -99, -32768, 32767, 6553.5, 9.96921e36)),
        ([0, 5000], -99.99),
        ([0, 0], 999),
        ([45.1, 45.3], 99.99),
        ([-5, 30], -99.9),
        ([], 99999),
    ],
)
def test_a_code_that_stands_apart_is_reported_and_its_cure_keeps_it(tmp_path, others, code):
    table = read_text(tmp_path, "time,flow\n" + rows_every(60, [*others, code, code]))
    assert cells(table.columns[0]) == [*others, None, None]
    assert f"write it as {code}*" in table.unreadable(table.columns[0])[0]
    assert cells(read_text(tmp_path, "time,flow\n" + rows_every(60, [*others, f"{code}*"])).columns[0])[-1] == code


@pytest.mark.parametrize(
    "figures",
    [[1200, 4500, 9999], [12000, 9999], [99.97, 99.99, 99.98], [99.99], [1013, 1014, 999.9], [-80, -99], [2, ">9999"]],
)
def test_a_figure_among_its_like_stays(tmp_path, figures):
    assert cells(read_text(tmp_path, "time,flow\n" + rows_every(60, figures)).columns[0]) == figures


def test_a_code_with_a_unit_is_a_code(tmp_path):
    table = read_text(tmp_path, "time,level\n" + rows_every(60, ["1.2 m", "99999 m"]))
    assert cells(table.columns[0]) == [1.2, None]


def test_a_code_is_judged_by_earlier_blocks_too(tmp_path):
    path, rows = tmp_path / "long.csv", sections.BLOCK_CELLS // 2
    path.write_text("time,level,flow\n" + rows_every(1, ["1.5,9000"] * 100 + ["99.99,9999"] * rows))
    blocks = list(read_blocks(path, ReadOptions()))
    assert len(blocks) > 1
    assert [set(cells(column)) for column in blocks[-1].columns] == [{None}, {9999}]


@pytest.mark.parametrize(
    ("setting", "counts", "stored"),
    [
        ("", {"added": 2, "rejected": 1}, [1.2, 1.3]),
        ("missing = [99999]", {"added": 3}, [1.2, None, 1.3]),
        ("valid = [0, 100000]", {"added": 3}, [1.2, 99999, 1.3]),
    ],
)
def test_a_channel_settles_a_code(tmp_path, setting, counts, stored):
    desk = Desk(tmp_path, LEVEL + setting)
    assert desk.load("time,level\n" + rows_every(60, [1.2, 99999, 1.3])) == counts
    assert desk.column("level") == stored


@pytest.mark.parametrize(
    ("heading", "water", "other", "name"),
    [
        ("ActivityMediaName", "Water", "Sediment", "Sediment"),
        ("Matrix", "GW", "SO", "SO"),
        ("Medium", "", "fish tissue", "Fish"),
        ("sample.sampledMaterialType.label", "RIVER / RUNNING SURFACE WATER", "FINAL SEWAGE EFFLUENT", "Sewage"),
        ("Sample type", "Grab", "Waste water", "Waste water"),
        ("样品类型", "地下水", "土壤", "土壤"),
    ],
)
def test_another_medium_is_another_series(tmp_path, heading, water, other, name):
    rows = f"2024-03-01,{other},Arsenic,9,mg/L\n2024-03-01,{water},Arsenic,0.002,mg/L\n"
    table = read_text(tmp_path, f"Date,{heading},Parameter,Result,Unit\n{rows}")
    assert measured(table) == {(f"Arsenic, {name}", "mg/L"): [9], ("Arsenic", "mg/L"): [0.002]}


@pytest.mark.parametrize(
    "text",
    [
        "Date,Medium,Parameter,Value\n2024-03-01,Air,Temperature,25\n2024-03-01,Air,Rain,3\n"
        "2024-03-02,Water,Temperature,9\n",
        "Date,Medium,Temperature,Rain\n2024-03-01,Air,25,3\n2024-03-02,Water,9,\n",
    ],
)
def test_the_air_s_temperature_is_imported_only_where_it_is_sent(tmp_path, text):
    desk = Desk(tmp_path, TEMP, '[channels.rain]\nunit = "mm"\n[channels.outside]\nunit = "degC"')
    assert "Temperature, Air" in desk.run("import", desk.file(text))
    desk.load(text, "--column", "Temperature, Air=outside")
    assert [desk.column(name) for name in ("temp", "rain", "outside")] == [[9], [3], [25]]


def stacked(first, second, later, *, heading="Date,Level\n", again=True):
    top = f"{first}\n{heading}" if again else f"{heading}{first}\n"
    return (
        f"Levels report\n{top}2024-03-01,1\n2024-03-15,2\n\n{second}\n{heading if again else ''}"
        f"2024-{later}-02,7\n2024-{later}-16,8\n"
    )


@pytest.mark.parametrize("again", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "later"),
    [
        ("Well A", "Well B", "03"),
        ("Well A,", "Well B,", "04"),
        ("1号井,", "2号井,", "04"),
        ("MW-1", "MW-2", "04"),
        ("North", "South", "03"),
    ],
)
def test_tables_under_different_titles_never_merge(tmp_path, first, second, later, again):
    with pytest.raises(InputError, match=f"'{first.strip(',')}' is followed by one of '{second.strip(',')}'"):
        read_text(tmp_path, stacked(first, second, later, again=again))
    assert cells(read_text(tmp_path, stacked(first, "", later, again=again)).columns[0]) == [1, 2, 7, 8]


@pytest.mark.parametrize("again", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "later"),
    [
        ("Well A", "Well A (continued)", "03"),
        ("Well A in March", "Well A in April", "04"),
        ("Well A", "Well purged", "04"),
        ("Page 1", "Page 2", "03"),
    ],
)
def test_titles_of_one_series_are_passed_over(tmp_path, first, second, later, again):
    assert cells(read_text(tmp_path, stacked(first, second, later, again=again)).columns[0]) == [1, 2, 7, 8]


def test_notes_beside_hydstra_s_rows(tmp_path):
    table = read_text(
        tmp_path,
        "Time,999001,,999001,\nand,100.00,,141.00,\nDate,Level (Metres),,Discharge (ML/d),\n,Mean,Qual,Mean,Qual\n"
        "00:00:00 13/01/2020,1.2,130,345,130,Sites:\n00:00:00 14/01/2020,1.3,130,346,130,999001 - Mill Creek\n"
        "00:00:00 15/01/2020,,255,,255,Variables:\n00:00:00 16/01/2020,1.4,130,347,130\n",
    )
    assert list(measured(table).values()) == [[1.2, 1.3, None, 1.4], [345, 346, None, 347]]
    assert not table.rejected


def test_a_split_number_is_no_note(tmp_path):
    table = read_text(tmp_path, "date,level,temp\n2024-03-01,1.5,9\n2024-03-02,1.6,8,iced\n2024-03-03,1,7,error\n")
    assert (cells(table.columns[0]), [line for line, _ in table.rejected]) == ([1.5, 1.6], [4])


@pytest.mark.parametrize("again", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [("Upstream", "Downstream"), ("Mill Creek 2023", "Oak River 2024"), ("上游", "下游"), ("Level (m)", "Level (cm)")],
)
def test_tables_of_different_periods_under_other_names_or_units_never_merge(tmp_path, first, second, again):
    with pytest.raises(InputError, match="is followed by one of"):
        read_text(tmp_path, stacked(first, second, "04", again=again))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("March", "April"),
        ("Mill Creek March 2024", "Mill Creek April 2024"),
        ("Mill Creek", "Sensor Replaced"),
        ("Round 1", "Round 2"),
        ("三月", "四月"),
        ("上游", "更换探头"),
    ],
)
def test_titles_of_periods_and_field_notes_are_passed_over(tmp_path, first, second):
    assert cells(read_text(tmp_path, stacked(first, second, "04", again=True)).columns[0]) == [1, 2, 7, 8]


@pytest.mark.parametrize(("usual", "step", "code"), [(1013, 0.2, 999.9), (101.5, 0.01, 99.99), (8000, 20, 9999)])
def test_a_code_near_the_values_is_known_by_its_leap(tmp_path, usual, step, code):
    smooth = [round(usual + step * (row % 7), 2) for row in range(30)]
    table = read_text(tmp_path, "time,flow\n" + rows_every(60, [*smooth, code, code, *smooth, code]))
    assert cells(table.columns[0]) == [*smooth, None, None, *smooth, None]
    assert f"write it as {code}*" in table.unreadable(table.columns[0])[0]
    passing = [round(code + step * row, 2) for row in (*range(-20, 0), 0, 0, 0, *range(1, 20))]
    assert cells(read_text(tmp_path, "time,flow\n" + rows_every(60, passing)).columns[0]) == passing
