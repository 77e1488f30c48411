"""One module for each way a reading arrives; see interface.py."""

from importlib import import_module
from types import ModuleType

from station_agent.errors import InputError, suggestion

TYPES = {
    "mqtt": "station_agent.sources.mqtt",
    "modbus": "station_agent.sources.modbus",
    "sdi12": "station_agent.sources.sdi12",
    "command": "station_agent.sources.command",
    "file": "station_agent.sources.file",
}


def source_module(kind: str) -> ModuleType:
    if kind not in TYPES:
        raise InputError(f"type: '{kind}' is not a kind of source. {suggestion(kind, TYPES)}")
    return import_module(TYPES[kind])
