import socket
import time

from hypothesis import given
from hypothesis import strategies as st

from station_agent.mqtt.broker import Broker
from station_agent.mqtt.client import Message
from station_agent.mqtt.link import Link
from station_agent.mqtt.queue import SHORTEST_QUEUE, Numbering
from support.waiting import wait_until

PONG = b"\xd0\0"


def numbered(ids):
    numbering = Numbering()
    for packet_id in ids:
        numbering.follow([Message(b"t", b"", packet_id, False, False), Message(b"t", b"", 0, False, False)])
    return numbering


@given(st.integers(0, 65_534), st.integers(SHORTEST_QUEUE, 50), st.lists(st.integers(0, 30_000), max_size=5))
def test_skipped_ids_are_counted_through_the_wrap(first, run, gaps):
    numbers = list(range(first, first + run))
    for gap in gaps:
        numbers.append(numbers[-1] + gap + 1)
    numbering = numbered(number % 65_535 + 1 for number in numbers)
    assert (numbering.skipped, numbering.in_order) == (sum(gaps), True)


def test_ids_that_are_used_again_or_are_shared_among_clients_show_nothing():
    assert not numbered([*range(1, 500), 1, 2]).in_order
    assert not numbered([1, 2, 7, *range(8, 500), 900]).in_order


def scripted(*steps, pause_s=0.0):
    """Whether each message counts as having waited, when a broker with a kept session sends these, one at a time."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = Link(Broker(url=f"mqtt://127.0.0.1:{listener.getsockname()[1]}", protocol="3.1.1"), "s1", [])
        link.turn()
        with listener.accept()[0] as broker:
            broker.sendall(b"\x20\x02\x01\0")
            wait_until(lambda: link.turn().opened)
            link.backlog.pause_s, waited = pause_s, []
            for step in steps:
                if step == "pause":
                    time.sleep(pause_s)
                    continue
                broker.sendall(b"".join(PONG if each == "P" else b"\x32\x05\0\1t\0\1" for each in step))
                link.wait(20)
                messages = link.turn().messages
                link.acknowledge(messages)
                waited += [message.waited for message in messages]
            link.close()
    return "".join("w" if each else "-" for each in waited)


def test_the_queue_ends_with_the_first_round_that_does_not_fill_the_window():
    assert scripted("Pm", "m") == "--"
    assert scripted("mmP", "mmP", "mPm", "m") == "wwwww--"


def test_a_queue_that_is_sent_at_a_pace_ends_with_a_pause():
    assert scripted("P", "m", "m", "pause", "m", pause_s=1) == "ww-"
