import re
from pathlib import Path

import pytest

from station_agent.commands.preflight import check_files
from station_agent.config.load import build_config, load_config, parse_toml

EXAMPLES = Path(__file__).parents[2] / "examples"
GRADED = {
    "well": set(),
    "spring": {"ph", "turbidity", "nh3n", "no3n", "hardness"},
    "river": {"ph", "do", "codmn", "nh3n", "tp"},
    "buoy": {"ph", "do", "din", "po4p"},
}


def test_every_example_is_listed():
    assert {path.stem for path in EXAMPLES.glob("*.toml")} == GRADED.keys()


@pytest.mark.parametrize("name", GRADED)
def test_it_is_valid_as_it_stands_and_grades_what_it_measures(name):
    config = load_config(EXAMPLES / f"{name}.toml")
    check_files(config)
    assert config.station.data_dir == Path("/var/lib/station-agent")  # the only folder that the service can write
    assert {feed.indicator.key for binding in config.bindings.values() for feed in binding.feeds} == GRADED[name]


@pytest.mark.parametrize("name", GRADED)
def test_it_is_valid_with_its_commented_settings_switched_on(name):
    path = EXAMPLES / f"{name}.toml"
    text = re.sub(r"(?m)^listen = .*\n(?=# listen)", "", path.read_text(encoding="utf-8"))
    config = build_config(parse_toml(re.sub(r"(?m)^# (?=\w+ = |\[)", "", text).encode()), path)
    assert config.mqtt.username == config.station.id
    assert config.remote.trusted_keys
