import os
import struct
import termios
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from station_agent.config.load import build_config
from station_agent.records import FAIL, GOOD, MISSING
from station_agent.sources.modbus import Point, Settings, open_poller
from station_agent.sources.presets import expand_channel, expand_source, presets
from station_agent.times import Duration, now_ms
from support.modbus import RtuBus, with_crc, words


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
        assert keys.keys() - {"unit", "scale", "missing", "status", "measures"} <= set(Point.__struct_fields__)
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
        ("level-troll", {53: [*words(4.25), 3, 38, 2]}, {"depth_ft": 4.25}),
        ("level-troll", {53: [*words(4.25), 3, 38, 3]}, {"depth_ft": None}),
        ("level-troll", {53: [*words(4.25), 4, 35, 0]}, {"depth_m": None, "depth_to_water_m": 4.25}),
        ("level-troll", {53: [*words(4.25), 5, 35, 0]}, {"depth_to_water_m": None, "elevation_m": 4.25}),
        ("level-troll", {37: [*words(14.5), 2, 17, 0], 45: [*words(9), 1, 1, 1]}, {"pressure": 14.5, "temperature": 9}),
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


def probe_tables(preset, url, *fields, keys=""):
    source = f'[sources.sonde]\npreset = "{preset}"\nurl = "{url}"\nwarm_up = "0s"\n'
    return source + "".join(f'[channels.{field}]\nsource = "sonde"\nfield = "{field}"\n{keys}\n' for field in fields)


def flag_stored(writer, field):
    with closing(writer.station.config.sources["sonde"].open_poller()) as poller:
        writer.take(now_ms(), **poller.poll())
    return writer.rows(field)[-1][1]


@pytest.mark.parametrize(
    ("preset", "registers", "field", "keys", "flag"),
    [
        ("y4000", {0x2601: little_endian(0, 2, 3, 7, 5, 6, 7, 8)}, "oxygen", "", MISSING),
        ("y4000", {0x2601: little_endian(0, 2, 3, 7, 5, 6, 7, 8)}, "oxygen", "missing = [-1]", MISSING),
        ("y4000", {0x2601: little_endian(0, 2, 3, 7, 5, 6, 7, 8)}, "oxygen", "missing = []", GOOD),
        ("y4000", {0x2601: little_endian(0.01, 2, 3, 0, 5, 6, 7, 8)}, "oxygen", "", GOOD),
        ("y4000", {0x2601: little_endian(1, 2, 3, 0, 5, 6, 7, 8)}, "ph", "", MISSING),
        ("y504", {0x2600: little_endian(17.5, 0.958, 0)}, "oxygen", "", MISSING),
        ("y511", {0x2600: [*little_endian(17.5, 12), 0xFF00]}, "turbidity", "", FAIL),
        ("y511", {0x2600: [*little_endian(17.5, 12), 0x00FF]}, "turbidity", "", GOOD),
        ("y520", {0x2600: [*little_endian(17.5, 0.6), 0xFF00]}, "conductivity", "", FAIL),
        ("y520", {0x2600: [*little_endian(17.5, 0.6), 0]}, "conductivity", "", GOOD),
    ],
)
def test_what_a_yosemitech_probe_does_not_mean_is_not_used(tmp_path, make_writer, preset, registers, field, keys, flag):
    with RtuBus(tmp_path / "port", {1: registers}) as bus:
        assert flag_stored(make_writer(probe_tables(f"yosemitech-{preset}", bus.url, field, keys=keys)), field) == flag
        assert len([request for request in bus.requests if request[2] == 0x26]) == 1


@pytest.mark.parametrize(
    ("start", "reply", "starts"),
    [("0000", "010300", 1), ("0000", "0103000000", 1), ("0000", "010300FFFF", 1), ("0001", "0103001234", 1),
     ("0000", "018302", 1), ("0000", "", 3), ("0000", "0103021234", 3)],
)  # fmt: skip
def test_a_probe_is_read_however_it_answers_the_start_request(tmp_path, start, reply, starts):
    with RtuBus(tmp_path / "port", {1: {0x2600: [*little_endian(17.5, 12), 0]}}) as bus:
        to_start = with_crc(bytes.fromhex(reply)) if reply else b""
        bus.meddle = lambda _, register, usual: (0, to_start if register == 0x2500 else usual)
        source = {"preset": "yosemitech-y511", "url": bus.url, "warm_up": "0s", "start": f"03 2500 {start}"}
        settings = settings_of(source | {"retries": 0, "timeout": "5s" if starts == 1 else "300ms"})
        point = msgspec.convert(expand_channel(source, {"field": "turbidity"}), Point)
        with closing(open_poller(settings, {"x": point})) as poller:
            assert [poller.poll() for _ in range(4)] == [{"x": 12}] * 4
            port = os.open(bus.url, os.O_RDONLY | os.O_NOCTTY)
            assert termios.tcgetattr(port)[2] & termios.CSTOPB
            os.close(port)
        assert len(bus.requests) == 4 + starts


def test_the_zeros_of_a_probe_that_was_never_started_are_no_readings(tmp_path):
    with RtuBus(tmp_path / "port", {1: {0x2600: [0] * 5}}) as bus:
        heeds, bus.meddle = bus.meddle, lambda _, register, usual: (0, b"" if register == 0x2500 else usual)
        source = {"preset": "yosemitech-y511", "url": bus.url, "warm_up": "0s", "retries": 0, "timeout": "300ms"}
        point = msgspec.convert(expand_channel(source, {"field": "turbidity"}), Point)
        with closing(open_poller(settings_of(source), {"x": point})) as poller:
            assert [poller.poll() for _ in range(3)] == [{"x": None}] * 3 and "start request" in poller.problems["x"]
            bus.meddle = heeds
            assert poller.poll() == {"x": 0}


def test_an_overdue_calibration_is_logged_once(tmp_path, caplog):
    with RtuBus(tmp_path / "port", {1: {53: [*words(4.25), 3, 35, 2]}}) as bus:
        source = {"preset": "level-troll", "url": bus.url, "parity": "N"}
        point = msgspec.convert(expand_channel(source, {"field": "depth_m"}), Point)
        with closing(open_poller(settings_of(source), {"x": point})) as poller:
            assert [poller.poll(), poller.poll()] == [{"x": 4.25}] * 2
    assert len(caplog.messages) == 1 and "register 57 holds 2, not 0" in caplog.text


@pytest.mark.parametrize(("written", "stop_bits"), [({}, 2), ({"stop_bits": 1}, 1)])
def test_a_y511_can_share_its_port(written, stop_bits):
    sources = {
        "a": {"preset": "yosemitech-y504", "url": "port"} | written,
        "b": {"preset": "yosemitech-y511", "url": "port"},
        "c": {"preset": "yosemitech-y504", "url": "other"},
    }
    channels = {name: {"source": name, "field": "temperature"} for name in sources}
    config = build_config({"station": {"id": "a"}, "sources": sources, "channels": channels}, Path("station.toml"))
    assert [source.settings.stop_bits for source in config.sources.values()] == [stop_bits, stop_bits, 1]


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
