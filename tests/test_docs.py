"""The manual is true: its walks run, its commands parse, its configurations are valid and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from datetime import datetime, timedelta
from importlib import import_module
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import typer.main

from station_agent.terminal.app import build_app
from support.broker import needs_mosquitto
from support.springs import spring, write_rows
from support.waiting import wait_until

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"station-agent": "station_agent", "station-train": "station_training", "station-deploy": "station_deploy"}


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def programs():
    tables = {name: import_module(f"{package}.cli").COMMANDS for name, package in PROGRAMS.items()}
    return {name: typer.main.get_command(build_app(name, commands)) for name, commands in tables.items()}


def unknown_words(programs, text):
    """The subcommands and options in `text` that the programs do not have. "command 1" is in signatures."""
    unknown = []
    for line in re.findall(
        r"(?m)(?:^[$ ]*|sudo |&& |`)(station-(?:agent|train|deploy) (?!command 1)[^`\n]*)", text.replace("\\\n", "")
    ):
        name, *words = shlex.split(re.split(r" [|>&#]", line)[0])
        command = programs[name]
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        options = {"--help", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
        unknown += [(line, word) for word in words if re.match(r"--?[a-z]", word) and word.split("=")[0] not in options]
        if command is programs[name] and not words[0].startswith("-"):
            unknown.append((line, words[0]))
    return unknown


def test_every_command_s_help_has_an_example_that_parses(programs):
    pending = [command for program in programs.values() for command in program.commands.values()]
    for command in pending:
        pending += getattr(command, "commands", {}).values()
        assert re.search(r"Examples?:\s+(\w+=\S+ )*station-", command.help), command.name
        assert unknown_words(programs, command.help) == []
    assert len(pending) > 35


def test_the_documented_commands_and_options_exist(programs):
    assert unknown_words(programs, "station-agent export --form x\nstation-train fly")[0][1] == "--form"
    assert {page.name: found for page in PAGES if (found := unknown_words(programs, page.read_text()))} == {}


def test_every_toml_example_is_toml():
    examples = [tomllib.loads(text) for page in PAGES for language, text in blocks(page) if language == "toml"]
    assert len(examples) > 15 and all(examples)


def test_every_link_leads_to_a_file_and_a_heading_and_every_page_is_listed():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if target.is_file() and anchor else []
            anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, path, anchor))
    assert broken == []
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@needs_mosquitto
def test_the_two_walks(broker, make_agent):
    """Office and station are one folder here, and the daemon is a plain process. The installer has its own test."""
    agent, office = make_agent(broker=broker).start(), broker.client("stations/spring-01/status")
    folder, series = agent.config.parent, spring(700)
    today = datetime.now(ZoneInfo("Asia/Shanghai")).date()
    rows = [(today - timedelta(700 - row), *values[:2]) for row, values in enumerate(series.values.tolist())]
    write_rows(folder / "spring.csv", [("date", "level", "rain"), *rows])
    here = {
        "127.0.0.1:1883": f"127.0.0.1:{broker.port}",
        "/var/lib/station-agent": "data",
        "2026-01-01": str(today - timedelta(200)),
        "sudo ": "",
        "_pub ": f"_pub -h 127.0.0.1 -p {broker.port} ",
        "_sub ": f"_sub -h 127.0.0.1 -p {broker.port} ",
    }
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    agent.config.write_text("")
    printed = ""
    for language, text in [*blocks(ROOT / "docs" / "first-alert.md")[1:], *blocks(ROOT / "docs" / "first-model.md")]:
        for old, new in here.items():
            text = text.replace(old, new)
        if language == "toml":
            agent.config.write_text(agent.config.read_text() + text)
        for line in text.splitlines() if language == "sh" else ():
            if line == "systemctl reload station-agent":
                office.received.clear()
                agent.reload()
                wait_until(lambda: office.messages("/status", online=True))
                continue
            done = subprocess.run(
                line, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=90
            )
            assert done.returncode == 0, f"{line}\n{done.stdout}\n{done.stderr}"
            printed += done.stdout

    quoted = re.search(r"(?m)^> (.*)", (ROOT / "docs" / "first-alert.md").read_text())[1]
    assert quoted in printed and ",level,27.81,m," in printed
    assert f'"issued":"{today - timedelta(1)}"' in printed and '"stale":false' in printed
    assert len((folder / "replay.csv").read_text().splitlines()) == 1 + 200 * 7
    agent.stop()


def test_no_test_reaches_for_a_private_constant():
    private = re.compile(r"""(?:setattr\([^,]+, *["']|\w\.)_[A-Z][A-Z_]+\b""")
    assert [path.name for path in (ROOT / "tests").rglob("*.py") if private.search(path.read_text())] == []
