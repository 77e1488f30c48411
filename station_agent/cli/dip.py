"""station-agent dip"""

import shlex

from station_agent.cli.config_option import ConfigPath, load
from station_agent.cli.field_work import instant, print_edits
from station_agent.terminal.app import new_app
from station_agent.terminal.edit_options import TAKES_NEGATIVE_NUMBERS, Typed, dips
from station_agent.terminal.json_output import AsJson

dip = new_app(
    """Record a tape reading and compare it with the sensor. With no value, list the dips.

    \b
    Example:
      station-agent dip depth 12.78
    """,
    runs_alone=True,
)


@dip.callback(context_settings=TAKES_NEGATIVE_NUMBERS, subcommand_metavar="")
@dips
def _dip(config: ConfigPath = None, as_json: AsJson = False, *, typed: Typed) -> None:
    from station_agent.commands.control import submit
    from station_agent.commands.corrections import Dipped, RecordDip
    from station_agent.commands.edit_words import of_dip
    from station_agent.store.edit_log import Origin

    loaded = load(config)
    if not (typed.channel and typed.start):
        print_edits(loaded, "dip", typed.channel, as_json=as_json)
        return
    request = RecordDip(
        channel=typed.channel,
        time_ms=instant(loaded, typed.start),
        value=typed.value,
        note=typed.note,
        depth=typed.depth,
        top=typed.top,
        origin=Origin(typed.by),
    )
    result = submit(loaded, request, Dipped)
    if as_json:
        taken = (request.channel, request.time_ms)
        print_edits(loaded, "dip", None, lambda each: (each.channel, each.start_ms) == taken, as_json=True)
    else:
        print("\n".join(of_dip(loaded, result, "station-agent", f" -c {shlex.quote(str(config))}" if config else "")))
