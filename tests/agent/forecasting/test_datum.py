import numpy as np
import pytest

from station_agent.forecasting.datum import datum_offset
from station_agent.forecasting.issue import issue
from station_agent.forecasting.replay import replay
from support.springs import UNTIL, as_days, changed, day, spring, trained

SERIES = spring()
FIRST = (UNTIL - day(0)).days


def stored(series, first):
    """What a station has that began on the row `first`."""
    return series.between(day(first).toordinal(), series.end)


def issued(series, first, today):
    return issue(trained().model, as_days(stored(series, first)), day(today))


def values(message):
    return np.array([step.value for step in message.steps])


def test_shared_days_show_another_datum_and_the_changes_are_the_same():
    message, expected = issued(SERIES.raised(-25), FIRST - 20, FIRST + 3), issued(SERIES, FIRST, FIRST + 3)
    assert values(message) + 25 == pytest.approx(values(expected), abs=1e-4)
    assert message.level == pytest.approx(expected.level - 25)
    assert "another datum" in message.notes[0]
    assert (message.levels_disagree, message.degraded) == (False, [])


@pytest.mark.parametrize("shared", [0, 1, 2])
@pytest.mark.parametrize("offset", [-25, 5])
def test_without_shared_days_the_levels_disagree_and_the_cure_is_named(shared, offset):
    assert datum_offset(trained().model, stored(SERIES.raised(offset), FIRST - shared)) == 0
    message = issued(SERIES.raised(offset), FIRST - shared, FIRST + 30)
    assert (message.levels_disagree, message.degraded, len(message.steps)) == (True, ["level"], 7)
    assert "The levels disagree" in message.notes[0]
    assert "station-agent correct level --offset" in message.notes[0]


def test_a_flood_on_the_first_days_is_forecast_from_and_then_passes():
    flood = 5 * 0.6 ** np.arange(len(SERIES) - FIRST)
    flooded = changed(SERIES, "level", slice(FIRST, None), SERIES.values[FIRST:, 0] + flood)
    during, after = issued(flooded, FIRST, FIRST), issued(flooded, FIRST, FIRST + 60)
    assert (during.level, during.levels_disagree) == (flooded.values[FIRST, 0], True)
    assert (after.notes, after.degraded) == ([], [])
    assert values(after)[0] == pytest.approx(values(issued(SERIES, FIRST, FIRST + 60))[0], abs=0.05)


def test_a_first_day_on_the_bench_is_left_out():
    message, expected = (issued(changed(SERIES, "level", FIRST, bad), FIRST, FIRST + 5) for bad in (0, np.nan))
    assert (message.steps, message.skill, message.degraded) == (expected.steps, expected.skill, ["level"])
    assert f"Left out 1 of the values of 'level' as glitches; the first is 0 on {UNTIL}." in message.notes


@pytest.mark.parametrize("bench_days", [2, 3])
def test_a_probe_on_the_bench_during_the_shared_days_is_no_datum(bench_days):
    benched = changed(SERIES, "level", slice(FIRST - 3, FIRST - 3 + bench_days), 0)
    message = issued(benched, FIRST - 3, FIRST + 5)
    assert (message.steps, message.levels_disagree) == (issued(SERIES, FIRST, FIRST + 5).steps, False)


def test_a_depth_given_for_an_elevation_is_no_datum():
    mirrored = changed(SERIES, "level", slice(None), 55 - SERIES.values[:, 0])
    assert datum_offset(trained().model, mirrored) == 0
    assert "not by a steady amount" in issued(mirrored, FIRST - 300, FIRST + 5).notes[0]


def test_a_forecast_from_a_wild_level_does_not_depend_on_whether_it_came_back():
    model, dropped = trained().model, changed(SERIES.until(day(830)), "level", slice(800, 803), 0)
    whole = replay(model, dropped, day(795))
    assert whole.dates() == dropped.dates()[795:]
    for today in (799, 801, 803):
        assert np.array_equal(replay(model, dropped.until(day(today + 1))).quantiles[0], whole.quantiles[today - 795])
    assert whole.scores()[0].rmse < 0.5
