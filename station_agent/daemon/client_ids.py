"""The client ids of sources that have a broker of their own.

The broker keeps a source's messages under its client id, and the id holds the source's name. So the name that each id
was made from is stored, and a source that is renamed keeps its id.
"""

from collections.abc import Callable

from msgspec import Struct

from station_agent.config.schema import Config
from station_agent.store.state import Entry
from station_agent.store.store import Store


class _Subscriber(Struct, frozen=True):
    source: str
    url: str
    topic: str


_BY_SUFFIX = Entry("client_id_suffixes", list[tuple[str, _Subscriber]], [])

# The ways in which a configured source is recognised as a stored one on the same broker, the surest first.
_LIKENESSES: list[Callable[[_Subscriber, _Subscriber], bool]] = [
    lambda new, old: new == old,
    lambda new, old: new.topic == old.topic,
    lambda new, old: new.source == old.source,
]


def uplink_id(config: Config) -> str:
    return f"station-agent-{config.station.id}"


def source_ids(config: Config, store: Store) -> dict[str, str]:
    """The default client id of each such source, by its name."""
    subscribers = [
        _Subscriber(name, source.broker.url, source.settings.topic)
        for name, source in config.sources.items()
        if source.is_subscribed and source.broker and not source.broker.client_id
    ]
    known, suffixes = _BY_SUFFIX.read(store.db), dict[_Subscriber, str]()
    for alike in _LIKENESSES:
        for new in subscribers:
            match = next(((suffix, old) for suffix, old in known if old.url == new.url and alike(new, old)), None)
            if match and new not in suffixes:
                known.remove(match)
                suffixes[new] = match[0]
    for new in subscribers:
        suffix = new.source
        while new not in suffixes and (suffix, new.url) in {(taken, each.url) for each, taken in suffixes.items()}:
            suffix += "-2"
        suffixes.setdefault(new, suffix)
    if suffixes:
        store.put(_BY_SUFFIX, [(suffixes[each], each) for each in subscribers])
    return {each.source: f"{uplink_id(config)}-{suffix}" for each, suffix in suffixes.items()}
