import csv
import io
from datetime import UTC, datetime, time

import numpy as np
import pytest
from msgspec import structs

from station_agent.commands.corrections import RecordDip
from station_agent.files.table import ReadOptions
from station_agent.forecasting.issue import issue
from station_agent.forecasting.replay import replay
from station_agent.times import DAY_MS, HOUR_MS, to_ms
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.forecasting_station import ForecastingStation
from support.programs import run
from support.springs import UNTIL, as_days, changed, day, fitted, spring, write_table

TRUE = spring()
FIRST = (UNTIL - day(0)).days
DIPS = np.cumsum(np.random.default_rng(0).integers(5, 20, 75))
DIPPED = changed(TRUE, "level", np.setdiff1d(np.arange(len(TRUE)), DIPS), np.nan)


@pytest.fixture(scope="module")
def model():
    return fitted(DIPPED, until=UNTIL, dip_days=12)


def test_the_commands_give_every_day_s_level_from_irregular_dips(tmp_path):
    write_table(tmp_path / "dips.csv", DIPPED)
    run("station-train", "forecast", "dips.csv", "--target=level", f"--until={UNTIL}", "--out=a.bundle", cwd=tmp_path)
    done = run("station-agent", "forecast", "dips.csv", "--model=a.bundle", f"--from={UNTIL}", cwd=tmp_path)
    rows = [row for row in csv.DictReader(io.StringIO(done.stdout)) if row["horizon"] == "1"]
    assert [row["issued"] for row in rows] == [str(day(row)) for row in range(FIRST, len(TRUE))]
    true, until_last_dip = TRUE.values[FIRST:, 0], slice(DIPS[-1] - FIRST)
    errors = np.array([float(row["level"]) for row in rows]) - true
    held = TRUE.values[DIPS[np.searchsorted(DIPS, np.arange(FIRST, len(TRUE)), "right") - 1], 0]
    assert errors[until_last_dip].std() < 0.5 * (held - true)[until_last_dip].std()
    inside = [float(row["lower"]) <= level <= float(row["upper"]) for row, level in zip(rows, true[1:], strict=False)]
    assert 0.8 < np.mean(inside) < 0.99
    assert f"Last measured: {day(int(DIPS[-1]))}" in done.stderr


@pytest.mark.parametrize("today", [DIPS[-8] - 1, DIPS[-8], DIPS[-8] + 3])
def test_no_later_dip_or_driver_changes_a_forecast(model, today):
    whole = replay(model, DIPPED, UNTIL).between(DIPPED.start + today)
    latest = replay(model, DIPPED.until(day(int(today) + 1)))
    assert (latest.issued[0], latest.present[0]) == (whole.issued[0], whole.present[0])
    assert np.array_equal(latest.quantiles[0], whole.quantiles[0])


def test_a_depth_is_forecast_as_the_mirror_of_the_height(model):
    depths = structs.replace(DIPPED, values=DIPPED.values * [-1, 1, 1, 1])
    mirrored = replay(fitted(depths, until=UNTIL, dip_days=12), depths)
    assert -mirrored.value == pytest.approx(replay(model, DIPPED).value, abs=1e-3)


def test_it_says_when_dips_or_drivers_stop(model):
    last = int(DIPS[-1])
    fresh, overdue, lost = (issue(model, as_days(DIPPED), day(last + days)) for days in (5, 40, 80))
    assert (fresh.degraded, fresh.last_measured) == ([], str(day(last)))
    assert overdue.degraded == ["level"] and "40 days ago" in overdue.notes[0]
    assert lost.stale
    dry = changed(DIPPED, "rain", slice(last + 1, None), np.nan)
    without_rain = issue(model, as_days(dry), day(last + 5))
    assert without_rain.degraded == ["rain"]
    assert without_rain.steps[0].upper - without_rain.steps[0].lower > 1.3 * (
        fresh.steps[0].upper - fresh.steps[0].lower
    )
    silent = issue(model, as_days(DIPPED.until(day(last + 3))), day(last + 5))
    assert silent.stale and "none has a value" in silent.notes[0]


def test_a_station_trains_on_its_manual_dips_and_takes_up_a_new_one(simulate, tmp_path, monkeypatch):
    writer = simulate(
        '[channels.level]\nunit = "m"\n[channels.rain]\nunit = "mm"\naggregate = "sum"',
        '[forecasts.level]\nmodel = "level"',
    )
    shift = datetime.now(UTC).date() - day(0)

    def noon_ms(row):
        return to_ms(datetime.combine(day(int(row)) + shift, time(12), UTC))

    for row in range(400):
        writer.now_ms = noon_ms(row)
        writer.take(writer.now_ms, rain=float(TRUE.values[row, 1]))
        if row in DIPS:
            writer.run(RecordDip(channel="level", time_ms=writer.now_ms, value=float(TRUE.values[row, 0])))
    writer.now_ms += DAY_MS
    series, settings = load(writer.station.config.database, Settings(target="level"), ReadOptions())
    fitted(series, tmp_path / "level.bundle", dip_days=settings.dip_days)
    station = ForecastingStation(writer, tmp_path / "level.bundle", monkeypatch)
    before = station.after(0)
    assert before["issued"] == str(day(399) + shift) > before["last_measured"]
    writer.run(RecordDip(channel="level", time_ms=noon_ms(398), value=before["level"] + 0.3))
    after = station.after(HOUR_MS)
    assert after["last_measured"] == str(day(398) + shift)
    assert after["level"] > before["level"] + 0.1
