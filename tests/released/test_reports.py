"""An approval and the scheduled reports' progress, as the release that introduced their formats stored them."""

import shutil
from pathlib import Path

from station_deploy.office import approvals
from station_deploy.office.folder import Folder
from station_deploy.office.report import schedule
from support.reports import at, rendered, sheets, site

HERE = Path(__file__).parent


def test_an_approval_of_format_1_gives_its_report_without_its_copy(tmp_path):
    assert (HERE / f"approval-{approvals.FORMAT}.json").exists()
    (month := tmp_path / "office/approvals/2026-05").mkdir(parents=True)
    shutil.copy(HERE / "approval-1.json", month / "site.json")
    book = sheets(rendered(tmp_path, "xlsx"))
    assert [(row["channel"], row["valid"], row["max"]) for row in book["Summary"]] == [
        ("level", 720, 1.1),
        ("nh3n", 744, 0.8),
    ]
    assert (book["Classes"][0]["class"], book["Levels"][0]["last_month"]) == ("IV", 1)
    assert [len(book[name]) for name in ("Alerts", "Outages", "Maintenance and corrections", "Days")] == [1, 1, 2, 62]
    assert b"Approved by Duty officer" in rendered(tmp_path, "html")


def test_progress_of_format_1(tmp_path, monkeypatch):
    site(tmp_path, until="2026-05-25", days=60)
    (folder := Folder(tmp_path)).own.mkdir()
    shutil.copy(HERE / "reports-1.json", folder.own / "reports.json")
    monkeypatch.setattr(schedule, "now_ms", lambda: at("2026-06-10"))
    schedule.write_due(folder, folder.settings)
    assert [path.name for path in schedule.written(folder)] == ["2026-05.xlsx", "2026-05.html"]
