"""Corrections, rejections and dips that the office orders. Each acts once, however often it is run.

The edit's key goes into the edit log in the edit's own commit. So after a kill at any point, either the edit is there
with its key, or neither is.
"""

from pathlib import Path

import msgspec

from station_agent.clock import SKEW_MS
from station_agent.commands import edit_words
from station_agent.commands.corrections import Correct, RecordDip, UndoCorrection
from station_agent.commands.rejections import Reject, UndoRejection
from station_agent.errors import InputError
from station_agent.languages import Text, joined, text_of
from station_agent.remote import protocol
from station_agent.store import edit_log
from station_agent.store.database import snapshot
from station_agent.store.edit_log import LogEntry, Origin
from station_agent.tasks import Task
from station_agent.times import iso, now_ms
from station_agent.writer import rederiving
from station_agent.writer.station import Station

_CHINESE = {"correction": "修正", "rejection": "剔除", "dip": "人工实测"}


def edit(station: Station, action: protocol.AnyEdit, issued_ms: int, *, waited: bool) -> Task[Text]:
    """Make the edit unless it has been made, and say what was done."""
    if made := next((entry for entry in edit_log.entries(station.store.db) if entry.key == action.key), None):
        yield from rederiving.finish(station)
        return _made_before(station, made)
    lines = yield from _make(station, action, issued_ms if waited else None)
    if issued_ms > now_ms() + SKEW_MS:
        clock = iso(now_ms(), station.zone)
        lines.append(
            Text(
                f"The station's clock says {clock}, which is behind the office's. The times were taken as given.",
                f"站点时钟为 {clock}，比中心的慢。所给时间按原样使用。",
            )
        )
    return joined(lines, Text(" ", ""))


def _make(station: Station, action: protocol.AnyEdit, queued_ms: int | None) -> Task[list[Text]]:
    config, origin = station.config, Origin(action.by, action.key)
    fields = {key: value for key, value in msgspec.structs.asdict(action).items() if key not in ("by", "key")}
    match action:
        case protocol.Correct():
            return edit_words.of_correction(config, (yield from Correct(**fields, origin=origin).as_task(station)))
        case protocol.Reject():
            period = yield from Reject(**fields, origin=origin).as_task(station)
            return edit_words.of_rejection(config, station.store.db, period, undone=False)
        case protocol.Dip():
            result = yield from RecordDip(**fields, origin=origin).as_task(station)
            lines = edit_words.of_dip(config, result, "station-deploy", f" --station {config.station.id}")
            return [text_of(f"`{line.strip()}`." if line.startswith(" ") else line) for line in lines]
        case protocol.Undo():
            _check_meant(station, action, queued_ms)
            if action.kind == "correction":
                undone = yield from UndoCorrection(action.id, action.note, origin).as_task(station)
                return edit_words.of_correction(config, undone)
            period = yield from UndoRejection(action.id, action.note, origin).as_task(station)
            return edit_words.of_rejection(config, station.store.db, period, undone=True)


def _check_meant(station: Station, undo: protocol.Undo, queued_ms: int | None) -> None:
    """Refuse if the number now belongs to another edit than the office meant, as it can on a rebuilt station.

    `queued_ms` is when the office gave the command, if it has waited since.
    """
    name, chinese = f"{undo.kind} {undo.id}", f"{_CHINESE[undo.kind]} {undo.id}"
    found = next(
        (each for each in edit_log.edits(station.store.db) if (each.kind, each.id) == (undo.kind, undo.id)), None
    )
    if found is None or found.undone_ms is not None:
        why = Text("It has been undone.", "它已被撤销。") if found else Text("Check the list.", "请核对列表。")
        raise InputError(Text(f"No {name} is in force on the station. {why}", f"站点上没有生效的{chinese}。{why.zh}"))
    if undo.made_ms is None:
        is_meant = queued_ms is None or (found.made_ms or 0) <= queued_ms
    else:
        is_meant = found.made_ms == undo.made_ms
    if not (is_meant and found.concerns(undo.channel)):
        made = iso(found.made_ms or 0, station.zone)
        raise InputError(
            Text(
                f"The station's {name} is of {found.channel} and was made at {made}, so it is not the one that was "
                "meant. Its database may have been restored. Nothing was changed. Check the list.",
                f"站点上的{chinese} 针对 {found.channel}，创建于 {made}，不是要撤销的那一条。"
                "站点的数据库可能被恢复过。未作任何更改，请核对列表。",
            )
        )


def _made_before(station: Station, entry: LogEntry) -> Text:
    number, time = f" {entry.number}" if entry.number else "", iso(entry.time_ms, station.zone)
    verb = Text("taken back", "撤销") if entry.undoes else Text("recorded", "记录")
    return Text(
        f"{entry.kind.capitalize()}{number} of {entry.channel} was {verb} at {time}.",
        f"{entry.channel} 的{_CHINESE[entry.kind]}{number} 已于 {time} {verb.zh}。",
    )


def list_edits(database: Path, kind: edit_log.Kind) -> bytes:
    """The reply to `ListEdits`. It runs in a child process."""
    with snapshot(database) as db:
        return msgspec.msgpack.encode([each for each in edit_log.edits(db) if each.kind == kind])
