import json
import math

import numpy as np
import pytest
from scipy.stats import rankdata, spearmanr

from station_agent.errors import InputError
from station_training.cli.compare_grader import grader
from station_training.grading import comparison_measures as measures
from support.grading import SEA, output_of, sheet

# One pollutant at a time, which is where the papers' training fails.
BAYS = """
    site,time,codmn,din,po4p,oil
    胶州湾,2025-05-01,0.5,0.05,0.003,0.01
    胶州湾,2026-05-01,0.5,0.45,0.003,0.01
    [b]<i>B,2026-05-01,0.5,0.05,0.003,0.01
    C,2026-05-01,3.5,0.05,0.003,0.01
    D,2026-05-01,0.5,0.25,0.003,0.01
    E,2026-05-01,0.5,0.35,0.003,0.01
    F,2026-05-01,9,0.9,0.09,0.9
"""


def test_discrimination():
    assert measures.discrimination(np.array([4.0, 1, 3, 2])) == pytest.approx(1)
    assert measures.discrimination(np.array([0.0, 0, 7])) == pytest.approx((1 + math.sqrt(10)) / math.sqrt(13))
    assert math.isnan(measures.discrimination(np.ones(5)))


def test_stability_is_spearman_against_the_voters_rank_sum():
    scores = np.random.default_rng(1).integers(0, 6, (4, 15)).astype(float)
    voters = np.array([False, True, True, True])
    rank_sum = sum(rankdata(row) for row in scores[1:])
    assert measures.stability(scores, voters) == pytest.approx([spearmanr(row, rank_sum)[0] for row in scores])
    draws = measures.resampled_stability(scores, voters, seed=3)
    assert draws.shape == (4, 25)
    assert len(set(draws[1])) > 10
    assert (draws == measures.resampled_stability(scores, voters, seed=3)).all()


def test_json_and_report(tmp_path):
    report = tmp_path / "methods.html"
    options = ("--method", "bp,fuzzy", "--method", "nemerow", "--json", "--report", report)
    result = json.loads(output_of(grader, sheet(tmp_path, BAYS), *SEA, *options)[0])
    by_rule, network, fuzzy, nemerow = result["methods"]
    assert result["sites"] == ["胶州湾", "[b]<i>B", "C", "D", "E", "F"]
    assert by_rule["classes"] == network["classes"] == [4, 1, 3, 2, 3, 5]
    assert (network["agreement"]["agreement"], network["agreement"]["bad_passed"]) == (1, 0)
    assert max(network["weights"], key=network["weights"].get) == "din"
    assert network["training_history"][-1] < network["training_history"][0]
    assert len(fuzzy["resampled_stability"]) == 25
    assert nemerow["grades"][-1] == "very poor"
    page = report.read_text(encoding="utf-8")
    assert page.count("<figure") == 3
    assert (network["copies_the_rule"], fuzzy["copies_the_rule"]) == (True, False)
    assert "only a check of the fit" in page
    assert "胶州湾" in page
    assert "<i>" not in page


def test_the_papers_recipe_is_shown_to_pass_bad_water(tmp_path):
    report = tmp_path / "paper.html"
    output_of(grader, sheet(tmp_path, BAYS), *SEA, "--method", "bp", "--recipe", "paper", "--report", report)
    assert "Bad water called acceptable, of the 4 samples" in report.read_text(encoding="utf-8")


def test_the_table(tmp_path):
    printed, _ = output_of(grader, sheet(tmp_path, BAYS), *SEA, "--method", "fuzzy", "--every-sample")
    assert printed.count("胶州湾") == 2
    assert ["[b]<i>B", "2026-05-01", "1", "(0.250)", "1", "(1.000)"] in [line.split() for line in printed.splitlines()]


def test_wells_are_named_by_their_sample_numbers_as_in_a_survey(tmp_path):
    path = sheet(tmp_path, "SAMPLE_ID,din\nK1,0.1\nK2,0.25\nK3,0.35\nK4,0.6\n")
    assert json.loads(output_of(grader, path, *SEA, "--method", "fuzzy", "--json")[0])["sites"] == [
        "K1",
        "K2",
        "K3",
        "K4",
    ]


def test_refusals_come_before_any_training(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'kha-bp'"):
        output_of(grader, sheet(tmp_path, BAYS), *SEA, "--method", "khabp")
    with pytest.raises(InputError, match=r"gives 1 samples .* --every-sample"):
        output_of(grader, sheet(tmp_path, "site,din\nA,0.1\nA,0.2\n"), *SEA)
