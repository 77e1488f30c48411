"""Topic names. The store keeps them without the station's prefix, so a station can be renamed."""

from urllib.parse import quote

ROOT = "stations"
STATUS = "status"
READINGS = "readings"
ALERTS = "alerts/"
GRADES = "grades/"
FORECASTS = "forecasts/"


def full(station: str, topic: str) -> str:
    """A topic that starts with / lies outside the station's own tree."""
    return topic[1:] if topic.startswith("/") else f"{ROOT}/{station}/{topic}"


def named(kind: str, name: str) -> str:
    """A user's name as one level, whatever it holds."""
    return kind + "".join(quote(letter, safe="") if letter in "/+#%" else letter for letter in name)
