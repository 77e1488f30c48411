import base64
import csv
import io
import json
import socket
import threading
from datetime import UTC, datetime

import pytest
from openpyxl import load_workbook

from station_agent.errors import InputError, StationError
from station_agent.languages import Text
from station_agent.times import HOUR_MS, to_ms
from station_deploy.office import approvals
from station_deploy.office.duty import Duty
from station_deploy.office.folder import Folder
from station_deploy.office.network import Network
from station_deploy.office.page.app import start
from station_deploy.office.report.months import Month
from support.office_folder import write_copy
from support.page import fetch, fetch_json

PATHS = (
    "/",
    "/compare",
    "/static/overview.js",
    "/api/overview",
    "/api/stations",
    "/api/reports",
    "/api/readings.csv?series=well-001/level",
    "/stations/well-001/",
    "/stations/well-001/static/page.css",
    "/stations/well-001/api/history?channel=level",
    "/stations/well-001/api/readings.csv",
)


def test_every_answer_is_guarded_as_on_a_station(folder, serve):
    port = serve(folder).port
    for path in PATHS:
        answer = fetch(port, path)
        assert answer.status == 200 and "script-src 'self'" in answer.headers["Content-Security-Policy"], path
        assert fetch(port, path, headers={"Host": "rebound.example"}).status == 403
    assert fetch(port, "/api/overview", method="POST").status == 405
    assert fetch(port, "/api/overview", method="POST", body=b"x" * 20_000).status == 413
    assert fetch(port, "/stations/well-001").headers["Location"] == "./well-001/"
    for path in ("/stations/nobody/", "/stations/../api/now", "/static/../app.py", "/reports/..%2Fwell-001.db"):
        answer = fetch(port, path)
        assert answer.status == 404 and str(folder).encode() not in answer.body, path


def test_a_password_guards_all_but_the_health_check(folder, serve):
    (folder / "password").write_text("correct horse\n")
    (folder / "office.toml").write_text('[web]\npassword_file = "password"')
    office = serve(folder)
    login = {"Authorization": "Basic " + base64.b64encode(b"any:correct horse").decode()}
    for path in PATHS:
        assert (fetch(office.port, path).status, fetch(office.port, path, headers=login).status) == (401, 200)
    assert fetch(office.port, "/healthz").body == b"ok\n"
    office.duty.problem("disk", Text("The disk is full.", "磁盘已满。"))
    assert [fetch(office.port, path).status for path in ("/healthz", "/healthz?strict")] == [200, 503]
    office.network.set_connected(False)
    assert fetch(office.port, "/healthz").status == 503


def test_an_address_that_is_open_or_taken_ends_the_start(folder):
    def start_at(address):
        start(Duty("page", Folder(folder), Network(), threading.Event(), address))

    with pytest.raises(InputError, match=r"--listen: .*`password_file` in \[web\] of .*office.toml"):
        start_at("0.0.0.0:8090")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(StationError, match="Change --listen"):
        start_at(f"127.0.0.1:{taken.getsockname()[1]}")


def test_the_csv_has_each_series_in_one_zone(tmp_path, serve):
    until_ms = to_ms(datetime(2024, 5, 3, tzinfo=UTC))
    for station, zone, unit, hours in (("a", "Asia/Shanghai", "m", 6), ("b", "America/Denver", "=1+1", 12)):
        tables = f'[channels]\n"水位" = {{unit = "{unit}"}}\nother = {{}}'
        write_copy(tmp_path, station, tables, days=4, every_ms=hours * HOUR_MS, until_ms=until_ms, zone=zone)
    office = serve(tmp_path)
    office.rows()
    query = {"series": ["a/水位", "b/水位"], "from": "2024-05-01", "until": "2024-05-02"}
    assert fetch_json(office.port, "/api/download", **query) == {"name": "stations_2024-05-01_2024-05-01.csv"}
    rows = csv.DictReader(io.StringIO(fetch(office.port, "/api/readings.csv", query).body.decode("utf-8-sig")))
    assert [(row["station"], row["time"][10:], row["channel"], row["unit"]) for row in rows] == [
        *(("a", f"T{hour:02}:00:00+08:00", "水位", "m") for hour in (2, 8, 14, 20)),
        *(("b", f"T{hour:02}:00:00+08:00", "水位", "'=1+1") for hour in (8, 20)),
    ]
    for change, status in (
        ({"series": []}, 400),
        ({"series": ["a"]}, 400),
        ({"series": ["a/levle"]}, 400),
        ({"series": ["c/水位"]}, 404),
        ({"series": [f"a/{number}" for number in range(21)]}, 400),
        ({"from": "2020-01-01", "until": "2020-01-02"}, 404),
    ):
        assert fetch(office.port, "/api/download", query | change).status == status, change


def test_reports_are_made_and_those_written_are_listed(tmp_path, serve):
    for station in ("a", "b"):
        write_copy(tmp_path, station, days=9, every_ms=HOUR_MS, until_ms=to_ms(datetime(2024, 5, 20, tzinfo=UTC)))
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "2024-04.html").write_text("<p>April")
    port = serve(tmp_path).port
    for station, expected in (({}, {"a", "b"}), ({"station": "b"}, {"b"})):
        answer = fetch(port, "/api/report", {"month": "2024-05", "format": "xlsx"} | station)
        headings, *rows = load_workbook(io.BytesIO(answer.body))["Summary"].values
        assert {row[headings.index("station")] for row in rows} == expected
    page = fetch(port, "/api/report", {"month": "2024-05", "language": "zh"})
    assert "月报" in page.body.decode() and "sandbox" in page.headers["Content-Security-Policy"]
    assert fetch(port, "/api/report", {"month": "May"}).status == 400
    assert fetch_json(port, "/api/reports") == ["2024-04.html"]
    assert fetch(port, "/reports/2024-04.html").body == b"<p>April"


def test_a_month_that_counts_as_approved_says_that_its_figures_are_damaged(tmp_path, serve):
    write_copy(tmp_path, "well", days=2, until_ms=to_ms(datetime(2026, 6, 2, tzinfo=UTC)))
    folder = Folder(tmp_path)
    approvals.set_state(folder, folder.settings, "well", Month.parse("2026-05"), "approved", "Li")
    record = folder.own / "approvals/2026-05/well.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"figures": {}}))
    port = serve(tmp_path).port
    assert fetch_json(port, "/review/months/2026-05") == {"well": "approved"}
    answer = fetch(port, "/review/months/2026-05/well")
    assert answer.status == 503 and b"this approval cannot be read" in answer.body
