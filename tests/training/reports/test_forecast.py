import re

import numpy as np
from msgspec import structs

from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from station_training.reports.forecast import write_forecast_report
from station_training.reports.forecast_charts import broken_at_gaps
from support.papers import well


def report(folder, series, **chosen):
    trained = train(series, Settings(target=series.names[0], **chosen), "well")
    write_forecast_report(folder / "report.html", trained)
    return trained, (folder / "report.html").read_text(encoding="utf-8")


def test_the_page_stands_alone_and_gives_the_validated_scores(tmp_path):
    series = structs.replace(well(), names=("<i>水位", "rain", "$evap$", "pumping"))
    series.values[300:310, 0] = np.nan

    trained, html = report(tmp_path, series, horizon=2)

    sections = ["Observed and forecast", "Skill by horizon", "Errors", "Driver importance", "Convergence", "The model"]
    assert re.findall("<h2>(.*)</h2>", html) == sections
    assert html.count("<svg") == 6
    for score in trained.validation.scores():
        assert re.search(rf">{score.count}</td><td[^>]*>{score.skill:.3f}<", html)
    assert "&lt;i&gt;水位" in html
    assert not re.search(r"<i>|<script|(src|href)=\"http", html)
    assert "scenario" not in html


def test_a_scenario_is_labelled_and_a_regression_shows_its_tests(tmp_path):
    _, html = report(tmp_path, well("year", 40), method="mlr", recipe="paper", horizon=1)
    assert "This is a scenario, not a forecast" in html
    assert "Adjusted R²" in html
    assert "no iterations to show" in html


def test_a_record_too_short_to_validate_says_so(tmp_path):
    _, html = report(tmp_path, well("year", 4), method="gm11")
    assert "too short to hold any of it out" in html
    assert "Posterior-error check" in html


def test_lines_break_at_gaps():
    dates, values = broken_at_gaps(np.array([2000, 2001, 2005]), np.array([1.0, 2, 3]), "year")
    assert dates.astype("datetime64[Y]").astype(str).tolist() == ["2000", "2001", "2004", "2005"]
    np.testing.assert_equal(values, [1, 2, np.nan, 3])
