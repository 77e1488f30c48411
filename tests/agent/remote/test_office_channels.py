"""Channels that the office adds and changes."""

import secrets
import shutil
import typing
from pathlib import Path

import pytest

from station_agent.config import office_channels
from station_agent.config.convert import keys_of
from station_agent.config.load import load_config
from station_agent.config.overlay import FORMAT, overlay_path
from station_agent.errors import InputError
from station_agent.quality.channel import Channel
from station_agent.quality.derived.kinds import Derivation
from station_agent.remote.protocol import Blob
from station_agent.remote.reconfigure import change_overlay
from station_agent.times import now_ms
from support.station import LEVEL, LOW_LEVEL, SONDE

OTHERS = """
[sources.bus]
type = "modbus"
url = "tcp://127.0.0.1:1"
[sources.probe]
type = "modbus"
url = "tcp://127.0.0.1:2"
start = "03 2500 0000"
[sources.ctd]
type = "sdi12"
url = "/dev/none"
[sources.script]
type = "command"
run = ["true"]
[sources.logger]
type = "file"
path = "logger"
[channels]
cm = {source = "bus", register = 1, type = "int16", scale = 0.01, unit = "m", measures = "depth"}
do = {source = "probe", register = 9728, type = "float32", unit = "mg/L"}
head = {source = "ctd", position = 1, unit = "m"}
volts = {source = "script", unit = "V"}
no3 = {source = "logger", unit = "mg/L"}
"""
TEMP = '[channels.temp]\nsource = "sonde"\nfield = "t"\nunit = "degC"\n'
HEIGHT = '[channels.height]\nunit = "m"\nderive = {kind = "elevation", column = "level", reference = 5, datum = "A"}\n'


@pytest.fixture
def writer(make_writer):
    return make_writer(SONDE, OTHERS, LEVEL, LOW_LEVEL)


def change(writer, text):
    (payload := writer.path.with_name("payload")).write_text(text)
    kind = text if text in ("undo", "reset") else "apply"
    change_overlay(payload, Blob.of(text.encode()), writer.path, kind, secrets.token_hex(4))
    writer.restart()
    assert not writer.station.config.set_aside
    return writer.station.config


def test_a_channel_of_each_kind_of_source_is_added_undone_and_reset(writer):
    own = list(writer.station.config.channels)
    added = """[channels]
        a = {source = "bus", register = 7, type = "uint16", status = {register = 8, type = "uint16", fault_bits = 1}}
        b = {source = "ctd", position = 2}
        c = {source = "script", field = "amps"}
        d = {source = "logger", column = "D"}
        e = {derive = {kind = "expression", expression = "2 * temp"}}
    """
    change(writer, TEMP + '[alerts.warm]\nchannel = "temp"\nabove = 30\n')
    assert list(change(writer, added).channels) == [*own, "temp", *"abcde"]
    writer.take(now_ms(), temp=31.0)
    assert writer.rows("e") == [(62, 1)] and writer.states("warm") == ["firing"]
    assert "e" not in change(writer, 'remove = ["channels.e"]').channels
    assert list(change(writer, "reset").channels) == own and writer.rows("temp") == [(31, 1)]
    assert "temp" in change(writer, "undo").channels


def test_only_the_keys_that_are_given_change(writer):
    change(writer, "[channels.cm]\nvalid = [0, 9]\noffset = 1")
    channel = change(writer, '[channels.cm]\nlabel = "Well"\nunset = ["offset"]').channels["cm"]
    assert (channel.scale, channel.offset, channel.valid, channel.label) == (0.01, 0, (0, 9), "Well")
    moved = (
        'cm = {source = "sonde", field = "o2", unset = ["scale"]}\ny = {source = "bus", register = 2, type = "int16"}'
    )
    config = change(writer, f"[channels]\n{moved}")
    assert config.sources["sonde"].points["cm"].field == "o2" and config.channels["cm"].scale == 1


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ('x = {source = "script", run = ["sh"]}', "unknown key 'run'"),
        ('x = {source = "sonde", topic = "#"}', "unknown key 'topic'"),
        ('x = {source = "ctd", position = 2, command = "XR"}', "unknown key 'command'"),
        ('x = {source = "logger", path = "other"}', "unknown key 'path'"),
        ('x = {source = "bus", register = 1, type = "int16", device_id = 2}', "unknown key 'device_id'"),
        ('x = {source = "bus", status = {url = "tcp://127.0.0.1:3"}}', "unknown key 'status.url'"),
        ('x = {source = "ctd", position = 2, register = 1}', "unknown key 'register'"),
        ('x = {source = "new"}', "the office cannot add one"),
        ('x = {source = "probe", register = 11776, type = "int16"}', "as an order"),
        ("do = {block = [9700, 99]}", "as an order"),
        ('x = {derive = {kind = "table", stage = "level", file = "r.csv"}}', "unknown key 'derive.file'"),
        ('x = {derive = {kind = "model", model = "../m", inputs = ["level"]}}', "cannot be a model's name"),
        ('x = {derive = {kind = "expression", expression = "open(level)"}}', "derive"),
        ("cm = {register = 2}", "it has scale = 0.01"),
        ('cm = {unit = "cm"}', "relabel"),
        ('cm = {unit = "m bgl"}', "relabel"),
        ('cm = {measures = "elevation"}', "relabel"),
        ('cm = {unset = ["measures"]}', "relabel"),
        ('no3 = {unit = "mg/L as N"}', "relabel"),
        ('no3 = {aggregate = "sum"}', "relabel"),
        ("level = {valid = [28, 30]}", "can never fire"),
    ],
)
def test_what_the_office_may_not_set_is_refused(writer, table, why):
    with pytest.raises(InputError, match=why):
        change(writer, f"[channels]\n{table}")
    assert not load_config(writer.path).from_office


@pytest.mark.parametrize(("table", "was", "other"), [(TEMP, "degC", "degF"), (HEIGHT, '"A"', '"B"')])
def test_history_is_not_relabelled_by_way_of_a_reset_or_an_undo(writer, table, was, other):
    change(writer, table.replace(was, other))
    with pytest.raises(InputError, match="relabel"):
        change(writer, table)
    change(writer, "reset")
    change(writer, table)  # it had no reading
    writer.take(now_ms(), temp=20.0, level=28.0)
    change(writer, "undo")
    for text in ("undo", table.replace(was, other)):
        with pytest.raises(InputError, match="relabel"):
            change(writer, text)
    change(writer, table)


def test_a_channel_that_the_station_comes_to_define_otherwise_is_set_aside_alone(writer):
    double = '[channels.a]\nderive = {kind = "expression", expression = "2 * height"}\n'
    change(writer, double + HEIGHT + TEMP)
    writer.path.write_text(writer.path.read_text() + TEMP.replace("degC", "K"))
    config = load_config(writer.path)
    assert config.units["temp"] == "K" and "a" in config.channels
    assert ["[channels.temp] is set aside" in each for each in config.set_aside] == [True]


def test_every_key_of_a_channel_has_been_allowed_on_purpose():
    """A new key is refused from the office until it is listed. List it only if it reaches nothing outside the agent."""
    assert keys_of(Channel) == office_channels.OWN_KEYS
    for kind in typing.get_args(Derivation):
        office_channels.check_keys({"derive": dict.fromkeys(keys_of(kind), "x")})


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_overlay_is_in_force_and_can_be_undone(writer, version):
    (path := overlay_path(writer.station.config.station.data_dir)).parent.mkdir()
    shutil.copyfile(Path(__file__).parents[2] / "released" / f"overlay-{version}.json", path)
    config = load_config(writer.path)
    assert (config.alerts["low_level"].below, config.alerts["high_level"].above) == (20, 40.5)
    assert config.units.get("temp") == {1: None, 2: "degC"}[version]
    assert list(change(writer, "undo").alerts) == ["low_level"]
