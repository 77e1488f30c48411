"""The office's changes to the configuration."""

import secrets

import pytest

from station_agent.config.load import load_config
from station_agent.errors import InputError
from station_agent.remote.protocol import Blob
from station_agent.remote.reconfigure import change_overlay
from support.station import LEVEL, LOW_LEVEL, SONDE, UNUSED_BROKER, write_config

PH = '[channels.ph]\nunit = ""\n'
HIGH_PH = '[alerts.high_ph]\nchannel = "ph"\nabove = 9\n'
LOWER = '[alerts.low_level]\nchannel = "level"\nbelow = 20\n'


@pytest.fixture
def path(tmp_path):
    return write_config(tmp_path, SONDE, LEVEL, PH, LOW_LEVEL, broker=UNUSED_BROKER)


def change(path, text, command_id=None):
    (payload := path.with_name("payload")).write_text(text)
    kind = text if text in ("undo", "reset") else "apply"
    return change_overlay(payload, Blob.of(text.encode()), path, kind, command_id or secrets.token_hex(4))


def limits(path):
    return {name: rule.below or rule.above for name, rule in load_config(path).alerts.items()}


def test_changes_add_up_and_each_can_be_undone(path):
    local = path.read_bytes()
    change(path, LOWER)
    assert change(path, HIGH_PH) == "From the office: [alerts.high_ph] is set, [alerts.low_level] is set."
    change(path, 'remove = ["alerts.low_level"]')
    assert limits(path) == {"high_ph": 9}
    change(path, "reset")
    assert limits(path) == {"low_level": 27.6}
    for expected in ({"high_ph": 9}, {"high_ph": 9, "low_level": 20}, {"low_level": 20}, {"low_level": 27.6}):
        for _ in range(2):  # as after a crash before the outcome was recorded
            change(path, "undo", command_id=str(expected))
        assert limits(path) == expected
    with pytest.raises(InputError, match=r"no change .* left to undo"):
        change(path, "undo")
    assert path.read_bytes() == local


def test_a_change_that_no_longer_fits_is_set_aside_alone(path):
    change(path, LOWER + HIGH_PH)
    path.write_text(path.read_text().replace(PH, ""))
    config = load_config(path)
    assert limits(path) == {"low_level": 20}
    assert config.from_office == ("[alerts.low_level] is set",)
    assert "[alerts.high_ph] is set aside" in config.set_aside[0] and "no channel 'ph'" in config.set_aside[0]
    assert "set aside" in change(path, LOWER.replace("20", "21"))
    assert change(path, 'remove = ["alerts.high_ph"]') == "From the office: [alerts.low_level] is set."


@pytest.mark.parametrize(
    "content",
    ["", "[1]", '{"changes": {"sources.x": {"type": "command"}}}', '{"changes": {"grading.g": {"standard": "x.csv"}}}'],
)
def test_a_damaged_overlay_never_stops_the_station_and_can_be_reset(path, content):
    change(path, LOWER)
    (path.parent / "data" / "remote" / "overlay.json").write_text(content)
    assert limits(path) == {"low_level": 27.6} and load_config(path).set_aside
    change(path, "reset")
    assert not load_config(path).set_aside


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('[remote]\ntrusted_keys = ["x"]', "cannot be changed from the office"),
        ('remove = ["channels.level"]', "cannot be removed from the office"),
        ('remove = ["alerts.nothing"]', r"has no \[alerts.nothing\]"),
        (LOWER + 'remove = ["alerts.x"]', "top of the file"),
        ("# nothing", "must change 1 to"),
        ("[alerts]\nx = 1", "only tables with a name"),
        (LOWER.replace("20", "nan"), "finite"),
    ],
)
def test_refused_changes_leave_nothing_behind(path, text, why):
    with pytest.raises(InputError, match=why):
        change(path, text)
    assert not load_config(path).from_office


@pytest.mark.parametrize(("tables", "advice"), [(101, ""), (99, "水" * 300)], ids=["tables", "bytes"])
def test_changes_cannot_add_up_without_end(path, tables, advice):
    def rules(start):
        return "".join(HIGH_PH.replace("high_ph", f"{start}{n}") + f'advice = "{advice}"\n' for n in range(tables))

    change(path, rules("a"))
    with pytest.raises(InputError, match="may add up to 200 tables and 128 KiB"):
        change(path, rules("b"))
    assert len(load_config(path).from_office) == tables


def test_a_grade_keeps_its_local_standard_and_cannot_be_removed_from_under_a_rule(path):
    grade = '[grading.q]\nstandard = "gbt14848"\n[alerts.bad]\ngrade = "q"\nworse_than = "III"\n'
    path.write_text(path.read_text() + grade)
    change(path, '[grading.q]\nevery = "5m"')
    grading = load_config(path).grading["q"]
    assert (grading.standard, grading.every.seconds) == ("gbt14848", 300)
    with pytest.raises(InputError, match="no grade 'q'"):
        change(path, 'remove = ["grading.q"]')
