from datetime import date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from station_agent.store.daily import read_daily
from support.importing import WELL, Desk, rows_every
from support.station import LEVEL, LOW_LEVEL, SONDE, UNUSED_BROKER

RAIN = '[channels.rain]\nunit = "mm"\naggregate = "sum"\n'
TIPS = (
    '[channels.tips]\n[channels.rain]\nunit = "mm"\naggregate = "sum"\n'
    'derive = {kind = "counter", counter = "tips", per_count = 0.2, wraps_at = 128}\n'
)
LAB = '[channels.no3n]\nunit = "mg/L"\n[channels.as]\nunit = "ug/L"\n[channels.ph]\nvalid = [0, 14]\n'


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, SONDE, LEVEL, LOW_LEVEL, LAB, RAIN, broker=UNUSED_BROKER)


def daily(desk, channel, day_starts="00:00"):
    return read_daily(desk.database, [channel], day_starts)[0][channel]


def test_every_reading_is_accounted_for_and_a_repeat_adds_nothing(desk):
    text = """
        time,level,pH,wind
        2024-05-01 00:00,28.0,7.1,3
        2024-05-01 01:00,28.1,broken,3
        2024-05-01 01:00,28.1,,3
        2024-05-01 01:00,28.2,,3
        never,28.3,7.0,3
        2024-05-01 02:00,28.4,7.2,3
        2090-05-01 00:00,28.5,,3
    """
    assert desk.load(text, "--dry-run") == {"added": 5, "duplicate": 1, "conflicting": 1, "rejected": 3}
    assert desk.column("level") == []
    assert desk.load(text) == {"added": 5, "duplicate": 1, "conflicting": 1, "rejected": 3}
    assert desk.load(text) == {"duplicate": 6, "conflicting": 1, "rejected": 3}
    assert desk.column("level") == [28.0, 28.1, 28.4]
    assert desk.query("SELECT value, superseded FROM conflicts") == [(28.2, 0)]
    told = desk.run("import", desk.file(text))
    assert all(part in told for part in ("not used: wind", "line 3: 'broken'", "line 6", "future", "Asia/Shanghai"))
    assert desk.litter() == []


def test_a_file_that_matches_nothing_fails_and_takes_the_others_with_it(desk):
    good, bad = desk.file("time,level\n2024-05-01,28\n", "good.csv"), desk.file("time,wind\n2024-05-01,3\n", "bad.csv")
    assert "bad.csv: no column matches a channel. The columns are wind" in desk.refusal("import", good, bad)
    assert desk.query("SELECT * FROM readings") == desk.litter() == []


@pytest.mark.parametrize(
    ("heading", "options", "channel", "stored"),
    [
        ("LEVEL", (), "level", 50),
        ("水位(cm)", (), "level", 0.5),
        ("Water level [ft]", (), "level", 15.24),
        ("Stage (mm)", ("--column", "Stage=level"), "level", 0.05),
        ("砷(mg/L)", (), "as", 50_000),
        ("硝酸盐氮(mg/L)", (), "no3n", 50),
        ("NO3", ("--column", "NO3=no3n:mg/L as NO3"), "no3n", pytest.approx(11.295, abs=0.001)),
    ],
)
def test_columns_find_their_channel_and_unit(desk, heading, options, channel, stored):
    desk.load(f"time,{heading}\n2024-05-01 08:00,50\n", *options)
    assert desk.query("SELECT time, channel, value FROM readings") == [("2024-05-01T00:00:00.000Z", channel, stored)]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("time,level (kPa)\n2024-05-01,5\n", (), "'kPa' cannot be converted to 'm'"),
        ("time,nitrate (mg/L)\n2024-05-01,5\n", (), "as N or as NO3"),
        ("time,水位,water level\n2024-05-01,5,6\n", (), "could each be channel level"),
        ("time,h\n2024-05-01,5\n", ("--column", "h=levl"), "Did you mean 'level'"),
        ("time,site,level\n2024-05-01,A,5\n2024-05-02,B,6\n", (), "several sites ('A', 'B')"),
        ("time,site,level\n2024-05-01,Alpha,5\n", ("--only-site", "Alfa"), "no row is for site 'Alfa'"),
        ("time,level\n2090-05-01,5\n", (), "in the future"),
    ],
)
def test_a_guess_is_refused(desk, text, options, cause):
    assert cause in desk.refusal("import", desk.file(text), *options)


@pytest.mark.parametrize(
    "head",
    [
        "time,Temp_F,Salinity_PPT,pH_mV,Level_cm",
        "TOA5\nTIMESTAMP,Temp_F,Salinity_PPT,pH_mv,Level_cm_Avg\nTS,Deg F,ppt,mv,\n,Smp,Smp,Smp,Avg",
    ],
)
def test_a_heading_may_end_in_its_unit(tmp_path, head):
    tables = '[channels.temp]\nunit = "degC"\n[channels.salinity]\nunit = "PSU"\n[channels.level]\nunit = "m"\n'
    desk = Desk(tmp_path, tables, LAB)
    assert "not used: pH_m" in desk.run("import", desk.file(f"{head}\n2024-05-01 08:00,50,31,-20,150\n"))
    assert dict(desk.query("SELECT channel, value FROM readings")) == {"temp": 10, "salinity": 31, "level": 1.5}


def test_a_heading_that_was_decoded_wrongly_is_listed_as_unused(desk):
    path = desk.folder / "lab.csv"
    path.write_bytes("date,pH,水位\n2024-05-01,7,28\n".encode("gbk"))  # which is also valid UTF-8
    assert "not used: ˮλ" in desk.run("import", path)
    assert desk.query("SELECT channel FROM readings") == [("ph",)]


def test_labels_and_a_standards_own_keys_are_understood(tmp_path):
    grading = '[grading.q]\nstandard = "gbt14848"\nevery = "1h"\n'
    desk = Desk(tmp_path, LAB, '[channels.w1]\nlabel = "一号井"\nunit = "m"\n', grading)
    file = desk.file("time,as,一号井\n2024-05-01,0.02,3\n")
    refusal = desk.refusal("import", file)  # a logger would mean the channel's unit, and a laboratory the standard's
    assert "as=as:ug/L" in refusal and "as=as:mg/L" in refusal
    desk.run("import", file, "--column", "as=as:mg/L")
    assert (desk.column("as"), desk.column("w1")) == ([20], [3])


def test_one_site_is_taken_from_several(desk):
    text = "time,site,level\n2024-05-01,A,5\n2024-05-01,B,6\n2024-05-02,b,7\n"
    assert desk.json("import", desk.file(text), "--only-site", "B")["files"][0]["other_sites"] == 1
    assert desk.column("level") == [6, 7]


def test_a_site_is_one_however_it_is_typed(desk):
    assert desk.load("time,site,level\n2024-05-01,Well 1,5\n2024-05-02,WELL  １.,6\n") == {"added": 2}


def test_zones(desk):
    assert "--timezone" not in desk.run("import", desk.file("time,level\n2024-05-01T00:00Z,1\n"))
    desk.load("time,level\n2024-05-01 00:00,2\n", "--timezone", "-02:00")
    assert desk.column("level", "time") == ["2024-05-01T00:00:00.000Z", "2024-05-01T02:00:00.000Z"]


def test_revising_keeps_the_old_figure_and_tells_a_limit_from_a_value(desk):
    desk.load("time,as\n2024-05-01,1\n2024-05-02,2\n")
    final = "time,as\n2024-05-01,<1\n2024-05-02,2\n2024-05-03,ND\n"
    assert desk.load(final) == {"added": 1, "duplicate": 1, "conflicting": 1}
    assert desk.load(final, "--revise") == {"duplicate": 2, "revised": 1}
    assert desk.load(final, "--revise") == {"duplicate": 3}
    assert desk.query("SELECT value, status FROM raw_readings") == [(1, 0x211), (2, 0x201), (None, 0x231)]
    assert desk.query("SELECT value, status, superseded FROM conflicts") == [(1, 0x201, 1)]


def test_a_plan_may_be_dated_ahead(desk):
    assert desk.load(f"date,rain\n{date.today() + timedelta(days=5)},3\n") == {"added": 1}


def test_a_backfilled_day_reaches_daily_and_hourly_values_without_an_alert(desk):
    for start in ("2024-05-01", "2024-05-03"):
        desk.load("time,level\n" + rows_every(60, [28] * 24, start))
    desk.load("time,level\n" + rows_every(60, [20] * 24, "2024-05-02"))
    assert daily(desk, "level")[date(2024, 5, 2)] == 20
    assert desk.query("SELECT count(*) FROM hourly WHERE mean = 20") == [(24,)]
    assert desk.query("SELECT count(*) FROM changes") == [(1,)]
    assert desk.query("SELECT * FROM alert_log") == desk.query("SELECT * FROM outbox") == []


def test_flags_are_the_same_newest_first_and_across_files(tmp_path):
    desk = Desk(tmp_path, "[channels.level]\nvalid = [-5, 500]\nchecks = {spike = 1}\n")
    lines = rows_every(15, [-3.2, -3.2, 0, -3.2, 999, -3.2]).splitlines(keepends=True)
    desk.load("time,level\n" + "".join(lines[:3]))
    desk.load("time,level\n" + "".join(lines[:2:-1]))
    assert desk.column("level", "flag") == [1, 1, 3, 1, 4, 1]


def test_a_held_result_is_stored_once(tmp_path):
    desk = Desk(tmp_path, "[channels.tp]\nheld = true\n")
    text = "time,tp\n" + rows_every(5, [0.1, 0.1, 0.1, 0.2, 0.2])
    assert desk.load(text) == {"added": 2, "duplicate": 3}
    assert desk.load(text) == {"duplicate": 5}


def test_a_daily_total_keeps_the_date_it_bears(desk):
    text = "STN,YYYYMMDD,RD\n837,20221230,12\n837,20221231,382\n"
    desk.load(text, "--time", "YYYYMMDD", "--column", "RD=rain:0.1 mm", "--totals", "end")
    assert daily(desk, "rain") == {date(2022, 12, 30): 1.2, date(2022, 12, 31): 38.2}


@pytest.mark.parametrize(
    ("minutes", "first", "options"),
    [
        (60, "2024-05-01 01:00", ()),
        (60, "2024-05-01 00:00", ("--totals", "start")),
        (1440, "2024-05-02 00:00", ("--totals", "end")),
        (1440, "2024-05-01 00:00", ("--totals", "start")),
        (1440, "2024-05-01 08:00", ("--totals", "end")),
    ],
)
def test_totals_fall_on_their_day(desk, minutes, first, options):
    per_day = 1440 // minutes
    desk.load("time,rain\n" + rows_every(minutes, [24 / per_day] * per_day + [48 / per_day] * per_day, first), *options)
    assert daily(desk, "rain") == {date(2024, 5, 1): 24, date(2024, 5, 2): 48}


@pytest.mark.parametrize(("first", "stamp"), [("2024-05-02 08:00", "end"), ("2024-05-01 08:00", "start")])
def test_totals_read_each_morning_fall_on_the_day_that_starts_then(desk, first, stamp):
    desk.load("time,rain\n" + rows_every(1440, [24, 48], first), "--totals", stamp)
    assert daily(desk, "rain", "08:00") == {date(2024, 5, 1): 24, date(2024, 5, 2): 48}


def solinst(unit, values, minute):
    rows = "".join(f"2024/05/01,{hour:02}:{minute:02}:00,0,{value},{9 + minute}\n" for hour, value in enumerate(values))
    return f"Serial_number:\n1\nLEVEL\nUNIT: {unit}\nTEMPERATURE\nUNIT: °C\nDate,Time,ms,LEVEL,TEMPERATURE\n{rows}"


@pytest.mark.parametrize("order", [1, -1])
def test_a_level_logger_and_its_barometer_compensate_in_either_order(tmp_path, order):
    desk = Desk(tmp_path, WELL)
    files = [(solinst("m", [11.2] * 4, 5), "pressure"), (solinst("kPa", [98.0665, 99.04716], 0), "baro")]
    assert "may still include the air" in desk.refusal("import", desk.file(files[0][0]))
    for text, channel in files[::order]:
        desk.load(text, "--column", f"LEVEL={channel}")
    assert desk.column("level") == pytest.approx([1.2, 1.1, 1.1, None], abs=1e-5)
    assert desk.column("level", "flag") == [1, 1, 1, 9]
    assert desk.column("temp") == [14] * 4  # the water's, never the air's
    assert desk.query("SELECT * FROM conflicts") == []


def test_compensation_agrees_with_a_vendors_own(tmp_path, shared_data):
    desk = Desk(tmp_path, WELL, '[channels.theirs]\nunit = "m"\n')
    names = ("Abs Pres=pressure", "Abs Pres Barom.=baro", "Sensor Depth=theirs")
    desk.run("import", shared_data / "files/hobo_level_baro.csv", *(f"--column={name}" for name in names))
    assert len(desk.column("theirs")) == 300
    assert desk.column("level") == pytest.approx(desk.column("theirs"), abs=0.0011)


def test_a_divers_pressure_in_centimetres_is_of_water(tmp_path, shared_data):
    desk = Desk(tmp_path, '[channels.pressure]\nunit = "kPa"\n')
    desk.run("import", shared_data / "files/diver_comma.csv")
    assert sum(desk.column("pressure")) == pytest.approx(312051.778 * 0.0980665)


def test_a_changed_setting_does_not_rewrite_derived_history(tmp_path):
    derive = 'derive = {kind = "depth", column = "h", sensor_depth = %d}'
    tables = '[channels.h]\nunit = "m"\n[channels.d]\nunit = "m"\n' + derive
    Desk(tmp_path, tables % 10).load("time,h\n" + rows_every(60, [1, 2]))
    desk = Desk(tmp_path, tables % 20)
    desk.load("time,h\n" + rows_every(60, [1, 2, 3]))
    assert desk.column("d") == [9, 8, 17]


@settings(max_examples=12)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=3, max_size=12), st.permutations(range(3)))
def test_a_counter_gives_the_same_rain_however_its_rows_are_split_over_imports(tmp_path_factory, steps, order):
    desk = Desk(tmp_path_factory.mktemp("split"), TIPS)
    totals = [sum(step for step, _ in steps[: at + 1]) for at in range(len(steps))]
    lines = rows_every(60, totals).splitlines(keepends=True)
    for part in order:
        if own := [line for line, (_, where) in zip(lines, steps, strict=True) if where == part]:
            desk.load("time,tips\n" + "".join(own))
    assert desk.column("rain") == pytest.approx([0.2 * step for step, _ in steps[1:]])


def test_an_export_comes_back_whole(tmp_path):
    tables = (WELL, LAB, '[channels."=sum"]\nunit = "-"\n')
    first, second = Desk(tmp_path / "a", *tables), Desk(tmp_path / "b", *tables)
    first.load("time,pressure,as,ph,=sum\n" + rows_every(60, ["11,<1,7,1", "11,ND,15,2", "12,>50,7.5,3"]))
    first.run("maintenance", "ph", "--from", "2024-05-01T02:00", "--for", "1h")
    first.run("correct", "ph", "--offset", "0.25", "--from", "2024-05-01")
    exported = first.run("export")
    assert first.load(exported) == {"duplicate": 15}
    assert second.load(exported) == {"added": 15}

    def without_uncorrected(text):
        return sorted(line.rpartition(",")[0] for line in text.splitlines())

    assert without_uncorrected(second.run("export")) == without_uncorrected(exported)
    assert ",ph,7.75,,4,,maintenance,7.5" in exported and ",as,,ug/L,1,ND," in exported


def test_an_export_may_have_been_saved_again_by_a_spreadsheet(desk):
    now = datetime.now().astimezone().replace(microsecond=0)
    head = "time;channel;value;unit;flag;qualifier;remarks;uncorrected\n"
    text = f"{head}{now.isoformat()};Level;2,5;cm;3.0;;;\n;;;;;;;\n{head}soon;level;1;m;1;;;\n"
    assert desk.load(text) == {"added": 1, "rejected": 1}
    assert desk.query("SELECT value, flag FROM readings") == [(0.025, 3)]


def test_a_column_can_be_left_out(desk):
    assert desk.load("time,level (kPa),pH\n2024-05-01,99,7\n", "--column", "level=-") == {"added": 1}


@pytest.mark.parametrize("zone", ["Europe/Berlin", "+01:00", "UTC"])
def test_the_use_of_the_stations_zone_is_told(tmp_path, zone):
    desk = Desk(tmp_path, LAB, zone=zone)
    assert f"the station's, {zone}" in desk.run("import", desk.file("time,ph\n2024-10-27 02:30,7\n"))


RAIN_IN_TWO_UNITS = """
[channels.rain]
unit = "mm"
aggregate = "sum"
[channels.inches]
aggregate = "sum"
derive = { kind = "expression", expression = "rain / 25" }
"""


@pytest.mark.parametrize("hours", [(0, 8, 20), range(1, 24, 2)])
def test_a_daily_table_and_a_gauge_that_overlap_are_told_apart_also_after_an_export(tmp_path, hours):
    desk, copy = (Desk(tmp_path / name, RAIN_IN_TWO_UNITS) for name in ("station", "copy"))
    desk.load("time,rain\n" + "".join(f"2024-05-0{day} {hour:02}:00,25\n" for day in range(2, 7) for hour in hours))
    desk.load(
        "date,rain\n" + "".join(f"2024-05-0{day},500\n" for day in (1, 2, 3, 4, 5, 6, 7, 8, 9) if hours[0] or day > 7)
    )
    copy.load(desk.run("export"))
    for each in (desk, copy):
        days = read_daily(each.database, None, "00:00")[0]
        for name, unit in (("rain", 25), ("inches", 1)):
            assert [days[name][date(2024, 5, day)] / unit for day in (3, 4, 5, 8)] == [len(hours)] * 3 + [20]
