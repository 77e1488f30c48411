"""`station-train events` and `station-agent events`, as a user runs them."""

import csv
import io
import random

import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.events.from_files.bundles import load_model
from station_agent.events.from_files.replay import replay
from station_agent.events.model import MOST_CHANNELS
from station_agent.files.table import ReadOptions
from station_agent.models.bundle import installed_runtimes
from station_agent.store.event_history import open_history
from station_agent.times import DAY_MS, END_OF_TIME_MS, HOUR_MS, iso
from station_training.events.channels import choose
from station_training.events.sphere import as_program
from station_training.events.train import train, update
from station_training.export import write_bundle
from support import sondes
from support.programs import run
from support.sondes import BEGIN_MS, add, record, rows, write

AT_MS = BEGIN_MS + 16 * DAY_MS


def test_train_report_and_replay(tmp_path):
    table = add(add(rows(18), BEGIN_MS + 9 * DAY_MS, 1, {"ph": 1}), AT_MS, 2)
    for time_ms, row in table.items():
        row |= {"depth": 2, "battery": 12 + time_ms % 7 / 10}
    names = (*sondes.UNITS, "depth", "battery")
    write(tmp_path / "sonde.csv", table, names)
    arguments = ("sonde.csv", "--out", "water.bundle", "--until", "2026-01-15", "--report", "water.html")
    done = run("station-train", "events", *arguments, cwd=tmp_path)
    assert "Normal water of 14 days" in done.stdout and "Alarms in this history: 1," in done.stdout
    assert "'depth' is constant at 2" in done.stderr and "'battery' seems to be about the logger" in done.stderr
    page = (tmp_path / "water.html").read_text()
    assert "2026-01-10 00:00" in page and "Alarms a month to expect" in page and "is constant at 2" in page

    # Newest first, with a repeated row, a blank one, and a channel that is lost for good.
    table = {time_ms: {k: v for k, v in row.items() if k != "do"} for time_ms, row in reversed(table.items())}
    lines = write(tmp_path / "later.csv", table | {AT_MS - HOUR_MS: {}}, names).read_text().splitlines()
    (tmp_path / "later.csv").write_text("\n".join([*lines, lines[5], ""]))
    done = run("station-agent", "events", "later.csv", "--model", "water.bundle", "--from", "2026-01-15", cwd=tmp_path)
    printed = list(csv.DictReader(io.StringIO(done.stdout)))
    assert list(printed[0]) == ["time", "alarm", "score", "kind", "channels"]
    assert [row["time"] for row in printed] == [line.split(",")[0] for line in [*lines[1 : 1 + 4 * 96], lines[5]]]
    alarms = [row for row in printed if row["alarm"] == "1"]
    assert len(alarms) == 8 and alarms[-1]["time"] == iso(AT_MS) and float(alarms[-1]["score"]) > 1
    assert {(row["kind"], *sorted(row["channels"].split(";"))) for row in alarms} == {("water", "ec", "ph")}
    assert [(row["time"], row["alarm"]) for row in printed if not row["score"]] == [(iso(AT_MS - HOUR_MS), "0")]
    assert "'do' has no values from" in done.stderr

    write(tmp_path / "other.csv", table, ["ec", "ph"])
    done = run("station-agent", "events", "other.csv", "--model", "water.bundle", cwd=tmp_path, expect=2)
    assert "other.csv: there is no numeric column 'do'" in done.stderr and not done.stdout


def chosen(tmp_path, table, names, named=(), headings=None):
    text = write(tmp_path / "t.csv", table, names).read_text()
    (tmp_path / "t.csv").write_text(text.replace(*headings, 1) if headings else text)
    return choose(open_history(tmp_path / "t.csv", ReadOptions(), print), named, END_OF_TIME_MS, print)


@pytest.mark.parametrize(
    ("table", "named", "cause"),
    [
        (rows(3), (), "'ec' has too little history: values on 3 of the 7 days"),
        (rows(60, step_ms=DAY_MS), (), "'ec' has a value only every 24h"),
        ({at: {"ec": 5, "ph": 7} for at in rows(8)}, (), "nothing to learn from: 'ec' is constant at 5; 'ph' is"),
        ({at: row | {"ph": 7} for at, row in rows(8).items()}, ("ec", "ph"), "'ph' is constant at 7. Leave it out"),
        (rows(8), ("ec", "phh"), "no numeric column 'phh'"),
    ],
)
def test_what_cannot_be_learnt_from_is_named(tmp_path, table, named, cause):
    with pytest.raises(InputError, match=cause):
        chosen(tmp_path, table, ["ec", "ph"], named)


@pytest.mark.parametrize(
    ("heading", "summed", "to_mm"),
    [("rain", False, 1), ("rain", True, 1), ("rain (in)", False, 25.4), ("rain (mm/h)", False, 0.25)],
)
def test_rain_as_amounts_totals_and_rates(tmp_path, heading, summed, to_mm):
    table, chance, total = rows(8), random.Random(1), 0
    for at, row in enumerate(table.values()):
        fallen = chance.choice([0.2, 0.4, 1]) if at % 200 < 20 else 0
        row["rain"] = total = round(total + fallen if summed and at % 96 else fallen, 1)
    [gauge] = chosen(tmp_path, table, ["ec", "rain"], headings=("rain", heading)).gauges
    assert (gauge.running_total, gauge.to_mm) == (summed, pytest.approx(to_mm))


def test_an_episode_called_normal_is_taken_in_and_other_changes_still_alarm():
    flushing, old = {"ec": -20, "do": 0.7}, sondes.trained().model
    starts = [AT_MS + days * DAY_MS for days in (0, 3, 5, 7)]
    table = rows(25)
    for start_ms, shift in zip(starts, (flushing, flushing, sondes.SPILL, {"ec": -300, "do": 6}), strict=True):
        add(table, start_ms, 2, shift)
    assert list(replay(old, record(table), 4, None).episodes) == starts
    periods = [(AT_MS, AT_MS + 2 * HOUR_MS), (0, 1)]
    new = update(old, record(table), "water", periods, zoned=True)
    assert (new.taken_in, new.not_found) == (periods[:1], periods[1:])
    assert new.model.details.sphere.axes == old.details.sphere.axes
    assert list(replay(new.model, record(table), 4, None).episodes) == starts[2:]
    assert update(new.model, record(table), "water", periods[:1], zoned=True).taken_in == []


def test_a_bundle_runs_in_each_runtime_and_one_whose_program_is_another_sphere_is_refused(tmp_path):
    trained, path = sondes.trained(), tmp_path / "water.bundle"
    trained.save(path)
    for runtime in installed_runtimes():
        assert load_model(path, runtime).details == trained.model.details
    other = as_program(structs.replace(trained.model.details.sphere, surface=1e-3))
    write_bundle(path, type(trained.model.bundle)(trained.model.bundle.manifest, {"distance": other}))
    with pytest.raises(InputError, match="its program and its sphere disagree"):
        load_model(path)


def test_a_detector_of_the_most_channels_fits_in_a_bundle(tmp_path):
    chance, names = random.Random(0), [f"c{number}" for number in range(MOST_CHANNELS)]
    times = range(BEGIN_MS, AT_MS, HOUR_MS // 2)
    table = {time_ms: {name: -1e-5 * chance.random() for name in names} for time_ms in times}
    history = open_history(write(tmp_path / "wide.csv", table, names), ReadOptions(), print)
    train(choose(history, [], END_OF_TIME_MS, print), "wide", [], zoned=True).save(tmp_path / "wide.bundle")
    assert load_model(tmp_path / "wide.bundle").details.names == names
