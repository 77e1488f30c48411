"""Copies with chosen readings, and their monthly reports."""

import io
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl

from station_agent.records import GOOD
from station_agent.store import corrections, maintenance, queries
from station_agent.times import HOUR_MS, to_ms
from station_deploy.office import approvals
from station_deploy.office.folder import Folder
from station_deploy.office.report.months import Month
from station_deploy.office.report.output import render
from support.office_folder import write_copy, writing

MAY = Month(2026, 5)
SITE = """
[channels]
ph = {}
do = {unit = "mg/L"}
nh3n = {unit = "mg/L"}
tp = {unit = "ug/L"}

[grading.water]
standard = "gb3838"
water_body = "river"
"""
CLEAN = {"ph": 7.0, "do": 8.0, "nh3n": 0.3, "tp": 50.0}


def at(text, zone="Asia/Shanghai"):
    return to_ms(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)))


def site(folder, station="site", tables=SITE, *, until="2026-06-02", days=33, steady=None, **options):
    """Hourly readings that never change, of class II unless `steady` gives others."""
    levels = CLEAN | (steady or {})
    options = {"every_ms": HOUR_MS, "values": lambda name, times: np.full(len(times), levels.get(name, 1.0))} | options
    return write_copy(folder, station, tables, days=days, until_ms=at(until), **options)


def put(copy, channel, readings, *, instead=None):
    """Store (time, value) or (time, value, status), after deleting the channel's readings in the period `instead`."""
    with writing(copy) as store:
        number = queries.channels(store.db)[channel].id
        if instead:
            period = [at(each) for each in instead]
            store.write("DELETE FROM raw_readings WHERE time >= ? AND time < ? AND channel = ?", (*period, number))
            store.note_change(*period, [number])
        for time, value, *status in readings:
            time_ms = at(time) if isinstance(time, str) else int(time)
            store.write("REPLACE INTO raw_readings VALUES (?, ?, ?, ?)", (time_ms, number, value, *(status or [GOOD])))
            store.note_change(time_ms, time_ms + 1, [number])


def correct(copy, channel, start, stop, offset, drift=0.0, note="probe moved"):
    with writing(copy) as store:
        number = len(corrections.corrections(store.db)) + 1
        correction = corrections.Correction(number, channel, at(start), stop and at(stop), offset, drift, note, False)
        corrections.add(store, correction, {queries.channels(store.db)[channel].id: 1.0})


def reject(copy, channel, start, stop, note="fouled"):
    with writing(copy) as store:
        return maintenance.add_rejection(store, at(start), {queries.channels(store.db)[channel].id: at(stop)}, note)


def review(path, station="site", month=MAY):
    folder = Folder(path)
    return approvals.review(folder, folder.settings, station, month)


def figures(path, station="site", month=MAY):
    found = review(path, station, month)
    assert found.problem is None
    return found.shown


def named(items, name):
    (found,) = (each for each in items if getattr(each, "key", None) == name or getattr(each, "name", None) == name)
    return found


def rendered(path, form, station=None, language=None, month=MAY):
    folder = Folder(path)
    return render(folder, folder.settings, month, station, form, language)


def sheets(content):
    """Each sheet's rows, by their headings."""
    book = openpyxl.load_workbook(io.BytesIO(content))
    tables = {sheet.title: list(sheet.values) for sheet in book}
    return {title: [dict(zip(rows[0], row, strict=True)) for row in rows[1:]] for title, rows in tables.items()}
