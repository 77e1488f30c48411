"""Each month's reports, written by the service."""

import os
import threading

import pytest

from station_agent.times import DAY_MS
from station_deploy.office import approvals
from station_deploy.office.duty import Duty
from station_deploy.office.folder import Folder
from station_deploy.office.report import compiling, schedule
from support.office_folder import network_of
from support.reports import MAY, at, correct, sheets, site
from support.waiting import wait_until

ONE = '[channels]\nx = {unit = "V"}'


@pytest.fixture
def service(tmp_path, monkeypatch):
    def look(time, **options):
        """The workbooks that there are after the service has looked at this time."""
        for module in (schedule, compiling):
            monkeypatch.setattr(module, "now_ms", lambda: at(time))
        folder = Folder(tmp_path)
        schedule.write_due(folder, folder.settings, **options)
        found = sorted(str(path.relative_to(tmp_path / "reports")) for path in tmp_path.glob("reports/**/*.*"))
        assert [each[:-4] for each in found[::2]] == [each[:-4] for each in found[1::2]]  # each in both forms
        return [each.removesuffix(".xlsx") for each in found[1::2]]

    return look


def station(path, name, until, **options):
    site(path, name, ONE, until=until, days=options.pop("days", 130), every_ms=DAY_MS, **options)


def test_each_month_is_written_once_and_downtime_is_caught_up(tmp_path, service):
    station(tmp_path, "a", "2026-05-20")
    assert service("2026-05-20") == ["2026-04", "2026-04/a"]
    for path in tmp_path.glob("reports/**/*.*"):
        path.unlink()  # filed elsewhere
    station(tmp_path, "a", "2026-06-01T00:20")
    assert service("2026-06-01T00:30") == []
    station(tmp_path, "a", "2026-06-01T01:00")
    assert service("2026-06-01T01:10") == ["2026-05", "2026-05/a"]
    first = (tmp_path / "reports/2026-05.xlsx").stat().st_mtime_ns

    assert len(service("2026-08-10", patient=True)) == 2  # just started, and not yet pulled
    station(tmp_path, "a", "2026-08-10")
    assert service("2026-08-10", patient=True)[::2] == ["2026-05", "2026-06", "2026-07"]
    assert (tmp_path / "reports/2026-05.xlsx").stat().st_mtime_ns == first
    assert [path.name for path in schedule.written(Folder(tmp_path))][:2] == ["2026-07.xlsx", "2026-07.html"]


def step(path, name, state="approved"):
    folder = Folder(path)
    approvals.set_state(folder, folder.settings, name, MAY, state, "Duty officer")


def summary(path, name):
    rows = sheets((path / f"reports/{name}.xlsx").read_bytes())["Summary"]
    return [(row["station"], row["max"], row["approval"]) for row in rows]


def test_a_step_of_approval_renews_the_files(tmp_path, service):
    for name in "abc":
        station(tmp_path, name, "2026-06-02")
    files, working = service("2026-06-02"), "not approved (working)"
    untouched = (tmp_path / "reports/2026-05/c.html").stat().st_mtime_ns
    for name in "ab":
        correct(tmp_path / f"{name}.db", "x", "2026-05-01", None, 1)
    step(tmp_path, "a")
    correct(tmp_path / "a.db", "x", "2026-05-01", None, 5)
    station(tmp_path, "new", "2026-06-06", days=2)
    assert service("2026-06-06") == files
    rows = [("a", 2, "approved; changed since"), ("b", 2, working), ("c", 1, working)]
    assert summary(tmp_path, "2026-05") == rows == [summary(tmp_path, f"2026-05/{name}")[0] for name in "abc"]
    assert "Approved by Duty officer" in (tmp_path / "reports/2026-05/a.html").read_text()
    assert (tmp_path / "reports/2026-05/c.html").stat().st_mtime_ns == untouched

    written = (tmp_path / "reports/2026-05.html").stat().st_mtime_ns
    service("2026-06-07")
    assert (tmp_path / "reports/2026-05.html").stat().st_mtime_ns == written
    step(tmp_path, "a", "working")
    service("2026-06-07")
    assert summary(tmp_path, "2026-05/a") == summary(tmp_path, "2026-05")[:1] == [("a", 7, working)]


def test_renewing_loses_no_edited_file_and_no_retired_station(tmp_path, service):
    for name in "ab":
        station(tmp_path, name, "2026-06-02")
    service("2026-06-02")
    (edited := tmp_path / "reports/2026-05/a.xlsx").write_text("with my notes")
    os.utime(edited, (edited.stat().st_mtime + 60,) * 2)
    folder = Folder(tmp_path)
    step(tmp_path, "a")
    schedule.write_due(folder, folder.settings)
    assert [path.read_text() for path in tmp_path.glob("reports/earlier/*")] == ["with my notes"]

    (tmp_path / "b.db").unlink()
    for state in ("working", "approved"):
        step(tmp_path, "a", state)
        schedule.write_due(folder, folder.settings)
    (with_b,) = tmp_path.glob("reports/earlier/2026-05_2*.xlsx")
    assert summary(tmp_path, "2026-05/b") == summary(tmp_path, f"earlier/{with_b.stem}")[1:] != []
    a, b = sheets((tmp_path / "reports/2026-05.xlsx").read_bytes())["Stations"]
    assert (a["approval"], "no copy of a station 'b'" in b["remarks"]) == ("approved", True)


def test_a_month_waits_for_the_last_zone(tmp_path, service):
    station(tmp_path, "a", "2026-06-01T09:00")
    station(tmp_path, "b", "2026-06-01T09:00", zone="America/Lima")
    assert service("2026-06-01T09:00") == []


def test_a_report_is_provisional_until_the_station_catches_up(tmp_path, service):
    station(tmp_path, "a", "2026-06-02")
    station(tmp_path, "b", "2026-05-25")
    assert service("2026-06-02") == ["2026-05.provisional", "2026-05/a", "2026-05/b.provisional"]
    assert "the copy reaches only 2026-05-25" in (tmp_path / "reports/2026-05.provisional.html").read_text()
    station(tmp_path, "b", "2026-06-03")
    assert service("2026-06-03") == ["2026-05", "2026-05/a", "2026-05/b"]
    assert [row["valid"] for row in sheets((tmp_path / "reports/2026-05.xlsx").read_bytes())["Summary"]] == [31, 31]


def test_stations_that_stay_behind_are_named_in_the_final_report(tmp_path, service):
    station(tmp_path, "b", "2026-05-25")
    assert service("2026-06-02", heard=["c"])[0] == service("2026-06-08", heard=["c"])[0] == "2026-05.provisional"
    assert service("2026-06-09", heard=["c"]) == ["2026-05", "2026-05/b", "2026-05/c"]
    b, c = sheets((tmp_path / "reports/2026-05.xlsx").read_bytes())["Stations"]
    assert (b["reaches_month_end"], "no copy of a station 'c'" in c["remarks"]) == ("no", True)


def test_no_report_of_a_month_before_the_network_began(tmp_path, service):
    assert service("2026-06-10") == []
    station(tmp_path, "a", "2026-06-10", days=5)
    assert service("2026-06-10") == []


def test_a_stop_in_the_middle_loses_nothing(tmp_path, service):
    for name in "ab":
        station(tmp_path, name, "2026-06-02")
    assert service("2026-06-02", stopping=(tmp_path / "reports/2026-05/a.html").exists) == ["2026-05/a"]
    assert service("2026-06-02") == ["2026-05", "2026-05/a", "2026-05/b"]


def test_the_duty_tells_of_a_failure_and_tries_again(tmp_path, monkeypatch):
    station(tmp_path, "a", "2026-06-02")
    monkeypatch.setattr(schedule, "now_ms", lambda: at("2026-06-02"))
    monkeypatch.setattr(schedule, "RETRY_S", 0.05)
    (tmp_path / "reports").write_text("in the way")
    folder = Folder(tmp_path)
    duty = Duty("report", folder, network_of(folder), threading.Event())
    (thread := threading.Thread(target=schedule.start(duty))).start()
    try:
        wait_until(lambda: "monthly report cannot be written" in str(duty.network.problems()))
        (tmp_path / "reports").unlink()
        wait_until(lambda: not duty.network.problems())
    finally:
        duty.stop.set()
        thread.join()
    assert (tmp_path / "reports/2026-05.html").exists()
