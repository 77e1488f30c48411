"""station-agent correct"""

from itertools import starmap
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import Note, check_finite, instant, print_rows, stored
from station_agent.errors import InputError
from station_agent.terminal.json_output import AsJson
from station_agent.times import iso

if TYPE_CHECKING:
    from station_agent.commands.corrections import Corrected
    from station_agent.config.schema import Config
    from station_agent.store.corrections import Correction


def correct(
    channel: Annotated[str | None, Argument(metavar="CHANNEL")] = None,
    config: ConfigPath = None,
    offset: Annotated[float | None, Option(metavar="AMOUNT", help="Add this, in the channel's unit.")] = None,
    drift: Annotated[
        float | None, Option(metavar="AMOUNT", help="Add an amount that grows from 0 at --from to this at --until.")
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="From this time on, or 'now'.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Up to this time. [default: for good]")] = None,
    undo: Annotated[int | None, Option(metavar="ID", help="Take a correction back.")] = None,
    note: Note = "",
    as_json: AsJson = False,
) -> None:
    """Apply a dated offset or drift to a channel. With no options, list the corrections.

    The raw values stay as they are. Corrections that overlap add up.

    \b
    Example:
      station-agent correct depth --offset 0.03 --from 2026-05-01T10:00
    """
    from station_agent.commands.control import submit
    from station_agent.commands.corrections import Correct, Corrected, UndoCorrection
    from station_agent.config.lineage import named_channel
    from station_agent.store.corrections import corrections

    loaded = load(config)
    applying = any(each is not None for each in (offset, drift, start, until))
    if undo is not None and applying:
        raise InputError("--undo takes a correction back whole. Give the new one in a second command.")
    if undo is not None:
        result = submit(loaded, UndoCorrection(id=undo), Corrected)
        found = [result.correction]
        lines = [f"Took back correction {undo}: {_in_words(loaded, found[0])}.", *_derived_again(loaded, result)]
    elif applying:
        if channel is None or start is None:
            raise InputError("Say which channel and from when: correct CHANNEL --offset 0.03 --from TIME (or 'now').")
        check_finite(offset or 0, drift or 0)
        request = Correct(
            channel=channel,
            start_ms=instant(loaded, start),
            stop_ms=instant(loaded, until) if until else None,
            offset=offset or 0,
            drift=drift or 0,
            note=note,
        )
        result = submit(loaded, request, Corrected)
        found = [result.correction]
        lines = [f"Correction {found[0].id}: {_in_words(loaded, found[0])}."]
        lines += [*starmap(_following, result.slopes.items()), *_derived_again(loaded, result)]
    else:
        if channel:
            named_channel(loaded, channel)
        found = [each for each in stored(loaded, corrections) if channel in (None, each.channel, *each.followers)]
        lines = []
    if lines and not as_json:
        print("\n".join(lines))
        return
    headings = ("Id", "Channel", "From", "Until", "Offset", "Drift", "Followers", "State", "Note")
    print_rows(headings, [_correction_row(loaded, each) for each in found], "There is no correction.", as_json=as_json)


def _correction_row(config: "Config", each: "Correction") -> tuple[object, ...]:
    times = iso(each.start_ms, config.zone), None if each.stop_ms is None else iso(each.stop_ms, config.zone)
    state = "undone" if each.undone else "in force"
    return each.id, each.channel, *times, each.offset, each.drift, ", ".join(each.followers), state, each.note


def _in_words(config: "Config", correction: "Correction") -> str:
    unit = f" {config.units.get(correction.channel, '')}".rstrip()
    parts = [f"{correction.offset:+g}{unit}"] if correction.offset else []
    parts += [f"a drift that grows to {correction.drift:+g}{unit}"] if correction.drift else []
    until = "on" if correction.stop_ms is None else f"until {iso(correction.stop_ms, config.zone)}"
    return f"{correction.channel} gets {' and '.join(parts)} from {iso(correction.start_ms, config.zone)} {until}"


def _following(name: str, slope: float) -> str:
    size = "as much" if abs(slope) == 1 else f"{abs(slope):g} times as much"
    return f"{name} follows, by {size}{' the other way' if slope < 0 else ''}."


def _derived_again(config: "Config", result: "Corrected") -> list[str]:
    lines = [f"{name} is derived again." for name in result.derived_again]
    if result.kept:
        lines.append(f"Derived readings that were made with other settings than today's, and stay: {result.kept:,}.")
    if result.pruned_ms is not None:
        if result.remainder:
            outcome = (
                f"They cannot be derived again, so for that time it stays in force as correction {result.remainder}."
            )
        elif result.derived_again:
            outcome = "They cannot be derived again, so the correction starts there, in the office's copy too."
        else:
            outcome = "Their hourly summaries stay as they are. The office's copy follows in full."
        lines.append(f"Retention has deleted the readings before {iso(result.pruned_ms, config.zone)}. {outcome}")
    return lines
