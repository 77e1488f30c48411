"""Imports and field commands, run in this process as the command line runs them."""

import json
import textwrap
from datetime import datetime, timedelta

import typer
from typer.testing import CliRunner

from station_agent.cli.correct import correct
from station_agent.cli.dip import dip
from station_agent.cli.export import export
from station_agent.cli.import_files import import_files
from station_agent.cli.maintenance import maintenance
from station_agent.cli.probe import probe
from station_agent.errors import InputError
from support.station import query, write_config

WELL = """
[channels.pressure]
unit = "m"
[channels.baro]
unit = "kPa"
[channels.temp]
unit = "degC"
[channels.level]
unit = "m"
derive = {kind = "barometric", pressure = "pressure", barometer = "baro"}
"""
COUNTS = ("added", "duplicate", "conflicting", "revised", "rejected")

_app = typer.Typer()
_app.command("import")(import_files)
_app.add_typer(dip, name="dip")
for _command in (export, probe, maintenance, correct):
    _app.command()(_command)


def rows_every(minutes, values, start="2024-05-01 00:00"):
    first = datetime.fromisoformat(start)
    return "".join(f"{first + timedelta(minutes=minutes * at)},{value}\n" for at, value in enumerate(values))


class Desk:
    def __init__(self, folder, *tables, **options):
        self.folder = folder
        self.config = write_config(folder, *tables, **options)
        self.database = folder / "data" / "station.db"

    def file(self, text, name="data.csv"):
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self.folder / name

    def run(self, *arguments):
        done = CliRunner().invoke(_app, [*map(str, arguments), "-c", str(self.config)], catch_exceptions=False)
        assert done.exit_code == (1 if "Not taken: " in done.stderr else 0), done.output
        return done.stdout

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def refusal(self, *arguments):
        try:
            output = self.run(*arguments)
        except InputError as error:
            return str(error)
        raise AssertionError(f"not refused: {output}")

    def load(self, text, *options):
        """The counts that are not zero."""
        report = self.json("import", self.file(text), *options)
        return {key: report[key] for key in COUNTS if report[key]}

    def query(self, sql, *parameters):
        return query(self.database, sql, *parameters)

    def column(self, channel, what="value"):
        return [row[0] for row in self.query(f"SELECT {what} FROM readings WHERE channel = ? ORDER BY time", channel)]

    def litter(self):
        return [path.name for path in self.database.parent.glob("import*")]
