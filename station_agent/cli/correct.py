"""station-agent correct"""

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import instant, print_edits
from station_agent.terminal.edit_options import Typed, corrects
from station_agent.terminal.json_output import AsJson


@corrects
def correct(config: ConfigPath = None, as_json: AsJson = False, *, typed: Typed) -> None:
    """Apply a dated offset or drift to a channel. With no options, list the corrections.

    The raw values stay as they are. Corrections that overlap add up.

    \b
    Example:
      station-agent correct depth --offset 0.03 --from 2026-05-01T10:00
    """
    from station_agent.commands.control import submit
    from station_agent.commands.corrections import Correct, Corrected, UndoCorrection
    from station_agent.commands.edit_words import of_correction
    from station_agent.store.edit_log import Origin

    loaded, origin = load(config), Origin(typed.by)
    request: Correct | UndoCorrection
    if typed.undo is not None:
        request = UndoCorrection(id=typed.undo, note=typed.note, origin=origin, channel=typed.channel)
    elif typed.channel and typed.start:
        request = Correct(
            channel=typed.channel,
            start_ms=instant(loaded, typed.start),
            stop_ms=instant(loaded, typed.until) if typed.until else None,
            offset=typed.offset,
            drift=typed.drift,
            note=typed.note,
            origin=origin,
        )
    else:
        print_edits(loaded, "correction", typed.channel, as_json=as_json)
        return
    result = submit(loaded, request, Corrected)
    if as_json:
        print_edits(loaded, "correction", None, lambda each: each.id == result.correction.id, as_json=True)
    else:
        print("\n".join(of_correction(loaded, result)))
