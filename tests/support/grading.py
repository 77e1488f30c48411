"""Run the grading commands in this process, on small sheets written for the test."""

import contextlib
import csv
import io
import textwrap

from station_agent.terminal.app import new_app

RIVER = ("--standard", "gb3838", "--water-body", "river")
LAKE = ("--standard", "gb3838", "--water-body", "lake")
GROUND = ("--standard", "gbt14848")
SEA = ("--standard", "gb3097")


def sheet(folder, text, name="samples.csv", encoding="utf-8"):
    path = folder / name
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding=encoding)
    return path


def output_of(command, *arguments):
    """Standard output and standard error. An InputError reaches the test."""
    app = new_app("")
    app.command()(command)
    printed, noted = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(noted):
        app([str(argument) for argument in arguments], standalone_mode=False)
    return printed.getvalue(), noted.getvalue()


def rows_of(command, *arguments):
    return list(csv.DictReader(io.StringIO(output_of(command, *arguments)[0])))


def column(rows, heading):
    return [row[heading] for row in rows]
