"""A level against last month, last year and the normal."""

import pytest

from station_agent.store import corrections
from station_agent.store.changes import PRUNED_MS
from station_agent.times import DAY_MS, HOUR_MS
from station_deploy.office.report import tables
from station_deploy.office.report.months import Month
from support.office_folder import writing
from support.reports import at, figures, put, site


def well(path, channel, mays, **options):
    """A reading each noon of each May, the last of which is 2026's."""
    copy = site(path, tables=f"[channels]\n{channel}", days=0, every_ms=DAY_MS, **options)
    starts = [at(f"{2027 - len(mays) + years}-05-01T12:00") for years in range(len(mays))]
    readings = [(start + day * DAY_MS, value) for start, value in zip(starts, mays, strict=True) for day in range(31)]
    put(copy, channel.split()[0], readings)
    return copy


@pytest.mark.parametrize(("measures", "up"), [("elevation", 1), ("depth", -1)])
@pytest.mark.parametrize(("last", "sgi"), [(10.2, 0.5244), (9.8, -0.5244), (10.5, 1.2816), (9.1, -1.2816), (10.0, 0)])
def test_the_sgi_of_five_years(tmp_path, measures, up, last, sgi):
    mays = [*(each for each in (10.2, 9.8, 10.5, 9.1, 10.0) if each != last), last]
    well(tmp_path, f'level = {{unit = "m", measures = "{measures}"}}', mays)
    (level,) = figures(tmp_path).levels
    assert (level.standing.sgi, level.standing.years) == (up * sgi, 5)
    assert tables.rise(level, level.last_year) == pytest.approx(up * (last - mays[-2]))


def test_later_years_do_not_change_a_months_standing(tmp_path):
    well(tmp_path, 'level = {unit = "m", measures = "depth"}', [*range(1, 11), 20])
    (level,) = figures(tmp_path, month=Month(2025, 5)).levels
    assert (tables.standing(level), level.standing.years) == ("record low", 10)


@pytest.mark.parametrize(
    ("channel", "way_up"),
    [
        ('depth_to_water = {unit = "m"}', ["depth (from its name)"]),
        ('level = {unit = "m bgl"}', ["depth (from its name)"]),
        ('flow = {unit = "L/s"}', ["height (from its name)"]),
        ('water_level = {unit = "m"}', ["not known"]),
        ('elevation = {unit = "ft"}', ["height (from its name)"]),
        ('water_depth = {unit = "m"}', ["not known"]),
        ('battery_level = {unit = "V"}', []),
    ],
)
def test_the_way_up_of_a_station_that_does_not_say(tmp_path, channel, way_up):
    well(tmp_path, channel, [1, 2], described=False)
    levels = figures(tmp_path).levels
    assert [tables.way_up(each) for each in levels] == way_up
    assert all(tables.rise(each, each.last_year) is None for each in levels if not each.way_up)
    assert all(tables.change(each, each.last_year) == 1 for each in levels)


def test_a_few_days_are_not_ranked(tmp_path):
    copy = well(tmp_path, 'level = {unit = "m", measures = "depth"}', [5] * 6)
    put(copy, "level", [], instead=("2026-05-06", "2026-06-01"))
    (level,) = figures(tmp_path).levels
    assert (level.mean, tables.standing(level), level.last_year) == (None, "too few data", 5)


def test_dips_and_summaries_stand_in_for_readings(tmp_path):
    copy = site(tmp_path, tables='[channels]\nlevel = {unit = "m", measures = "depth"}', days=70, every_ms=HOUR_MS)
    with writing(copy) as store:
        corrections.add_dip(store, 1, corrections.Dip("level", at("2025-05-12"), 1.5, None, ""))
        store.write("DELETE FROM raw_readings WHERE time < ?", (at("2026-05-03"),))
        store.put(PRUNED_MS, at("2026-05-03"))
    found = figures(tmp_path)
    (level,) = found.levels
    assert (level.last_month, level.last_month_days, level.last_year, level.last_year_days) == (1, 30, 1.5, 1)
    assert "deleted its readings before 2026-05-03" in found.notes[0].en
    assert found.outages == []
