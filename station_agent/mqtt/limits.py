"""What a broker says, on connecting, that it does not do. Only MQTT 5 has a way to say it."""

from typing import Self

from msgspec import Struct
from paho.mqtt.properties import Properties

NEVER_EXPIRES = 0xFFFFFFFF
_LARGEST_MQTT_PACKET = 268_435_460
_PUBLISH_OVERHEAD = 10  # bytes of a PUBLISH packet, at most, besides its topic and payload
_WINDOW = 20


class Limits(Struct, frozen=True, kw_only=True):
    retains: bool = True
    qos: int = 1  # the highest that we may publish at
    packet_bytes: int = _LARGEST_MQTT_PACKET
    session_s: int = NEVER_EXPIRES  # how long it keeps the session of a client that is away
    window: int = _WINDOW  # how many of our messages it takes at once

    @classmethod
    def announced(cls, connack: Properties | None) -> Self:
        return cls(
            retains=bool(getattr(connack, "RetainAvailable", True)),
            qos=min(1, getattr(connack, "MaximumQoS", 1)),
            packet_bytes=getattr(connack, "MaximumPacketSize", _LARGEST_MQTT_PACKET),
            session_s=getattr(connack, "SessionExpiryInterval", NEVER_EXPIRES),
            window=min(_WINDOW, getattr(connack, "ReceiveMaximum", _WINDOW)),
        )

    def room(self, topic: str) -> int:
        """The largest payload that the broker takes on this topic, in bytes."""
        return self.packet_bytes - _PUBLISH_OVERHEAD - len(topic.encode())
