"""The detector on a simulated river."""

import random

import pytest
from msgspec import structs

from station_agent.events.band import expected_band
from station_agent.events.detector import MEMORY_MS, Detector, in_parts, with_service
from station_agent.events.from_files.replay import replay
from station_agent.events.past import BLOCK_MS
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS
from support import sondes
from support.sondes import BEGIN_MS, STEP_MS, add, record, rows

AT_MS = BEGIN_MS + 10 * DAY_MS + 5 * HOUR_MS


def judge(table, rate=4, model=None):
    return replay(model or sondes.trained().model, table if "ec" in table else record(table), rate, None)


def episodes(table, **options):
    return list(judge(table, **options).episodes.values())


def moved(episode):
    return {sondes.trained().model.details.names[move.channel]: move.value - move.expected for move in episode.moves}


def test_half_a_year_of_seasons_raises_nothing_and_a_spill_at_its_end_is_still_noticed():
    at_ms = BEGIN_MS + 180 * DAY_MS
    [episode] = episodes(add(rows(183), at_ms, 2))
    assert (episode.first_ms, episode.over_ms) == (at_ms, at_ms + 2 * HOUR_MS)
    assert (episode.kind, episode.ending) == ("water", "back")
    assert moved(episode) == pytest.approx(sondes.SPILL, rel=0.2)


def test_a_slow_plume_is_noticed_before_its_peak_each_time_and_leaves_no_echo():
    table, starts = rows(18), [AT_MS + hours * HOUR_MS for hours in (0, 24, 80, 135)]
    for start_ms in starts:
        add(table, start_ms, 8, {"ec": 40, "ph": -0.15, "do": -1}, smooth=True)
    found = episodes(table)
    assert len(found) == len(starts)
    for start_ms, episode in zip(starts, found, strict=True):
        assert start_ms < episode.first_ms < start_ms + 4 * HOUR_MS < episode.last_ms < start_ms + 8 * HOUR_MS


def test_water_that_stays_strange_stays_in_alarm_for_a_day_and_is_not_said_to_be_back():
    [episode] = episodes(add(rows(16), AT_MS, 60, {"ec": 80, "ph": -1, "do": -3}))  # nor is its return an event
    assert (episode.last_ms, episode.ending) == (AT_MS + DAY_MS, "settled")


def test_one_sensor_s_step_is_let_go_within_hours():
    [episode] = episodes(add(rows(13), AT_MS, 100, {"ph": 0.5}))
    assert (episode.kind, episode.ending, list(moved(episode))) == ("sensor", "settled", ["ph"])
    assert episode.last_ms < AT_MS + 7 * HOUR_MS


def test_a_fault_on_most_days_does_not_become_the_usual():
    table, starts = rows(26), [BEGIN_MS + day * DAY_MS + (day * 5 % 17) * HOUR_MS for day in range(8, 26) if day % 4]
    for start_ms in starts:
        add(table, start_ms, 0.75, {"ec": -150})
    assert [each.first_ms for each in episodes(table)] == starts


@pytest.mark.parametrize(("rain_mm", "rise_m", "cause"), [(6, 0, "rain"), (0, 0.6, "level"), (0.2, 0, None)])
def test_rain_or_a_rising_level_makes_it_a_storm(rain_mm, rise_m, cause):
    table = add(add(rows(12), AT_MS, 3, {"ec": -60, "do": -1}), AT_MS - HOUR_MS, 6, {"level": rise_m}, smooth=True)
    table[AT_MS - 2 * HOUR_MS]["rain"] = rain_mm
    episode = episodes(table)[0]
    assert (episode.kind, episode.cause) == ("storm" if cause else "water", cause)


def test_a_knocked_level_sensor_is_no_storm():
    assert {each.kind for each in episodes(add(rows(12), AT_MS, 2, {"level": 0.5}))} == {"sensor"}


def test_a_step_across_maintenance_raises_nothing_and_the_next_spill_is_noticed():
    readings = record(add(add(rows(13), AT_MS, 100, {"ec": 30, "ph": 0.3}), AT_MS + 5 * HOUR_MS, 1))
    assert episodes(readings)[0].first_ms == AT_MS
    serviced = {name: with_service(each, [AT_MS - MINUTE_MS]) for name, each in readings.items()}
    assert [each.first_ms for each in episodes(serviced)] == [AT_MS + 5 * HOUR_MS]


def test_a_lost_channel_leaves_the_others_working_and_is_not_said_to_be_back():
    table = add(rows(12), AT_MS, 2)
    for time_ms, row in table.items():
        for name in ["do"] * (time_ms > AT_MS - DAY_MS) + ["ph"] * (time_ms > AT_MS):
            del row[name]
    [episode] = episodes(table)
    assert (set(moved(episode)), episode.ending) == ({"ec", "ph"}, "unseen")


def test_a_change_during_a_gap_is_noticed_after_it():
    table = {at: row for at, row in add(rows(14), AT_MS, 100, {"ph": -1.5}).items() if not 0 <= at - AT_MS < 2 * DAY_MS}
    assert episodes(table)[0].first_ms == AT_MS + 2 * DAY_MS


@pytest.mark.parametrize(("minutes", "days", "delay_min"), [(1, 12, 2), (60, 30, 0), (240, 60, 0)])
def test_other_intervals(minutes, days, delay_min):
    table, at_ms = rows(days, step_ms=minutes * MINUTE_MS), BEGIN_MS + (days - 2) * DAY_MS
    model = sondes.train_on({time_ms: row for time_ms, row in table.items() if time_ms < at_ms}).model
    [episode] = episodes(add(table, at_ms, 5), model=model)
    assert episode.first_ms == at_ms + delay_min * MINUTE_MS


def untidy(seed, days=9):
    """Mixed and uneven intervals, gaps, spikes and spills."""
    chance, table = random.Random(seed), {}
    for name, minutes in zip(sondes.UNITS, (4, 15, 20, 60, 30), strict=True):
        time_ms = BEGIN_MS
        while time_ms < BEGIN_MS + days * DAY_MS:
            table.setdefault(time_ms, {})[name] = sondes.water(time_ms)[name] + (chance.random() < 0.002) * 9
            time_ms += round(minutes * MINUTE_MS * chance.uniform(0.3, 1.4)) + (chance.random() < 0.002) * 9 * HOUR_MS
    return add(dict(sorted(table.items())), BEGIN_MS + (days - 1) * DAY_MS, 3)


@pytest.mark.parametrize("seed", range(3))
def test_no_answer_depends_on_later_rows_on_the_runtime_or_on_how_the_record_is_split(seed):
    table = untidy(seed)
    whole = judge(table)
    assert any(each.first_ms >= BEGIN_MS + 8 * DAY_MS for each in whole.episodes.values())
    for count in (*random.Random(seed).sample(range(100, len(table)), 2), max(whole.alarms)):
        cut = judge(dict(list(table.items())[:count]))
        count = len(cut.scores)  # a row of rain alone has no score
        assert cut.scores == pytest.approx(whole.scores[:count], abs=1e-6)
        assert cut.alarms == {row: each for row, each in whole.alarms.items() if row < count}

    plain, scores, found = Detector(sondes.trained().model.details, 4, carries_on=False), [], {}
    for part in in_parts(record(table), BLOCK_MS):
        plain.copy().judge(part)  # which must leave the original alone
        verdicts = plain.judge(part)
        scores += verdicts.rows.scores
        found |= {each.first_ms: each for each in verdicts.episodes}
    assert found == whole.episodes and scores == pytest.approx(whole.scores, abs=1e-6)


def test_nothing_older_than_its_memory_counts():
    last_ms = BEGIN_MS + MEMORY_MS + 10 * DAY_MS
    table = add(add(rows(MEMORY_MS / DAY_MS + 11), BEGIN_MS + 8 * DAY_MS, 30), last_ms, 2)
    recent = {time_ms: row for time_ms, row in table.items() if time_ms >= last_ms - MEMORY_MS}
    assert judge(recent).scores[-96:] == pytest.approx(judge(table).scores[-96:], abs=1e-9)


def test_a_record_that_follows_training_is_judged_as_if_it_came_with_it():
    table = add(rows(23), BEGIN_MS + 21 * DAY_MS + STEP_MS, 8, smooth=True)
    model = sondes.trained().model
    model = model._replace(details=structs.replace(model.details, zoned=False))
    rest = judge(dict(list(table.items())[21 * 96 :]), model=model)
    assert rest.episodes and rest.scores == pytest.approx(judge(table).scores[21 * 96 :], abs=1e-6)


def test_more_alarms_a_month_notices_smaller_changes():
    table = rows(20)
    for day, share in enumerate((0.05, 0.08, 0.12, 0.2, 0.35, 0.6, 1, 3)):
        add(table, AT_MS + day * DAY_MS, 1, {name: share * by for name, by in sondes.SPILL.items()})
    few, usual, many = (len(episodes(table, rate=rate)) for rate in (0.5, 4, 30))
    assert 0 < few < usual < many


def test_the_band_holds_normal_readings_and_not_a_spill():
    readings, channel = record(add(rows(12), AT_MS, 2))["ec"], sondes.trained().model.details.channels[0]
    times, lows, highs = zip(
        *expected_band(channel, readings.between, AT_MS - DAY_MS, AT_MS + 2 * HOUR_MS), strict=True
    )
    values = readings.between(times[0], times[-1] + 1).values
    inside = [low <= value <= high for low, value, high in zip(lows, values, highs, strict=True)]
    assert sum(inside[:96]) > 88 and not any(inside[96:])


@pytest.mark.parametrize("factor", [0.001, 1000])
def test_a_channel_in_another_unit_than_the_model_was_trained_on_is_still_judged(factor):
    at_ms = BEGIN_MS + 17 * DAY_MS
    table = add(rows(18), at_ms, 3, {"ec": 25})
    rescaled = {time_ms: row | {"ec": row["ec"] * factor} for time_ms, row in table.items()}
    [episode] = [each for each in episodes(rescaled) if each.first_ms > BEGIN_MS + 10 * DAY_MS]
    assert episode.first_ms == at_ms
    assert moved(episode) == pytest.approx({"ec": 25 * factor}, rel=0.2)
