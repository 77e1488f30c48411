"""Topic names. The store keeps them without the station's prefix, so a station can be renamed."""

import re
from urllib.parse import quote, unquote

STATION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")

ROOT = "stations"
STATUS = "status"
READINGS = "readings"
ALERTS = "alerts/"
GRADES = "grades/"
FORECASTS = "forecasts/"
REMOTE = "remote"
OUTCOMES = "outcomes/"
REPLIES = "replies/"

# A tree of its own, so that two lines of an access list keep stations from writing commands and the office from
# writing anything else.
COMMANDS_ROOT = "commands"


def full(station: str, topic: str) -> str:
    """A topic that starts with / lies outside the station's own tree."""
    return topic[1:] if topic.startswith("/") else f"{ROOT}/{station}/{topic}"


def is_alert(topic: str) -> bool:
    return topic.startswith(ALERTS)


def named(kind: str, name: str) -> str:
    """A user's name as one level, whatever it holds."""
    return kind + "".join(quote(letter, safe="") if letter in "/+#%" else letter for letter in name)


def name_in(topic: str) -> str:
    """The name that `named` was given."""
    return unquote(topic.partition("/")[2])


def command(station: str, *levels: object) -> str:
    """A command's id, and below it the number of each part of its payload."""
    return "/".join([COMMANDS_ROOT, station, *map(str, levels)])
