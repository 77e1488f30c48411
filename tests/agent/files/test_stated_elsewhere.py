"""Units, series and times that a file states somewhere other than in a plain heading."""

import pytest

from station_agent.errors import InputError
from station_agent.files.indicators import indicator_key
from station_agent.files.values import why_unreadable
from support.saved_files import measured, read_text, times

DAYS = ["2021-03-14T00:00:00", "2021-03-15T00:00:00"]
ROWS = "2021-03-14,575\n2021-03-15,576\n"
IN_CM = {("Level", "cm"): [575, 576]}
ZRXP = "#SANR7|*|TZUTC+1|*|\n#CNAME{}|*|CUNIT{}|*|RINVAL-777|*|\n20210314000000 575\n20210315000000 -777\n"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Date,Level,Unit\n2021-03-14,575,cm\n2021-03-15,5.76,m\n", IN_CM),
        ("Date,Scale,Level\n2021-03-14,cm,575\n2021-03-15,cm,576\n", IN_CM),
        ("Date,DO (ppm),Unit,Level\n2021-03-14,9,cm.,575\n2021-03-15,8,cm,576\n", IN_CM | {("DO", "ppm"): [9, 8]}),
        ("Date,Min,Max,Unit\n2021-03-14,1,2,cm\n2021-03-15,3,4,cm\n", {("Min", "cm"): [1, 3], ("Max", "cm"): [2, 4]}),
        ("Date,Level,Flag\n2021-03-14,575,F\n2021-03-15,576,F\n", {("Level", None): [575, 576]}),
        (
            "Date,Level,DO,Level unit,DO_units\n2021-03-14,575,9,cm,ppb\n2021-03-15,576,8,cm,ppb\n",
            IN_CM | {("DO", "ppb"): [9, 8]},
        ),
        ("Date,Parameter,Scale,Value\n2021-03-14,Level,cm,575\n2021-03-15,Level,cm,576\n", IN_CM),
        ("Date,PARAM,Value\n2021-03-14,1,5\n2021-03-15,2,6\n", {("1", None): [5, None], ("2", None): [None, 6]}),
        ("Date,Level\ny/m/d,cm\n-----,-----\n" + ROWS, IN_CM),
        ("Date,Level\nUnit,(cm____)\n" + ROWS, IN_CM),
        ("time,Level,pH\nUTC,cm,1\n2021-03-14,575,7\n2021-03-15,576,7\n", IN_CM | {("pH", None): [7, 7]}),
        ("Level units: cm\nTemperature units: F\nDate,Level\n" + ROWS, IN_CM),
        ("Water level in cm at the weir\nDate,Level\n" + ROWS, IN_CM),
        ("Date,LevelCm\n" + ROWS, {("Level", "Cm"): [575, 576]}),
        ("Date,Level in cm\n" + ROWS, IN_CM),
        ("Date,rain_in\n" + ROWS, {("rain", "in"): [575, 576]}),
        ("Date,Daily mean,Station: Weir,Level in cm,Missing value: 576\n" + ROWS, {("Level", "cm"): [575, None]}),
        (
            "station,name,Weir\ndataType,parameter,Level\ndataType,units,cm\ndataType,period,day\n"
            "data,first,2021-03-14\n" + ROWS,
            IN_CM,
        ),
        (
            "Name,Unit\nGauge,cm\nPeriod,Height,Latitude\n2001-01-01,87.0,62.9\nDate,Level\n" + ROWS,
            IN_CM,
        ),
        (
            "Zero [m]:;valid from:\n311,4;14.03.2010\n311,3;14.03.2015\nUnit:;[cm]\n575;14.03.2021\n576;15.03.2021\n",
            {("column 1", "cm"): [575, 576]},
        ),
        ("Date,Level (cm)\n20210314 0000,575\n20210315 0000,576\n", IN_CM),
        ("Date,Level (cm)\n00:00:00 14/03/2021,575\n00:00:00 15/03/2021,576\n", IN_CM),
        ("Date Time Level [cm]\n2021-03-14 00:00 575\n2021-03-15 00:00 576\n", IN_CM),
        ("Timestamp Level (cm)\n2021-03-14 12:00 AM 575\n2021-03-15 12:00 AM 576\n", IN_CM),
        ("Date,Time,,Level (cm)\n2021-03-14,12:00,AM,575\n2021-03-15,12:00,AM,576\n", IN_CM),
        ("Date, Lead (ug/L), Lead flag\n2021-03-14, 60, <\n2021-03-15, 7,> \n", {("Lead", "ug/L"): ["<60", ">7"]}),
        ("Date,Lead (ug/L),Lead flag\n2021-03-14,.5,<\n2021-03-15,7,<=\n", {("Lead", "ug/L"): ["<0.5", "<7"]}),
        ("Date,Lead (ug/L),Lead flag\n2021-03-14,60,<\n2021-03-15,7,\n", {("Lead", "ug/L"): ["<60", 7]}),
        ("año,mes,día,Level (cm)\n2021,3,14,575\n2021,3,15,576\n", IN_CM),
        ("#YY MM DD hh mm Level\n#yr mo dy hr mn cm\n2021 03 14 00 00 575\n2021 03 15 00 00 576\n", IN_CM),
    ],
)
def test_layouts(tmp_path, text, columns):
    table = read_text(tmp_path, text)
    assert (measured(table), table.rejected) == (columns, [])
    assert [moment[:19] for moment in times(table)] == DAYS


def test_merged_cells_are_filled_in_when_they_hold_a_space(tmp_path):
    table = read_text(tmp_path, "parameter, site, date, value\nTP, Weir, 2021-03-14, 0.2\nDO, , , 8\n")
    assert (measured(table), table.rejected) == ({("TP", None): [0.2], ("DO", None): [8]}, [])


def test_facts_between_rows_without_headings_begin_another_series(tmp_path):
    table = read_text(tmp_path, ZRXP.format("W", "cm") + ZRXP.format("Q", "l/s"))
    assert measured(table) == {("W", "cm"): [575, None, None, None], ("Q", "l/s"): [None, None, 575, None]}
    assert times(table) == [f"{day}+01:00" for day in DAYS] * 2
    table = read_text(tmp_path, f"Unit: cm\n{ROWS}Unit: l/s\n{ROWS}")
    assert [column.unit for column in table.columns] == ["cm", "l/s"]


@pytest.mark.parametrize(
    ("text", "cause", "cure"),
    [
        ("Date Water Level Temp\n2021-03-14 575 9\n2021-03-15 576 9\n", "4 headings over 3 columns", None),
        (f"Station: A\nDate,Level\n{ROWS}Station: B\nDate,Level\n{ROWS}", "'A' is followed by one of 'B'", None),
        ("Date,Level,Date,Flow\n2021-03-14,1,2021-04-14,5\n", "side by side", {"time": "Date #2"}),
        (f"日期,水位\n{ROWS}注：水位单位为cm\n", "--column '水位=水位:cm'", {"columns": ("水位=水位:cm",)}),
    ],
)
def test_doubts(tmp_path, text, cause, cure):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path, text)
    if cure:
        assert read_text(tmp_path, text, **cure).lines


@pytest.mark.parametrize("heading", ["ID", "Stationsnummer", "codigo_estacion", "gauge_id"])
def test_headings_of_sites(tmp_path, heading):
    rows = "".join(f"{site},2021-03-1{day},5\n" for day, site in enumerate("7788"))
    assert read_text(tmp_path, f"{heading},Date,Level\n{rows}").site_heading == heading


def test_a_zone_in_lower_case_ends_the_heading_of_the_time(tmp_path):
    assert times(read_text(tmp_path, "datetime_pst,Level\n2021-03-14 10:00,5\n")) == ["2021-03-14T10:00:00-08:00"]


def test_traditional_characters_and_abbreviations():
    assert list(map(indicator_key, ["總磷", "化學需氧量", "O2", "Pges"])) == ["tp", "codcr", "do", "tp"]


def test_an_italian_heading_gives_the_order_of_day_and_month(tmp_path):
    assert times(read_text(tmp_path, "gg/mm/aaaa,Livello\n02/01/2021,5\n")) == ["2021-01-02T00:00:00"]


@pytest.mark.parametrize("cell", ["(3.2)", "3.2-"])
def test_a_figure_that_may_be_negative_is_reported_with_its_cure(tmp_path, cell):
    (column,) = read_text(tmp_path, f"date,level\n2021-03-14,{cell}\n2021-03-15,1\n").columns
    assert "-3.2" in why_unreadable(column.unreadable[0], "level")
