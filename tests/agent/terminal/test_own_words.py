"""No refusal repeats what a library said: bad values for every option of every command, and every configuration key."""

import copy
import dis
import functools
import math
import re
import tomllib
import traceback
from datetime import date
from importlib import import_module
from pathlib import Path

import pytest
import typer.main
from msgspec import inspect

from station_agent.alerts.rules import Rule
from station_agent.config.convert import at
from station_agent.config.load import build_config, parse_toml
from station_agent.config.schema import ForecastTable, Remote, StationTable
from station_agent.config.web import Web
from station_agent.errors import InputError
from station_agent.grading.live import GradingConfig
from station_agent.quality.channel import Channel
from station_agent.sources import TYPES, source_module
from station_agent.terminal.app import build_app
from station_agent.uplink.settings import Mqtt
from support.programs import run

PACKAGES = ("station_agent", "station_training", "station_deploy")
LIBRARY_WORDS = re.compile(r"Value error|Input should|Invalid |Expected |`\$|Error\b|Usage:|No such (option|command)")


def borrowed_words(error):
    """The messages, of the exceptions behind this one, that it repeats and that none of our `raise` statements made."""
    ours = tuple(str(Path(import_module(package).__file__).parent) for package in PACKAGES)
    borrowed, cause = LIBRARY_WORDS.findall(str(error)), error
    while cause := cause.__cause__ or cause.__context__:
        if cause.__traceback__ and not cause.__cause__ and not isinstance(cause, OSError | KeyError):
            last = cause.__traceback__
            while last.tb_next:
                last = last.tb_next
            code = last.tb_frame.f_code
            own = code.co_filename.startswith(ours) and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
            said = cause.msg if isinstance(cause, SyntaxError) else str(cause)
            if not own and said and said in str(error):
                borrowed.append(said)
    return borrowed


def test_text_that_is_not_utf_8_on_the_command_line(tmp_path):
    assert "not UTF-8" in run("station-agent", "init", "--id", "\udcff", cwd=tmp_path, expect=2).stderr


def test_borrowed_words_are_noticed():
    with pytest.raises(InputError) as refused, at("here:"):
        int("x")
    assert borrowed_words(refused.value) == ["invalid literal for int() with base 10: 'x'"]


def leaf_commands(command, words=()):
    if command.callback and words:
        yield words, command
    for name, each in getattr(command, "commands", {}).items():
        yield from leaf_commands(each, (*words, name))


@pytest.mark.parametrize("package", PACKAGES)
def test_bad_values_for_every_option(package, capsys):
    program = typer.main.get_command(build_app("", import_module(f"{package}.cli").COMMANDS))
    refused = 0
    for words, command in leaf_commands(program):
        command.callback = functools.wraps(command.callback)(lambda **_: None)
        for parameter in command.params:
            if parameter.required:
                parameter.default = ["1"] if parameter.multiple or parameter.nargs < 0 else "1"
        for parameter in command.params:
            option = [parameter.opts[0]] if parameter.param_type_name == "option" else None
            for value in ("x y", "-1", "1,5", "9" * 30, None) if option else ("x y",):
                arguments = [*words, *(option or []), *filter(None, [value])]
                try:
                    code, said = program.main(arguments, "program", standalone_mode=False), capsys.readouterr().err
                except InputError as error:
                    assert borrowed_words(error) == [], arguments
                    continue
                if code:
                    refused += 1
                    assert code == 2 and said.count("\n") == 1 and not LIBRARY_WORDS.search(said), said
                    assert "cannot take this value" not in said and "--help`" in said, said
    assert refused > 100


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("alerts --history x", "--history must be a whole number, 0 or more. See `agent alerts --help`."),
        ("dip level 3,5", "must be a number, written like 27.6"),
        ("preview a.csv --decimal dot", "--decimal must be one of: point, comma."),
        ("export --chanel x", "there is no option --chanel. Did you mean '--channel'?"),
        ("export --channel", "--channel needs a value after it. See `agent export --help`."),
        ("status --json=1", "--json takes no value."),
        ("status now", "'now' is more than the command takes."),
        ("probe", "SOURCE is missing."),
        ("staus", "there is no command 'staus'. Did you mean 'status'?"),
        ("--verison", "Did you mean '--version'?"),
    ],
)
def test_what_a_slip_on_the_command_line_is_told(arguments, said, capsys):
    with pytest.raises(SystemExit) as ended:
        build_app("", import_module("station_agent.cli").COMMANDS)(arguments.split(), prog_name="agent")
    assert ended.value.code == 2 and said in capsys.readouterr().err


STATION = """
station = { id = "a", latitude = 1, longitude = 2 }
mqtt = { url = "mqtt://127.0.0.1" }
web = {}
remote = {}
sources.mqtt = { type = "mqtt", topic = "t" }
sources.modbus = { type = "modbus", url = "tcp://127.0.0.1" }
sources.sdi12 = { type = "sdi12", url = "port" }
sources.command = { type = "command", run = ["true"] }
sources.file = { type = "file", path = "in" }
channels.mqtt = { source = "mqtt", unit = "m" }
channels.modbus = { source = "modbus", register = 0, type = "int16" }
channels.sdi12 = { source = "sdi12", position = 1 }
channels.command = { source = "command" }
channels.file = { source = "file" }
channels.ph = {}
alerts.a = { channel = "mqtt", below = 1 }
grading.g = { standard = "gb3838", water_body = "river" }
forecasts.f = { model = "m" }
"""
BAD_VALUES = [
    *("", "x", "\0", "a" * 600, "mqtt://[", "mqtt://h:p", "tcp://h:99999", "²", "1 +", "25:61"),
    *(-1, 10**400, 1.5, math.nan, True, date(2026, 5, 1)),
    *([], ["x"], [1, 2, 3], [[1]], {}, {"x": [1]}, {"²": 1}),
]
GOOD_VALUES = {inspect.StrType: "mqtt", inspect.FloatType: 1.0, inspect.IntType: 1}


def keys_within(kind):
    """Each key of a table and of the tables inside it, as a function that puts a value there."""
    for field in kind.fields:
        yield lambda value, key=field.encode_name: {key: value}
        for inner in getattr(field.type, "types", [field.type]):
            if isinstance(inner, inspect.StructType):
                rest = {each.encode_name: GOOD_VALUES.get(type(each.type)) for each in inner.fields if each.required}
                rest = {key: value for key, value in rest.items() if value}
                rest |= {inner.tag_field: inner.tag} if inner.tag else {}
                rest |= {"field": "q"} if field.name == "status" else {}
                for put in keys_within(inner):
                    yield lambda value, key=field.encode_name, put=put, rest=rest: {key: rest | put(value)}


def test_bad_values_for_every_key(tmp_path):
    document = tomllib.loads(STATION)
    build_config(document, tmp_path / "station.toml")
    tables = [("station", StationTable), ("mqtt", Mqtt), ("web", Web), ("remote", Remote), ("channels.mqtt", Channel)]
    tables += [
        ("channels.ph", Channel),
        ("alerts.a", Rule),
        ("grading.g", GradingConfig),
        ("forecasts.f", ForecastTable),
    ]
    for kind in TYPES:
        tables += [(f"sources.{kind}", source_module(kind).Settings), (f"channels.{kind}", source_module(kind).Point)]
    refused, faults = 0, {}
    for place, kind in tables:
        for change in (put(value) for put in keys_within(inspect.type_info(kind)) for value in BAD_VALUES):
            table = changed = copy.deepcopy(document)
            for step in place.split("."):
                table = table[step]
            table |= change
            try:
                build_config(changed, tmp_path / "station.toml")
            except InputError as error:
                refused += 1
                if borrowed_words(error):
                    faults[str(error)[:200]] = change
            except Exception:
                faults[traceback.format_exc(-2)] = change
    assert not faults, "\n".join(f"{change!r:.200} {fault}" for fault, change in faults.items())
    assert refused > 2000


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("channels.x = { valid = [0] }", "valid: must be a list in [brackets] of 2 numbers."),
        ('channels.x = { missing = ["-"] }', "missing: must be a list in [brackets] of numbers."),
        ('channels.x = { measures = "level" }', "measures: 'level' is not known."),
        ('sources.x = { type = "modbus", url = "p", stop_bits = 3 }', "stop_bits: must be 1 or 2."),
        ("channels.x = { expect_every = 15m }", "at line 2: a table in {braces} needs"),
        ("[mqtt]\nkeepalive = 60s", 'at line 3: text and durations go in quotes, like "15m"'),
        ("[mqtt]\nurl = “a”", "at line 3: '“' is a word processor's"),
        ('[mqtt]\nca_file = "C:\\certs"\n', "Put a path in 'single quotes'"),
        ("[mqtt]\r[mqtt]\r", "at line 3: a key or a table is given twice"),
        ("[mqtt]\n[mqtt]", "at line 3: a key or a table is given twice"),
        ('[mqtt]\nurl = "a', "at line 3: a quote is not closed"),
        ("[channels.水位]", 'in quotes, like [channels."水位"]'),
        ("x = " + "9" * 5000, "thousands of digits"),
    ],
)
def test_what_a_slip_in_the_file_is_told(line, said):
    with pytest.raises(InputError) as refused, at(""):
        build_config(parse_toml(f'station.id = "a"\n{line}'.encode()), Path("station.toml"))
    assert said in str(refused.value) and borrowed_words(refused.value) == []


@pytest.mark.parametrize(
    ("place", "said"),
    [("latitude = 36.6", "give both"), ("latitude = 117\nlongitude = 36", "swapped"),
     ("latitude = 0\nlongitude = nan", "-180 to 180"), ('latitude = "36°N"\nlongitude = 0', "must be a number")],
)  # fmt: skip
def test_a_station_s_place_is_checked(place, said):
    with pytest.raises(InputError, match=said):
        build_config(tomllib.loads(f'[station]\nid = "a"\n{place}'), Path("station.toml"))
