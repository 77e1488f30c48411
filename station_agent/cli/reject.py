"""station-agent reject"""

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import instant, print_edits, stored
from station_agent.terminal.edit_options import Typed, rejects
from station_agent.terminal.json_output import AsJson


@rejects
def reject(config: ConfigPath = None, as_json: AsJson = False, *, typed: Typed) -> None:
    """Mark a channel's stored readings as wrong. With no options, list the rejections.

    They are kept with flag 4, and left out of grades, forecasts and training, as is all that was derived from them.

    \b
    Example:
      station-agent reject ph --from 2026-05-01 --until 2026-05-04T10:00 --note "fouled"
    """
    from station_agent.commands.control import submit
    from station_agent.commands.edit_words import of_rejection
    from station_agent.commands.rejections import Reject, UndoRejection
    from station_agent.store.edit_log import Origin
    from station_agent.store.maintenance import Period

    loaded, origin = load(config), Origin(typed.by)
    request: Reject | UndoRejection
    if typed.undo is not None:
        request = UndoRejection(id=typed.undo, note=typed.note, origin=origin, channel=typed.channel)
    elif typed.channel and typed.start:
        start_ms, stop_ms = instant(loaded, typed.start), instant(loaded, typed.until) if typed.until else None
        request = Reject(channel=typed.channel, start_ms=start_ms, stop_ms=stop_ms, note=typed.note, origin=origin)
    else:
        print_edits(loaded, "rejection", typed.channel, as_json=as_json)
        return
    period = submit(loaded, request, Period)
    if as_json:
        print_edits(loaded, "rejection", None, lambda each: each.id == period.id, as_json=True)
    else:
        print("\n".join(stored(loaded, lambda db: of_rejection(loaded, db, period, undone=typed.undo is not None))))
