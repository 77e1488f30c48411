import numpy as np
import pytest

from station_agent.files.table import ReadOptions
from station_agent.forecasting.from_files.tables import open_table, series_for
from station_agent.forecasting.issue import issue
from station_agent.forecasting.scenario import compare
from station_training.forecasting.data import load
from station_training.forecasting.settings import Settings
from station_training.forecasting.train import train
from support.springs import as_days, changed, day, far_sighted, fitted, spring, trained, write_table

SERIES = spring()
GLITCHES = [("rain", -3276.8), ("rain", 6553.5), ("temp", -127), ("pumping", -9999)]


@pytest.mark.parametrize(("name", "value"), GLITCHES)
def test_a_station_takes_a_glitch_as_a_gap_and_says_so(name, value):
    found, expected = (
        issue(trained().model, as_days(changed(SERIES, name, 760, each)), day(760)) for each in (value, np.nan)
    )
    assert (found.steps, found.degraded) == (expected.steps, [name])
    assert f"Left out 1 of the values of '{name}' as glitches; the first is {value:g} on {day(760)}." in found.notes


def test_a_glitch_on_a_day_that_the_bundle_has_is_mended_from_it_and_still_degrades():
    found, expected = (
        issue(trained().model, as_days(each), day(730)) for each in (changed(SERIES, "rain", 730, -99), SERIES)
    )
    assert (found.steps, found.degraded, expected.degraded) == (expected.steps, ["rain"], [])


def test_training_takes_glitches_as_gaps_and_says_so():
    glitched = gapped = SERIES.until(day(150))
    for row, (name, value) in enumerate(GLITCHES, 60):
        glitched, gapped = changed(glitched, name, row, value), changed(gapped, name, row, np.nan)
    told, settings = [], Settings(target="level", method="mlr", horizon=1)
    found, expected = train(glitched, settings, "level", told.append), train(gapped, settings, "level")
    assert found.validation.scores() == expected.validation.scores()
    assert found.model.details == expected.model.details
    assert sum("as glitches" in remark for remark in told) == 3


def test_a_glitch_in_a_plan_or_in_the_record_before_it_is_a_gap():
    plan = {day(row): 5.0 for row in range(760, 790)}
    past = SERIES.until(day(760))
    model = far_sighted(SERIES.until(day(500)))[0].model
    found = compare(model, changed(past, "rain", 758, -999), {"rain": plan | {day(790): -3276.8, day(791): 0}})
    expected = compare(model, changed(past, "rain", 758, np.nan), {"rain": plan | {day(791): 0}})
    assert np.array_equal(found.value, expected.value)
    assert [note.startswith("In the plan") for note in found.notes if "as glitches" in note] == [False, True]


def test_a_days_glitch_does_not_hide_in_a_months_total(tmp_path):
    glitched, gapped = (changed(SERIES, "rain", 960, value) for value in (-9.9, np.nan))
    tables = [write_table(tmp_path / f"{at}.csv", each) for at, each in enumerate((glitched, gapped))]
    told, options = [], ReadOptions()
    chosen = Settings(target="level", period="month")
    (found, settings), (expected, _) = (load(table, chosen, options, remark=told.append) for table in tables)
    assert np.array_equal(found.values, expected.values, equal_nan=True)

    model = fitted(found, method="mlr", horizon=1, aggregates=settings.aggregates)
    replayed = series_for(model, open_table(tables[0], options, told.append))
    assert np.array_equal(replayed.values, expected.values, equal_nan=True)
    message, clean = (issue(model, as_days(each), day(980)) for each in (glitched, gapped))
    assert message.steps == clean.steps != []
    assert sum(f"the first is -9.9 on {day(960)}" in each for each in (*told, *message.notes)) == 3
