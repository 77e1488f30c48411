"""A station as `status --json` and /api/stations list it."""

from contextlib import suppress
from types import GenericAlias
from typing import Any

import msgspec

from station_deploy.health import Report

_DEEPEST = 8  # levels of JSON: twice as many as a status has, and few enough for any parser


def _json_within(levels: int) -> Any:
    """The type of any JSON that is nested no deeper."""
    plain: Any = str | int | float | bool | None
    if not levels:
        return plain
    inner = _json_within(levels - 1)
    return plain | GenericAlias(list, inner) | GenericAlias(dict, (str, inner))


_DECODER = msgspec.json.Decoder(GenericAlias(dict, (str, _json_within(_DEEPEST - 1))))


def status_entry(station: str, report: Report, status: bytes, needs: str, reasons: list[str]) -> dict[str, Any]:
    """The whole status, even fields that this version does not know."""
    entry: dict[str, Any] = msgspec.to_builtins(report, enc_hook=str)
    with suppress(ValueError):
        entry |= _DECODER.decode(status)
    listed = _by_rule(entry["open_alerts"])
    entry["open_alerts"] = [listed.get(each.rule, {}) | msgspec.to_builtins(each) for each in report.open_alerts]
    return entry | {"station": station, "needs": needs, "reasons": reasons}


def _by_rule(alerts: Any) -> dict[str, dict[str, Any]]:
    """The `open_alerts` that a station sent, whatever they hold."""
    entries = alerts if isinstance(alerts, list) else []
    return {str(each.get("rule")): each for each in entries if isinstance(each, dict)}
