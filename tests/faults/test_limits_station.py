"""A sensor's message and the configuration, at their limits and past them, under a memory cap."""

import resource

import psutil
import pytest

from support.faults import T0, online
from support.memory_cap import run_capped
from support.station import LEVEL, LOW_LEVEL, SONDE, TOPIC, write_config


def test_messages_at_and_past_the_limits_fit_under_a_memory_cap(make_agent, broker, office):
    agent = online(make_agent(SONDE, LEVEL, LOW_LEVEL, broker=broker), office)
    cap = psutil.Process(agent.process.pid).memory_info().vms + 40 * 2**20
    resource.prlimit(agent.process.pid, resource.RLIMIT_AS, (cap, cap))
    records = [{"ts": T0 + second, "level": 28.0} for second in range(5001)]
    for payload in (
        records[:5000],
        records,
        b'{"ts": %d, "level": 28, "x": [%s{}]}' % (T0 + 5000, b"{}," * 87_000),
        b'{"ts": %d, "level": 28, "x": [%s nan]}' % (T0 + 5001, b"[]," * 87_000),
        b"[" * 262_144,
        b"9" * 262_144,
        b"9" * 262_143 + b"x",
        b'{"ts": "%s.x", "level": "%sx"}' % (b"9" * 130_000, b"9" * 130_000),
        b"x" * 60_000_000,
    ):
        office.publish(TOPIC, payload)
    office.publish(TOPIC, {"ts": T0 + 6000, "level": 27.0})
    office.expect("low_level")
    assert agent.values("level").count(28) == 5002
    agent.stop()


def channels(count):
    fed = '[channels.c{0}]\nsource = "sonde"\nfield = "c{0}"\n[alerts.high{0}]\nchannel = "c{0}"\nabove = 5\n'
    return "".join(map(fed.format, range(count)))


def test_a_station_of_the_most_channels_connects_alerts_and_leaves_a_will(make_agent, broker, office):
    agent = online(make_agent(SONDE, channels(1000), broker=broker), office)
    cap = psutil.Process(agent.process.pid).memory_info().vms + 40 * 2**20
    resource.prlimit(agent.process.pid, resource.RLIMIT_AS, (cap, cap))
    office.publish(TOPIC, {"ts": T0} | {f"c{number}": number for number in range(1000)})
    assert office.expect("high999")["value"] == 999
    agent.kill()
    assert office.expect("/status", online=False)["station"] == "s1"


def test_a_login_too_long_for_mqtt_is_reported_and_logging_goes_on(make_agent, broker):
    agent = make_agent(SONDE, LEVEL, broker=broker, mqtt=f'username = "{"x" * 70_000}"').start(wait_for="No connection")
    assert agent.status()["online"]
    agent.stop()


def test_the_longest_chain_of_derived_channels_is_computed(make_writer):
    step = '[channels.d{}]\nderive = {{ kind = "expression", expression = "{} + 1" }}\n'
    chain = [step.format(number, f"d{number - 1}" if number else "level") for number in range(999)]
    writer = make_writer(SONDE, LEVEL, *chain)
    writer.take(T0 * 1000, level=28.0)
    assert writer.rows("d998") == [(28 + 999, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("#" * 2**20, "larger than 1024 KiB"),
        ("a." * 500_000 + "a = 1", "nested too deeply"),
        ("[" + "\"a b\" . '.'." * 80_000 + "a]", "nested too deeply"),
        ("a = " + "[" * 10**6, "nested too deeply"),
        (SONDE + channels(1001), "[channels] has more than 1,000 entries"),
        (SONDE + LEVEL + LOW_LEVEL + f'advice = "{"x" * 501}"', "advice: it is longer than 500 characters"),
    ],
    ids=["size", "dotted key", "quoted key", "brackets", "channels", "advice"],
)
def test_a_configuration_past_a_limit_is_refused(tmp_path, content, cause):
    assert cause in run_capped(100, "station-agent", "check", "-c", write_config(tmp_path, content), expect=2).stderr
