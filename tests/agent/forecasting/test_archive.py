from datetime import date, datetime, timedelta
from operator import itemgetter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from station_agent.errors import InputError
from station_agent.files.table import ReadOptions
from station_agent.forecasting.archive import Archive
from station_agent.forecasting.issue import issue
from station_agent.forecasting.replay import replay
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from support.programs import run
from support.springs import UNTIL, as_days, day, fitted, spring, write_rows, write_table
from support.streams import stream, write_stream

SERIES = spring()
FIRST = (UNTIL - day(0)).days


def issues(rows=range(400, 990)):
    """Rain forecasts that are about a third out. They begin long after the record does."""
    rain = SERIES.values[:, 1]
    return [
        (day(row), {day(row + lead): round(rain[row + lead] * error, 1) for lead, error in enumerate(errors, 1)})
        for row in rows
        for errors in [np.random.default_rng(row).lognormal(0, 0.3, 7).tolist()]
    ]


def with_archive(found):
    return structs.replace(SERIES, forecasts={"rain": Archive.of(found, "day", 7)})


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return tmp_path_factory.mktemp("archive") / "level.bundle"


@pytest.fixture(scope="module")
def model(bundle):
    return fitted(with_archive(issues()), bundle, until=UNTIL)


@given(st.lists(st.tuples(st.integers(0, 12), st.sets(st.integers(0, 20))), max_size=8))
def test_a_row_holds_the_newest_value_issued_by_then_and_in_the_last_three_days(drawn):
    found = [
        (day(at), dict.fromkeys(map(day, targets), n))
        for n, (at, targets) in enumerate(sorted(drawn, key=itemgetter(0)))
    ]
    rows = Archive.of(found, "day", 3).between(SERIES.start, SERIES.start + 16)
    for (row, step), value in np.ndenumerate(rows):
        usable = [values.get(day(row + step + 1)) for at, values in found if day(row - 2) <= at <= day(row)]
        assert value == pytest.approx([np.nan, *(each for each in usable if each is not None)][-1], nan_ok=True)


def test_forecasts_add_skill_and_without_them_the_intervals_still_hold(model):
    helped, blind = (
        replay(model, each, UNTIL).between(0, SERIES.start + 990) for each in (with_archive(issues()), SERIES)
    )
    assert helped.scores()[4].skill > blind.scores()[4].skill + 0.25 > 0.4
    assert blind.scores()[4].coverage > 0.8
    assert (blind.upper - blind.lower)[0, 4] > 1.5 * (helped.upper - helped.lower)[0, 4]
    assert blind.unforecast.all() and not helped.unforecast.any()


def test_neither_a_later_issue_nor_the_rain_that_came_changes_a_forecast(model):
    whole = replay(model, with_archive(issues()), UNTIL).between(SERIES.start + 800)
    then = replay(model, with_archive(issues(range(400, 801))).until(day(801)))
    assert np.array_equal(then.quantiles[0], whole.quantiles[0])


def test_a_missing_old_or_absurd_forecast_marks_the_message(model):
    def message(found):
        return issue(model, as_days(SERIES), day(800), weather={"rain": found})

    assert message(issues(range(790, 801))).degraded == []
    assert "not been renewed for 1 day" in message(issues(range(790, 800))).notes[0]
    for found in ([], issues(range(790, 798)), [(day(800), {day(801): -9999})]):
        assert message(found).degraded == ["rain"]
        assert "no weather forecast of 'rain'" in message(found).notes[0]


def test_the_replay_reads_an_archive_in_any_order_or_a_plain_table_for_the_last_day(model, bundle, tmp_path):
    write_table(tmp_path / "well.csv", SERIES.until(day(801)))
    rows = [[at, target, mm] for at, values in issues(range(FIRST, 810)) for target, mm in values.items()]
    write_rows(tmp_path / "all.csv", [["Issued", "date", "rain"], *rows[::-1]])
    write_rows(tmp_path / "last.csv", [["date", "rain"], [day(801), 40]])

    def last_value(*options):
        done = run("station-agent", "forecast", "well.csv", "--model", bundle, *options, cwd=tmp_path)
        return float(done.stdout.split()[-1].split(",")[3]), done.stderr

    value, told = last_value("--future", "all.csv")
    assert value == pytest.approx(replay(model, with_archive(issues()).until(day(801))).value[0, -1], abs=1e-5)
    assert "Degraded" not in told
    (without, told), (stormy, _) = last_value(), last_value("--future", "last.csv")
    assert "no weather forecast" in told
    assert stormy > without + 0.15


def loaded(tmp_path, rows, table=None, **choices):
    table = table or write_table(tmp_path / "well.csv", SERIES.until(day(30)))
    return load(table, Settings(target="level", **choices), ReadOptions(), write_rows(tmp_path / "issued.csv", rows))[0]


def test_an_issue_s_time_decides_the_day_or_hour_that_first_sees_it(tmp_path):
    rows = [
        ["issued", "date", "rain"],
        ["2019-01-05T07:00+08:00", "2019-01-07", 1],
        ["2019-01-05T19:00+08:00", "2019-01-07", 2],
    ]
    start = date(2019, 1, 4).toordinal()
    seen = loaded(tmp_path, rows, horizon=3).forecasts["rain"].between(start, start + 2)
    assert np.array_equal(seen, [[np.nan] * 3, [np.nan, 2, np.nan]], equal_nan=True)
    noon = datetime(2024, 5, 1, 12)
    table = write_stream(tmp_path / "stream.csv", stream(noon, 200))
    rows = [["issued", "time", "rain"], *(["2024-05-01 11:20", noon + timedelta(hours=at), at] for at in range(4))]
    series = loaded(tmp_path, rows, table, period="hour", horizon=2)
    seen = series.forecasts["rain"].between(series.end - 2, series.end)
    assert np.array_equal(seen, [[np.nan] * 2, [1, 2]], equal_nan=True)


@pytest.mark.parametrize(
    ("rows", "choices", "told"),
    [
        ([["2019-01-01", "2019-01-02", 1], ["2019-01-01", "2019-01-02", 2]], {}, "line 3 gives a second value"),
        ([["2019-01-01", "2019-01-02", 1], ["", "2019-01-03", 2]], {}, "line 3 has no date in 'issued'"),
        ([["2019-01-01", "2019-01-02", 1]], {"known": ("rain",)}, "Leave out --known"),
        ([["2019-01-01", "2019-01-02", 1]], {"drivers": ("temp",)}, r"no column is named as a driver is \(temp\)"),
    ],
)
def test_an_archive_that_cannot_be_used_is_refused(tmp_path, rows, choices, told):
    with pytest.raises(InputError, match=told):
        loaded(tmp_path, [["issued", "date", "rain"], *rows], **choices)


def test_an_archive_that_ends_before_training_does_is_refused():
    with pytest.raises(InputError, match="0 days of the training period, and 60 are needed"):
        fitted(with_archive(issues(range(800, 900))), until=UNTIL)


def test_a_spreadsheet_s_serial_dates_make_an_archive_too(tmp_path):
    series = loaded(tmp_path, [["issued", "date", "rain"], [43470, 43471, 1.5], [43470, 43472, 2.5]], horizon=2)
    start = date(2019, 1, 5).toordinal()
    assert series.forecasts["rain"].between(start, start + 1).tolist() == [[1.5, 2.5]]
