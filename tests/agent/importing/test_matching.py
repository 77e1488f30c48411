"""A doubt about a column ends in a message, and the cure that it names works."""

import re
import shlex

import pytest

from support import agency_files as files
from support.importing import WELL, Desk, rows_every

LEVEL = '[channels.level]\nunit = "m"\n'


def cures(message):
    return re.findall(r"(--[a-z-]+) '([^']+)'", message)


def test_a_unit_beside_a_datum_is_converted_and_the_datum_chooses_the_column(tmp_path):
    desk = Desk(tmp_path, '[channels.level]\nunit = "masl"\n[channels.dip]\nunit = "mbtoc"\nlabel = "Stand"\n')
    path = desk.file(files.DINO)
    desk.run("import", path, "--column", "Stand (cm t.o.v NAP)=level")
    assert (desk.column("level"), desk.column("dip")) == ([4.31, 4.25], [1.2, 1.26])


def test_columns_from_different_zeros_never_share_a_channel(tmp_path):
    desk = Desk(tmp_path, LEVEL)
    path = desk.file(files.DINO)
    message = desk.refusal("import", path, "--column", "Stand=level")
    assert "could each be channel level" in message
    desk.run("import", path, *cures(message)[0])
    assert desk.column("level") == [4.31, 4.25]


def test_a_depth_enters_a_plain_level_only_when_asked(tmp_path):
    desk = Desk(tmp_path, LEVEL)
    path = desk.file("date,level (mbgl)\n2024-01-01,3\n")
    assert 'measures = "depth"' in desk.refusal("import", path)
    assert "grows as the water falls" in desk.run("import", path, "--column", "level=level")
    desk = Desk(tmp_path, LEVEL + 'measures = "water_column"')
    assert "above its sensor" in desk.refusal("import", path, "--column", "level=level")


@pytest.mark.parametrize(
    ("channel", "table", "stored"),
    [
        (LEVEL, "date,Level (cm),Level (cm)\n2024-01-01,575,12\n", 5.75),
        (LEVEL, "date,Owner's level (cm)\n2024-01-01,575\n", 5.75),
        (LEVEL + 'measures = "depth"', "date,Depth to water (cm)\n2024-01-01,575\n", 5.75),
    ],
)
def test_the_first_cure_works_when_pasted_into_a_shell(tmp_path, channel, table, stored):
    desk = Desk(tmp_path, channel)
    path = desk.file(table)
    pasted = re.search(r"--column '.*?=level'", desk.refusal("import", path))[0]
    desk.run("import", path, *shlex.split(pasted))
    assert desk.column("level") == [stored]


def test_an_abbreviation_resembles_what_its_unit_measures(tmp_path):
    desk = Desk(tmp_path, LEVEL, '[channels.ec]\nunit = "uS/cm"')
    path = desk.file("date,level,SC (mS/cm)\n2024-01-01,1,2\n")
    desk.run("import", path, *cures(desk.refusal("import", path))[0])
    assert desk.column("ec") == [2000]


def test_a_cure_asks_for_a_unit_that_the_heading_may_hide(tmp_path):
    desk = Desk(tmp_path, LEVEL)
    assert "=level:UNIT" in desk.refusal("import", desk.file("date,RiverLevelCm\n2024-01-01,575\n"))


@pytest.mark.parametrize(
    ("channels", "heading", "channel"),
    [
        ('[channels.level]\nunit = "masl"', "level (mbgl)", "level"),
        ('[channels.level]\nunit = "masl"', "Depth to water (m)", "level"),
        (LEVEL + 'measures = "depth"', "level (m NAP)", "level"),
        (LEVEL + 'measures = "elevation"', "level (mbgl)", "level"),
        ('[channels.p]\nunit = "psia"', "p (psig)", "p"),
        (WELL, "p (psig)", "pressure"),
        (LEVEL, "level (Zoll)", "level"),
    ],
)
def test_another_zero_or_unread_brackets_are_refused(tmp_path, channels, heading, channel):
    desk = Desk(tmp_path, channels)
    path = desk.file(f"date,{heading}\n2024-01-01,575\n")
    assert "cannot be converted" in desk.refusal("import", path, "--column", f"{heading}={channel}")


def test_a_stated_unit_overrules_what_the_name_implies(tmp_path):
    desk = Desk(tmp_path, '[channels.level]\nunit = "masl"')
    assert desk.load("date,Depth to water (m)\n2024-01-01,575\n", "--column", "Depth to water=level:cm asl")
    assert desk.column("level") == [5.75]


def test_a_history_is_not_relabelled(tmp_path):
    Desk(tmp_path, '[channels.level]\nunit = "mbgl"').load("date,level\n2024-01-01,3\n")
    for unit in ("masl", "m"):
        desk = Desk(tmp_path, f'[channels.level]\nunit = "{unit}"')
        assert "stored readings are in 'mbgl'" in desk.refusal("import", desk.file("date,level\n2024-01-02,3\n"))


def test_a_lookalike_is_refused_unless_the_file_has_the_real_one(tmp_path):
    desk = Desk(tmp_path, LEVEL, '[channels.temp]\nunit = "degC"')
    path = desk.file("date,River level (cm),temp,Air temp (°C)\n2024-01-01,575,9,20\n")
    use, leave = cures(desk.refusal("import", path))
    assert desk.json("import", path, *leave)["added"] == 1
    desk.run("import", path, *use)
    assert (desk.column("level"), desk.column("temp")) == ([5.75], [9])
    assert desk.load("date,River level (cm),level,Air temp (°C)\n2024-01-02,1,2,3\n") == {"added": 1}


def test_oxygen_in_percent_beside_its_concentration(tmp_path):
    desk = Desk(tmp_path, '[channels.odo]\nunit = "mg/L"')
    desk.load(files.ECOWATCH)
    assert desk.column("odo") == [4.1, 4.2]


def test_rdb_columns_are_matched_by_their_descriptions_or_their_codes(tmp_path):
    desk = Desk(
        tmp_path, '[channels.level]\nunit = "ft"\n[channels.temp]\nunit = "degC"\n[channels.top]\nunit = "degC"'
    )
    desk.load(files.RDB, "--column", "12_00010_00001=top")
    assert [desk.column(name) for name in ("level", "temp", "top")] == [[2.1], [18], [21]]


def test_entities_are_separate_series(tmp_path):
    desk = Desk(tmp_path, LEVEL, '[channels.temp]\nunit = "degC"')
    path = desk.file(files.HOME_ASSISTANT)
    (parameter,) = cures(desk.refusal("import", path, "--column", "state=level"))
    named = cures(desk.refusal("import", path, *parameter))
    desk.run("import", path, *parameter, *named[0], *named[2])
    assert (desk.column("level"), desk.column("temp")) == ([4.11], [12.7])


@pytest.mark.parametrize("by_time", [False, True])
def test_series_that_an_unknown_column_tells_apart_are_not_merged(tmp_path, by_time):
    desk = Desk(tmp_path, LEVEL)
    rows = [
        *rows_every(60, ["a,1"] * 3).splitlines(),
        *rows_every(
            60 if by_time else 70, ["b,2"] * 3, "2024-05-01 00:00" if by_time else "2024-05-01 00:05"
        ).splitlines(),
    ]
    path = desk.file("time,pipe,level\n" + "\n".join(sorted(rows) if by_time else rows))
    (site,) = cures(desk.refusal("import", path))
    desk.run("import", path, *site, "--only-site", "b")
    assert desk.column("level") == [2, 2, 2]


def test_one_series_out_of_order_is_still_one(tmp_path):
    desk = Desk(tmp_path, LEVEL)
    rows = rows_every(60, ["new,1"] * 3, "2024-06-01") + rows_every(60, ["old,2"] * 3)
    assert desk.load("time,visit,level\n" + rows) == {"added": 6}


def test_a_garbled_heading_names_the_encoding(tmp_path):
    desk, path = Desk(tmp_path, LEVEL), tmp_path / "gbk.csv"
    path.write_bytes("date,水位\n2024-01-01,3\n".encode("gbk"))
    assert "--encoding gbk" in desk.refusal("import", path)
    desk.run("import", path, "--encoding", "gbk")
    assert desk.column("level") == [3]
