import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from station_agent.demo.screen import Screen
from station_agent.demo.workspace import open_workspace
from station_agent.errors import StationError
from support.programs import command_line, run
from support.station import query
from support.waiting import wait_until


@contextmanager
def demo(temporary, *arguments):
    """In a process group of its own, as a shell starts it."""
    with subprocess.Popen(
        command_line("station-agent", "demo", *arguments),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary)},
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    output = ""
    while text not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


def alive(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [each for each in processes if is_alive(each)]


def test_the_tour_and_ctrl_c(tmp_path):
    kept = tmp_path / "my spring"
    with demo(tmp_path, "--keep", kept) as process:
        output = read_until(process, "That was the tour")
        page = re.search(r"Station page +(http://127\.0\.0\.1:\d+/)", output)[1]
        with build_opener(ProxyHandler({})).open(page + "api/grades") as answer:
            assert json.load(answer)["quality"]["model"] == "quality"
        office = re.search(r"Office page +(http://127\.0\.0\.1:\d+/)", output)[1]
        with build_opener(ProxyHandler({})).open(office + "api/overview") as answer:
            rows = {row["id"]: row for row in json.load(answer)["stations"]}
        assert len(rows) == 4 and rows["hill-well"]["needs"] == "visit" and all(r["has_copy"] for r in rows.values())
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        output += process.communicate()[0]
    assert process.returncode == 0, output
    assert len(children) == 6 and not alive(children)

    for polluted in ("ammonia firing", "Class IV,"):  # the rule and the grade keep their own time
        story = [
            "Class II,",
            "strange_water firing: The water",
            "The crack widens",
            polluted,
            "bad_water resolved",
            "The demo has ended",
        ]
        assert sorted(story, key=output.index) == story
    for shown in ("readings  level 2", "grader scores it", "90% intervals", "bad_water firing", "ammonia resolved"):
        assert shown in output
    assert output.count("firing") == 3 and output.count("readings") < 50
    assert "\x1b" not in output and "Traceback" not in output

    assert list(tmp_path.iterdir()) == [kept]
    assert (kept / "logs" / "station.log").read_text().endswith("Stopped\n")
    assert query(kept / "data" / "station.db", "SELECT count(DISTINCT channel) FROM readings") == [(10,)]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
def test_nothing_is_left_when_it_is_ended_while_training(tmp_path, ending):
    with demo(tmp_path) as process:
        started = psutil.Process(process.pid)
        children = wait_until(lambda: len(found := started.children()) >= 5 and found)
        assert list(tmp_path.iterdir())
        os.killpg(process.pid, ending)
        output = process.communicate()[0]
    assert process.returncode == (0 if ending == signal.SIGTERM else -ending), output
    assert "Traceback" not in output
    wait_until(lambda: not alive(children) and not list(tmp_path.iterdir()), 10)


def test_a_short_duration_ends_it_at_once(tmp_path):
    done = run("station-agent", "demo", "--duration", "100ms", env=os.environ | {"TMPDIR": str(tmp_path)})
    assert "The demo has ended" in done.stdout and "tour" not in done.stdout
    assert not done.stderr and not list(tmp_path.iterdir())


def test_a_reader_that_goes_away_ends_it_quietly(tmp_path):
    pipeline = shlex.join(command_line("station-agent", "demo")) + " | head -1"
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(pipeline, shell=True, capture_output=True, text=True, env=env)
    assert done.stdout.startswith("station-agent demo")
    assert not done.stderr and not list(tmp_path.iterdir())


def test_a_failed_command_is_quoted():
    async def fail():
        async with open_workspace(None) as workspace:
            await workspace.run("station-agent check -c absent.toml", "check")

    with pytest.raises(StationError, match=r"(?s)check -c absent.toml` failed.*No such file"):
        asyncio.run(fail())


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "station.toml").write_text("mine")
    assert "already in use" in run("station-agent", "demo", "--keep", tmp_path, expect=2).stderr
    assert (tmp_path / "station.toml").read_text() == "mine"


def test_without_the_extra_it_says_which():
    program = "import sys; sys.modules['amqtt'] = None; from station_agent.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "[demo]" in done.stderr and "Traceback" not in done.stderr


def test_on_a_terminal_lines_wrap_under_their_text(monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "50", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    Screen().event("alert", "[red] word " * 8, "red")
    lines = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out).splitlines()
    assert len(lines) == 3
    assert all(len(line) <= 50 and line.index("[red]") == 17 for line in lines)
