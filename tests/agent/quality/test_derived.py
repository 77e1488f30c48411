import json
from itertools import accumulate

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.errors import InputError
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.quality.derived.deriver import Deriver
from station_agent.quality.derived.kinds import Derivation
from station_agent.records import BELOW, ESTIMATED, FAIL, GOOD, MAINTENANCE, MISSING, SUSPECT, TIME_UNVERIFIED
from station_agent.times import DAY_MS, HOUR_MS, MINUTE_MS

WELL = {
    "head": {"kind": "elevation", "depth": "depth", "reference": 52.3, "datum": "NAVD88"},
    "depth": {"kind": "depth", "column": "column", "sensor_depth": 20},
    "column": {"kind": "barometric", "pressure": "total", "barometer": "air"},
}
WELL_UNITS = {"total": "kPa", "air": "hPa", "column": "cm", "depth": "m", "head": "m"}
TOTAL_KPA = 100 + 7.25 * 9.80665
NO_LEVELS = [("column", None, MISSING), ("depth", None, MISSING), ("head", None, MISSING)]


def deriver(tables, units, **keys):
    return Deriver(msgspec.convert(tables, dict[str, Derivation]), units, **keys)


def derive_one(table, value, in_unit="m", unit="m"):
    return deriver({"out": table}, {"in": in_unit, "out": unit}).feed(0, [("in", value, GOOD)])[0][1:]


def rain(totals, every_ms=15 * MINUTE_MS, times_ms=None, units=("count", "mm"), **keys):
    """The amounts from a gauge whose station restarts before every reading."""
    table, state, amounts = {"kind": "counter", "counter": "tips", "per_count": 1} | keys, None, []
    for at, total in enumerate(totals):
        gauge = deriver({"rain": table}, dict(zip(("tips", "rain"), units, strict=True)), state=state)
        derived = gauge.feed(times_ms[at] if times_ms else at * every_ms, [("tips", total, GOOD)])
        amounts += [value for _, value, _ in derived]
        state = json.loads(json.dumps(gauge.state))
    return amounts


def test_pressure_becomes_column_depth_and_elevation_in_that_order():
    derived = deriver(WELL, WELL_UNITS).feed(0, [("total", TOTAL_KPA, GOOD), ("air", 1000, GOOD), ("other", 1, GOOD)])
    assert derived == [("column", 725, GOOD), ("depth", 12.75, GOOD), ("head", 39.55, GOOD)]


def test_compensation_matches_a_real_logger(shared_data):
    table = read_table(shared_data / "files" / "hobo_level_baro.csv", ReadOptions(dayfirst=False))
    total, _, air, depths = (column.values for column in table.columns)
    well = deriver({"column": WELL["column"]}, {"total": "kPa", "air": "kPa", "column": "m"})
    columns = [well.feed(0, [("total", p, GOOD), ("air", b, GOOD)])[0][1] for p, b in zip(total, air, strict=True)]
    assert len(columns) == 300
    assert columns == pytest.approx(list(depths), abs=0.001)


def test_the_barometer_may_come_at_other_times_but_not_be_old():
    well = deriver(WELL, WELL_UNITS)
    assert well.feed(0, [("total", TOTAL_KPA, GOOD)]) == NO_LEVELS
    assert well.feed(1, [("air", 1000, GOOD)]) == []
    assert well.feed(HOUR_MS, [("total", TOTAL_KPA, GOOD)])[-1] == ("head", 39.55, GOOD)
    assert well.feed(2 * HOUR_MS, [("total", TOTAL_KPA, GOOD)]) == NO_LEVELS
    well.remember("air", 5 * HOUR_MS, 1000, GOOD)
    assert well.feed(3 * HOUR_MS, [("total", TOTAL_KPA, GOOD)]) == NO_LEVELS
    assert well.feed(5 * HOUR_MS, [("total", TOTAL_KPA, GOOD)])[-1] == ("head", 39.55, GOOD)


@pytest.mark.parametrize(
    ("air", "status", "head"),
    [
        (None, MISSING, (None, MISSING)),
        (1000, FAIL, (None, MISSING)),
        (1000, SUSPECT, (39.55, SUSPECT)),
        (1000, GOOD | BELOW, (39.55, SUSPECT)),
        (1000, GOOD | MAINTENANCE | TIME_UNVERIFIED, (39.55, GOOD | MAINTENANCE | TIME_UNVERIFIED)),
    ],
)
def test_an_inputs_status_is_handed_down(air, status, head):
    assert deriver(WELL, WELL_UNITS).feed(0, [("total", TOTAL_KPA, GOOD), ("air", air, status)])[-1][1:] == head


def test_a_derived_value_outside_its_span_stops_there():
    derived = deriver(WELL, WELL_UNITS, valid={"column": (0, 500)}).feed(0, [("total", TOTAL_KPA, 1), ("air", 1000, 1)])
    assert derived == [("column", 725, FAIL), *NO_LEVELS[1:]]


def test_vented_sensors_density_and_pressure_stated_as_length():
    vented = {"kind": "barometric", "pressure": "in", "vented": True}
    assert derive_one(vented, 1, "psi")[0] == pytest.approx(0.703070, abs=1e-6)
    assert derive_one(vented | {"density": 1025}, 1, "bar")[0] == pytest.approx(10.1972 / 1.025, abs=1e-4)
    logger = deriver({"column": WELL["column"]}, {"total": "m", "air": "kPa", "column": "m"})
    assert logger.feed(0, [("total", 11.5, GOOD), ("air", 98.0665, GOOD)]) == [("column", 1.5, GOOD)]


def test_elevation_may_be_below_the_datum():
    table = {"kind": "elevation", "column": "in", "reference": -4.2, "datum": "NAP"}
    assert derive_one(table, 100, "cm") == (-3.2, GOOD)


@pytest.mark.parametrize(
    ("stage", "flow"), [(0.1, (0, GOOD)), (4.2, (20, GOOD)), (9.2, (67.5, SUSPECT)), (1e300, (None, MISSING))]
)
def test_a_power_law_rating(stage, flow):
    table = {"kind": "rating", "stage": "in", "coefficient": 2.5, "exponent": 1.5, "zero_flow": 0.2, "rated_to": 5}
    assert derive_one(table, stage, unit="m3/s") == flow


def test_a_rating_table():
    table = {"kind": "table", "stage": "in", "points": [[1, 0], [2, 10], [3, 40]]}
    flows = [derive_one(table, stage, unit="m3/s") for stage in (0.5, 1, 1.5, 3, 4)]
    assert flows == [(0, GOOD), (0, GOOD), (5, GOOD), (40, GOOD), (70, SUSPECT)]
    assert derive_one(table | {"points": [[2, 10], [3, 40]]}, 1.5) == (None, MISSING)


def test_an_expression_without_a_result_is_missing():
    table = {"kind": "expression", "expression": "1 / 'in'"}
    assert [derive_one(table, value) for value in (4, 0)] == [(0.25, GOOD), (None, MISSING)]


def test_a_soft_sensor_is_marked_estimated_and_so_is_what_follows():
    tables = {
        "cod": {"kind": "model", "model": "from-toc", "inputs": ["toc"]},
        "load": {"kind": "expression", "expression": "cod * 2"},
    }
    units = dict.fromkeys(["toc", "cod", "load"], "mg/L")
    asked = []
    soft = deriver(tables, units, estimate=lambda *question: asked.append(question) or (4.5, GOOD))
    assert soft.feed(0, [("toc", 3, GOOD)]) == [("cod", 4.5, GOOD | ESTIMATED), ("load", 9, GOOD | ESTIMATED)]
    assert asked == [("from-toc", {"toc": 3}, "cod")]
    assert deriver(tables, units).feed(0, [("toc", 3, GOOD)])[0] == ("cod", None, MISSING | ESTIMATED)
    guessing = deriver(tables, units, estimate=lambda *_: (4.5, SUSPECT))
    assert [status for *_, status in guessing.feed(0, [("toc", 3, GOOD)])] == [SUSPECT | ESTIMATED] * 2


@pytest.mark.parametrize(
    ("totals", "keys", "amounts"),
    [
        ([115, 49, 115], {"wraps_at": 128}, [0, 0]),
        ([127, 1], {"wraps_at": 128}, [2]),
        ([115, 49, 50], {"wraps_at": 128}, [0, 1]),
        ([500, 0, 0, 501], {}, [0, 0, 1]),
        ([500, 0, 3, 4], {"wraps_at": 65536}, [0, 3, 1]),
        ([500, 2, 3, 3], {}, [0, 3, 0]),
        ([5, 0, 1, 2, 4, 5, 6], {}, [0, 1, 1, 2, 1, 1]),
        ([115, 65535, 116], {}, [None, 1]),
        ([115, 9000, 9001], {}, [None, 1]),
        ([10, 40, 41], {"max_per_hour": 100}, [None, 1]),
        ([10, 110], {}, [100]),
        ([10, None, 13], {"per_count": 0.2}, [None, 0.6]),
        ([10, 5000], {"units": ("count", "L")}, [4990]),
        ([1000.01, 1000.02], {"units": ("in", "mm"), "per_count": None}, [0.254]),
        ([10, 12, 12, 10, 13], {"times_ms": [0, 1000, 1000, 0, 2000]}, [2, 1]),
        ([10, 11, 13], {"times_ms": [999 * DAY_MS, 0, 1000]}, [2]),
    ],
)
def test_rain_from_a_counter(totals, keys, amounts):
    assert rain(totals, **keys) == amounts


@given(st.integers(0, 127), st.lists(st.integers(0, 32), max_size=30))
def test_a_wrapping_counter_loses_and_invents_nothing(first, tips):
    assert rain([total % 128 for total in accumulate(tips, initial=first)], wraps_at=128) == tips


@given(st.lists(st.integers(0, 70_000), max_size=20))
def test_no_totals_give_negative_or_impossible_rain(totals):
    amounts = [amount or 0 for amount in rain(totals, HOUR_MS, wraps_at=65536, max_per_hour=100)]
    assert min(amounts, default=0) >= 0
    assert sum(amounts) <= 100 * len(amounts)


def test_the_total_of_another_counter_is_not_carried_over():
    units = {"old": "mm", "new": "mm", "rain": "mm"}
    before = deriver({"rain": {"kind": "counter", "counter": "old"}}, units)
    before.feed(0, [("old", 10, GOOD)])
    after = deriver({"rain": {"kind": "counter", "counter": "new"}}, units, state=before.state)
    assert after.feed(HOUR_MS, [("new", 50, GOOD)]) == []


@pytest.mark.parametrize(
    ("tables", "units", "message"),
    [
        ({"total": {"kind": "expression", "expression": "head"}}, {}, "depends on itself.*depth needs column"),
        ({"air": {"kind": "expression", "expression": "air + 1"}}, {}, r"channels.air.derive.*\(air needs air\)"),
        ({"depth": WELL["depth"] | {"column": "colum"}}, {}, "channels.depth.derive.*Did you mean 'column'"),
        ({}, {"air": "degC"}, "channels.column.derive: 'degC' cannot be converted"),
        ({"depth": WELL["depth"] | {"column": "total"}}, {"depth": "kPa"}, "channels.depth.derive"),
        ({"air": {"kind": "counter", "counter": "total"}}, {"air": "mm"}, "per_count"),
    ],
)
def test_a_wrong_network_is_refused(tables, units, message):
    with pytest.raises(InputError, match=message):
        deriver(WELL | tables, WELL_UNITS | units)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "barometric", "pressure": "p"}, "either barometer"),
        (WELL["column"] | {"vented": True}, "either barometer"),
        (WELL["column"] | {"density": 1.025}, "kg/m3"),
        (WELL["depth"] | {"sensor_depth": -20}, "below the measuring point"),
        (WELL["head"] | {"datum": ""}, "name the datum"),
        (WELL["head"] | {"column": "c"}, "either depth"),
        ({"kind": "table", "stage": "s", "points": [[2, 1], [1, 0]]}, "rising stage"),
        ({"kind": "expression", "expression": "1 + 1"}, "name a channel"),
        ({"kind": "counter", "counter": "c", "wraps_at": 0}, "wraps_at"),
    ],
)
def test_wrong_settings_are_refused(table, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(table, Derivation)
