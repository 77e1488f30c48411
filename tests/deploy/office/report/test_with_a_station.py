"""A real station, broker and service: the report comes by itself, and an edit on the station shows as a change."""

import shutil

import pytest

from station_agent.times import from_ms, now_ms
from station_deploy.cli.report import approve
from station_deploy.keys import write_keys
from station_deploy.office.report.months import Month
from support.broker import Broker
from support.office import store_levels
from support.reports import figures, review, sheets
from support.serving import Serve
from support.station import LEVEL, SONDE


def test_from_the_station_to_the_report(make_agent, tmp_path):
    private, public = write_keys(tmp_path / "keys")
    (folder := tmp_path / "office").mkdir()
    month = Month.of(from_ms(now_ms()).date()).plus(-2)
    (folder / "office").mkdir()
    (folder / "office/reports.json").write_text(f'{{"first": "{month}"}}')  # the service has been down since then
    with Broker(tmp_path) as broker:
        agent = make_agent(SONDE, LEVEL, f'[remote]\nread_keys = ["{public}"]', broker=broker)
        store_levels(agent.database, days=100)
        (own := tmp_path / "own").mkdir()
        agent.start()
        with Serve(folder, broker, private, "--every", "1s") as serve:
            serve.wait((folder / f"reports/{month}.html").exists)
            (row,) = sheets((folder / f"reports/{month}.xlsx").read_bytes())["Summary"]
            assert (row["station"], row["valid"], row["valid_rate"]) == ("s1", 4 * len(month.days), 1)

            approve(folder, str(month), ["s1"], by="Duty officer")
            agent.command("correct", "level", "--offset", "0.5", "--from", f"{month}-01", "--note", "new datum")
            changes = serve.wait(lambda: {what: pair for what, *pair in review(folder, "s1", month).changes})
            assert changes["level: mean"] == pytest.approx([row["mean"], row["mean"] + 0.5])
            serve.stop()
        agent.stop()
    shutil.copy(agent.database, own / "s1.db")
    assert figures(own, "s1", month).channels == review(folder, "s1", month).present.channels
