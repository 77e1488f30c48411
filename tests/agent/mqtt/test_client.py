import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.mqtt.client import LARGEST_PACKET_BYTES, Message, Unpacker

PING = b"\xd0\x00"


def length(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + length(number >> 7)


def packet(message, properties):
    body = len(message.topic).to_bytes(2) + message.topic + message.packet_id.to_bytes(2) * bool(message.packet_id)
    body += (b"" if properties is None else length(len(properties)) + properties) + message.payload
    flags = 0x30 | 8 * message.redelivered | 2 * bool(message.packet_id) | message.retained
    return bytes([flags]) + length(len(body)) + body


MESSAGES = st.builds(
    Message, st.binary(max_size=9), st.binary(max_size=300), st.integers(0, 65535), st.booleans(), st.booleans()
)


@given(st.lists(MESSAGES, max_size=6), st.none() | st.binary(max_size=200), st.integers(1, 400))
def test_a_stream_gives_the_same_messages_however_it_is_cut(messages, properties, size):
    stream = b"".join(packet(message, properties) + PING for message in messages)
    unpacker = Unpacker(version_5=properties is not None)
    pieces = [unpacker.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    assert [message for found, _ in pieces for message in found] == messages
    assert b"".join(others for _, others in pieces) == PING * len(messages)


def test_a_huge_message_is_cut_short_and_the_next_one_is_whole():
    small = Message(b"t", b"1", 8, False, False)
    stream = packet(Message(b"t", bytes(5 * LARGEST_PACKET_BYTES), 7, False, False), None) + packet(small, None)
    unpacker = Unpacker(version_5=False)
    huge, after = (each for at in range(0, len(stream), 99_999) for each in unpacker.feed(stream[at : at + 99_999])[0])
    assert (huge.packet_id, len(huge.payload) < LARGEST_PACKET_BYTES, after) == (7, True, small)


@given(st.binary(max_size=40))
def test_noise_is_at_worst_a_lost_connection(noise):
    try:
        messages, others = Unpacker(version_5=True).feed(noise)
    except ConnectionError:
        return
    assert len(others) + sum(len(message.payload) for message in messages) <= len(noise)


def test_an_endless_length_is_refused():
    with pytest.raises(ConnectionError, match="not MQTT"):
        Unpacker(version_5=False).feed(b"\x30\xff\xff\xff\xff\xff")
