"""What a station keeps about events. Everything else is found again by judging the readings."""

from msgspec import Struct

from station_agent.alerts.event_rules import Noted
from station_agent.store.state import Entry
from station_agent.store.verdicts import PREFIX

MOST_NORMAL = 200


class Notes(Struct, frozen=True):
    """Of one rule."""

    basis: str = ""  # the model, setting, import and corrections that the episodes were found with
    episodes: list[Noted] = []


NOTES = Entry(f"{PREFIX}events", dict[str, Notes], {})  # by rule
# The first and last time of each episode that an operator has called normal. Pulls carry them to the office.
NORMAL = Entry(f"{PREFIX}normal_water", list[tuple[int, int]], [])
LAST_IMPORT = Entry("last_import", str, "")  # the name of the staging file of the last import made by hand
