"""station-agent events"""

import gc
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from station_agent.errors import InputError
from station_agent.events.model import ALARMS_PER_MONTH, FEWEST_ALARMS, MOST_ALARMS
from station_agent.files.spreadsheet import csv_cells
from station_agent.files.table import ReadOptions
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files
from station_agent.times import DAY_MS


@reads_files
def events(
    file: Annotated[Path, Argument(metavar="FILE", help="A table of the model's channels, or a station's database.")],
    model: Annotated[Path, Option(metavar="BUNDLE", help="A bundle from station-train events.")],
    since: Annotated[
        str | None, Option("--from", metavar="TIME", help="Print the rows from this time. Earlier ones are its past.")
    ] = None,
    alarms_per_month: Annotated[
        float, Option(metavar="N", help="How sensitive to be, as in the station's configuration.")
    ] = ALARMS_PER_MONTH,
    *,
    options: ReadOptions,
) -> None:
    """Look for strange water in a table, exactly as a station would.

    Prints CSV with a row for each of the table's: time, alarm (0 or 1), score (an alarm begins above 1), and in an
    alarm its kind (water, sensor or storm) and the channels that moved. A row without values has no score, and
    leaves the alarm as it was.

    \b
    Example:
      station-agent events sonde.csv --model water.bundle --from 2026-05-01
    """
    import numpy as np

    from station_agent.events.from_files.bundles import load_model
    from station_agent.events.from_files.replay import losses, replay
    from station_agent.store.event_history import open_history

    if not FEWEST_ALARMS <= alarms_per_month <= MOST_ALARMS:
        raise InputError(f"--alarms-per-month must be from {FEWEST_ALARMS:g} to {MOST_ALARMS:g}.")
    gc.disable()  # it would walk millions of numbers again and again, and there are no cycles to find
    loaded = load_model(model, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    history = open_history(file, options, note)
    record, names = history.record(loaded.bundle.manifest.inputs), loaded.details.names
    last_ms = int(history.times_ms.max())
    start_ms = max(history.instant(since) if since else -sys.maxsize, int(history.times_ms.min()))
    if start_ms > last_ms:
        raise InputError(f"{file}: its last row is of {history.when(last_ms)}. Give an earlier --from.")
    if not any(record[each.name].between(start_ms, last_ms + 1).times for each in loaded.details.channels):
        raise InputError(f"{file}: it has no values of {', '.join(names)} to judge. Give a period that has some.")
    whole = replay(loaded, record, alarms_per_month, history.zone if history.zoned else None)

    verdicts = [("0", ",")] * (len(whole.times) + 1)  # the last is for rows before any value
    moved = csv_cells([";".join(names[move.channel] for move in each.moves) for each in whole.alarms.values()])
    for (row, episode), channels in zip(whole.alarms.items(), moved, strict=True):
        verdicts[row] = "1", f"{episode.kind},{channels}"
    has_values = np.zeros(len(history.times_ms), bool)
    for times_ms, values in (record[each.name] for each in loaded.details.channels):
        has_values |= np.isin(history.times_ms, np.array(times_ms, np.int64)[~np.isnan(values)])
    rows = (np.searchsorted(whole.times, history.times_ms, side="right") - 1).tolist()
    scores = [f"{whole.scores[row]:.3f}" if has else "" for row, has in zip(rows, has_values.tolist(), strict=True)]
    shown, times = np.flatnonzero(history.times_ms >= start_ms).tolist(), csv_cells(history.time_texts())
    print("time,alarm,score,kind,channels")
    for at in shown:
        alarm, details = verdicts[rows[at]]
        sys.stdout.write(f"{times[at]},{alarm},{scores[at]},{details}\n")

    for name, from_ms, until_ms in losses(loaded, record, start_ms, last_ms + 1):
        note(
            f"'{name}' has no values from {history.when(from_ms)} to {history.when(until_ms)}, and was not judged then."
        )
    kinds = [each.kind for each in whole.episodes.values() if each.last_ms >= start_ms]
    counts = ", ".join(f"{kind} {kinds.count(kind)}" for kind in sorted(set(kinds)))
    note(f"Episodes in {(last_ms - start_ms) / DAY_MS:.1f} days: {counts or 'none'}.")
