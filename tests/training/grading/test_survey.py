import re
from html import unescape

import pytest

from station_agent.errors import InputError
from station_training.cli.survey import survey
from station_training.grading.survey_places import read_places
from support.grading import GROUND, RIVER, column, output_of, rows_of, sheet

WELLS = """
    site,time,fe,as
    趵突泉,2026-05-01,1.15,0.001
    趵突泉,2025-05-01,0.15,0.001
    趵突泉,2024-05-01,9,0.001
    <i>W2,2025-05-01,0.05,0.2
    <I>w2 ,2026-05-01,0.05,
    W3,2025-05-01,3,0.001
    W3,2026-05-01,0.25,<0.05
    W3,2026-06-01,,
    W4,2026-05-01,0.47,0.001
    W4,2026-05-01,0.1,0.001
    W5,2026-05-01,,
"""
PLACES = "井号,纬度,经度\n趵突泉,36.66,117.01\nw3,36.56,117.01\nW4,36.56,117.21\n"


def page_of(folder, *options, text=WELLS):
    output_of(survey, sheet(folder, text), *GROUND, "--report", folder / "survey.html", *options)
    return (folder / "survey.html").read_text(encoding="utf-8")


def markers(page):
    """Each dot's class and place, in hundredths of the map's height."""
    found = re.findall(r'class="dot c(\d).*?left: ([\d.]+)%; top: ([\d.]+)%.*?aria-label="\d+\. (.*?)"', page)
    return {unescape(name): (int(number), float(x) * aspect(page), float(y)) for number, x, y, name in found}


def aspect(page):
    return float(re.search(r"aspect-ratio: ([\d.]+)", page)[1])


def test_each_sites_latest_sample_is_ranked_worst_first(tmp_path):
    rows = rows_of(survey, sheet(tmp_path, WELLS), *GROUND)
    shown = ("rank", "site", "class", "score", "decided_by", "previous_class", "change")
    assert [tuple(row[heading] for heading in shown) for row in rows] == [
        ("1", "趵突泉", "4", "3.5", "fe", "2", "worse"),
        ("2", "W4", "4", "3.1", "fe", "", ""),  # of two replicates the worse stands, and neither is "before"
        ("3", "W3", "3", "2.5", "fe", "5", "better"),  # its newest row has nothing to grade
        ("4", "<i>W2", "1", "0.5", "fe", "5", "unknown"),  # its arsenic was not measured again
    ]
    assert (rows[0]["previous_time"], rows[0]["score_change"], rows[2]["class_at_worst"]) == ("2025-05-01", "2.0", "4")


def test_every_indicator_past_its_limit_is_listed_with_the_limit(tmp_path):
    text = "site,fe,as,ph,mn\nA,9,0.0100001,6.2,0.1\nB,0.3,<0.05,7,0.01\n"
    rows = rows_of(survey, sheet(tmp_path, text), *GROUND)
    assert column(rows, "decided_by")[0] == "fe"
    assert column(rows, "past_limit") == [
        "fe 9 mg/L (limit 0.3);ph 6.2 (limit 6.5 to 8.5);as 0.0100001 mg/L (limit 0.01)",
        "",
    ]
    assert "<b>as</b> 0.0100001 mg/L" in page_of(tmp_path, text=text)
    (river,) = rows_of(survey, sheet(tmp_path, "site,do\nA,4\n"), *RIVER)
    assert river["past_limit"] == "do 4 mg/L (limit at least 5)"


@pytest.mark.parametrize("latitude", ["23.8?", "238", "23.8O1"])
def test_a_site_with_unreadable_coordinates_is_ranked_and_left_off_the_map(tmp_path, latitude):
    text = f"site,lat,lon,fe\nA,23.8,90.2,1\nB,{latitude},90.3,9\nC,23.9,90.1,2\n"
    for options in ((), ("--sites", sheet(tmp_path, text, "places.csv"))):
        page = page_of(tmp_path, *options, text=text)
        assert set(markers(page)) == {"A", "C"}
        assert re.search(rf"line 3: .*{re.escape(latitude)}.* left off the map", page)
        assert '<td class="number rank">1</td><td class="name">B<' in page


def test_equal_sites_share_a_rank_and_an_unnamed_one_is_kept(tmp_path):
    rows = rows_of(survey, sheet(tmp_path, "site,fe\nB,1\nA,1\nC,0.1\n,9\n"), *GROUND)
    assert column(rows, "site") == ["unnamed sample 4", "A", "B", "C"]
    assert column(rows, "rank") == ["1", "2", "2", "4"]


def test_an_unclear_date_is_not_guessed(tmp_path):
    path = sheet(tmp_path, "site,date,fe\nA,01/02/2026,0.1\nA,02/01/2026,9\n")
    with pytest.raises(InputError, match="--dayfirst"):
        rows_of(survey, path, *GROUND)
    assert rows_of(survey, path, *GROUND, "--dayfirst")[0]["class"] == "1"
    assert rows_of(survey, path, *GROUND, "--monthfirst")[0]["class"] == "5"


def test_a_sheet_without_sites_needs_something_to_call_its_rows(tmp_path):
    assert column(rows_of(survey, sheet(tmp_path, "season,lab ref,fe\nwet,K1,1\nwet,K2,2\n"), *GROUND), "site") == [
        "K2",
        "K1",
    ]
    with pytest.raises(InputError, match="--site COLUMN"):
        rows_of(survey, sheet(tmp_path, "time,fe\n2026-05-01,1\n"), *GROUND)


def test_the_map_is_true_to_scale_and_the_page_stands_alone(tmp_path):
    page = page_of(tmp_path, "--sites", sheet(tmp_path, PLACES, "places.csv", "gb18030"))
    north, corner, east = (markers(page)[name] for name in ("趵突泉", "W3", "W4"))
    assert (north[0], corner[0], north[1], east[2]) == (4, 3, corner[1], corner[2])
    # At this latitude 0.2° of longitude is 17.85 km, and 0.1° of latitude 11.12 km.
    assert (east[1] - corner[1]) / (corner[2] - north[2]) == pytest.approx(17.85 / 11.12, rel=0.002)
    length, km = re.search(r'"scale" style="width: ([\d.]+)%"><span>([\d.]+) km', page).groups()
    assert (corner[2] - north[2]) / float(length) / aspect(page) * float(km) == pytest.approx(11.12, rel=0.002)
    assert "for lack of usable coordinates (1): &lt;i&gt;W2" in page
    assert "Nothing to grade at: W5" in page
    assert not re.search(r'<i>|<script|src=|href="(?!#|data:)', page)


def test_times_are_printed_in_one_way_however_they_are_written(tmp_path):
    (row,) = rows_of(survey, sheet(tmp_path, "site,date,fe\nA,31/01/2024,1\nA,14/02/2024,2\n"), *GROUND)
    assert (row["time"], row["previous_time"]) == ("2024-02-14", "2024-01-31")


def test_a_report_never_replaces_the_sheet(tmp_path):
    path = sheet(tmp_path, WELLS)
    with pytest.raises(InputError, match="would overwrite"):
        output_of(survey, path, *GROUND, "--report", path)


def test_coordinates_in_the_sheet_or_none_at_all(tmp_path):
    assert list(markers(page_of(tmp_path, text="site,LAT_DEG,LONG_DEG,fe\nA,23.8,90.2,1\nB,0,0,1\nC,,,1\n"))) == ["A"]
    page = page_of(tmp_path)
    assert not markers(page)
    assert "--sites FILE" in page


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("117.5;36.25", (117.5, 36.25)),
        ("117,5;36,25", (117.5, 36.25)),
        ("117°30′00″E;36°15′N", (117.5, 36.25)),
        ("117度30分;36度15分0秒", (117.5, 36.25)),
        ("W70°30';-0°15'", (-70.5, -0.25)),
    ],
)
def test_coordinates_as_people_write_them(tmp_path, cells, expected):
    path = sheet(tmp_path, f"Our wells\n\nname;Longitude (°);Latitude (°)\nA;{cells}\n")
    assert read_places(path, ["A"]).points == {"a": expected}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("site,lon,lat\nA,36.6,117\n", "line 2: .* not swapped"),
        ("site,lon,lat\nA,east,36\n", "line 2: lon 'east'"),
        pytest.param("site,lon,lat\nA,1" + " " * 90_000 + "x,36\n", "line 2: lon '1  ", id="a long cell"),
        ("site,lon,lat\nZ,117,36\n", "none of the sites"),
        ("site,depth\nA,3\n", "no coordinates were found"),
    ],
)
def test_faulty_coordinates(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read_places(sheet(tmp_path, text), ["A"])
