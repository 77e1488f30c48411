"""`report` and `approve` as a user runs them, and the files that they write."""

import io
import re
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from html.parser import HTMLParser
from pathlib import Path

import openpyxl
import pytest

from station_agent.errors import InputError
from station_agent.remote.pull.messages import PULLED, Holdings, PullProgress
from station_agent.store.state import OWNER
from station_agent.times import from_ms, parse_zone
from station_deploy.cli.report import approve, report
from station_deploy.office.report import plots
from station_deploy.office.report.months import Month
from support.office_folder import WELL, writing
from support.programs import run
from support.reports import SITE, correct, figures, reject, rendered, sheets, site

RELEASED = Path(__file__).parents[3] / "released"


def test_report_approve_correct_and_report_again(tmp_path):
    copy, out = site(tmp_path), tmp_path / "五月.XLSX"
    site(tmp_path, "well", WELL, until="2026-05-20")
    month = (tmp_path, "--month", "2026-05")
    done = run("station-deploy", "approve", *month, "--all", "--by", "值班员", expect=1)
    assert (done.stdout, "well does not reach the end" in done.stderr) == ("site: 2026-05 is approved.\n", True)
    correct(copy, "nh3n", "2026-05-01", None, 1)
    assert "site: nh3n: mean: approved 0.3, now 1.3" in run("station-deploy", "approve", *month, "--list").stdout

    done = run("station-deploy", "report", *month, "--out", out)
    assert done.stdout == f"{out}: 2026-05, 2 stations, 1 approved.\n"
    assert "site: It has changed since its approval" in done.stderr
    assert "well: Incomplete: the copy reaches only 2026-05-20" in done.stderr
    book = sheets(out.read_bytes())
    assert next(iter(book)) == "Summary"
    assert [(row["station"], row["valid"]) for row in book["Summary"]] == [("site", 744)] * 4 + [("well", 456)] * 4
    assert (book["Stations"][0]["by"], book["Days"][0]["date"]) == ("值班员", datetime(2026, 5, 1))


@pytest.mark.parametrize(
    ("options", "toml", "message"),
    [
        ({"out": "may.csv"}, "", ".xlsx or .html"),
        ({"out": "may"}, "", ".xlsx or .html"),
        ({"out": "no/may.html"}, "", "there is no folder"),
        ({"month": "2026-13"}, "", "not a month"),
        ({"month": "May"}, "", "not a month"),
        ({"station": "sitee"}, "", "Did you mean 'site'"),
        ({"station": "../site"}, "", "no copy of a station"),
        ({"folder": "site.db"}, "", "is not a folder"),
        ({"folder": "empty"}, "", "holds no station's database"),
        ({}, "day_percent = 0.6", "day_percent"),
        ({}, "day_percnt = 60", "day_percent"),
        ({}, 'target = "VII"', "'VII' is not a class"),
        ({}, 'required = ["ammonia"]', "no standard here has an indicator 'ammonia'"),
        ({}, "decimals = {pH_ = 1}", "Did you mean 'ph'"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(tmp_path, options, toml, message):
    site(tmp_path, days=2)
    (tmp_path / "empty").mkdir()
    (tmp_path / "office.toml").write_text(f"[report]\n{toml}")
    given = {"folder": ".", "month": "2026-05", "out": "may.html", "station": None} | options
    with pytest.raises(InputError, match=re.escape(message)):
        report(tmp_path / given["folder"], given["month"], tmp_path / given["out"], given["station"])
    assert not list(tmp_path.glob("may*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "A"}, "which stations"),
        ({"every_station": True}, "--by"),
        ({"station": ["site"], "by": " "}, "your name"),
    ],
)
def test_an_approval_needs_a_station_and_a_name(tmp_path, options, message):
    site(tmp_path, days=2)
    with pytest.raises(InputError, match=message):
        approve(tmp_path, "2026-05", **options)


@pytest.mark.parametrize("text", ["2026-05", " 2026-5 ", "2026/05", "2026年5月", "２０２６-０５"])
def test_months_as_people_type_them(text):
    assert Month.parse(text) == (2026, 5)


def test_a_large_network_gives_the_same_in_several_processes(tmp_path):
    copy = site(tmp_path, days=3)
    for number in range(10):
        shutil.copy(copy, tmp_path / f"s{number}.db")
    approve(tmp_path, "2026-05", ["site"], by="A")
    correct(copy, "ph", "2026-05-01", None, 1)
    run("station-deploy", "report", tmp_path, "--month", "2026-05", "--out", tmp_path / "may.xlsx", "--language", "zh")
    book, expected = sheets((tmp_path / "may.xlsx").read_bytes()), sheets(rendered(tmp_path, "xlsx", language="zh"))
    del book["所用规则"], expected["所用规则"]  # it has the time of day
    assert book == expected and book["审核后的变动"]


def test_a_damaged_copy_is_named_and_the_rest_is_reported(tmp_path):
    site(tmp_path)
    (tmp_path / "broken.db").write_text("not a database" * 100)
    shutil.copy(tmp_path / "site.db", tmp_path / "site (1).db")
    done = run("station-deploy", "report", tmp_path, "--month", "2026-05", "--out", tmp_path / "may.xlsx", expect=1)
    assert "broken.db: it is not a database" in done.stderr
    assert "site (1).db is left out" in done.stderr
    book = sheets((tmp_path / "may.xlsx").read_bytes())
    assert "it is not a database" in book["Stations"][0]["remarks"]
    assert [row["station"] for row in book["Summary"]] == ["site"] * 4
    assert b"cannot be read" in rendered(tmp_path, "html")


@pytest.mark.parametrize("name", ["schema-1", "schema-2"])
def test_a_released_stations_own_database(tmp_path, name):
    copy = Path(shutil.copy(RELEASED / f"{name}.db", tmp_path))
    with closing(sqlite3.connect(copy)) as db:
        zone = parse_zone(OWNER.read(db).timezone)
        month = Month.of(from_ms(db.execute("SELECT max(time) FROM raw_readings").fetchone()[0], zone).date())
        sql = """SELECT name, count(*), avg(value) FROM corrected JOIN channels ON id = channel
            WHERE time >= ? AND time < ? AND status & 15 < 4 AND NOT status & 0x1100 GROUP BY name"""
        expected = {channel: pytest.approx(rest) for channel, *rest in db.execute(sql, month.bounds(zone))}
    before = copy.read_bytes()
    rows = sheets(rendered(tmp_path, "xlsx", month=month))["Summary"]
    assert {row["channel"]: [row["valid"], row["mean"]] for row in rows if row["valid"]} == expected != {}
    assert b"This file is the database of station" in rendered(tmp_path, "html", month=month)
    assert copy.read_bytes() == before


@pytest.mark.parametrize(("until", "behind"), [("2026-05-31T22:30", True), ("2026-05-31T23:30", False)])
def test_a_copy_from_the_released_pull_reaches_only_as_far_as_its_readings(tmp_path, until, behind):
    with writing(site(tmp_path, until=until, described=False)) as store:
        store.put(PULLED, PullProgress(Holdings(), complete=True))
    assert figures(tmp_path).behind == behind
    book = sheets(rendered(tmp_path, "xlsx"))
    assert (book["Stations"][0]["alerts"], book["Summary"][0]["interval_is"]) == ("not known", "inferred")


@pytest.mark.parametrize(
    "text", ['=HYPERLINK("x")', "#N/A", "<script>alert(1)</script>", '"><img src=x>', "a\x01\uffffb"]
)
def test_users_text_stays_text(tmp_path, text):
    copy = site(tmp_path, tables=SITE.replace("ph = {}", "ph = {label = '=1+<b>'}\nx = {unit = '=<i>'}"), name=text)
    reject(copy, "ph", "2026-05-02", "2026-05-03", text)
    approve(tmp_path, "2026-05", ["site"], by=text, remark=text)
    correct(copy, "ph", "2026-05-04", None, 1, note=text)
    book = openpyxl.load_workbook(io.BytesIO(content := rendered(tmp_path, "xlsx")))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n", "d"}
    assert sheets(content)["Maintenance and corrections"][0]["note"] == re.sub("[\x01\uffff]", " ", text)

    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(page := rendered(tmp_path, "html").decode())
    assert not tags & {"script", "img", "i", "link", "src", "href"}
    assert "=1+&lt;b&gt;" in page


def test_in_chinese(tmp_path):
    reject(site(tmp_path, name="泉", steady={"nh3n": 2.3}), "ph", "2026-05-02", "2026-05-30", "探头污损")
    (tmp_path / "office.toml").write_text('language = "zh"')
    book = sheets(rendered(tmp_path, "xlsx"))
    assert (book["水质类别"][0]["主要污染指标"], book["汇总"][2]["有效数"]) == ("氨氮(1.3)", 744)
    assert book["Summary"] == sheets(rendered(tmp_path, "xlsx", language="en"))["Summary"]
    shown = re.sub(r"<style>.*</style>|<[^>]*>|&\w+;", " ", rendered(tmp_path, "html").decode(), flags=re.S)
    assert set(re.findall("[a-z]{4,}", shown)) == {"site", "station", "agent", "hanghai", "codmn", "codcr"}


@pytest.mark.parametrize("downward", [False, True])
def test_a_plot_draws_the_limit_and_leaves_gaps_open(downward):
    svg = plots.plot([1.0, 2.0, None, 1.5], [None] * 4, [None] * 4, [5.0], downward=downward)
    paths = dict(re.findall(r'class="(\w+)" d="([^"]*)"', svg))
    one, two, _ = (float(y) for y in re.findall(r" ([\d.]+)", paths["line"]))
    limit = float(re.search(r" ([\d.]+)H", paths["limit"])[1])
    assert limit == pytest.approx(one + 4 * (two - one), abs=0.5)
    assert (0 < limit < 112, two > one, re.findall("[ML]", paths["line"])) == (True, downward, ["M", "L", "M"])
