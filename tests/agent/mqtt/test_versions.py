"""MQTT 3.1.1 is used only with a broker that lacks 5."""

import itertools
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.mqtt import dialer
from station_agent.mqtt.broker import Broker as Address
from station_agent.mqtt.link import Link
from station_agent.mqtt.versions import Versions
from support.broker import Broker, needs_mosquitto
from support.faults import Proxy
from support.waiting import wait_until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(dialer, "FIRST_WAIT_S", 0.01)
    monkeypatch.setattr(dialer, "LONGEST_WAIT_S", 0.01)


def drive(link, condition):
    def met():
        link.wait(0.02)
        return condition(link.turn())

    wait_until(met, what=lambda: link.problem)


def cutting(pattern):
    """For `Proxy.cut_after`: each x is a connection that is cut before the broker can answer."""
    budgets = itertools.chain((1 if each == "x" else sys.maxsize for each in pattern), itertools.repeat(sys.maxsize))
    return lambda: next(budgets)


@needs_mosquitto
@pytest.mark.parametrize("cuts", ["x", "xx", "xxx"])
def test_connections_that_are_cut_before_the_answer_do_not_cost_mqtt_5(broker, cuts):
    with Proxy(broker) as proxy:
        proxy.cut_after = cutting(cuts)
        link, opened = Link(Address(url=proxy.url), "s1", ["t"]), []
        drive(link, lambda arrivals: opened.append(arrivals) or link.connected)
        assert link.protocol == "5" and not opened[-1].session_kept
        link.close()
        proxy.cut_after = cutting("x.x.")
        drive(link, lambda _: link.connected)
        assert link.protocol == "5"
        link.close()


@given(st.lists(st.booleans(), max_size=30))
def test_once_5_has_worked_no_run_of_silences_brings_311(answers):
    versions = Versions("auto")
    for answered in [True, *answers]:
        assert versions.use_5
        versions.answered() if answered else versions.unanswered()


def test_a_broker_that_says_it_lacks_5_gets_311_unless_5_is_prescribed():
    chosen, prescribed = Versions("auto"), Versions("5")
    assert chosen.refused_5() and not (chosen.use_5 or chosen.on_trial)
    assert not prescribed.refused_5() and prescribed.use_5


@needs_mosquitto
def test_a_broker_that_hangs_up_on_the_will_is_named_for_that_and_not_for_the_password(tmp_path):
    with Broker(tmp_path, "max_packet_size 200") as broker:
        link = Link(Address(url=broker.url), "s1", [], will=lambda _: ("will", bytes(500)))
        drive(link, lambda _: link.problem)
        assert "last will" in link.problem and "password" not in link.problem


@needs_mosquitto
def test_the_will_shrinks_for_a_broker_that_hangs_up_on_a_large_one(tmp_path):
    with Broker(tmp_path, "max_packet_size 1000") as broker:
        link = Link(Address(url=broker.url), "s1", [], will=lambda room: ("will", bytes(max(room, 500))))
        drive(link, lambda _: link.connected)
        assert link.protocol == "5"
        too_large = link.publish("t", bytes(1000), retain=False)
        assert "1000 bytes" in link.turn().confirmed[too_large] and link.connected
        link.close()
