"""Topic filters, and the prefix that makes a subscription a shared one."""

import re
from itertools import zip_longest

# MQTT 5's $share/GROUP/, which Mosquitto also takes over 3.1.1, and EMQX's $queue/.
_SHARED = re.compile(r"\$share/[^/+#]+/|\$queue/")


def unshared(topic_filter: str) -> str:
    """The filter that messages' topics match: sensors/+ for $share/stations/sensors/+."""
    prefix = _SHARED.match(topic_filter)
    return topic_filter[prefix.end() :] if prefix else topic_filter


def share_prefix(topic_filter: str) -> str:
    """Empty for an ordinary subscription."""
    return topic_filter.removesuffix(unshared(topic_filter))


def overlap(one: str, other: str) -> bool:
    """Whether some topic matches both filters."""
    for ours, theirs in zip_longest(unshared(one).split("/"), unshared(other).split("/")):
        if "#" in (ours, theirs):
            return True
        if ours is None or theirs is None or (ours != theirs and "+" not in (ours, theirs)):
            return False
    return True
