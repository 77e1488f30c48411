import json
import sys

import pytest

from station_agent.errors import StationError
from support.broker import Broker
from support.importing import Desk
from support.modbus import RtuBus
from support.sdi12 import Sdi12Adapter, Sensor
from support.station import LEVEL, SONDE, TOPIC, Agent


def finals(probed):
    return {row["channel"]: row["value"] for row in probed["channels"]}


def test_a_serial_port_is_probed_with_and_without_the_daemon_holding_it(tmp_path):
    tables = """
        [sources.well]
        type = "modbus"
        url = "port"
        every = "1d"
        timeout = "300ms"
        [channels.temp]
        source = "well"
        register = 8
        type = "int16"
        scale = 0.01
        [channels.twice]
        derive = {kind = "expression", expression = "2 * temp"}
    """
    with RtuBus(tmp_path / "port", {1: {8: [0xFE6C]}}):
        desk = Desk(tmp_path, tables)
        assert finals(desk.json("probe", "well")) == {"temp": -4.04, "twice": -8.08}
        assert desk.query("SELECT * FROM channels") == []
        agent = Agent(desk.config)
        try:
            agent.start().wait_for_rows(2)
            shown = desk.run("probe", "well")
            assert all(part in shown for part in ("FE 6C", "65132", "-404", "-4.04"))
            assert desk.column("temp") == [-4.04]
            Desk(tmp_path, tables.replace("register = 8", "register = 9"))
            assert "other settings" in desk.refusal("probe", "well")
            agent.stop()
        finally:
            agent.kill()


def test_mqtt_is_probed_by_listening(tmp_path):
    with Broker(tmp_path) as broker:
        desk = Desk(tmp_path, SONDE, LEVEL, broker=broker)
        with pytest.raises(StationError, match="No message"):
            desk.run("probe", "sonde", "--wait", "200ms")
        client = broker.client()
        client.publish(TOPIC, {"ts": "2024-05-01T00:00:00Z", "level": "600"}, retain=True)
        shown = desk.run("probe", "sonde")
        assert all(part in shown for part in ('"level": "600"', "retained", "2024-05-01T08:00:00+08:00", "outside"))
        client.publish(TOPIC, b"\xff\xfe", retain=True)
        with pytest.raises(StationError, match="unusable"):
            desk.run("probe", "sonde")


def test_sdi12_commands_and_files(tmp_path):
    desk = Desk(
        tmp_path,
        '[sources.a]\ntype = "sdi12"\nurl = "port"\nopen_pause = "0s"\n[channels.x]\nsource = "a"\nposition = 2',
        f'[sources.b]\ntype = "command"\nrun = ["{sys.executable}", "-c", "print(12.6)"]\n[channels.y]\nsource = "b"',
        '[sources.c]\ntype = "file"\npath = "data.csv"\n[channels.z]\nsource = "c"\nunit = "m"',
    )
    with Sdi12Adapter(tmp_path / "port", [Sensor("0", [1.2, 3.4])]):
        assert finals(desk.json("probe", "a")) == {"x": 3.4}
    assert finals(desk.json("probe", "b")) == {"y": 12.6}
    with pytest.raises(StationError, match="No such file"):
        desk.run("probe", "c")
    desk.file("time,z (cm)\n2024-05-02,250\n2024-05-01,100\n")
    assert finals(desk.json("probe", "c")) == {"z": 2.5}
    assert "Choose from: a, b, c" in desk.refusal("probe", "nothing")


def test_a_non_detect_is_shown_as_the_reading_that_it_is_stored_as(tmp_path):
    printed = json.dumps({"low": "<20", "none": "ND", "high": ">9000", "word": "busy"})
    channels = [
        f'[channels.{name}]\nsource = "a"\nfield = "{name}"\nscale = 0.001' for name in ("low", "none", "high", "word")
    ]
    desk = Desk(
        tmp_path,
        f'[sources.a]\ntype = "command"\nrun = {json.dumps(["echo", printed])}',
        *channels,
        '[channels.twice]\nderive = {kind = "expression", expression = "2 * low"}',
        '[sources.b]\ntype = "file"\npath = "data.csv"\n[channels.z]\nsource = "b"\nunit = "mg/L"',
    )
    desk.file("time,z (ug/L)\n2024-05-01,30\n2024-05-02,<20\n")
    rows = desk.json("probe", "a")["channels"] + desk.json("probe", "b")["channels"]
    assert {row["channel"]: (row["value"], row["remark"]) for row in rows} == {
        "low": (0.02, "below this detection limit"),
        "none": (None, "not detected"),
        "high": (9, "above this, the end of its range"),
        "word": (None, "not a number"),
        "twice": (0.04, "derived, suspect"),
        "z": (0.02, "below this detection limit"),
    }
