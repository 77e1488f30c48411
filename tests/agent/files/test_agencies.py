"""Layouts that the general reader must take with no description of their own."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files.headings import split_unit, unread_brackets
from station_agent.files.indicators import indicator_key
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from support import agency_files as files
from support.saved_files import cells, measured, read_text, times

MARCH = ["2021-03-14T00:00:00", "2021-03-28T00:00:00"]


@pytest.mark.parametrize(
    ("text", "first_and_last", "columns"),
    [
        (files.EHYD, ["2020-03-14T00:00:00", "2020-03-16T00:00:00"], {("Wasserstand", "cm"): [140, 141.5, None]}),
        (files.DINO, MARCH, {("Stand", "cm t.o.v. MP"): [120, 126], ("Stand", "cm t.o.v NAP"): [431, 425]}),
        (
            files.KNMI_HOURLY,
            ["2021-03-14T01:00:00+00:00", "2021-03-15T00:00:00+00:00"],
            {("T", "0.1 graden Celsius"): [-1, 74], ("RH", "0.1 mm"): [0, 12]},
        ),
        (files.KNMI_DAILY, ["2021-07-11T00:00:00", "2021-07-12T00:00:00"], {("RD", "0.1 millimeters"): [105, 0]}),
        (
            files.KISTERS + files.KISTERS.replace("Water Course Level", "Rainfall").replace(";cm", ";mm"),
            ["2024-05-01T00:00:00+10:00", "2024-05-01T00:15:00+10:00"],
            {("Water Course Level", "cm"): [396, 395.9, None, None], ("Rainfall", "mm"): [None, None, 396, 395.9]},
        ),
        (files.HYDROLAB, ["2021-03-14T23:45:00", "2021-03-15T00:15:00"], {("DO", "mg/l"): [8.2, 8.1, 8]}),
        (
            files.LEV + files.LEV.replace("2021/03/14", "2021/03/15"),
            ["2021-03-14T00:00:00", "2021-03-15T02:00:00"],
            {("LEVEL", "m"): [1.5, 1.501, 1.502] * 2, ("TEMPERATURE", "Deg C"): [9.1, 9.11, 9.12] * 2},
        ),
        (files.RDB, ["2021-06-01T00:00:00"] * 2, {("Temperature, water, Mean", "degrees Celsius"): [18]}),
        (files.RDB.replace("\t", ","), ["2021-06-01T00:00:00"] * 2, {("Gage height, Mean", "feet"): [2.1]}),
        (
            files.RDB_LEVELS,
            ["2016-10-26T09:22:00-07:00"] * 2,
            {("Water-level value in feet below land surface", "feet below land surface"): [28.33]},
        ),
        (files.ENVIRONMENT_AGENCY, ["2021-06-10T10:30:00"] * 2, {("Ammoniacal Nitrogen", "mg/l as N"): ["<0.03"]}),
        (files.HUBEAU, ["2024-05-02T10:00:00+00:00"] * 2, {("H", "mm"): [575], ("Q", "L/s"): [1200]}),
        ("2021-03-14,1\n2021-03-28,2\n", MARCH, {("column 2", None): [1, 2]}),
        ("Tageswerte [cm]\nDatum;Mittelwert\n2021-03-14;1\n2021-03-28;2\n", MARCH, {("Mittelwert", "cm"): [1, 2]}),
        ("Level (cm)\n2021-03-14,1\n2021-03-28,2\n", MARCH, {("Level", "cm"): [1, 2]}),
        ("某站水位表 单位：cm\n日期,水位\n2021-03-14,1\n2021-03-28,2\n", MARCH, {("水位", "cm"): [1, 2]}),
        ("Missing value: -99\ndate,x\n2021-03-14,-99.0\n2021-03-28,2\n", MARCH, {("x", None): [None, 2]}),
        (
            "Site,Installed,Depth\nW1,2010-01-01,30\n\ndate,x\n2021-03-14,1\n2021-03-28,2\n",
            MARCH,
            {("x", None): [1, 2]},
        ),
        (
            "Zero:\n2010-01-01,7\n2015-01-01,8\nUnit:,cm\n2021-03-14,1\n2021-03-28,2\n",
            MARCH,
            {("column 2", "cm"): [1, 2]},
        ),
        ("time,what,value\n2021-03-14,pH,7\n2021-03-28,Zinc,1\n", MARCH, {("pH", None): [7, None]}),
    ],
    ids=lambda each: each[:12] if isinstance(each, str) else "",
)
def test_layouts(tmp_path, text, first_and_last, columns):
    table = read_text(tmp_path, text)
    assert ([times(table)[0], times(table)[-1]], table.rejected) == (first_and_last, [])
    assert {key: measured(table).get(key) for key in columns} == columns


def test_a_remark_does_not_make_metadata_of_the_rows_above_it(tmp_path):
    rows = [f"2024-01-{day:02},{day}" for day in range(1, 30)]
    for heading in ([], ["a,b"]):
        table = read_text(tmp_path, "\n".join([*heading, *rows[:2], "Note: sensor changed", *rows[2:]]))
        assert cells(table.columns[0]) == list(range(1, 30))


def test_wqx_keeps_fractions_apart_and_leaves_out_blanks_and_rejected_results(tmp_path):
    table = read_text(tmp_path, files.WQX3)
    assert times(table) == ["2021-01-10T10:30:00-06:00"]
    assert [(indicator_key(each.name), each.unit, *cells(each)) for each in table.columns] == [
        ("do", "mg/L", 4.1),
        ("tp", "mg/L as P", 0.15),
        (None, "mg/L as P", 0.01),
        ("nh3n", "ug/L as N", "<20"),
        ("ph", "None", None),
        ("zn", "mg/L", None),
    ]
    assert [line for line, _ in table.rejected] == [6, 7]


def test_parameter_names_the_column_of_a_long_table(tmp_path):
    table = read_text(tmp_path, "time,what,x\n2024-01-01,a,1\n2024-01-01,b,2\n", parameter="what")
    assert measured(table) == {("a", None): [1], ("b", None): [2]}
    with pytest.raises(InputError, match="Head that one 'value'"):
        read_text(tmp_path, "time,what,x,y\n2024-01-01,a,1,2\n", parameter="what")


@pytest.mark.parametrize(
    ("above", "offset"),
    [
        ("All times are in UTC+8.", "+08:00"),
        ("Time zone,Eastern Standard Time (EST)", "-05:00"),
        ("# Timezone: Australia/Brisbane", "+10:00"),
        ("Zeitzone:,MEZ", "+01:00"),
        ("UTC offset (hours): -5", "-05:00"),
        ("Data in GMT+01:00", "+01:00"),
        ("时间均为北京时间", "+08:00"),
        ("Exported 2024-01-02 10:00 UTC+2", ""),
        ("Time zone: (UTC-05:00) Eastern Time (US & Canada)", ""),
        ("Times are local and not UTC", ""),
    ],
)
def test_a_zone_above_the_header(tmp_path, above, offset):
    assert times(read_text(tmp_path, f"{above}\ntime,level\n2024-01-01 10:00,1\n")) == [f"2024-01-01T10:00:00{offset}"]


def test_a_zone_on_each_row_is_used_or_refused(tmp_path):
    text = "time,TimeZone,level\n2024-01-01 10:00,CST,1\n"
    for zone, offset in [("America/Chicago", "-06:00"), ("Asia/Shanghai", "+08:00")]:
        assert times(read_text(tmp_path, text, default_zone=zone)) == [f"2024-01-01T10:00:00{offset}"]
    with pytest.raises(InputError, match=r"'CST' in column 'TimeZone' does not settle.*--timezone"):
        read_text(tmp_path, text, default_zone="UTC")
    assert times(read_text(tmp_path, text, default_zone="UTC", timezone="-06:00")) == ["2024-01-01T10:00:00-06:00"]
    both = "LocalDateTime,UTCOffset,DateTimeUTC,level\n2024-01-01 10:00,-5,2024-01-01 15:00,1\n"
    assert times(read_text(tmp_path, both)) == ["2024-01-01T10:00:00-05:00"]
    assert times(read_text(tmp_path, both, time="DateTimeUTC")) == ["2024-01-01T15:00:00+00:00"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.datetimes().map(lambda at: at.replace(year=2024, microsecond=0)), min_size=1, max_size=4),
    st.sampled_from([("MMDDYY", "%m%d%y"), ("Date (DDMMYY)", "%d%m%y"), ("YYMMDD", "%y%m%d"), ("YYYYMMDD", "%Y%m%d")]),
    st.booleans(),
)
def test_dates_and_clocks_without_separators(tmp_path_factory, moments, layout, zeros_dropped):
    written = int if zeros_dropped else str
    rows = [f"{written(f'{at:{layout[1]}}')},{written(f'{at:%H%M%S}')},1\n" for at in moments]
    assert read_text(tmp_path_factory.mktemp("t"), f"{layout[0]},HHMMSS,level\n" + "".join(rows)).times == moments


def test_numbers_as_times(tmp_path):
    clocks = "Date,Time,level\n20240101,0,1\n20240101,15,2\n20240101,1030,2\n"
    assert [time[11:16] for time in times(read_text(tmp_path, clocks))] == ["00:00", "00:15", "10:30"]
    assert times(read_text(tmp_path, "YYYYMMDD,HH,x\n20240101.0,7.0,1\n")) == ["2024-01-01T07:00:00"]
    by_day_of_year = read_text(tmp_path, "Year,DOY,Hour,level\n2024,60,100,1\n2024,60,2400,2\n")
    assert times(by_day_of_year) == ["2024-02-29T01:00:00", "2024-03-01T00:00:00"]
    for only_clocks in ("Time,level\n41500,1\n43000,2\n", "Time,level\n1900,1\n2000,2\n", "HHMMSS,level\n45123,1\n"):
        with pytest.raises(InputError, match="no column holds dates"):
            read_text(tmp_path, only_clocks)
    packed = "Date,Time,level\n031421,41500,1\n"
    with pytest.raises(InputError, match="--monthfirst"):
        read_text(tmp_path, packed)
    assert times(read_text(tmp_path, packed, dayfirst=False)) == ["2021-03-14T04:15:00"]


@pytest.mark.parametrize(
    ("heading", "name", "unit"),
    [
        ("水位(cm 黄海高程)", "水位", "cm 黄海高程"),
        ("level (NAP cm)", "level", "cm NAP"),
        ("level cm above datum", "level", "cm above datum"),
        ("level_cm_logger2", "level_cm_logger2", "cm"),
        ("Q (daily mean, m3/s)", "Q (daily mean)", "m3/s"),
        ("Temp (air, °C)", "Temp (air)", "°C"),
        ("rain (in 0.1 mm)", "rain", "0.1 mm"),
        ("ODO%", "ODO", "%"),
        ("Change in depth", "Change in depth", None),
        ("Level Ft Collins", "Level Ft Collins", None),
    ],
)
def test_a_unit_beside_other_words(heading, name, unit):
    assert split_unit(heading) == (name, unit)


def test_brackets_that_leave_the_unit_in_doubt():
    for inside in ("million m3", "at 2 m", "cm or ft", "Zoll", "mm per week"):
        assert unread_brackets(f"x ({inside})") == inside
    for plain in ("氨氮(NH3-N)", "Temp(2)", "level (mean)", "level (m)", "level"):
        assert unread_brackets(plain) is None


def test_encoding_settles_a_garbled_heading(tmp_path):
    path = read_text(tmp_path, "date,水位\n2024-01-01,1\n", encoding="gbk").path

    assert "--encoding" in read_table(path, ReadOptions()).unused([])[1]
    assert measured(read_table(path, ReadOptions(encoding="GBK"))) == {("水位", None): [1]}
    for name, cause in [("klingon", "is not an encoding"), ("hex", "is not an encoding"), ("utf-16", "not in that")]:
        with pytest.raises(InputError, match=cause):
            read_table(path, ReadOptions(encoding=name))
