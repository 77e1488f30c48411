"""The times of messages that have none of their own."""

import pytest

from support.broker import Broker, needs_mosquitto
from support.connected import publish_all
from support.faults import GAUGE, GAUGE_TOPIC, T0, Proxy
from support.station import LEVEL, SONDE, TOPIC

pytestmark = needs_mosquitto


@pytest.mark.parametrize(("protocol", "window", "count"), [("5", 20, 1300), ("3.1.1", 20, 500), ("3.1.1", 1, 5)])
def test_all_that_waited_is_marked_and_in_order_and_live_messages_are_not(connect, tmp_path, protocol, window, count):
    with Broker(tmp_path, f"max_inflight_messages {window}") as broker:
        gauge = broker.client()
        station = connect(GAUGE, broker=broker, mqtt=f'protocol = "{protocol}"').catch_up()
        gauge.publish(GAUGE_TOPIC, -1)
        station.stored(1).stop()
        publish_all(gauge, GAUGE_TOPIC, range(count))
        station.start().catch_up()
        gauge.publish(GAUGE_TOPIC, count)
        assert station.stored(count + 2).guesses() == [(-1, False), *((k, True) for k in range(count)), (count, False)]
        assert not station.alerts()


def test_a_link_outage_marks_only_what_was_sent_during_it(connect, broker):
    with Proxy(broker) as proxy:
        gauge, station = broker.client(), connect(GAUGE, broker=proxy).catch_up()
        for sent_meanwhile in ([], [1, 2]):
            proxy.down = True
            station.until(lambda: not station.connections.links[0].connected)
            publish_all(gauge, GAUGE_TOPIC, sent_meanwhile)
            proxy.down = False
            station.catch_up()
            gauge.publish(GAUGE_TOPIC, 9)
            station.until(lambda: station.guesses()[-1:] == [(9, False)])
        assert station.guesses() == [(9, False), (1, True), (2, True), (9, False)]


def test_a_message_that_lacks_its_time_stays_among_the_timed_ones_around_it(connect, broker):
    station = connect(SONDE, LEVEL, broker=broker).catch_up()
    station.stop()
    queued = [{"level": 1}, {"level": 2}, {"ts": T0, "level": 3}, {"level": 4}, {"ts": T0 + 60, "level": 5}]
    publish_all(broker.client(), TOPIC, queued)
    assert station.start().stored(5).guesses() == [(1, True), (2, True), (3, False), (4, True), (5, False)]
