"""Graders and soft sensors, trained in the office and run by the daemon."""

import time

import pytest

from station_agent.jobs.grade import GradeJob
from station_agent.tasks import Tasks
from station_agent.times import now_ms
from support.programs import run
from support.station import SONDE, TOPIC, UNUSED_BROKER, Writer, write_config

RIVER = ("--standard", "gb3838", "--water-body", "river", "--indicators", "codmn,nh3n")
STATION = """
[channels.nh3n]
source = "sonde"
field = "nh3n"
unit = "mg/L"
[channels.toc]
source = "sonde"
field = "toc"
unit = "ug/L"
[channels.codmn]
unit = "mg/L"
derive = { kind = "model", model = "cod", inputs = ["toc"] }
[grading.quality]
standard = "gb3838"
water_body = "river"
every = "1s"
model = "quality"
[alerts.strange]
grade = "quality"
unfamiliar = true
"""


def test_a_model_s_answer_stands_beside_the_class_and_a_soft_sensor_feeds_both(tmp_path, broker, make_agent):
    pairs = "".join(f"{toc},{1.5 * toc + 0.5 + 0.01 * (-1) ** toc}\n" for toc in range(1, 21))
    (tmp_path / "lab.csv").write_text("toc (mg/L),codmn (mg/L)\n" + pairs)
    run(
        "station-train",
        "regress",
        "lab.csv",
        "--target",
        "codmn",
        "--inputs",
        "toc",
        "--out",
        "cod.bundle",
        cwd=tmp_path,
    )
    run("station-train", "grader", *RIVER, "--method", "hypersphere", "--out", "quality.bundle", cwd=tmp_path)
    office, agent = broker.client("stations/#"), make_agent(SONDE, STATION, broker=broker).start()
    for name in ("cod", "quality"):
        agent.command("models", "install", tmp_path / f"{name}.bundle")
    office.expect("/status", online=True)

    office.publish(TOPIC, {"ts": time.time(), "nh3n": 0.1, "toc": 5000})
    grade = office.expect("grades/quality", 60, model="quality")
    assert (grade["class"], grade["model_class"], grade["decided_by"], grade["unfamiliar"]) == (4, 4, ["codmn"], False)
    assert agent.values("codmn") == [pytest.approx(8, abs=0.01)]
    assert agent.status()["channels"]["codmn"]["marks"] == ["estimated"]

    office.publish(TOPIC, {"ts": time.time(), "nh3n": 500, "toc": 40_000})
    assert "unlike any" in office.expect("alerts/strange", 60, state="firing")["message"]
    assert agent.query("SELECT flag FROM readings WHERE channel = 'codmn' ORDER BY time") == [(1,), (3,)]
    agent.stop()


def test_an_alert_gives_no_amount_for_what_was_not_detected(tmp_path):
    grading = '[grading.q]\nstandard = "gb3097"\n[alerts.bad]\ngrade = "q"\nworse_than = "II"'
    oxygen = '[channels.do]\nsource = "sonde"\nfield = "do"\nunit = "mg/L"'
    writer = Writer(write_config(tmp_path, SONDE, oxygen, grading, broker=UNUSED_BROKER))
    writer.take(now_ms(), do="ND")
    GradeJob("q", writer.station, Tasks(wake=lambda: None), lambda: None).tick()
    writer.station.commit()
    assert writer.alerts("bad")[0]["message"].endswith("Decided by do ND.")
