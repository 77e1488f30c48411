import csv
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from station_agent.grading import limit_tables, rule
from station_agent.grading.limit_tables import load_standard
from station_agent.records import ABOVE, BELOW, NOT_DETECTED

GROUND, SEA = load_standard("gbt14848"), load_standard("gb3097")
RIVER, LAKE = load_standard("gb3838", "river"), load_standard("gb3838", "lake")
INDICATORS = [each for standard in (GROUND, SEA, RIVER, LAKE) for each in standard.indicators.values() if each.sides]


def class_of(standard, key, value):
    return rule.class_at(rule.position(standard.indicators[key], value))


def class_by_hand(row, value):
    """The first class whose limit the value meets, from the table's text in exact decimals."""
    cells = [row[numeral] for numeral in ("I", "II", "III", "IV", "V") if row.get(numeral)]
    for number, cell in enumerate(cells, 1):
        ends = [Decimal(end) for end in cell.replace("ND", "0").split("..")]
        meets = {"le": value <= ends[0], "ge": value >= ends[0], "gt": value > ends[0]}
        if meets.get(row["direction"], ends[0] <= value <= ends[-1]):
            return number
    return len(cells) + 1


@pytest.mark.parametrize(("standard", "rows"), [(GROUND, 39), (SEA, 35), (RIVER, 25)], ids=["ground", "sea", "surface"])
def test_every_limit_on_it_and_a_hair_to_either_side(standard, rows):
    text = (Path(limit_tables.__file__).with_name("tables") / f"{standard.name}.csv").read_text(encoding="utf-8")
    table = list(csv.DictReader(text.splitlines()))
    assert len(table) == rows
    for row in table:
        owner, key = (LAKE, "tp") if row["key"] == "tp_lake" else (standard, row["key"])
        cells = filter(None, (row.get(numeral) for numeral in ("I", "II", "III", "IV", "V")))
        for limit in (Decimal(end) for cell in cells for end in cell.replace("ND", "0").split("..")):
            for value in (limit, limit * Decimal("0.9999999999"), limit * Decimal("1.0000000001"), limit * 50):
                assert class_of(owner, key, float(value)) == class_by_hand(row, value), (key, value)


@pytest.mark.parametrize(
    ("standard", "key", "value", "expected"),
    [
        (GROUND, "f", 1.0, 1),
        (GROUND, "f", 1.01, 4),
        (GROUND, "ph", 8.5, 1),
        (GROUND, "ph", 5.5, 4),
        (GROUND, "ph", 9.01, 5),
        (GROUND, "odour", 1, 5),
        (GROUND, "las", 0.01, 2),
        (SEA, "do", 6.0, 2),
        (SEA, "ph", 8.6, 3),
        (RIVER, "do", 6.0, 2),
        (RIVER, "do", 7.5, 1),
        (RIVER, "ph", 9.1, 6),
        (RIVER, "tp", 0.1, 2),
        (LAKE, "tp", 0.1, 4),
    ],
)
def test_the_standards_special_cases(standard, key, value, expected):
    assert class_of(standard, key, value) == expected


@pytest.mark.parametrize(
    ("standard", "key", "value", "qualifier", "best", "worst"),
    [
        (GROUND, "as", 0.006, BELOW, 1, 3),
        (GROUND, "as", 0.01, BELOW, 1, 3),
        (GROUND, "as", math.nan, NOT_DETECTED, 1, 1),
        (GROUND, "as", 0.01, ABOVE, 4, 5),
        (GROUND, "las", 0.05, BELOW, 1, 2),
        (GROUND, "gross_alpha", 0.5, 0, 3, 3),
        (GROUND, "gross_alpha", 9.0, 0, 4, 5),
        (SEA, "faecal_coliform", 2400, ABOVE, 4, 5),
        (RIVER, "do", 0.5, BELOW, 6, 6),
        (RIVER, "do", 5.0, BELOW, 4, 6),
        (RIVER, "do", math.nan, NOT_DETECTED, 6, 6),
        (RIVER, "do", 20.0, ABOVE, 1, 1),
        (RIVER, "ph", 9.0, ABOVE, 6, 6),
        (RIVER, "ph", 8.0, BELOW, 1, 6),
    ],
)
def test_a_censored_result_spans_the_classes_it_allows(standard, key, value, qualifier, best, worst):
    places = rule.position_range(standard.indicators[key], value, qualifier, standard.worst_class)
    assert tuple(map(rule.class_at, places)) == (best, worst)


def test_position_is_linear_between_limits():
    assert rule.position(RIVER.indicators["nh3n"], 0.75) == pytest.approx(2.5)
    assert rule.position(RIVER.indicators["do"], 4.5) == pytest.approx(3.25)
    assert rule.position(RIVER.indicators["ph"], 7.5) == 0
    assert math.isnan(rule.position(RIVER.indicators["do"], math.nan))


@given(st.sampled_from(INDICATORS), st.lists(st.floats(0, 30), min_size=2, max_size=12))
def test_floats_and_arrays_agree_and_worse_water_is_never_placed_better(indicator, multiples):
    for limits in indicator.sides:
        reach = abs(limits.values[-1] - limits.ideal) or 1
        values = limits.ideal + limits.sign * reach * np.sort(multiples) / 10
        places = rule.position(indicator, values)
        assert places.tolist() == [rule.position(indicator, value) for value in values.tolist()]
        assert (np.diff(places) >= 0).all()
        assert (rule.class_at(places.round(4)) == rule.class_at(places)).all(), "a printed score stays in its class"


def test_the_middle_of_each_span_is_in_its_class():
    for indicator in INDICATORS:
        for water_class in range(1, indicator.limit_count + 2):
            for better, worse in rule.class_spans(indicator, water_class):
                assert rule.class_at(rule.position(indicator, (better + worse) / 2)) == water_class


def test_the_worst_indicators_decide():
    assert rule.verdict("abcd", [2, 4, 0, 4]) == rule.Verdict(4, ("b", "d"), ("c",))
    assert rule.verdict("ab", [0, 0]) == rule.Verdict(0, (), ("a", "b"))
