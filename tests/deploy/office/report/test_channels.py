"""Counts, daily and monthly values, outages and records."""

import sqlite3
import tracemalloc
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from station_agent.records import BELOW, FAIL, GOOD, MAINTENANCE, MISSING, SPIKE, SUSPECT
from station_agent.store import maintenance
from station_agent.store.changes import ROLLED_UP
from station_agent.store.daily import read_daily
from station_agent.store.state import SPIKES_MARKED_FROM_MS
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS
from station_deploy.office.folder import Folder
from station_deploy.office.report import readings, words
from station_deploy.office.report.months import Month
from support.office_folder import RIVER, WELL, log_episode, write_copy, writing
from support.reports import MAY, at, correct, figures, named, put, reject, rendered, sheets, site

MONTH = ("2026-05-01", "2026-06-01")
START = at(MONTH[0])
ONE = '[channels]\nx = {unit = "V"}'


@pytest.mark.parametrize(
    ("zone", "month", "due"),
    [("Asia/Shanghai", MAY, 744), ("Europe/Berlin", Month(2026, 3), 743), ("Asia/Kathmandu", MAY, 744)],
)
def test_the_summary_agrees_with_pandas_on_untidy_readings(tmp_path, monkeypatch, zone, month, due):
    copy = write_copy(tmp_path, "site", RIVER, days=36, every_ms=HOUR_MS, until_ms=at(f"{month.plus(1)}-03"), zone=zone)
    rng = np.random.default_rng(1)
    with writing(copy) as store:
        keys = store.db.execute("SELECT time, channel FROM raw_readings").fetchall()
        statuses = rng.choice([FAIL, SUSPECT, SUSPECT | SPIKE, GOOD | BELOW, GOOD | MAINTENANCE], 600).tolist()
        rows = [(status, *keys[place]) for status, place in zip(statuses, rng.choice(len(keys), 600), strict=True)]
        store.write_many("UPDATE raw_readings SET status = ? WHERE time = ? AND channel = ?", rows)
        store.write("UPDATE raw_readings SET value = NULL, status = ? WHERE time % 97 = 0", (MISSING,))
        store.note_change(0, at("2027-01-01"), range(1, 11))
        maintenance.add(store, at(f"{month}-20T09:00"), at(f"{month}-20T15:00"), [], "visit")
    correct(copy, "level", f"{month.plus(-1)}-27", f"{month}-12", 0.25, drift=-0.1)
    reject(copy, "tp", f"{month}-05", f"{month}-07")

    with closing(sqlite3.connect(copy)) as db:
        frame = pd.read_sql("SELECT * FROM readings WHERE flag < 4", db)
    frame["time"] = pd.to_datetime(frame.time).dt.tz_convert(zone)
    frame = frame[frame.time.dt.strftime("%Y-%m") == str(month)]
    expected = frame.groupby("channel").value.agg(["size", "min", "mean", "max"])
    book = sheets(rendered(tmp_path, "xlsx", month=month))
    assert len(book["Summary"]) == len(expected) == 10
    for row in book["Summary"]:
        found = [row[key] for key in ("valid", "min", "mean", "max")]
        assert found == pytest.approx(expected.loc[row["channel"]].tolist(), rel=1e-13)
        assert row["received"] == sum(row[key] for key in ("valid", "failed", "maintenance", "rejected")) < row["due"]
        assert (row["due"], row["valid_rate"]) == (due, pytest.approx(row["valid"] / due))
    ammonia = frame[(frame.channel == "nh3n") & ~frame.remarks.str.contains("spike")]
    halved = ammonia.value.where(~ammonia.remarks.str.contains("<"), ammonia.value / 2)
    assert next(row["assessed"] for row in book["Summary"] if row["channel"] == "nh3n") == round(halved.mean(), 2)
    days = {row["date"].date(): row["value"] for row in book["Days"] if row["channel"] == "nh3n"}
    assert days == pytest.approx(ammonia.groupby(ammonia.time.dt.date).value.mean().to_dict())
    stations_own = read_daily(copy, ["nh3n"], "00:00")[0]["nh3n"]
    assert days == {day: stations_own[day] for day in month.days}

    if zone == "Europe/Berlin":
        whole = figures(tmp_path, month=month)
        monkeypatch.setattr(readings, "ROWS_AT_ONCE", 100)  # as if every channel were a fast one
        assert figures(tmp_path, month=month) == whole


def test_a_fast_channels_month_is_never_all_in_memory(tmp_path, monkeypatch):
    site(tmp_path, tables=ONE, every_ms=MINUTE_MS)
    monkeypatch.setattr(readings, "ROWS_AT_ONCE", 2000)
    figures(tmp_path)  # so that imports do not count
    tracemalloc.start()
    try:
        assert figures(tmp_path).channels[0].valid == 31 * 1440
        assert tracemalloc.get_traced_memory()[1] < 31 * 1440 * 24  # which the month's rows alone would take
    finally:
        tracemalloc.stop()


def test_a_fast_station_is_read_in_parts_with_the_same_result(tmp_path, monkeypatch):
    write_copy(tmp_path, "site", WELL, days=33, every_ms=HOUR_MS, until_ms=at("2026-06-02"))
    whole = figures(tmp_path)
    monkeypatch.setattr(readings, "ROWS_AT_ONCE", 100)
    assert figures(tmp_path) == whole
    forget_roll_ups(tmp_path / "site.db")
    assert figures(tmp_path) == whole


def forget_roll_ups(copy):
    with closing(sqlite3.connect(copy)) as db, db:
        db.execute("DELETE FROM hourly")
        ROLLED_UP.delete(db)


def test_a_released_stations_spike_is_no_part_of_its_day(tmp_path):
    copy = site(tmp_path, tables='[channels]\nlevel = {unit = "m", measures = "depth"}', days=70)
    put(copy, "level", [(f"2026-{month}-09T12:00", 25, SUSPECT) for month in ("04", "05")])
    with writing(copy) as store:
        store.forget(SPIKES_MARKED_FROM_MS)
    with_roll_ups = figures(tmp_path)
    forget_roll_ups(copy)
    assert figures(tmp_path) == with_roll_ups
    (channel,), (level,) = with_roll_ups.channels, with_roll_ups.levels
    assert (channel.high, channel.spikes, channel.daily[8], level.last_month) == (25, 1, 1, 1)


def test_rain_counts_for_the_day_it_fell_and_a_storm_before_an_outage_is_kept(tmp_path):
    copy = site(tmp_path, tables=WELL, steady={"rain": 0})
    put(copy, "rain", [("2026-05-01", 100), ("2026-06-01", 2), ("2026-05-03T12:00", 0.5)])
    rain = named(figures(tmp_path).channels, "rain")
    assert (rain.value, rain.enough, rain.daily[-1], rain.high) == (2.5, True, 2, 100)

    put(copy, "rain", [("2026-05-10T02:00", 40)], instead=("2026-05-10T02:00", "2026-05-11T05:00"))
    rain = named(figures(tmp_path).channels, "rain")
    assert (rain.value, rain.enough, rain.daily[9]) == (42.5, False, None)
    assert "≥ 42.5" in rendered(tmp_path, "html").decode()


@pytest.mark.parametrize(
    ("times", "interval", "due", "valid"),
    [
        # Stamps that waver about the quarter hour.
        ([START + step * 900_000 + (step % 3) * 4000 for step in range(2976)], "15m (inferred)", 2976, 2976),
        # Two days in three are lost.
        ([START + step * HOUR_MS for step in range(744) if step // 24 % 3 == 0], "1h (inferred)", 744, 264),
        # A storm's burst has most of the readings.
        (
            [START + step * MINUTE_MS for step in range(44640) if step < 2880 or not step % 60],
            "1h (inferred)",
            744,
            744,
        ),
        # A dying sensor, which read hourly in April.
        ([START + step * 5 * DAY_MS for step in range(7)], "1h (inferred)", 744, 7),
        ([], "1h (inferred)", 744, 0),
    ],
)
def test_an_interval_that_is_not_stated_is_inferred(tmp_path, monkeypatch, times, interval, due, valid):
    put(site(tmp_path, tables=ONE, days=36, described=False), "x", [(time, 1.0) for time in times], instead=MONTH)
    channel = figures(tmp_path).channels[0]
    assert (words.interval(channel), channel.due, channel.due_valid) == (interval, due, valid)
    monkeypatch.setattr(readings, "ROWS_AT_ONCE", 100)  # a fast channel's is judged from each day's first readings
    assert figures(tmp_path).channels[0] == channel


def test_weekly_samples_and_a_held_analyser_are_not_short_of_data(tmp_path):
    site(tmp_path, "weekly", ONE, days=90, every_ms=7 * DAY_MS, described=False)
    site(tmp_path, "held", '[channels]\nx = {held = true, expect_every = "1m"}', every_ms=DAY_MS)
    weekly, held = (figures(tmp_path, each).channels[0] for each in ("weekly", "held"))
    assert (words.interval(weekly), weekly.due, weekly.due_valid, weekly.enough) == ("7d (inferred)", 4, 4, True)
    assert (words.interval(held), held.due, held.due_valid, held.enough) == ("1d (held value)", 31, 31, True)


def test_a_channel_derived_from_a_held_one_is_due_once_a_day(tmp_path):
    tables = """[channels]
stage = {unit = "m", held = true, expect_every = "1m"}
flow = {unit = "m3/s", expect_every = "1m", derive = {kind = "table", stage = "stage", points = [[0.2, 0], [2, 9]]}}"""
    site(tmp_path, tables=tables, every_ms=DAY_MS)
    month = figures(tmp_path)
    flow = named(month.channels, "flow")
    assert (flow.interval_is, flow.due, flow.due_valid, month.outages) == ("held", 31, 31, [])


def test_outages_end_where_the_copy_does(tmp_path):
    copy = site(tmp_path, until="2026-05-20")
    for channel in ("ph", "do"):
        put(copy, channel, [], instead=("2026-05-03T01:00", "2026-05-04"))
    reject(copy, "tp", "2026-04-20", "2026-05-02")
    found = figures(tmp_path)
    assert [(each.channels, each.start_ms, each.stop_ms, each.silent) for each in found.outages] == [
        (("tp",), START, at("2026-05-02"), False),
        (("ph", "do"), at("2026-05-03"), at("2026-05-04"), True),
    ]
    assert (found.behind, found.reaches_ms, found.channels[0].due) == (True, at("2026-05-20"), 744)
    assert "reaches only 2026-05-20 00:00" in sheets(rendered(tmp_path, "xlsx"))["Summary"][0]["remarks"]


def test_alerts_and_records_are_cut_at_the_months_ends(tmp_path):
    copy = site(tmp_path)
    config = Folder(tmp_path).copy("site").config
    with writing(copy) as store:
        log_episode(store, config, "over", at("2026-04-29"))
        log_episode(store, config, "across", at("2026-03-01"), 200 * DAY_MS)
        log_episode(store, config, "within", at("2026-05-09"))
        log_episode(store, config, "after", at("2026-06-01"), None)
    correct(copy, "do", "2026-05-31", "2026-06-02", 0.1, drift=0.4)
    for _ in range(2):
        correct(copy, "ph", "2026-04-01", None, 0.1)
    found = figures(tmp_path)
    assert [(each.rule, each.stop_ms) for each in found.alerts] == [
        ("across", None),
        ("within", at("2026-05-09T03:00")),
    ]
    assert [(each.channels, each.start_ms, each.stop_ms, each.first, each.second) for each in found.edits] == [
        *[(("ph",), START, at(MONTH[1]), 0.1, 0.1)] * 2,
        (("do",), at("2026-05-31"), at(MONTH[1]), 0.1, 0.3),
    ]
