"""What the station remembers of its session at each broker."""

import zlib

from msgspec import Struct, field

from station_agent.store.state import Entry


class Session(Struct):
    connected_ms: int = 0  # when the link was last known to be up
    kept: bool = False  # the broker still had the session at the last reconnection
    overheard: int = 0  # messages that the broker may have dropped, but that were heard while the disk was out
    qos_0: set[str] = field(default_factory=set)  # the channels whose last message came at QoS 0


def key(url: str, client_id: str) -> int:
    return zlib.crc32(f"{url} {client_id}".encode())


def session(key: int) -> Entry[Session]:
    return Entry(f"session.{key}", Session, Session())


def subscriptions(key: int) -> Entry[tuple[str, ...]]:
    """The filters that the session holds. There is no entry until the first connection."""
    return Entry(f"subscriptions.{key}", tuple[str, ...], ())
