import logging
import socket
import subprocess
import sys
import termios
import threading
from contextlib import ExitStack, closing, suppress

import pytest

from station_agent.errors import InputError
from station_agent.sources.interface import SourceError, check_shared_buses
from station_agent.sources.modbus import Point, Settings, open_poller
from station_agent.times import Duration
from support.modbus import ModbusServer, RtuBus, answer, by_register, with_crc, words

# Tests of silence wait out SHORT; the others never reach their timeout.
SHORT = Duration(150)
SHORT_S = SHORT.seconds
A_AND_B = {1: {0: words(20.1), 10: words(7.2)}}
A, B = Point(register=0, type="float32"), Point(register=10, type="float32")


@pytest.fixture
def poller():
    with ExitStack() as stack:

        def opened(url, points, timeout=None, **settings):
            source = Settings(url=url, timeout=timeout or Duration(5000), **settings)
            return stack.enter_context(closing(open_poller(source, points)))

        yield opened


@pytest.fixture(params=["tcp", "rtu+tcp", "rtu"])
def serve(request, tmp_path):
    with ExitStack() as stack:
        yield lambda devices: stack.enter_context(
            RtuBus(tmp_path / "port", devices) if request.param == "rtu" else ModbusServer(devices, request.param)
        )


@pytest.fixture
def bus(tmp_path):
    with RtuBus(tmp_path / "port", {**A_AND_B, 2: {0: words(99.5)}}) as bus:
        yield bus


def test_values_arrive_raw_and_no_number_is_none(serve, poller):
    device = serve({1: {0: [*words(7.2), 0x7FC0, 0], 8: [0xFE6C, 0x8000, 0], 20: words(-1.5e9, "float64")}})
    points = {
        "ph": A,
        "inactive": Point(register=2, type="float32"),
        "frost": Point(register=8, type="int16", table="input"),
        "sentinel": Point(register=9, type="int16"),
        "zero": Point(register=10, type="uint16"),
        "wide": Point(register=20, type="float64"),
    }
    source = poller(device.url, points)
    assert source.poll() == {"ph": 7.2, "inactive": None, "frost": -404, "sentinel": -32768, "zero": 0, "wide": -1.5e9}
    device.set(1, 0, words(6.9))
    assert source.poll()["ph"] == 6.9


@pytest.mark.parametrize("merge", [0, 20])
def test_a_refused_register_does_not_cost_the_others(serve, poller, merge):
    source = poller(serve(A_AND_B).url, {"a": A, "typo": Point(register=5, type="int16"), "b": B}, merge=merge)
    for _ in range(2):
        assert source.poll() == {"a": 20.1, "b": 7.2}
        assert list(source.problems) == ["typo"]
        assert "refused holding register 5 (exception 2" in source.problems["typo"]


def test_a_dead_device_does_not_cost_the_others(serve, poller):
    url = serve({1: {0: words(1.5)}, 3: {0: words(3.5)}}).url
    one, three = (poller(url, {"a": A}, device_id=device_id) for device_id in (1, 3))
    dead = poller(url, {"a": A, "b": B}, SHORT, device_id=2, retries=0)
    assert one.poll() == {"a": 1.5}
    with pytest.raises(SourceError, match=r"Device 2 on .* no answer"):
        dead.poll()
    assert three.poll() == {"a": 3.5}
    assert one.poll() == {"a": 1.5}


def test_a_dead_device_is_asked_for_one_point_only(bus, poller):
    with pytest.raises(SourceError):
        poller(bus.url, {"a": A, "b": B}, SHORT, device_id=9).poll()
    assert bus.requests == [with_crc(bytes.fromhex("09 03 0000 0002"))] * 2


def test_reads_are_merged_only_when_asked_and_share_a_connection(poller):
    with ModbusServer({1: {0: [1, 2, 3, 4, 5]}}) as server:
        points = {str(at): Point(register=at, type="uint16") for at in (0, 2, 4)}
        assert poller(server.url, points).poll() == poller(server.url, points, merge=4).poll()
        assert [read[2:] for read in server.reads] == [(0, 1), (2, 1), (4, 1), (0, 3), (4, 1)]
        assert server.connections == 1


@pytest.mark.parametrize("framing", ["tcp", "rtu+tcp"])
def test_a_restarted_gateway_is_found_again(poller, framing):
    with ModbusServer(A_AND_B, framing) as server:
        source = poller(server.url, {"a": A, "b": B}, retries=0)
        source.poll()
        server.stop()
        with pytest.raises(SourceError, match="Cannot connect"):
            source.poll()
        server.start()
        assert source.poll() == {"a": 20.1, "b": 7.2}
        server.stop()
        server.start()
        assert source.poll() == {"a": 20.1, "b": 7.2}


def test_an_unplugged_adapter_is_reopened_under_its_new_name(bus, poller):
    source = poller(bus.url, {"a": A})
    source.poll()
    old_name = bus.link.readlink()
    bus.unplug()
    bus.plug()
    assert bus.link.readlink() != old_name
    assert source.poll() == {"a": 20.1}
    bus.unplug()
    with pytest.raises(SourceError, match="plugged in"):
        source.poll()
    bus.plug()
    assert source.poll() == {"a": 20.1}


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("timeouts_late", [1.5, 3.5, 5.5])
def test_a_late_reply_never_lands_in_another_channel(bus, poller, timeouts_late, retries):
    delays = [timeouts_late * SHORT_S] * (retries + 1)
    bus.meddle = lambda _, register, reply: (delays.pop() if register == 0 and delays else 0, reply)
    source = poller(bus.url, {"a": A, "b": B}, SHORT, retries=retries)
    heard = set()
    for _ in range(20):
        with suppress(SourceError):
            values = source.poll()
            heard |= values.items()
            if len(values) == 2:
                break
    assert heard == {("a", 20.1), ("b", 7.2)}


def test_a_late_reply_never_lands_in_another_source(bus, poller):
    bus.meddle = lambda device_id, register, reply: (1.5 * SHORT_S if (device_id, register) == (1, 0) else 0, reply)
    slow = poller(bus.url, {"a": A}, SHORT, retries=0)
    for other, value in ((poller(bus.url, {"x": A}, device_id=2), 99.5), (poller(bus.url, {"x": B}), 7.2)):
        with pytest.raises(SourceError):
            slow.poll()
        assert other.poll() == {"x": value}


def test_a_late_tcp_reply_is_known_by_its_transaction(poller):
    def answer_a_only_after_b_is_asked(listener):
        with listener.accept()[0] as connection:
            requests = [connection.recv(12, socket.MSG_WAITALL) for _ in range(2)]
            replies = [request[:4] + b"\0\7" + answer(by_register(A_AND_B), request[6:]) for request in requests]
            connection.sendall(replies[0])
            last = connection.recv(12, socket.MSG_WAITALL)
            connection.sendall(replies[1] + last[:4] + b"\0\7" + answer(by_register(A_AND_B), last[6:]))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer_a_only_after_b_is_asked, args=[listener], daemon=True).start()
        source = poller(f"tcp://127.0.0.1:{listener.getsockname()[1]}", {"a": A, "b": B}, Duration(400))
        assert source.poll() == {"a": 20.1, "b": 7.2}


@pytest.mark.parametrize("first_reply", [b"", bytes.fromhex("01 03 04 4120 0000 0000")], ids=["asleep", "bad crc"])
def test_a_lost_reply_is_asked_for_again(bus, poller, first_reply):
    spoilt = [first_reply]
    bus.meddle = lambda _, register, reply: (0, spoilt.pop() if spoilt else reply)
    assert poller(bus.url, {"a": A, "b": B}, SHORT).poll() == {"a": 20.1, "b": 7.2}


def test_a_register_that_is_ignored_does_not_cost_the_others_for_long(bus, poller):
    bus.meddle = lambda _, register, reply: (0, b"" if register == 0 else reply)
    source = poller(bus.url, {"a": A, "b": B}, SHORT, retries=0)
    with pytest.raises(SourceError):
        source.poll()
    assert source.poll() == {"b": 7.2}
    assert "holding registers 0 to 1" in source.problems["a"]


def test_echo_and_noise_are_skipped_quietly(bus, poller, caplog):
    bus.echo = True
    bus.meddle = lambda _, register, reply: (0, b"\x00\x01\x03\x04\xff" + reply + b"\x00")
    with caplog.at_level(logging.DEBUG):
        assert poller(bus.url, {"a": A, "b": B}).poll() == {"a": 20.1, "b": 7.2}
    assert not caplog.records


def test_garbage_is_told_from_silence(bus, poller):
    bus.meddle = lambda *_: (0, b"\xfe\x80\x12")
    with pytest.raises(SourceError, match=r"no reply to the request.*baud and parity"):
        poller(bus.url, {"a": A}, SHORT, retries=0).poll()


def test_the_trace_shows_the_bytes_and_every_order(tmp_path, poller):
    with RtuBus(tmp_path / "port", {1: {2: [0x3F75, 0xF07B]}}) as bus:
        trace = []
        poller(bus.url, {"p": Point(register=2, type="float32")}).poll(trace)
    assert trace[:2] == ["sent     01 03 00 02 00 02 65 CB", "received 01 03 04 3F 75 F0 7B E3 DE"]
    assert trace[2] == "p: holding register 2 holds 3F 75 F0 7B: float32 ABCD 0.9607007"
    assert [line.split()[0] for line in trace[3:]] == ["ABCD", "CDAB", "BADC", "DCBA"]


def test_a_value_counts_only_while_its_quality_register_says_so(bus, poller):
    source = poller(bus.url, {"a": Point(register=0, type="float32", require={"2": 0})})
    bus.set(1, 2, [0])
    assert source.poll() == {"a": 20.1}
    bus.set(1, 2, [3])
    assert source.poll() == {"a": None}
    assert "register 2 holds 3" in source.problems["a"]


@pytest.mark.parametrize("start", ["03 2500 0000", "10 1C00 0000 00"])
def test_a_probe_is_started_and_left_to_warm_up(bus, poller, start):
    source = poller(bus.url, {"a": A}, start=start, warm_up=Duration(300))
    assert source.poll() == {}
    assert source.poll(trace=[]) == {"a": 20.1}
    assert source.poll() == {"a": 20.1}
    assert bus.requests[0] == with_crc(bytes.fromhex("01" + start))
    assert len(bus.requests) == 3


def test_a_dead_probe_is_not_said_to_be_warming_up(bus, poller):
    with pytest.raises(SourceError, match="no answer"):
        poller(bus.url, {"a": A}, SHORT, device_id=9, retries=0, warm_up=Duration(50_000)).poll()


def test_a_port_is_held_until_its_last_source_closes(bus, poller, tmp_path):
    (tmp_path / "alias").symlink_to(bus.link)
    first, second = poller(bus.url, {"a": A}), poller(bus.url, {"b": B})
    outsider = poller(str(tmp_path / "alias"), {"a": A})
    first.poll()
    first.close()
    with pytest.raises(SourceError, match="holds it"):
        outsider.poll()
    second.close()
    assert outsider.poll() == {"a": 20.1}


def test_new_line_settings_hold_even_if_a_poll_with_the_old_ones_outlasts_the_reload(bus, poller):
    old = poller(bus.url, {"a": A}, baud=9600)
    old.poll()
    new = poller(bus.url, {"a": A}, baud=19200)
    old.close()
    assert new.poll() == {"a": 20.1}
    assert bus.speed == termios.B19200


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": "udp://localhost:502"}, "url must be"),
        ({"url": "tcp://localhost:port"}, "url must be"),
        ({"url": "tcp://"}, "url must be"),
        ({"url": "rtu:///dev/ttyUSB0"}, "url must be"),
        ({"url": "192.168.1.20:502"}, "url must be"),
        ({"device_id": 0}, "device_id must be from 1"),
        ({"merge": 126}, "merge must be"),
        ({"timeout": Duration(0)}, "timeout must be"),
        ({"every": Duration(0)}, "every must be"),
        ({"start": "go"}, "start must be"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Settings(**{"url": "/dev/ttyUSB0", **keys})


def test_sources_on_one_port_must_agree():
    port = Settings(url="/dev/ttyUSB0")
    check_shared_buses({"a": port, "b": Settings(url="/dev/ttyUSB0", device_id=2)})
    with pytest.raises(InputError, match=r"'a' \(.*9600 baud.*'b' \(.*19200 baud"):
        check_shared_buses({"a": port, "b": Settings(url="/dev/ttyUSB0", baud=19200)})


def test_reading_the_settings_loads_no_bus_library():
    code = "import sys, station_agent.sources.modbus; print({'pymodbus', 'serial'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
