import numpy as np
import pytest
from msgspec import structs

from station_agent.forecasting.from_files.bundles import load_model
from station_agent.forecasting.issue import issue, running_skill
from station_agent.forecasting.message import crossing, first_day_needed
from station_agent.forecasting.replay import replay
from support.springs import UNTIL, as_days, changed, day, fitted, spring, trained

SERIES = spring()
FIRST = (UNTIL - day(0)).days


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("forecaster") / "level.bundle"
    trained().save(path)
    return path


@pytest.fixture(scope="module")
def whole(bundle):
    return replay(load_model(bundle), SERIES, UNTIL)


def test_it_learns_the_spring_and_its_intervals_hold(whole):
    first, *_, last = whole.scores()
    assert first.skill > 0.85
    assert last.skill > 0.2
    assert 0.86 < first.coverage < 0.94
    assert (whole.lower < whole.value).all() and (whole.value < whole.upper).all()
    rain = SERIES.values[FIRST:, 1]
    width = (whole.upper - whole.lower)[:, 0]
    assert width[rain > 10].mean() > 2 * width[rain == 0].mean()


@pytest.mark.parametrize("today", [FIRST, 801, 845, 846, 930])
def test_no_later_row_changes_a_forecast(today):
    model = trained().model
    series = changed(changed(SERIES, "level", slice(838, 845), np.nan), "rain", slice(925, 935), np.nan)
    other_future = structs.replace(series, values=series.values.copy())
    other_future.values[today + 1 :] = spring(seed=1).values[today + 1 :] * 3
    expected = replay(model, series, UNTIL).between(0, series.start + today + 1)
    for variant in (other_future, series.until(day(today + 1))):
        found = replay(model, variant, UNTIL).between(0, series.start + today + 1)
        assert np.array_equal(found.value, expected.value)
        assert np.array_equal(found.quantiles, expected.quantiles)


@pytest.mark.parametrize("today", [FIRST, FIRST + 2, 999])
def test_a_new_station_gives_the_replays_numbers(bundle, whole, today):
    stored = as_days(SERIES.between(UNTIL.toordinal(), SERIES.end))
    message = issue(load_model(bundle), stored, day(today))
    assert (message.issued, message.model, message.stale, message.degraded) == (str(day(today)), "level", False, [])
    assert [step.target for step in message.steps] == [str(day(today + horizon)) for horizon in range(1, 8)]
    for name in ("value", "lower", "upper"):
        assert [getattr(step, name) for step in message.steps] == getattr(whole, name)[today - FIRST].tolist()
    assert (message.skill.count if message.skill else 0) == min(today - FIRST + 1, 90)
    assert message.skill.enough == (today == 999)
    validated = trained().validation.scores()[0]
    assert (message.validated_skill.value, message.validated_skill.count) == (
        round(validated.skill, 4),
        validated.count,
    )


def test_a_model_installed_years_after_its_record_ends_still_has_skill():
    later = structs.replace(SERIES, start=SERIES.start + 3653).until(day(3653 + 120))
    replayed = replay(trained().model, later, day(3653))
    assert replayed.scores()[0].skill > 0.8 and replayed.scores()[0].coverage > 0.8
    assert not replayed.notes


def test_a_station_with_no_days_forecasts_from_the_bundle_alone(bundle):
    assert issue(load_model(bundle), {}, day(FIRST - 1)).level == SERIES.values[FIRST - 1, 0]
    assert first_day_needed(trained().model.manifest) == day(0)


def test_both_runtimes_give_the_same_forecasts(bundle, whole):
    on_numpy = load_model(bundle, "numpy")
    assert replay(on_numpy, SERIES, UNTIL).value == pytest.approx(whole.value, abs=2e-6)


@pytest.mark.parametrize("today", [900, -400])
def test_stale_input_is_said_instead_of_forecast(bundle, today):
    message = issue(load_model(bundle), as_days(SERIES.until(day(min(898, today - 2)))), day(today))
    assert (message.stale, message.steps) == (True, [])
    assert f"no value for {day(today)}" in message.notes[0]
    assert crossing(message, below=99) is None


def test_notes_are_in_the_stations_language():
    stored = as_days(changed(SERIES, "rain", slice(898, None), np.nan))
    assert issue(trained().model, stored, day(900), "zh").notes == [
        "预报质量下降：最近 7 天中，“rain”有 3 个值缺测，已用常年值代替。"
    ]
    assert issue(trained().model, stored, day(1005), "zh").notes[0].startswith("暂无预报")


def test_a_dead_driver_degrades_the_forecast_visibly(bundle):
    dead = changed(SERIES, "rain", slice(850, None), np.nan)
    message = issue(load_model(bundle), as_days(dead), day(990))
    assert (len(message.steps), message.degraded) == (7, ["rain"])
    assert "7 of the last 7 days" in message.notes[0]
    first = replay(trained().model, dead, day(850)).scores()[0]
    assert first.skill > -0.1
    assert first.coverage > 0.75


def test_a_late_driver_is_not_used_before_it_arrives(tmp_path):
    late = fitted(SERIES, tmp_path / "late.bundle", until=UNTIL, late={"rain": 1})
    with_today, without_today, without_yesterday = (
        issue(load_model(tmp_path / "late.bundle"), as_days(changed(SERIES, "rain", rows, value)), day(900))
        for rows, value in ((900, 80), (900, np.nan), (899, np.nan))
    )
    assert with_today == without_today
    assert (without_today.degraded, without_yesterday.degraded) == ([], ["rain"])
    assert replay(late, SERIES, UNTIL).scores()[0].skill < 0.3


def test_a_driver_known_ahead_helps_and_is_labelled(tmp_path, whole):
    foreseeing = fitted(SERIES, tmp_path / "ahead.bundle", until=UNTIL, known=("rain",))
    assert replay(foreseeing, SERIES, UNTIL).scores()[-1].skill > whole.scores()[-1].skill + 0.3
    wet, dry = (
        issue(load_model(tmp_path / "ahead.bundle"), as_days(changed(SERIES, "rain", slice(901, 908), mm)), day(900))
        for mm in (10, 0)
    )
    assert wet.steps[-1].value > dry.steps[-1].value + 0.3
    assert "scenario" in wet.notes[0]
    assert issue(load_model(tmp_path / "ahead.bundle"), as_days(SERIES.until(day(901))), day(900)).degraded == ["rain"]


def test_the_correction_adapts_when_the_site_changes():
    reversed_spring = changed(SERIES, "level", slice(FIRST, None), 55 - SERIES.values[FIRST:, 0])
    replayed = replay(trained().model, reversed_spring, day(900))
    assert replayed.scores()[0].skill > -0.1
    assert structs.replace(replayed, value=replayed.uncorrected).scores()[0].skill < -1


def test_one_wild_reading_does_no_lasting_harm():
    assert replay(trained().model, changed(SERIES, "level", 760, 0), day(860)).scores()[0].skill > 0.7


def test_worse_than_persistence_needs_more_than_one_bad_day(whole):
    assert not running_skill(whole).worse_than_persistence
    freak = structs.replace(whole, value=whole.value.copy())
    freak.value[-5] += 10
    assert running_skill(freak).value < -1
    assert not running_skill(freak).worse_than_persistence
    biased = structs.replace(whole, value=whole.value + 0.15)
    assert running_skill(biased).worse_than_persistence
    assert not running_skill(biased.between(whole.issued[-6])).worse_than_persistence


def test_forecasts_of_the_training_period_are_labelled(whole):
    replayed = replay(trained().model, SERIES, day(100))
    assert replayed.dates() == SERIES.dates()[100:]
    assert "trained on the days before 2021-01-01" in replayed.notes[0].text()
    assert np.array_equal(replayed.between(UNTIL.toordinal()).value, whole.value)
