"""station-agent outlook"""

from __future__ import annotations

import csv
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.long_range.message import MOST_MONTHS
from station_agent.forecasting.long_range.way_up import MEANINGS
from station_agent.terminal.app import note
from station_agent.terminal.file_options import reads_files

if TYPE_CHECKING:
    from station_agent.forecasting.long_range.message import Outlook

_WORDS = {
    "record_low": "the lowest on record",
    "much_below": "much below normal",
    "below": "below normal",
    "normal": "normal",
    "above": "above normal",
    "much_above": "much above normal",
    "record_high": "the highest on record",
}


@reads_files
def outlook(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A table of the level and its drivers, or a station's database.")
    ],
    model: Annotated[Path, Option(metavar="BUNDLE", help="A bundle from station-train forecast.")],
    months: Annotated[int, Option(min=1, max=MOST_MONTHS, metavar="N", help="How many months ahead.")] = 3,
    *,
    options: ReadOptions,
) -> None:
    """Say where the level stands for the season, and its likely range in the coming months.

    Prints CSV with a row for the month of the last level and for each coming one: the mean level, its 90% interval, its
    percentile and SGI among the same months of other years, and the normal band. A low percentile is little water.

    \b
    Example:
      station-agent outlook well.csv --model level.bundle --months 6
    """
    from msgspec import structs

    from station_agent.forecasting.from_files.bundles import load_model
    from station_agent.forecasting.from_files.tables import series_for
    from station_agent.forecasting.long_range.fitted import long_range_of
    from station_agent.forecasting.long_range.outlook import outlook as look
    from station_agent.store.daily_table import open_history

    loaded = load_model(model, "numpy")  # an ONNX graph can loop, and no time limit is around this process
    try:
        long_range_of(loaded)
    except InputError as error:
        raise InputError(f"{model} gives no outlook: {error}") from None
    table = open_history(file, note, loaded, options)
    found = look(loaded, series_for(loaded, table), months)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([found.now.__struct_fields__, *map(structs.astuple, (found.now, *found.coming))])
    for sentence in (*_summary(found, loaded.manifest.inputs[0].name), *found.notes):
        note(sentence)


def _summary(found: Outlook, name: str) -> list[str]:
    now, sentences = found.now, [f"'{name}' is taken as a {found.target_is}: {MEANINGS[found.target_is]}."]
    if now.standing:
        sentences.append(
            f"Up to {found.as_of}, the water is {_WORDS[now.standing]} for the season: percentile {now.percentile:g} "
            f"among {now.years} years, SGI {now.sgi:+.2f}."
        )
    return sentences
