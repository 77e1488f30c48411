import csv
import io

import numpy as np
import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.forecasting.long_range.fitted import long_range_of
from station_agent.forecasting.long_range.hydrology import simulate
from station_agent.forecasting.long_range.way_up import from_heading
from station_agent.forecasting.scenario import compare
from station_agent.forecasting.series import PeriodSeries
from station_training.forecasting.long_range.calibration import calibrate
from station_training.forecasting.long_range.forcing import Site
from support.programs import run
from support.springs import changed, day, far_sighted, spring, write_rows, write_table

SERIES = spring()


@pytest.mark.parametrize(
    ("meaning", "headings"),
    [
        ("height", ["level", "Water level (m AOD)", "GWL_m", "discharge", "水位", "head", "waterLevel"]),
        ("depth", ["depth", "Water level (ft below land surface)", "level m bgl", "DTW", "水位埋深", "level_mbtoc"]),
        (None, ["value", "B49F0232", "water_depth", "header"]),
    ],
)
def test_what_a_heading_says(meaning, headings):
    assert {from_heading(heading) for heading in headings} == {meaning}


def test_a_snowy_site_is_learnt_from_a_dip_every_fortnight():
    """The site has its own equations: a sharp freezing point, and a bucket that overflows."""
    rng, days = np.random.default_rng(2), 3650
    rain = rng.exponential(6, days) * (rng.random(days) < 0.4)
    temp = 3 - 13 * np.cos(2 * np.pi * np.arange(days) / 365.25) + rng.normal(0, 3, days)
    pack, soil, levels = 0, 40, [0]
    for wet, warm in zip(rain, temp, strict=True):
        pack += wet if warm < 0 else 0
        melt = min(pack, 4 * max(warm, 0))
        pack, soil = pack - melt, max(0, soil + melt + (0 if warm < 0 else wet) - 0.2 * max(warm, 0))
        levels.append(0.98 * levels[-1] + 0.01 * max(soil - 60, 0))
        soil = min(soil, 60)
    level, dips = np.array(levels[1:]), np.full(days, np.nan)
    dips[:2900:14] = level[:2900:14]
    series = PeriodSeries("day", SERIES.start, ("level", "rain", "temp"), np.column_stack([dips, rain, temp]))
    site = Site(series=series, drivers=series.values[:, 1:], roles=["rain", "temperature"], units=[None, None])
    hydrology = calibrate(site, 1).hydrology
    simulated = simulate(hydrology, "day", series.start, site.drivers)
    assert np.mean((simulated - level)[2900:] ** 2) < 0.08 * level[2900:].var()
    assert simulate(hydrology, "day", series.start, site.drivers[:2000]) == pytest.approx(simulated[:2000], abs=1e-9)


def test_a_trend_that_no_driver_explains_is_said():
    sinking = changed(SERIES, "level", slice(None), SERIES.values[:, 0] - 0.004 * np.arange(1000))
    trained, warnings = far_sighted(sinking)
    assert not long_range_of(trained.model).explains and "the drivers do not explain this site" in warnings[0]
    result = compare(trained.model, sinking, {"pumping": {day(1030): 900}})
    assert f"Warning: {warnings[0]}" in result.notes
    assert result.value[0] == pytest.approx(sinking.values[-1, 0], abs=0.1)
    assert result.lower[-1] < sinking.values[-1, 0] - 0.004 * 31 < result.upper[-1]


def test_a_depth_that_is_called_a_level_is_asked_about():
    depths = changed(SERIES, "level", slice(None), 30 - SERIES.values[:, 0])
    trained, (warning,) = far_sighted(depths)
    assert "answers its drivers the other way" in warning
    with pytest.raises(InputError, match="--target-is depth"):
        compare(trained.model, depths, {"pumping": {day(1030): 900}})


def test_a_level_without_drivers_still_has_a_model():
    alone = structs.replace(SERIES, names=("level",), values=SERIES.values[:400, :1])
    assert not long_range_of(far_sighted(alone)[0].model).explains


def test_the_commands_on_a_depth(tmp_path):
    depths = changed(SERIES, "level", slice(None), 30 - SERIES.values[:, 0])
    headings = ["Water level (m below ground)", "rain", "temp", "pumping (m3/d)"]
    table, bundle = write_table(tmp_path / "well.csv", depths, headings), tmp_path / "well.bundle"
    training = run("station-train", "forecast", table, "--target", headings[0], "--out", bundle)
    assert "is taken as a depth, by its name" in training.stdout and "have an NSE of" in training.stdout

    ask = ("station-agent", "forecast", table, "--model", bundle)
    (answer,) = csv.DictReader(io.StringIO(run(*ask, "--solve", "pumping", "--keep-below", 3.2).stdout))
    assert (answer["bound"], answer["until"]) == ("most", str(day(1364)))
    plan = write_rows(
        tmp_path / "plan.csv", [["date", "pumping"], *([day(row), answer["rate"]] for row in range(1000, 1365))]
    )
    assert f"Chance of going above 3.2 by {day(1364)}: 10%." in run(*ask, "--scenario", plan, "--above", 3.2).stderr
    assert "needs one limit" in run(*ask, "--solve", "pumping", expect=2).stderr

    looked = run("station-agent", "outlook", table, "--model", bundle, "--months", 2)
    months = list(csv.DictReader(io.StringIO(looked.stdout)))
    assert [(each["month"], each["percentile"]) for each in months] == [
        ("2021-09", ""),
        ("2021-10", ""),
        ("2021-11", ""),
    ]
    assert float(months[0]["value"]) == pytest.approx(depths.values[-26:, 0].mean(), abs=1e-5)
    assert "not ranked: that takes 5 years with this month, and the record has 3" in looked.stderr
