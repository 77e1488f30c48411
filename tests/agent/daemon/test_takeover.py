"""Two stations with one id, and links that only look like that."""

from station_agent.daemon import takeover
from station_agent.writer import health
from support.broker import needs_mosquitto
from support.connected import Interpreter
from support.faults import GAUGE

pytestmark = needs_mosquitto

TAKEN = "system.taken_over"


def test_two_stations_with_one_id_are_told_so_until_one_is_gone(connect, broker, monkeypatch):
    one, other = (connect(GAUGE, broker=broker, mqtt='protocol = "3.1.1"', folder=name) for name in "ab")
    one.until(lambda: one.alerts(TAKEN) and other.alerts(TAKEN), other)
    assert "same client id, station-agent-s1" in one.alerts(TAKEN)[0]["message"]
    other.connections.close()
    monkeypatch.setattr(takeover, "CALM_S", 0.5)
    one.until(lambda: one.states(TAKEN) == ["firing", "resolved"])


def test_a_broker_that_says_taken_over_is_believed_at_once(connect, broker, caplog):
    with Interpreter(broker) as relay:
        station = connect(GAUGE, broker=relay).catch_up()
        relay.tell(b"\xe0\x01\x8e")
        assert station.until(station.alerts).states(TAKEN) == ["firing"]
        assert "session taken over" in caplog.text


def test_a_link_that_keeps_being_cut_is_no_takeover(connect, broker):
    with Interpreter(broker) as relay:
        station = connect(GAUGE, broker=relay)
        link = station.connections.links[0]
        for _ in range(8):
            station.catch_up()
            relay.cut()
            station.until(lambda: not link.connected)
        assert not station.catch_up().alerts()
        assert "keeps being closed" in str(health.live_status(station.station).problems)
