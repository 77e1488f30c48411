import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.config.load import build_config, load_config, parse_toml
from station_agent.config.sample import sample_config
from station_agent.errors import InputError
from support.programs import run

FULL = """
[station]
id = "spring-01"
name = "趵突泉"
timezone = "Asia/Shanghai"
data_dir = "data"
[mqtt]
url = "mqtt://127.0.0.1:1883"
[web]
listen = "127.0.0.1:8080"
[remote]
trusted_keys = ["keys/deploy.pub"]
[sources.sonde]
type = "mqtt"
topic = "sensors/sonde"
time = "ts"
[sources.well]
type = "modbus"
url = "tcp://127.0.0.1:5020"
device_id = 1
every = "1m"
[channels.level]
source = "sonde"
field = "level"
unit = "m"
valid = [0, 500]
expect_every = "15m"
aggregate = "mean"
[channels.temp]
source = "well"
register = 8
type = "int16"
scale = 0.01
missing = [-32768]
unit = "degC"
[channels.ammonia]
unit = "mg/L"
[channels.depth]
unit = "m"
derive = { kind = "depth", column = "level", sensor_depth = 40 }
[alerts.low_level]
channel = "level"
below = 27.6
clear = 27.7
for = "10m"
severity = "warning"
[alerts.bad_water]
grade = "quality"
worse_than = "III"
[alerts.falling]
forecast = "level"
below = 27.5
within = "3d"
probability = 0.3
[grading.quality]
standard = "gb3838"
water_body = "river"
every = "1h"
indicators = { nh3n = "ammonia" }
[forecasts.level]
model = "level"
at = "00:10"
"""


def build(text):
    return build_config(parse_toml(text.encode()), Path("/srv/station/station.toml"))


def test_every_table_is_read_and_paths_start_at_the_file(tmp_path):
    (tmp_path / "station.toml").write_text(FULL, encoding="utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / "station.toml")
    assert config.database == tmp_path / "data" / "station.db"
    assert config.remote.trusted_keys == (tmp_path / "keys" / "deploy.pub",)
    assert (config.expected_ms("temp"), config.expected_ms("depth"), config.expected_ms("ammonia")) == (
        60_000,
        900_000,
        None,
    )
    assert config.alerts["low_level"].hold.ms == 600_000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("timezone =", "timzone =", "[station] unknown key 'timzone'. Did you mean 'timezone'?"),
        ("[alerts.low_level]", "[alert.low_level]", "unknown key 'alert'. Did you mean 'alerts'?"),
        ("register = 8", "registre = 8", "[channels.temp] unknown key 'registre'. Did you mean 'register'?"),
        ("sensor_depth", "sensordepth", "unknown key 'derive.sensordepth'. Did you mean 'sensor_depth'?"),
        ('kind = "depth"', 'kind = "dept"', "derive.kind is not known. Did you mean 'depth'?"),
        ('"modbus"', '"modbuss"', "Did you mean 'modbus'?"),
        ('"warning"', '"warn"', "severity: 'warn' is not known. Did you mean 'warning'?"),
        ("below = 27.6", 'below = "27.6"', "[alerts.low_level] below: must be a number."),
        ('for = "10m"', "for = 10", "for: '10' is not a duration"),
        ('for = "10m"', "for = 10m", "line 45"),
        ('id = "spring-01"', "", "[station] `id` is missing."),
        ('id = "spring-01"', 'id = "a/b"', "ASCII letters"),
        ("Asia/Shanghai", "Beijing", "not a time zone"),
        ("clear = 27.7", "clear = 27.5", "`clear` must lie on the safe side: 27.6 or more"),
        ("below = 27.6\nclear = 27.7", "above = 500", "can never fire"),
        ('channel = "level"', 'channel = "levl"', "there is no channel 'levl'. Did you mean 'level'?"),
        ('source = "well"', 'source = "wel"', "Did you mean 'well'?"),
        ('water_body = "river"', "", "[grading.quality]"),
        ('unit = "mg/L"', 'unit = "m"', "Channel 'ammonia' is in 'm'"),
        ('"III"', '"IX"', "[alerts.bad_water]"),
        ("sensors/sonde", "sensors/+", "must not be mixed"),
        ('[mqtt]\nurl = "mqtt://127.0.0.1:1883"', "", "[sources.sonde] it has no broker"),
        ("mqtt://127.0.0.1:1883", "http://127.0.0.1", "like mqtt://host:1883"),
        ('"00:10"', '"25:00"', "time of day"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_cure(old, new, message):
    assert old in FULL
    with pytest.raises(InputError, match=re.escape(message)):
        build(FULL.replace(old, new))


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="password_file") as refusal:
        build(FULL.replace("mqtt://", "mqtt://me:hunter2@"))
    assert "hunter2" not in str(refusal.value)


VALUES = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.dates()
    | st.sampled_from(["level", "1s", "~x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["kind", "field", "x"]), inner),
    max_leaves=3,
)


def places(table):
    for key, value in table.items():
        yield table, key
        if isinstance(value, dict):
            yield from places(value)


@pytest.mark.parametrize("part", range(6))
@given(data=st.data())
def test_any_value_anywhere_is_taken_or_refused_with_a_message(part, data):
    document = parse_toml(FULL.encode())
    table, key = data.draw(st.sampled_from(list(places(document))[part::6]))
    table[key] = data.draw(VALUES)
    try:
        assert build_config(document, Path("station.toml")).station.id
    except InputError as refusal:
        assert len(str(refusal)) > 15


def test_the_sample_is_valid_with_its_examples_switched_on():
    text = sample_config("s1", "UTC", "mqtt://127.0.0.1", "data")
    assert list(build(text).channels) == ["level"]
    examples = re.sub(r"(?m)^# (?=\[|\w+ = )(?!ca_file)", "", text) + "\n[channels.ph]\n"
    config = build(examples)
    assert config.alerts and config.grading and config.forecasts and len(config.sources) >= 4


def test_init_then_check_and_init_never_overwrites(tmp_path):
    assert "station-agent init" in run("station-agent", "check", "-c", "station.toml", cwd=tmp_path, expect=2).stderr
    run("station-agent", "init", "--id", "well-7", cwd=tmp_path)
    assert "is valid: 1 source, 1 channel" in run("station-agent", "check", cwd=tmp_path).stdout
    assert "already there" in run("station-agent", "init", cwd=tmp_path, expect=2).stderr
    assert "well-7 is not running" in run("station-agent", "status", cwd=tmp_path).stdout
    assert [path.name for path in tmp_path.iterdir()] == ["station.toml"]


def test_check_passes_beside_a_database_that_the_next_start_upgrades(make_agent):
    agent = make_agent()
    with closing(sqlite3.connect(agent.database)) as db:
        db.execute("PRAGMA user_version = 0")
    done = agent.command("check")
    assert "is valid" in done.stdout and "upgrades it" in done.stderr
