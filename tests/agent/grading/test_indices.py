import math

import pytest

from station_agent.cli.grade import grade
from station_agent.grading.limit_tables import load_standard
from support.grading import GROUND, RIVER, SEA, column, rows_of, sheet


def test_fuzzy_evaluation_worked_by_hand(tmp_path):
    # COD 2.5 is half I, half II. Nitrogen 0.38 is 0.2 II and 0.8 III. Both mean limits are 3.5 times a power of ten.
    cod, nitrogen = 2.5 / (2.5 + 3.8), 3.8 / (2.5 + 3.8)
    row = rows_of(grade, sheet(tmp_path, "site,codmn,din\nA,2.5,0.38\n"), *SEA, "--index", "fuzzy")[0]
    assert row["fuzzy_class"] == "3"
    assert float(row["fuzzy_score"]) == pytest.approx(cod * 1.5 + nitrogen * 2.8, abs=1e-4)


def test_fuzzy_evaluation_at_the_extremes(tmp_path):
    path = sheet(tmp_path, "site,do,nh3n\nanoxic,0,0.1\nspotless,,0\nempty,,\n")
    assert column(rows_of(grade, path, *RIVER, "--index", "fuzzy"), "fuzzy_class") == ["6", "1", ""]


def test_f_value_worked_by_hand_with_the_bacterial_class_after_it(tmp_path):
    path = sheet(tmp_path, "site,fe,mn,cl,total_coliform\nA,0.15,1,10,50\nB,0,0,0,\nC,5,5,500,\nD,,,,50\n")
    rows = rows_of(grade, path, *GROUND, "--index", "nemerow")
    assert float(rows[0]["nemerow_f"]) == pytest.approx(math.sqrt(((7 / 3) ** 2 + 36) / 2), abs=1e-4)
    assert column(rows, "nemerow_grade") == ["poor (IV)", "excellent", "very poor", ""]


@pytest.mark.parametrize(("count", "expected"), [(16, "poor"), (17, "fair")])
def test_one_class_four_indicator_among_enough_clean_ones_is_only_fair(tmp_path, count, expected):
    keys = [each.key for each in load_standard("gbt14848").official() if each.unit.startswith("mg/L")][:count]
    path = sheet(tmp_path, f"site,{','.join(keys)}\nA,600{',0' * (count - 1)}\n")
    assert rows_of(grade, path, *GROUND, "--index", "nemerow")[0]["nemerow_grade"] == expected
