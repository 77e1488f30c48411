"""An import that is under way when the agent is reloaded, stopped, or loses its disk."""

import subprocess
import time
from datetime import UTC, datetime

import pytest

from station_agent.commands.importing import ApplyImport, FinishImports
from station_agent.importing import applying, staging_file
from station_agent.importing.report import ImportOptions
from station_agent.importing.stage import stage
from station_agent.importing.watching import WatchJob
from station_agent.tasks import Tasks, run_to_end
from support.importing import Desk, rows_every
from support.programs import command_line
from support.station import Agent

CHANNEL = '[channels.level]\nunit = "m"\n'
MISHAPS = {
    "reload": lambda writer: writer.reload(),
    "kill": lambda writer: writer.restart(),
    "disk outage": lambda writer: (writer.lose_disk(), writer.regain_disk()),
}


class Interrupted(Exception):
    pass


def run_until_readings_are_stored(writer, task):
    def commit():
        writer.station.commit()
        if writer.rows():
            raise Interrupted

    with pytest.raises(Interrupted):
        run_to_end(task, commit)
    task.close()


@pytest.mark.parametrize("mishap", MISHAPS)
def test_an_import_that_has_begun_is_finished(simulate, monkeypatch, mishap):
    monkeypatch.setattr(applying, "SLICE_S", -1)
    writer = simulate(CHANNEL)
    (file := writer.path.with_name("old.csv")).write_text("time,level\n" + rows_every(1, [20] * 5000))
    with staging_file.new_file(writer.station.config.station.data_dir) as staged:
        stage(writer.station.config, [file], ImportOptions(), staged)
        run_until_readings_are_stored(writer, ApplyImport(name=staged.name).as_task(writer.station))
        assert len(writer.rows()) < 5000
        MISHAPS[mishap](writer)
        writer.run(ApplyImport(name=staged.name))
    writer.run(FinishImports())
    assert len(writer.rows()) == 5000 and not staged.exists()
    assert staging_file.unfinished(writer.station.store) == {}


def test_an_import_that_is_cut_at_its_last_commit_is_not_counted_as_duplicates(simulate):
    writer = simulate(CHANNEL)
    (file := writer.path.with_name("old.csv")).write_text("time,level\n" + rows_every(1, [20] * 5))
    with staging_file.new_file(writer.station.config.station.data_dir) as staged:
        stage(writer.station.config, [file], ImportOptions(), staged)
        run_until_readings_are_stored(writer, ApplyImport(name=staged.name).as_task(writer.station))
        writer.reload()
        assert writer.run(ApplyImport(name=staged.name)).duplicate == 0


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_watched_file_s_breach_is_told_once_however_its_import_is_cut(simulate, monkeypatch, mishap):
    monkeypatch.setattr(applying, "SLICE_S", -1)
    logger = '[sources.logger]\ntype = "file"\npath = "incoming"\n'
    writer = simulate(logger, CHANNEL + 'source = "logger"', '[alerts.high]\nchannel = "level"\nabove = 30')
    (folder := writer.path.with_name("incoming")).mkdir()
    writer.look_at_files()
    rows = [
        f"{datetime.fromtimestamp(writer.now_ms / 1000 - 60 * (4999 - at), UTC)},{35 if at in (50, 4000) else 28}"
        for at in range(5000)
    ]
    (folder / "catch-up.csv").write_text("\n".join(["time,level", *rows, ""]))
    run_until_readings_are_stored(writer, WatchJob("logger", writer.station, Tasks(lambda: None)).round())
    assert len(writer.rows()) < 4000
    MISHAPS[mishap](writer)
    writer.run(FinishImports())
    writer.look_at_files()
    writer.wait(0, ticks=2)
    assert len(writer.rows()) == 5000 and writer.states("high") == ["firing", "resolved"] * 2


@pytest.mark.parametrize("mishap", [Agent.reload, Agent.stop], ids=["reload", "stop"])
def test_the_command_carries_on_when_the_daemon_lets_go_of_its_import(tmp_path, mishap):
    desk, count = Desk(tmp_path, CHANNEL), 50_000
    command = command_line("station-agent", "import", desk.file("time,level\n" + rows_every(1, [20] * count)))
    agent = Agent(desk.config)
    try:
        agent.start()
        with subprocess.Popen(command, cwd=desk.folder, stdout=subprocess.PIPE, text=True) as process:
            while process.poll() is None and not desk.query("SELECT 1 FROM raw_readings LIMIT 1"):
                time.sleep(0.002)
            mishap(agent)
            account = process.communicate(timeout=60)[0]
        assert process.returncode == 0 and "added, 0 duplicate" in account
        assert desk.query("SELECT count(*) FROM raw_readings") == [(count,)] and desk.litter() == []
    finally:
        agent.kill()
