import logging
import time
from contextlib import ExitStack, closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.sources.interface import SourceError
from station_agent.sources.sdi12 import Point, Settings, open_poller
from station_agent.sources.sdi12_recorder import crc, parse_page
from station_agent.times import Duration
from support.sdi12 import Sdi12Adapter, Sensor

SHORT = Duration(150)
# Two pages after M, with four values in each.
EIGHT = [101.125, -202.25, 303.375, 404.501, 505.625, -606.75, 707.875, 808.001]


@pytest.fixture
def wire(tmp_path):
    """An adapter with sensors, and a way to open pollers on it whose points are named 1, 2, ..."""
    with ExitStack() as stack:

        def wired(*sensors, **adapter_keys):
            adapter = stack.enter_context(Sdi12Adapter(tmp_path / "port", sensors, **adapter_keys))

            def opened(count, timeout=None, **keys):
                settings = Settings(url=adapter.url, open_pause=Duration(0), timeout=timeout or Duration(5000), **keys)
                points = {position: Point(position=position) for position in range(1, count + 1)}
                return stack.enter_context(closing(open_poller(settings, points)))

            return adapter, opened

        yield wired


def once(command, change):
    """Meddle with the first reply to `command` only."""
    pending = [change]
    return lambda asked, reply: pending.pop()(reply) if asked == command and pending else (0, reply)


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        ("0+3.14", "OqZ"),
        ("0+3.14+2.718+1.414", "Ipz"),
        ("0+1.11+2.22+3.33+4.44+5.55+6.66", "I]q"),
        ("0+7.77+8.88+9.99", "IvW"),
        ("0", "AP@"),
        ("0+12.09", "G\x7fq"),
    ],
)
def test_crc_vectors(text, suffix):
    assert crc(text) == suffix


@pytest.mark.parametrize(
    ("reply", "values"),
    [("1+12.3-45", [12.3, -45]), ("1+.5-7.", [0.5, -7]), ("1", []), ("2+1", None), ("1+1..2", None), ("112", None)],
)
def test_signs_separate_the_values(reply, values):
    assert parse_page(reply, "1", checked=False) == values


@given(st.lists(st.integers(-9999999, 9999999), min_size=1, max_size=8), st.data())
def test_any_flipped_bit_is_noticed_under_a_crc(numbers, data):
    text = "a" + "".join(f"{number / 100:+}" for number in numbers)
    reply = text + crc(text)
    assert parse_page(reply, "a", checked=True) == [number / 100 for number in numbers]
    at, bit = data.draw(st.integers(0, len(reply) - 1)), data.draw(st.integers(0, 7))
    assert parse_page(reply[:at] + chr(ord(reply[at]) ^ 1 << bit) + reply[at + 1 :], "a", checked=True) is None


@pytest.mark.parametrize(
    ("command", "sent"),
    [("M", "0M 0D0 0D1"), ("MC2", "0MC2 0D0 0D1"), ("C", "0C 0D0"), ("CC", "0CC 0D0"), ("RC0", "0 0RC0")],
)
def test_each_command_collects_all_pages(wire, command, sent):
    adapter, opened = wire(Sensor("0", EIGHT))
    assert list(opened(8, command=command).poll().values()) == EIGHT
    assert adapter.commands == [*sent.split(), "0I"]


@pytest.mark.parametrize("terminator", ["", "\r", "\r\n"])
def test_an_adapter_may_echo(wire, terminator):
    _, opened = wire(Sensor("a", [12.09]), echo=True, terminator=terminator)
    assert opened(1, address="a", command="MC", terminator=terminator).poll() == {1: 12.09}


def test_a_service_request_ends_the_wait(wire):
    _, opened = wire(Sensor("0", [12.09], announced_s=999))
    assert opened(1, command="MC").poll() == {1: 12.09}


@pytest.mark.parametrize("command", ["M", "C"])
def test_without_a_service_request_the_announced_time_is_kept(wire, command):
    adapter, opened = wire(Sensor("0", [3.14], announced_s=1, calls_after_s=None))
    asked_at = {}
    adapter.meddle = lambda asked, reply: (asked_at.update({asked: time.monotonic()}) or 0, reply)
    assert opened(1, command=command).poll() == {1: 3.14}
    assert asked_at["0D0"] - asked_at[f"0{command}"] >= 1


@pytest.mark.parametrize(
    ("command", "meddled", "change"),
    [
        ("M", "0M", lambda reply: (0, None)),
        ("M", "0D1", lambda reply: (0, None)),
        ("M", "0D0", lambda reply: (0, "0")),
        ("M", "0D0", lambda reply: (0, "0\r\n" + reply)),
        ("M", "0D0", lambda reply: (0, "\0" + reply)),
        ("M", "0D0", lambda reply: (0, "1+9+9+9+9\r\n" + reply)),
        ("M", "0D0", lambda reply: (0, reply + "+9")),
        ("M", "0D0", lambda reply: (0, reply.replace(".", "\xae"))),
        ("MC", "0D0", lambda reply: (0, reply.replace("101", "701"))),
    ],
    ids=["asleep", "lost page", "aborted", "late call", "break", "other sensor", "surplus", "garbled", "bad crc"],
)
def test_a_mishap_is_overcome(wire, command, meddled, change):
    adapter, opened = wire(Sensor("0", EIGHT))
    adapter.meddle = once(meddled, change)
    assert list(opened(8, SHORT, command=command).poll().values()) == EIGHT


def test_a_late_page_is_not_taken_for_the_next(wire):
    adapter, opened = wire(Sensor("0", EIGHT))
    adapter.meddle = lambda asked, reply: (1.4 * SHORT.seconds if asked == "0D0" else 0, reply)
    assert list(opened(8, SHORT).poll().values()) == EIGHT


def test_the_end_of_an_overlong_line_is_not_taken_for_a_reply(wire):
    adapter, opened = wire(Sensor("0", [3.14]))

    def in_two_parts(asked, reply):
        if asked == "0R0":
            adapter.say(b"0+3.14+10" + b"+99" * 65 + b"+9.5")  # its last 200 characters begin like a reply
        return (0.02, "+7") if asked == "0R0" else (0, reply)

    adapter.meddle = in_two_parts
    with pytest.raises(SourceError, match="no intact reply to R0"):
        opened(1, command="R0").poll()


def test_a_lasting_crc_error_gives_no_value(wire):
    adapter, opened = wire(Sensor("0", [3.14]))
    adapter.meddle = lambda asked, reply: (0, reply.replace("3.14", "3.15"))
    with pytest.raises(SourceError, match="no intact reply to D0"):
        opened(1, command="MC").poll()
    assert adapter.commands == ["0MC", "0D0", "0D0", "0D0"] * 3


def test_silence_is_an_error_and_zero_is_a_value(wire):
    _, opened = wire(Sensor("1", [0, -9999]))
    with pytest.raises(SourceError, match=r"Sensor 2 on .* did not answer 2M!"):
        opened(1, SHORT, address=2).poll()
    assert opened(2, address=1).poll() == {1: 0, 2: -9999}


def test_a_position_beyond_the_values_is_left_out(wire):
    source = wire(Sensor("0", [3.14]))[1](2)
    assert source.poll() == {1: 3.14}
    assert "no position 2" in source.problems[2]


def test_a_swapped_probe_is_logged_after_the_adapter_returns(wire, caplog):
    adapter, opened = wire(Sensor("0", [3.14]))
    source = opened(1)
    with caplog.at_level(logging.INFO):
        source.poll()
        adapter.unplug()
        with pytest.raises(SourceError, match="plugged in"):
            source.poll()
        adapter.sensors["0"] = Sensor("0", [2.5], identity="13EXAMPLE CTD10 101SN4712")
        adapter.plug()
        assert source.poll() == {1: 2.5}
    assert "was EXAMPLE CTD10 101 SN4711 and is now EXAMPLE CTD10 101 SN4712" in caplog.text


def test_the_trace_shows_the_exchange(wire):
    trace = []
    wire(Sensor("0", [3.14]))[1](1, command="MC").poll(trace)
    assert trace[:4] == ["sent     0MC!", "received 00001", "sent     0D0!", "received 0+3.14OqZ"]
    assert trace[-2:] == ["identity: EXAMPLE CTD10 101 SN4711", "position 1: 3.14"]


@pytest.mark.parametrize("keys", [{"address": "10"}, {"address": "?"}, {"command": "0M!"}, {"url": "tcp://host"}])
def test_bad_settings_are_refused(keys):
    with pytest.raises(ValueError, match=f"{next(iter(keys))} must be"):
        Settings(**{"url": "/dev/ttyUSB0", **keys})
