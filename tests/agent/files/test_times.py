from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files import sections
from support.saved_files import read_text, times


def read_times(folder, stamps, heading="time", **options):
    return times(read_text(folder, f"{heading};level\n" + "".join(f"{stamp};1\n" for stamp in stamps), **options))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2024/3/5 8:05", "2024-03-05T08:05:00"),
        ("2024年3月5日8时05分", "2024-03-05T08:05:00"),
        ("2024年3月5日 下午 2:30", "2024-03-05T14:30:00"),
        ("2024.03.05", "2024-03-05T00:00:00"),
        ("2024-03-05 24:00", "2024-03-06T00:00:00"),
        ("2024-03-05 08", "2024-03-05T08:00:00"),
        ("03/25/24 12:00:00 AM", "2024-03-25T00:00:00"),
        ("25/3/2024 12:30 p.m.", "2024-03-25T12:30:00"),
        ("5-Mar-24", "2024-03-05T00:00:00"),
        ("Tuesday, March 5th, 2024 8:00", "2024-03-05T08:00:00"),
        ("Mar 2024", "2024-03-01T00:00:00"),
        ("2024-03", "2024-03-01T00:00:00"),
        ("2024", "2024-01-01T00:00:00"),
        ("20240305", "2024-03-05T00:00:00"),
        ("202403050830", "2024-03-05T08:30:00"),
        ("45356.354167", "2024-03-05T08:30:00"),
        ("1709627400", "2024-03-05T08:30:00+00:00"),
        ("2024/03/05 08:30:00.125", "2024-03-05T08:30:00.125000"),
        ("2024/03/05 08:30 +0800", "2024-03-05T08:30:00+08:00"),
        ("2024-03-05T08:30:00Z", "2024-03-05T08:30:00+00:00"),
    ],
)
def test_spellings(tmp_path, written, expected):
    assert read_times(tmp_path, [written]) == [expected]


@pytest.mark.parametrize(
    ("heading", "written"),
    [
        ("Date;Time", "2024-03-05;8:30"),
        ("Time;Date", "8:30 AM;5 Mar 2024"),
        ("Date;Time", "2024-03-05 00:00:00;08:30:00"),
        ("Date;Time", "20240305;830"),
        ("Date;Time", "45356;0,354167"),
        ("Year;Month;Day;Hour;Minute", "2024;3;5;8;30"),
        ("Date analysed;Date sampled", "2024-03-09;2024-03-05 08:30"),
        ("Date (MM/DD/YYYY);Time", "3/5/2024;08:30"),
        ("Datum;Uhrzeit", "05.03.2024;08:30"),
    ],
)
def test_times_in_several_columns(tmp_path, heading, written):
    assert read_times(tmp_path, [written], heading) == ["2024-03-05T08:30:00"]


def test_day_and_month_are_never_guessed(tmp_path):
    stamps = ["01/01/2024", "01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"line 3: '01/02/2024'.*--dayfirst or --monthfirst"):
        read_times(tmp_path, stamps)
    assert read_times(tmp_path, stamps, dayfirst=True)[1] == "2024-02-01T00:00:00"
    assert read_times(tmp_path, stamps, dayfirst=False)[1] == "2024-01-02T00:00:00"
    assert read_times(tmp_path, stamps, need_times=False) == [None] * 3


def test_the_proof_may_lie_in_a_later_block(tmp_path, monkeypatch):
    monkeypatch.setattr(sections, "BLOCK_CELLS", 4)
    assert read_times(tmp_path, [f"10/{day}/2018" for day in range(1, 14)])[0] == "2018-10-01T00:00:00"


def test_a_date_that_contradicts_the_order_refuses_the_file(tmp_path):
    with pytest.raises(InputError, match="line 3: '01/25/2024' is month first"):
        read_times(tmp_path, ["25/01/2024", "01/25/2024"])
    with pytest.raises(InputError, match="--dayfirst"):
        read_times(tmp_path, ["01/02/2024", "25/02/2024"], dayfirst=False)


def test_a_two_digit_year_may_come_first(tmp_path):
    logged = [f"24-03-{day} {hour}:00" for day in (14, 15) for hour in (6, 12, 18)]
    assert read_times(tmp_path, logged)[0] == "2024-03-14T06:00:00"
    with pytest.raises(InputError, match="begin or end with its year"):
        read_times(tmp_path, ["24/03/14", "24/03/15"])


@pytest.mark.parametrize(("label", "fault"), [("19冬", "is not a date"), ("04-01 04:00", "has no year")])
def test_labels_are_refused_only_where_times_are_needed(tmp_path, label, fault):
    with pytest.raises(InputError, match=f"{fault}.*--time"):
        read_times(tmp_path, [label])
    assert read_text(tmp_path, f"time,pH\n{label},7\n", need_times=False).labels == {"time": [label]}


@pytest.mark.parametrize(
    ("heading", "options", "offset"),
    [
        ("Date Time, GMT-04:00", {}, "-04:00"),
        ("time_utc", {}, "+00:00"),
        ("Date-Time (PST/PDT)", {}, "-07:00"),
        ("时间（北京时间）", {}, "+08:00"),
        ("Time (CST)", {}, ""),
        ("time", {"default_zone": "Asia/Shanghai"}, "+08:00"),
        ("Time (UTC)", {"default_zone": "Asia/Shanghai"}, "+00:00"),
        ("Time (UTC)", {"timezone": "+05:30"}, "+05:30"),
    ],
)
def test_zones(tmp_path, heading, options, offset):
    assert read_times(tmp_path, ["2024-07-01 12:00"], heading, **options) == [f"2024-07-01T12:00:00{offset}"]


def test_the_repeated_hour_is_resolved_by_row_order(tmp_path):
    stamps = [f"2024-10-27 {clock}" for clock in ("02:30", "02:45", "02:00", "02:15")]
    offsets = [stamp[-6:] for stamp in read_times(tmp_path, stamps, timezone="Europe/Berlin")]
    assert offsets == ["+02:00", "+02:00", "+01:00", "+01:00"]


@given(st.sampled_from([10, 15, 30, 60]), st.integers(0, 9), st.booleans(), st.sampled_from([["A"], ["A", "B"]]))
def test_local_times_return_to_the_instants_they_came_from(tmp_path_factory, step, shift, newest_first, sites):
    start = datetime(2024, 10, 26, 22, shift, tzinfo=UTC)
    instants = sorted((start + timedelta(minutes=n) for n in range(0, 360, step)), reverse=newest_first)
    berlin = ZoneInfo("Europe/Berlin")
    rows = "".join(f"{site},{each.astimezone(berlin):%Y-%m-%d %H:%M},1\n" for each in instants for site in sites)
    table = read_text(tmp_path_factory.getbasetemp(), "site,time,level\n" + rows, timezone="Europe/Berlin")
    assert [moment.astimezone(UTC) for moment in table.times] == [each for each in instants for _ in sites]


def test_a_time_that_the_clocks_skipped_is_rejected(tmp_path):
    table = read_text(tmp_path, "time,level\n2024-03-31 01:30,1\n2024-03-31 02:30,2\n", timezone="Europe/Berlin")
    assert (table.lines, [line for line, _ in table.rejected]) == ([2], [3])


def test_times_with_and_without_offsets_need_a_zone(tmp_path):
    stamps = ["2024-01-01 08:00", "2024-01-02 08:00Z"]
    with pytest.raises(InputError, match=r"line 3: .*--timezone"):
        read_times(tmp_path, stamps)
    assert read_times(tmp_path, stamps, timezone="+08:00") == ["2024-01-01T08:00:00+08:00", "2024-01-02T08:00:00+00:00"]


@pytest.mark.parametrize(
    "text",
    [
        "Datum;Temp\n05.04.16 10:00;12,5\n",
        "Plot-Titel: 1\nAnz.;Datum Zeit, GMT+02:00;Temp., °C\n1;05.04.2016 10:00:00 AM;12,5\n",
        "Date (MM/DD/YYYY),level\n05.04.2016,1.5\n",
        "日期,水位\n24-03-05,28.1\n24-04-18,28.2\n",
    ],
)
def test_a_notation_that_is_used_in_several_orders_settles_nothing(tmp_path, text):
    with pytest.raises(InputError, match="--dayfirst or --monthfirst"):
        read_text(tmp_path, text)


def test_the_user_is_told_when_the_notation_settled_the_order(tmp_path):
    assert "day first" in read_text(tmp_path, "Datum;Temp\n05.04.2016;12,5\n").notes[0]


def test_kor_dates_follow_the_files_own_stamp_not_its_heading(tmp_path):
    text = "KOR MEASUREMENT DATA\nFILE CREATED:,{} 09:12\nDate (MM/DD/YYYY),Time,pH\n05/03/2024,10:00,7.1\n"
    assert times(read_text(tmp_path, text.format("14/03/2024"))) == ["2024-03-05T10:00:00"]
    assert times(read_text(tmp_path, text.format("05/14/2024"))) == ["2024-05-03T10:00:00"]
