import subprocess
import time

import pytest

from station_agent.commands.corrections import Correct, UndoCorrection
from station_agent.commands.importing import ApplyImport, FinishImports, ImportFiles
from station_agent.errors import InputError
from station_agent.importing import applying, staging_file
from station_agent.importing.report import ImportOptions
from station_agent.importing.stage import stage
from station_agent.times import HOUR_MS, now_ms, parse_instant
from support.broker import Broker, needs_mosquitto
from support.importing import Desk, rows_every
from support.programs import command_line
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, UNUSED_BROKER, Agent, Writer
from support.waiting import wait_until

COUNTER = """
[channels.tips]
source = "sonde"
field = "tips"
[channels.rain]
unit = "mm"
aggregate = "sum"
derive = {kind = "counter", counter = "tips", per_count = 0.2, wraps_at = 128}
"""
RATED = """
[channels.level]
unit = "m"
[channels.flow]
unit = "m3/s"
derive = {kind = "rating", stage = "level", coefficient = 2, exponent = 2}
"""


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, SONDE, LEVEL, LOW_LEVEL, COUNTER, broker=UNUSED_BROKER)


def staged_file(writer, path):
    staged = writer.station.config.station.data_dir / "import-test.staged"
    return stage(writer.station.config, [path], ImportOptions(), staged), staged


@pytest.mark.parametrize("slices", [0, 1, 3])
def test_an_interrupted_import_is_finished_if_it_had_begun(desk, monkeypatch, slices):
    monkeypatch.setattr(applying, "SLICE_S", -1)
    writer = Writer(desk.config)
    _, staged = staged_file(writer, desk.file("time,level\n" + rows_every(1, [20] * 9000)))
    task = ApplyImport(name=staged.name).as_task(writer.station)
    for _ in range(slices):
        next(task)
        writer.station.commit()
    next(task)  # this slice is lost
    task.close()
    writer.restart()
    assert len(writer.rows()) == max(0, slices - 1) * 2000
    writer.run(FinishImports())
    assert len(writer.rows()) == (9000 if slices else 0)
    assert desk.litter() == [] and staging_file.unfinished(writer.station.store) == {}


def test_a_file_in_use_is_not_taken_for_litter(desk):
    writer = Writer(desk.config)
    with staging_file.new_file(desk.database.parent) as staged:
        writer.run(FinishImports())
        assert staged.exists()


def test_readings_that_arrive_between_staging_and_applying_are_accounted_for(desk):
    writer = Writer(desk.config)
    report, staged = staged_file(writer, desk.file("time,level\n" + rows_every(60, [28, 29, 30])))
    first_ms = parse_instant("2024-05-01", writer.station.zone)
    writer.take(first_ms, level=28.0)
    writer.take(first_ms + HOUR_MS, level=31.0)
    report.settle(writer.run(ApplyImport(name=staged.name)))
    assert (report.added, report.duplicate, report.conflicting) == (1, 1, 1)
    writer.take(first_ms + 2 * HOUR_MS, level=30.0)  # and a live one finds its place taken
    assert desk.column("level") == [28, 31, 30]
    assert desk.query("SELECT value FROM conflicts") == [(29,)]


@pytest.mark.parametrize("slices", [0, 2])
def test_derived_readings_follow_corrections_made_while_an_import_is_under_way(tmp_path, monkeypatch, slices):
    monkeypatch.setattr(applying, "SLICE_S", -1)
    desk = Desk(tmp_path, RATED)
    writer = Writer(desk.config)
    mistake = writer.run(Correct(channel="level", start_ms=0, offset=5)).correction
    _, staged = staged_file(writer, desk.file("time,level\n" + rows_every(1, [7] * 2500)))
    task = ApplyImport(name=staged.name).as_task(writer.station)
    for _ in range(slices):
        next(task)
        writer.station.commit()
    writer.run(UndoCorrection(id=mistake.id))
    writer.run(Correct(channel="level", start_ms=0, offset=1))
    writer.run(Correct(channel="level", start_ms=parse_instant("2024-05-02", writer.station.zone), offset=2))
    writer.run(task)
    assert desk.column("level") == [8] * 1440 + [10] * 1060
    assert desk.column("flow") == [128] * 1440 + [200] * 1060


def test_a_live_counter_carries_on_from_imported_totals(desk):
    writer = Writer(desk.config)
    first_ms = parse_instant("2024-05-01", writer.station.zone)
    writer.take(first_ms, tips=100.0)
    report = writer.run(ImportFiles(paths=(str(desk.file("time,tips\n" + rows_every(60, [100, 110, 120]))),)))
    assert (report.added, report.duplicate) == (2, 1)
    writer.take(first_ms + 3 * HOUR_MS, tips=125.0)
    assert desk.column("rain") == [2, 2, 1]
    with pytest.raises(InputError, match="no column matches"):
        writer.run(ImportFiles(paths=(str(desk.file("time,wind\n2024-05-01,3\n")),)))
    assert desk.litter() == []


def test_a_killed_import_is_finished_by_the_next(desk):
    count = 60_000
    command = command_line("station-agent", "import", desk.file("time,level\n" + rows_every(1, [20] * count)))
    with subprocess.Popen(command, cwd=desk.folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not desk.query("SELECT 1 FROM raw_readings LIMIT 1"):
            time.sleep(0.005)
        process.kill()
    assert desk.load("time,level\n2023-01-01,1\n") == {"added": 1}
    assert desk.query("SELECT count(*) FROM raw_readings") == [(count + 1,)]
    assert desk.litter() == []


@needs_mosquitto  # it keeps messages for a client that is away
def test_a_running_daemon_takes_an_import_and_keeps_a_counter_over_a_restart(tmp_path):
    with Broker(tmp_path) as broker:
        desk = Desk(tmp_path, SONDE, LEVEL, LOW_LEVEL, COUNTER, broker=broker)
        agent, client, first_ms = Agent(desk.config), broker.client("stations/#"), now_ms() - HOUR_MS

        def count(at, tips):
            client.publish(TOPIC, {"ts": first_ms + at * 60_000, "tips": tips})
            wait_until(lambda: len(desk.column("tips")) == at + 1)

        try:
            agent.start()
            client.expect("status", online=True)
            assert desk.load("time,level\n" + rows_every(1, [20] * 10_000)) == {"added": 10_000}
            client.publish(TOPIC, {"ts": now_ms(), "level": 27.0})
            client.expect("alerts/low_level", state="firing")
            assert [alert["value"] for alert in client.messages("alerts/low_level")] == [27.0]
            count(0, 115)
            count(1, 49)
            agent.kill()
            agent.start()
            for at, tips in enumerate([115, 127, 1], start=2):
                count(at, tips)
            assert desk.column("rain") == [0, 0, 2.4, 0.4]
            agent.stop()
        finally:
            agent.kill()


def test_the_daemon_finishes_an_import_that_it_finds_half_done(desk, monkeypatch):
    monkeypatch.setattr(applying, "SLICE_S", -1)
    desk = Desk(desk.folder, '[channels.level]\nunit = "m"')
    writer = Writer(desk.config)
    _, staged = staged_file(writer, desk.file("time,level\n" + rows_every(1, [20] * 5000)))
    task = ApplyImport(name=staged.name).as_task(writer.station)
    next(task), next(task)
    writer.station.commit()
    task.close()
    writer.station.store.close()
    agent = Agent(desk.config)
    try:
        agent.start().wait_for_rows(5000)
        wait_until(lambda: not desk.litter())
        agent.stop()
    finally:
        agent.kill()
