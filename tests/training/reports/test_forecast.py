import re

import numpy as np
from msgspec import structs

from station_agent.files.table import ReadOptions
from station_training.cli.forecast import forecast
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.reports.forecast_charts import broken_at_gaps
from support.graders import write_rows
from support.grading import output_of
from support.papers import well
from support.springs import write_table


def report(folder, series, *options):
    """The skill table that the command prints, and its page."""
    table, page = write_table(folder / "well.csv", series), folder / "report.html"
    printed, _ = output_of(
        forecast, table, "--target", series.names[0], "--out", folder / "w", "--report", page, *options
    )
    return re.findall(r"(?m)^\d +(\d+) +(\S+)", printed), page.read_text(encoding="utf-8")


def test_the_page_stands_alone_and_gives_the_validated_scores(tmp_path):
    series = structs.replace(well(), names=("<i>水位", "rain", "$evap$", "pumping"))
    series.values[300:310, 0] = np.nan
    series.values[100, 0] = -5000

    scores, html = report(tmp_path, series, "--horizon", 2)

    sections = ["Observed and forecast", "Skill by horizon", "Errors", "Driver importance", "Convergence", "The model"]
    assert re.findall("<h2>(.*)</h2>", html) == sections
    assert html.count("<figure") == 6
    assert len(scores) == 2
    for count, skill in scores:
        assert re.search(rf">{count}</td><td[^>]*>{float(skill):.3f}<", html)
    assert re.search(r'class="warning">[^<]*-5000', html), "the glitch that the terminal warned of"
    assert "Validating" not in html
    assert "&lt;i&gt;水位" in html
    assert not re.search(r"<i>|<script|(src|href)=\"http", html)
    assert "scenario" not in html


def test_a_scenario_is_labelled_and_a_regression_shows_its_tests(tmp_path):
    _, html = report(tmp_path, well("year", 40), "--method", "mlr", "--recipe", "paper", "--horizon", 1)
    assert "This is a scenario, not a forecast" in html
    assert "Adjusted R²" in html
    assert "no iterations to show" in html


def test_a_record_too_short_to_validate_says_so(tmp_path):
    _, html = report(tmp_path, well("year", 4), "--method", "gm11")
    assert "too short to hold any of it back" in html
    assert "Posterior-error check" in html


def test_the_site_is_named_by_the_table(tmp_path):
    rows = [(f"2024-01-{day:02}", "趵突泉", 27 + day / 100) for day in range(1, 29)]
    sites = []
    load(
        write_rows(tmp_path / "w.csv", "date,site,level", rows),
        Settings(target="level"),
        ReadOptions(),
        found_sites=sites.extend,
    )
    assert set(sites) == {"趵突泉"}


def test_lines_break_at_gaps():
    dates, values = broken_at_gaps(np.array([2000, 2001, 2005]), np.array([1.0, 2, 3]), "year")
    assert dates.astype("datetime64[Y]").astype(str).tolist() == ["2000", "2001", "2004", "2005"]
    np.testing.assert_equal(values, [1, 2, np.nan, 3])
