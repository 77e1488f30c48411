"""`station_agent.readings`, `.grade` and `.forecast`. docs/guides/python.md is their guide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, Unpack

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.frames import lost_units
from station_agent.frames.calls import calling

if TYPE_CHECKING:
    import pandas as pd

    from station_agent.forecasting.from_files.tables import TimedTable
    from station_agent.forecasting.model import Model

File: TypeAlias = str | PathLike[str]
Data: TypeAlias = "pd.DataFrame | pd.Series | File"

_FIRST_LINE = 2  # of a frame's rows, as CSV
_CLASSES = ("class", "class_at_worst", "model_class", "fuzzy_class")


class Reading(TypedDict, total=False):
    """The options of the commands that read files."""

    columns: Mapping[str, str]  # --column, as {"HEADING": "NAME:UNIT"}
    timezone: str
    dayfirst: bool
    encoding: str
    sheet: str
    time: str
    site: str
    parameter: str
    decimal: Literal["point", "comma"]


def readings(
    database: File | Sequence[File],
    channels: str | Sequence[str] | None = None,
    start: str | date | None = None,
    until: str | date | None = None,
    every: str | None = None,
    *,
    timezone: str | None = None,
    day_starts: str | None = None,
    counts: bool = False,
) -> pd.DataFrame:
    """A station's usable readings, as `station-agent export --wide` gives them: a column for each channel.

    The index is the time, or for a list of databases the station and the time. `until` is not included. `every` is
    "1h", "1d" or "1mo", and `counts` then adds how many readings made each value. `attrs["units"]` holds the units.
    A column that has a non-detect holds it as text, such as "<0.01".
    """
    from station_agent.exporting import layouts
    from station_agent.exporting.selection import Asked, check_database, select

    with calling() as call:
        is_one = isinstance(database, str | PathLike)
        paths = [Path(database)] if isinstance(database, str | PathLike) else list(map(Path, database))
        if not paths:
            raise InputError("The list of databases is empty.")
        for path in paths:
            check_database(path)
        asked = Asked(
            channels=_names(channels) or (),
            start=_typed(start),
            until=_typed(until),
            timezone=timezone,
            every=every,
            day_starts=day_starts,
        )
        selection = select(paths, asked, call.remarks.append, named=not is_one)
        zone, *other_zones = {str(station.zone): station.zone for station in selection.stations}.values()
        has_times = selection.every in (None, "hour")
        if has_times and other_zones:
            raise InputError("The stations are in different zones, and an index has one. Choose it with timezone=.")
        sheet = layouts.wide(selection)
        frame = call.pandas.DataFrame(sheet.rows(), columns=sheet.headings)
        times = call.pandas.to_datetime(frame["time"], utc=has_times)
        frame["time"] = times.dt.tz_convert(zone) if has_times else times
        frame = frame.set_index("time" if is_one else ["station", "time"])
        for heading in sheet.channels:
            column = frame[heading]
            has_text = column.dtype.kind != "f" and any(isinstance(cell, str) for cell in column)
            frame[heading] = column.astype(object).fillna(float("nan")) if has_text else column.astype(float)
        names = [name for name, _ in sheet.channels.values()]
        # A channel that stations keep in different units has a column for each, whose heading keeps the unit.
        plain = {heading: kind for heading, kind in sheet.channels.items() if names.count(kind[0]) == 1}
        frame = frame if counts else frame[list(sheet.channels)]
        frame = frame.rename(columns={heading: name for heading, (name, _) in plain.items()})
        frame.attrs["units"] = dict(plain.values())
        lost_units.remember(plain.values())
        return frame


def grade(
    frame: Data,
    standard: File,
    water_body: str | None = None,
    *,
    indicators: str | Sequence[str] | None = None,
    model: File | None = None,
    index: str | Sequence[str] = (),
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Each sample's grade, as `station-agent grade` gives it, under the frame's own index."""
    from station_agent.grading.from_files.loading import load
    from station_agent.grading.from_files.sheet import INDICES, write_grades

    with calling() as call:
        indices = _names(index) or []
        if unknown := set(indices) - set(INDICES):
            raise InputError(f"There is no index '{min(unknown)}'. Choose from: {', '.join(INDICES)}.")
        file, options = call.file(frame, "frame"), _options(reading)
        samples, grader, call.remarks = load(
            file, options, str(standard), water_body, _names(indicators), Path(model) if model else None
        )
        labels = samples.table.labels
        if not isinstance(frame, str | PathLike):
            for each in (samples, grader[1]) if grader else (samples,):
                lost_units.check_for_grades(each, frame.attrs.get("units", {}))
            samples.table.labels = {}  # the frame has them, in their own types
        write_grades(call.out, samples, indices, grader)
        types = dict.fromkeys(samples.table.labels, str) | dict.fromkeys(_CLASSES, "Int64")
        grades = call.result(dtype=types)
        if isinstance(frame, str | PathLike):
            return grades
        own = call.pandas.DataFrame(frame).iloc[[line - _FIRST_LINE for line in samples.table.lines]]
        own = own[[name for name in own.columns if name in labels]]
        grades.index = own.index
        own = own.rename(columns={name: f"input_{name}" for name in own.columns if name.lower() in grades})
        return call.pandas.concat([own, grades], axis=1)


def forecast(
    frame: Data,
    model: File,
    *,
    start: str | date | None = None,
    future: Data | None = None,
    scenario: Data | None = None,
    below: float | None = None,
    above: float | None = None,
    solve: str | None = None,
    keep_above: float | None = None,
    keep_below: float | None = None,
    probability: float | None = None,
    years: int | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """The table that `station-agent forecast` prints. `start` is its --from, and the others have the options' names."""
    from station_agent.forecasting.from_files.answer import Question, answer
    from station_agent.store.daily_table import open_history

    with calling() as call:
        file = call.file(frame, "frame")
        zones = []

        def opened(loaded: Model, options: ReadOptions) -> TimedTable:
            table = open_history(file, call.remarks.append, loaded, options)
            if not isinstance(frame, str | PathLike):
                lost_units.check_for_model(table, loaded)
            zones.append(table.clock(loaded.details.zone).zone if loaded.period == "hour" else None)
            return table

        if years is not None and not 1 <= years <= 50:
            raise InputError("years lies between 1 and 50.")
        question = Question(
            since=_typed(start),
            future=None if future is None else call.file(future, "future"),
            scenario=None if scenario is None else call.file(scenario, "scenario"),
            below=below,
            above=above,
            solve=solve,
            keep_above=keep_above,
            keep_below=keep_below,
            probability=probability,
            years=years,
        )
        answer(call.out, call.remarks.append, opened, Path(model), question, _options(reading))
        result = call.result()
        for heading in result.columns.intersection(["issued", "target", "from", "until"]):
            times = call.pandas.to_datetime(result[heading], utc=bool(zones[0]))
            result[heading] = times.dt.tz_convert(zones[0]) if zones[0] else times
        return result


def _options(reading: Reading) -> ReadOptions:
    columns = tuple(f"{heading}={target}" for heading, target in reading.pop("columns", {}).items())
    return ReadOptions(**{**reading, "columns": columns})  # type: ignore[arg-type]


def _names(names: str | Sequence[str] | None) -> list[str] | None:
    return None if names is None else names.replace(" ", "").split(",") if isinstance(names, str) else list(names)


def _typed(moment: str | date | None) -> str | None:
    """A time as it would be typed."""
    if isinstance(moment, datetime) and not moment.tzinfo:
        return moment.isoformat().removesuffix("T00:00:00")
    return None if moment is None else str(moment)
