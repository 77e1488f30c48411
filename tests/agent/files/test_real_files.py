"""Real loggers' and laboratories' files, through the preview command."""

import csv
import io
import json
import re

import pytest
from dateutil.parser import parse

from station_agent.cli.preview import preview
from station_agent.errors import InputError
from station_agent.files.indicators import match_column
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.units import same_unit

OFFSETS = {"GMT-08:00": "-0800", "GMT-04:00": "-0400", "UTC-6": "-0600", "UTC-8": "-0800", "UTC-5": "-0500"}
OFFSETS |= {"MET/CET": "+0100", "08:00:00": "+0800"}
SERIALS = {"37560": "2002-10-31", "38313": "2004-11-22"}


def previewed(capsys, path, no_times=False):
    preview(file=path, no_times=no_times, **dict.fromkeys(shared_options()))
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def shared_options():
    return [name for name in preview.__signature__.parameters if name not in ("file", "no_times")]


def test_every_sample_file_gives_its_counts_sums_and_times(shared_data, capsys):
    for name, expected in json.loads((shared_data / "files" / "expected.json").read_text()).items():
        labelled = name == "chinese_coastal_lab.xlsx"
        rows = previewed(capsys, shared_data / "files" / name, no_times=labelled)
        for column in expected["columns"]:
            own = [row for row in rows if row["column"] == column["name"].rpartition("=")[2]]
            numbers = [float(row["value"]) for row in own if not row["qualifier"]]
            assert (len(numbers), sum(numbers)) == pytest.approx((column["numeric_count"], column["sum"]), abs=1e-6), (
                name
            )
            assert same_unit(own[0]["unit"], (column["unit"] or "").partition(" (")[0]), name
            censored = [n for text, n in column.get("non_numeric", {}).items() if re.search("[<＜L]|ND|未", text)]
            assert len(own) - len(numbers) == sum(censored), name
        for row, end in ((rows[0], "first_timestamp"), (rows[-1], "last_timestamp")):
            if labelled:
                assert row["time"] == expected[end]
                continue
            moment, written = parse(row["time"]), SERIALS.get(expected[end], expected[end])
            assert moment.replace(tzinfo=None, microsecond=0) == parse(written, dayfirst="." in written[:3]), name
            assert f"{moment:%z}" == OFFSETS.get(expected["timezone"], ""), name
        if "last_ms" in expected:
            assert parse(rows[-1]["time"]).microsecond == 1000 * int(expected["last_ms"])


def test_seasons_are_not_times(shared_data, capsys):
    with pytest.raises(InputError, match=r"19冬.*--time"):
        previewed(capsys, shared_data / "files" / "chinese_coastal_lab.xlsx")


def test_clean_series_and_samples_lose_nothing(shared_data):
    paths = [*(shared_data / "quality").glob("*.csv"), *(shared_data / "levels").glob("**/*_*.csv")]
    assert paths
    for path in paths:
        table = read_table(path, ReadOptions())
        rows = list(csv.DictReader(io.StringIO(path.read_text())))
        assert (len(table.lines), table.rejected) == (len(rows), [])
        assert set(table.labels) <= {"site", "time", "date", "official_class", "water_body_guess", "status"}
        for column in table.columns:
            written = [float(text.lstrip("<")) for row in rows if (text := row[column.heading]) not in ("", "ND")]
            assert [value for value in column.values if value == value] == written


@pytest.mark.parametrize(
    ("name", "sheet", "rows", "keys"),
    [
        ("bgs_bangladesh.csv", None, 89, "as al cr cu fe mn na so4 zn"),
        ("cnemc_station_1.csv", None, 28, "temp ph do ec turbidity codmn nh3n tp tn"),
        ("korea_2022.csv", None, 98, "ph do bod5 nh3n tn tp as cr6"),
        ("telangana_2019.csv", None, 37, "ph tds cl f no3n so4 na hardness"),
        ("nmemc_seawater.xlsx", "2022年数据", 41, "ph do din po4p oil"),
    ],
)
def test_publishers_own_files(shared_data, name, sheet, rows, keys):
    table = read_table(shared_data / "quality" / "raw" / name, ReadOptions(sheet=sheet), need_times=False)
    assert (len(table.lines), table.rejected) == (rows, [])
    assert set(keys.split()) <= {match.key for column in table.columns if (match := match_column(column))}
    assert not any(column.unreadable for column in table.columns)
