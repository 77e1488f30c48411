"""The limits on files in docs/limits.md, under a memory cap. The short forms use smaller files, and fewer commands."""

import json
import os
import resource
from functools import partial
from itertools import repeat

import psutil
import pytest

from station_agent.errors import InputError
from station_agent.files import reader, workbook
from station_agent.files.table import MOST_CELLS, MOST_ROWS, ReadOptions
from station_agent.files.text import LONGEST_LINE, MOST_COLUMNS
from station_agent.sources.file import MOST_FILES, Settings, look
from station_agent.sources.interface import SourceError
from support.faults import SOAK
from support.large_files import XLE_HEAD, logged, long_form, minutes, ods, text_file, xle, xls, xlsx
from support.memory_cap import run_capped
from support.station import Agent, write_config
from support.waiting import wait_until

IN_BLOCKS_MB, WHOLE_MB = 300, 1024
COMMANDS = ("preview", "import", "grade")
WATCHING = '[sources.logger]\ntype = "file"\npath = "in"\nevery = "1s"\n[channels.do]\nsource = "logger"\nunit = "mg/L"'
ENTITIES = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(12))

pytestmark = pytest.mark.timeout(1800 if SOAK else 180)


def written(*parts):
    return lambda path: text_file(path, *parts)


def stray(cell):
    return partial(xlsx, more=[f'<row><c r="{cell}"><v>1</v></c></row>'])


def one_text_in_many_cells(path):
    return xlsx(path, shared=["x" * 32_000], more=repeat('<row><c t="s"><v>0</v></c></row>', 100_000))


def padded(path):
    return xlsx(path, more=repeat(" " * 2**20, workbook.LARGEST_UNPACKED_MB))


def long_lines(path, rows):
    return text_file(path, "time,do,note\n", (f"{at},8,{at}".ljust(LONGEST_LINE, "x") + "\n" for at in minutes(rows)))


TOO_LARGE = {
    "line": (written("time,do\n", "x" * (LONGEST_LINE + 1)), "100,000 characters"),
    "columns": (partial(logged, rows=1, columns=MOST_COLUMNS + 1), "5,000 columns"),
    "preamble": (written("title\n" * 2000, "time,do\n2015-01-01,8\n"), "first 2,000 lines"),
    "parameters": (written("time,parameter,value\n", [f"2015-01-01,p{n},1\n" for n in range(5001)]), "5,001 param"),
    "transposed": (written("site,A,B\ndo,7,8\npH,7,8\n", [f"p{n},1,2\n" for n in range(1998)]), "2,000 rows"),
    "far-cell": (stray("CA1000000"), "700 MB of memory"),
    "last-cell": (stray("XFD1048576"), "700 MB of memory"),
    "nesting": (written(XLE_HEAD, '<Log id="1">', "<a>" * 100_000), "100,000 characters"),
}
if SOAK:
    TOO_LARGE |= {
        "padded": (padded, "300 MB when unpacked"),
        "shared-text": (one_text_in_many_cells, "700 MB of memory"),
        "xls": (lambda path: xls(path, (65535, 255)), "700 MB of memory"),
        "ods": (partial(ods, repeated=(1_000_000, 50)), "700 MB of memory"),
    }

# Each with its number of rows, and the memory that reading it in blocks may take.
LARGE = {
    "rows": (partial(logged, columns=2), MOST_ROWS if SOAK else 20_000, IN_BLOCKS_MB),
    "long-lines": (long_lines, 5000 if SOAK else 100, IN_BLOCKS_MB),
    "columns": (partial(logged, columns=MOST_COLUMNS), 1000 if SOAK else 3, IN_BLOCKS_MB),
    "xle": (
        partial(xle, before=f'<!DOCTYPE a [<!ENTITY e0 "a">{ENTITIES}]>&e12;'),
        10**6 if SOAK else 5000,
        IN_BLOCKS_MB,
    ),
    "xlsx": (partial(xlsx, columns=10, dimension="A1:XFD1048576"), 500_000 if SOAK else 1000, WHOLE_MB),
}
if SOAK:
    LARGE["cells"] = (partial(logged, columns=10), MOST_CELLS // 10, IN_BLOCKS_MB)


def cases(table):
    return [(name, each) for at, name in enumerate(table) for each in (COMMANDS if SOAK else [COMMANDS[at % 3]])]


def command_on(path, command, megabytes, **options):
    arguments = {
        "preview": [],
        "import": ["--json", "-c", write_config(path.parent, WATCHING)],
        "grade": ["--standard", "gb3838", "--water-body", "river"],
    }
    return run_capped(megabytes, "station-agent", command, path, *arguments[command], **options)


@pytest.mark.parametrize(("name", "command"), cases(TOO_LARGE))
def test_a_file_past_a_limit_is_refused(tmp_path, name, command):
    write, limit = TOO_LARGE[name]
    done = command_on(write(tmp_path / name), command, WHOLE_MB, expect=2, timeout=60)
    assert limit in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize(("name", "command"), cases(LARGE))
def test_a_file_at_a_limit_is_read(tmp_path, name, command):
    write, rows, megabytes = LARGE[name]
    done = command_on(write(tmp_path / name, rows), command, WHOLE_MB if command == "grade" else megabytes)
    if command == "import":
        assert json.loads(done.stdout)["added"] == rows
    elif command == "preview":
        assert done.stdout.count(",do,") == rows
    else:
        assert done.stdout.count("\n") == 1 + rows


def test_a_long_table_is_graded_without_holding_its_lines(tmp_path):
    samples, megabytes = (MOST_ROWS // 5, WHOLE_MB) if SOAK else (40_000, 200)
    assert command_on(long_form(tmp_path / "long.csv", samples), "grade", megabytes).stdout.count("\nA,") == samples


@pytest.mark.parametrize(("limit", "columns"), [("MOST_ROWS", 2), ("MOST_CELLS", 10)])
def test_a_file_too_long_to_hold_is_refused(tmp_path, monkeypatch, limit, columns):
    if not SOAK:
        monkeypatch.setattr(reader, limit, 1000)
    path = logged(tmp_path / "log.csv", min(reader.MOST_ROWS, reader.MOST_CELLS // columns) + 1, columns)
    with pytest.raises(InputError, match="too many to hold"):
        reader.read_table(path, ReadOptions())
    if SOAK:
        assert "too many to hold" in command_on(path, "grade", WHOLE_MB, expect=2).stderr


def test_a_watched_folder_of_too_many_files_is_refused(tmp_path):
    for number in range(MOST_FILES):
        os.link(tmp_path / "0" if number else text_file(tmp_path / ".first", "x"), tmp_path / str(number))
    assert len(look(Settings(path=tmp_path))) == MOST_FILES
    (tmp_path / "one more").touch()
    with pytest.raises(SourceError, match="over 20,000 files"):
        look(Settings(path=tmp_path))


def test_the_daemon_names_the_files_that_it_refuses_and_reads_the_others(tmp_path):
    folder, agent = tmp_path / "in", Agent(write_config(tmp_path, WATCHING))
    folder.mkdir()
    for number in range(MOST_FILES - 100 if SOAK else 0):
        os.utime(logged(folder / f"old{number}", 1, 2), (0, 0))
    refused = TOO_LARGE if SOAK else {"far-cell": TOO_LARGE["far-cell"]}
    for name, (write, _) in refused.items():
        os.utime(write(folder / name), (1, 1))  # so long ago that its last line counts as whole
    rows = 500_000 if SOAK else 1000
    logged(folder / "good", rows, 2)
    try:
        agent.start(preexec_fn=partial(resource.setrlimit, resource.RLIMIT_DATA, (WHOLE_MB << 20, WHOLE_MB << 20)))
        agent.wait_for_rows(rows, timeout_s=600 if SOAK else 60)

        def named():
            lines = agent.log.splitlines()
            return all(
                any(f"/{name}: " in line and why in line for line in lines) for name, (_, why) in refused.items()
            )

        wait_until(named, 300 if SOAK else 60, lambda: agent.log)
        assert psutil.Process(agent.process.pid).memory_info().rss < 100 << 20
        agent.stop()
    finally:
        agent.kill()
