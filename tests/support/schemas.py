"""JSON Schemas of what a station publishes, made from the structs that it encodes and their fields' comments.

`python tests/support/schemas.py docs/schemas` writes them, and a test fails while those files differ.
"""

import inspect
import json
import re
import sys
from pathlib import Path
from typing import Any, get_args

import msgspec

from station_agent.alerts.state import Alert
from station_agent.forecasting.message import Forecast
from station_agent.grading.message import GradeMessage
from station_agent.remote.protocol import Outcome, RemoteState
from station_agent.store.episodes import Episode
from station_agent.uplink.home_assistant import Discovery, States
from station_agent.uplink.readings import Batch, Row
from station_agent.uplink.status import Status
from station_agent.web.chart import History
from station_agent.web.description import Description

MESSAGES: dict[str, tuple[type, str]] = {
    "alert": (Alert, "The message on stations/<id>/alerts/<rule>"),
    "grade": (GradeMessage, "The message on stations/<id>/grades/<name>"),
    "forecast": (Forecast, "The message on stations/<id>/forecasts/<name>"),
    "status": (Status, "The message on stations/<id>/status"),
    "readings": (Batch, "The message on stations/<id>/readings"),
    "outcome": (Outcome, "The message on stations/<id>/outcomes/<command id>"),
    "remote": (RemoteState, "The message on stations/<id>/remote"),
    "home-assistant-states": (States, "The message on stations/<id>/home_assistant"),
    "home-assistant-discovery": (Discovery, "The message on homeassistant/<component>/<id>/<entity>/config"),
    "api-station": (Description, "The answer of /api/station"),
    "api-episode": (Episode, "One item in the answer of /api/episodes"),
    "api-history": (History, "The answer of /api/history"),
}

# These leave out a field that has its default. Every other struct always sends all of its fields.
_SPARSE = {kind.__name__ for kind in (Row, Outcome, Discovery)}


def schema(name: str) -> dict[str, Any]:
    kind, description = MESSAGES[name]
    parts = msgspec.json.schema(kind)["$defs"]
    structs = _structs_in(kind)
    for title, part in parts.items():
        for name, comment in _comments(structs[title]).items():
            part["properties"][name]["description"] = comment
        part.pop("description", None)  # docstrings speak to the programmer
        if title not in _SPARSE:
            part["required"] = list(part["properties"])
    root: dict[str, Any] = parts.pop(kind.__name__)
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "description": description}
    return heading | root | ({"$defs": parts} if parts else {})


def _structs_in(kind):
    found = {kind.__name__: kind} if isinstance(kind, msgspec.StructMeta) else {}
    inner = [field.type for field in msgspec.structs.fields(kind)] if found else get_args(kind)
    for each in inner:
        found |= _structs_in(each)
    return found


def _comments(struct):
    """The comment at the end of each field's line, by the field's name in JSON."""
    source = "".join(inspect.getsource(each) for each in struct.__mro__ if each.__module__.startswith("station_"))
    comments = dict(re.findall(r"(?m)^    (\w+): .*?  # (.*)", source))
    return {
        field.encode_name: re.sub(r"\bNone\b", "null", comments[field.name])
        for field in msgspec.structs.fields(struct)
        if field.name in comments
    }


def write_all(folder: Path) -> None:
    for name in MESSAGES:
        (folder / f"{name}.schema.json").write_text(json.dumps(schema(name), indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
