"""Working out a station's month from one snapshot of its copy."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise

from station_agent.errors import InputError, StationError, suggestion
from station_agent.grading.limit_tables import BUILT_IN, load_standard
from station_agent.languages import Text
from station_agent.remote.pull.messages import PULLED
from station_agent.store import queries
from station_agent.store.changes import PRUNED_MS
from station_agent.store.state import IDENTITY, OWNER
from station_agent.times import DAY_MS, from_ms, now_ms
from station_deploy.office.folder import Copy, Folder
from station_deploy.office.report import assessment, channels, happenings, levels, readings
from station_deploy.office.report.figures import ChannelMonth, Note, Outage, StationMonth
from station_deploy.office.report.grades import Grades, grades_of
from station_deploy.office.report.months import Month
from station_deploy.office.report.settings import ReportSettings
from station_deploy.office.settings import FILE_NAME

Approved = Callable[[Month], StationMonth | None]


def compile_month(copy: Copy, month: Month, settings: ReportSettings, approved: Approved) -> StationMonth:
    """The month as it is now. Last month's and last year's class are the approved ones, if there are any."""
    config, rules = copy.config, settings.rules
    period = month.bounds(config.zone)
    with copy.snapshot() as db:
        stored = list(queries.channels(db).values())
        reaches_ms = reach_ms(db, copy, month)
        known = max(period[0], PRUNED_MS.read(db)), min(period[1], period[0] if reaches_ms is None else reaches_ms)
        grades = Grades(copy, stored, settings)
        summaries: list[ChannelMonth] = []
        outages: list[Outage] = []
        for series, parts in readings.read(db, config, stored, month):
            tally, gaps = channels.Tally(series), happenings.Outages(series, known)
            readings.add_up(parts, tally, gaps, *grades.tallies(series, in_detail=True))
            summaries.append(tally.result(db, config, month, rules))
            outages += gaps.result()
        assessments = [
            assessment.assess(name, config.bindings[name].standard, indicators, grades.targets[name], len(month.days))
            for name, indicators in grades.indicators().items()
        ]
        last_month = grades_of(db, copy, month.plus(-1), settings, approved(month.plus(-1)))
        last_year = grades_of(db, copy, month.plus(-12), settings, approved(month.plus(-12)))
        for graded in assessments:
            graded.last_month, graded.last_year = last_month[graded.name], last_year[graded.name]
        logs_from_ms = copy.logs_from_ms
        alerts = happenings.alerts(db, period)
        return StationMonth(
            station=copy.id,
            name=config.station.name or "",
            month=str(month),
            timezone=config.station.timezone,
            store_id=pulled.holdings.store_id if (pulled := PULLED.find(db)) else IDENTITY.read(db),
            rules=rules,
            behind=(behind := reaches_ms is None or reaches_ms < period[1]),
            reaches_ms=reaches_ms if behind else None,
            notes=[Note.of(text) for text in _notes(db, copy, period)],
            channels=summaries,
            assessments=assessments,
            levels=levels.levels(db, config, summaries, month),
            alerts=alerts,
            alerts_whole=logs_from_ms is not None and logs_from_ms <= period[0],
            outages=happenings.together(outages),
            edits=happenings.edits(db, stored, period),
        )


def check_indicators(folder: Folder, settings: ReportSettings) -> None:
    """Refuse a misspelt indicator in the rules, which would otherwise be required of no station."""
    if not (named := {*settings.required, *settings.decimals}):
        return
    known = {key for name in BUILT_IN for key in load_standard(name, "river" if name == "gb3838" else None).indicators}
    for station in folder.stations() if named - known else ():  # a station may have its own table of limits
        with suppress(StationError):
            known.update(*(each.standard.indicators for each in folder.copy(station).config.bindings.values()))
    for key in sorted(named - known):
        raise InputError(f"{FILE_NAME}: [report] no standard here has an indicator '{key}'. {suggestion(key, known)}")


def reach_ms(db: sqlite3.Connection, copy: Copy, month: Month) -> int | None:
    """Up to when the copy is known to be whole, if at all.

    Only a pull of this version notes that. The date of any other file says nothing, since copying renews it, so it
    reaches to its newest reading; and to the month's end if no other reading was due before that.
    """
    pulled, stop_ms = PULLED.find(db), month.bounds(copy.config.zone)[1]
    if copy.current_to_ms is None or (pulled and pulled.current_to_ms):
        return copy.current_to_ms and min(copy.current_to_ms, now_ms())
    if (newest_ms := queries.newest_ms(db, now_ms())) is None:
        return None
    if newest_ms < stop_ms <= min(now_ms(), newest_ms + DAY_MS):
        sql = "SELECT channel FROM raw_readings WHERE time = ?"
        channel = db.execute(sql, (newest_ms,)).fetchone()[0]
        last = queries.latest(db, channel, 5, before_ms=newest_ms + 1, since_ms=newest_ms - 5 * DAY_MS)
        if len(last) > 2 and newest_ms + min(b.time_ms - a.time_ms for a, b in pairwise(last)) >= stop_ms:
            return stop_ms
    return newest_ms


def _notes(db: sqlite3.Connection, copy: Copy, period: tuple[int, int]) -> Iterator[Text]:
    yield from copy.lacks
    if (owner := OWNER.read(db).id) not in (None, copy.id):
        yield Text(f"This file is the database of station '{owner}'.", f"此文件是站点“{owner}”的数据库。")
    if (pruned_ms := PRUNED_MS.read(db)) > period[0]:
        until = f"{from_ms(min(pruned_ms, period[1]), copy.config.zone):%Y-%m-%d %H:%M}"
        yield Text(
            f"The station deleted its readings before {until} (`keep_readings`), so they are missing here.",
            f"站点已删除 {until} 之前的读数（`keep_readings`），本报告不含这些读数。",
        )
    if not (copy.config.bindings or copy.described):
        yield Text(
            f"No class is given, because no standard is known. [stations.{copy.id}] of {FILE_NAME} can name one.",
            f"未指定评价标准，因此没有水质类别。可在 {FILE_NAME} 的 [stations.{copy.id}] 中指定。",
        )
