import struct
from contextlib import closing

import msgspec
import pytest

from station_agent.sources.modbus import Point, Settings, open_poller
from station_agent.sources.presets import expand_channel, expand_source, presets
from station_agent.times import Duration
from support.modbus import RtuBus, words


def settings_of(source):
    return msgspec.convert(expand_source(source), Settings, dec_hook=lambda _, text: Duration.parse(text))


def little_endian(*values):
    return list(struct.unpack(f">{2 * len(values)}H", struct.pack(f"<{len(values)}f", *values)))


@pytest.mark.parametrize("name", presets())
def test_every_preset_makes_valid_settings(name):
    source = {"preset": name, "url": "/dev/ttyUSB0"}
    assert settings_of(source).bus == "/dev/ttyUSB0"
    for field in presets()[name]["fields"]:
        keys = expand_channel(source, {"field": field})
        assert keys.keys() - {"unit", "scale"} <= set(Point.__struct_fields__)
        assert msgspec.convert(keys, Point).register == keys["register"]


@pytest.mark.parametrize(
    ("name", "registers", "expected"),
    [
        ("keller-30", {2: [0x3F75, 0xF07B], 8: [0x41B5, 0xC079]}, {"pressure": 0.960701, "temperature": 22.719}),
        ("yosemitech-y504", {0x2600: little_endian(17.5, 0.958, 9.1)}, {"saturation": 95.8, "oxygen": 9.1}),
        ("yosemitech-y504", {0x2600: little_endian(17.5, 0.958)}, {"saturation": 95.8, "oxygen": "left out"}),
        ("yosemitech-y520", {0x2600: [*little_endian(17.5, 0.61), 0]}, {"conductivity": 0.61}),
        ("yosemitech-y4000", {0x2601: little_endian(*range(1, 9))}, {"ph": 4, "temperature": 5, "algae": 8}),
        ("level-troll", {53: [*words(4.25), 3, 38, 0]}, {"depth_ft": 4.25, "depth_m": None}),
        ("level-troll", {53: [*words(0), 3, 38, 7]}, {"depth_ft": None}),
        ("qdy30a", {2: [17, 1, 1234]}, {"level_0.1cm": 123.4, "level_cm": None}),
    ],
)
def test_a_simulated_sensor_reads_right(tmp_path, name, registers, expected):
    with RtuBus(tmp_path / "port", {1: registers}) as bus:
        # A pseudo-terminal has no parity.
        source = {"preset": name, "url": bus.url, "warm_up": "0s", "parity": "N"}
        channels = {field: expand_channel(source, {"field": field}) for field in expected}
        points = {field: msgspec.convert(keys, Point) for field, keys in channels.items()}
        with closing(open_poller(settings_of(source), points)) as poller:
            raw = poller.poll()
    scaled = {field: value and value * channels[field].get("scale", 1) for field, value in raw.items()}
    assert {field: scaled.get(field, "left out") for field in expected} == pytest.approx(expected, abs=1e-4)


def test_the_users_keys_win_and_another_unit_is_converted():
    source = {"preset": "keller-30", "baud": 115200}
    assert expand_source(source) == {"type": "modbus", "baud": 115200}
    assert expand_channel(source, {"field": "pressure", "unit": "kPa"})["scale"] == 100
    assert expand_channel(source, {"field": "pressure", "unit": "m", "scale": 10.2})["scale"] == 10.2
    fahrenheit = expand_channel(source, {"field": "temperature", "unit": "degF", "offset": 0.5})
    assert (fahrenheit["scale"], fahrenheit["offset"]) == pytest.approx((1.8, 32.5))


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Did you mean 'keller-30'"):
        expand_source({"preset": "keler30"})
    with pytest.raises(ValueError, match='is for type = "modbus"'):
        expand_source({"preset": "keller-30", "type": "sdi12"})
    with pytest.raises(ValueError, match="Did you mean 'pressure'"):
        expand_channel({"preset": "keller-30"}, {"field": "presure"})
    with pytest.raises(ValueError, match="is in bar"):
        expand_channel({"preset": "keller-30"}, {"field": "pressure", "unit": "degC"})


def test_tables_without_a_preset_are_unchanged():
    assert expand_channel({"type": "mqtt"}, {"field": "level"}) == {"field": "level"}
