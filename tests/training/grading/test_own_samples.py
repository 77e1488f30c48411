from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from station_agent.errors import InputError
from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.grading.limit_tables import load_standard
from station_agent.grading.model import load_grader
from station_agent.models.bundle import Bundle
from station_training.grading.bp import best_intervals
from station_training.grading.holdout import hold_out
from station_training.grading.labelled import read_labelled
from station_training.grading.sampling import by_the_rule
from station_training.grading.settings import GraderSettings
from station_training.grading.summary import warnings
from station_training.grading.train import BEFORE, MAJORITY, MODEL, RULE, train_grader, update_grader
from support.graders import RIVER, awkward_values, one, trained, write_rows

STANDARD = load_standard("gb3838", "river")


def read(tmp_path, header, rows, keys, label="lab"):
    table = read_table(write_rows(tmp_path / "lab.csv", header, rows), ReadOptions(), need_times=False)
    return read_labelled(table, STANDARD, keys, label)


def river_survey(tmp_path, class_of, count=400):
    rng = np.random.default_rng(1)
    rows = [
        (f"S{row % 8}", f"2024-{row * 12 // count + 1:02}-15", rng.uniform(6, 10), rng.uniform(0, 1))
        for row in range(count)
    ]
    return read(tmp_path, "site,time,do,nh3n,lab", [(*row, class_of(*row)) for row in rows], ("do", "nh3n"))


def learn(samples, method="ga-bp", **options):
    return train_grader(GraderSettings("gb3838", samples.keys, method, "river", label="lab"), "lab", samples, **options)


def update(grader, samples):
    return update_grader(grader, "quality", samples, 0, print)


@pytest.mark.parametrize("method", ["ga-bp", "hypersphere"])
def test_it_learns_a_laboratory_class_that_the_rule_cannot_see(tmp_path, method):
    # The laboratory also measures phosphorus, which here rises with ammonia.
    samples = river_survey(tmp_path, lambda site, time, do, nh3n: ("II", "Ⅲ类", "IV", "5")[int(nh3n * 4)])
    result = learn(samples, method)
    answers = result.checks[0].answers
    assert answers[MODEL].agreement > 0.85 > 0.45 > max(answers[RULE].agreement, answers[MAJORITY].agreement)
    assert answers[RULE].bad_called_acceptable == 1
    assert "2 of the 8 sites" in result.checks[0].samples
    assert result.weights["nh3n"] > result.weights["do"]
    assert result.grader.grade({"nh3n": [0.9]}).model_class.tolist() == [5]


def test_a_grader_that_passes_bad_water_is_warned_of_though_it_beats_its_rivals(tmp_path):
    # A third of the water is bad for a reason that the sensors cannot see.
    samples = river_survey(tmp_path, lambda site, time, do, nh3n: 5 if int(do * 1e4) % 3 == 0 else 2 + (nh3n > 0.3))
    result = learn(samples, "bp")
    model = result.checks[0].answers[MODEL]
    assert model.agreement > result.checks[0].answers[RULE].agreement
    assert f"{model.bad_passed} of the {model.bad_samples} held-out samples that you labelled" in warnings(result)[0]


def test_a_grader_that_was_never_tried_on_bad_water_says_so(tmp_path):
    result = learn(river_survey(tmp_path, lambda site, time, do, nh3n: 2 + (nh3n > 0.3)), "bp")
    assert "include none labelled worse than III" in warnings(result)[0]


def test_one_input_far_from_a_sites_samples_is_unfamiliar(tmp_path):
    rng, keys = np.random.default_rng(2), ("ph", "nh3n", "tp")
    rows = [(rng.uniform(7.1, 8.9), nh3n, 0.01, 2 + (nh3n > 0.5)) for nh3n in rng.uniform(0.3, 1, 150)]
    grader = learn(read(tmp_path, "ph,nh3n,tp,lab", [*rows, (3, 0.5, 0.01, 3)], keys), "hypersphere").grader

    def unfamiliar(grader, **changes):
        return grader.grade({"ph": 8, "nh3n": 0.6, "tp": 0.01} | changes).unfamiliar.tolist()

    # One glitch at pH 3 does not make everything above it familiar.
    assert unfamiliar(grader, ph=[6.1, 7.0, 8.9, np.nan]) == [True, False, False, False]
    assert unfamiliar(grader, nh3n=[0.02, 0.3], tp=0.011) == [True, False]
    assert unfamiliar(grader, tp=0.019) == [True]

    acid = read(tmp_path, "ph,nh3n,tp,lab", [(6.1, 0.6 + row / 100, 0.01, 3) for row in range(5)], keys)
    assert unfamiliar(update(grader, acid).grader, ph=[6.1, 8, 5]) == [False, False, True]

    # A stored bundle may have no familiar values. It runs on its spheres, and an update says what it lacks.
    stored = {name: value for name, value in grader.bundle.manifest.details.items() if name != "familiar"}
    manifest = structs.replace(grader.bundle.manifest, details=stored)
    older = load_grader(Bundle(manifest, grader.bundle.programs, grader.bundle.arrays))
    assert unfamiliar(older, ph=6.1) == [False]
    assert "Train it anew" in warnings(update(older, acid))[0]


def test_validation_never_trains_on_the_rows_it_scores(tmp_path):
    samples = river_survey(tmp_path, lambda site, time, do, nh3n: 5 if time >= "2024-10" else 2 + (nh3n > 0.5))
    result = learn(samples, "bp", validate="time")
    assert "from 2024-10-15 on" in result.checks[0].samples
    assert result.checks[0].answers[MODEL].agreement == 0


def test_water_worse_than_any_labelled_is_not_given_the_worst_label(tmp_path):
    grader = learn(river_survey(tmp_path, lambda site, time, do, nh3n: 2 + (nh3n > 0.5)), "bp").grader
    assert grader.grade({"do": 8, "nh3n": [0.7, 8]}).model_class[1] >= 5


def test_held_out_sites_are_whole(tmp_path):
    samples = river_survey(tmp_path, lambda *row: 2)
    sites = np.array(samples.table.labels["site"])
    for seed in range(5):
        held = hold_out(samples.table, samples.rows, None, seed).held
        assert held.mean() == 0.25
        assert not set(sites[held]) & set(sites[~held])


def test_a_file_without_sites_or_times_holds_out_its_last_rows_and_says_so(tmp_path):
    samples = read(tmp_path, "nh3n,lab", [(row / 10, 2) for row in range(8)], ["nh3n"])
    split = hold_out(samples.table, samples.rows, None, 0)
    assert split.held.tolist() == [False] * 6 + [True] * 2
    assert "no usable sites or times" in split.description
    for by in ("site", "time"):
        with pytest.raises(InputError, match=f"with --{by}"):
            hold_out(samples.table, samples.rows, by, 0)


def test_labels_as_people_write_them(tmp_path):
    labels = ["3", "iii", "Ⅳ类", "劣Ⅴ类", "", "2.0", "--"]
    samples = read(tmp_path, "nh3n,Lab", [(0.5, label) for label in labels], ["nh3n"])
    assert samples.examples.classes.tolist() == [3, 3, 4, 6, 2]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("do,nh3n,lab", [(8, 1, 3), (8, 1, 2), (8, 1, 7)], "line 4, column 'lab': '7' is not a class"),
        ("do,nh3n,labs", [(8, 1, 3)], "no column 'lab'.*Did you mean 'labs'"),
        ("do,lab", [(8, 3), (7, 2)], "no labelled row has a value of nh3n"),
        ("do,nh3n,lab", [(8, 1, 3), (8, 0.3, 2)], "needs 20 labelled samples"),
        ("do,nh3n,lab", [(8, 1, 3)] * 30, "two classes or more"),
    ],
)
def test_files_that_cannot_be_learnt_from(tmp_path, header, rows, message):
    with pytest.raises(InputError, match=message):
        learn(read(tmp_path, header, rows, ("do", "nh3n")))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 4)), min_size=1, max_size=12))
def test_no_other_rising_cut_gets_more_samples_right(pairs):
    scores, classes = np.array(pairs).T
    intervals = best_intervals(scores * 1.0, classes)
    answers = [next(each.water_class for each in intervals if score <= each.high) for score in scores]
    best = max((np.array(cut)[scores] == classes).sum() for cut in combinations_with_replacement(range(1, 5), 6))
    assert (answers == classes).sum() == best


def test_an_update_makes_new_water_familiar_and_forgets_nothing(tmp_path):
    old = trained("hypersphere")
    spill = read(tmp_path, ",".join(RIVER), [(7.6, 9, 1, 90 + row, 0.01) for row in range(5)], RIVER, None)
    assert one(old.grader, nh3n=92).unfamiliar.all()
    new = update(old.grader, spill)
    assert not one(new.grader, nh3n=92).unfamiliar.any()
    values = awkward_values(old.grader.indicators)
    assert np.mean(new.grader.grade_rows(values).model_class == old.grader.grade_rows(values).model_class) > 0.99
    assert len(old.bundle.arrays["shell"]) < 0.35 * 6 * 400
    assert "not been validated" in warnings(new)[0]


def test_a_few_wrong_labels_do_not_ruin_an_update(tmp_path):
    old = trained("hypersphere").grader
    examples = by_the_rule(old.indicators, awkward_values(old.indicators, 600))
    labels = np.where(np.arange(len(examples)) % 20 == 0, 2, examples.classes)
    rows = [[*("" if np.isnan(v) else v for v in row), k] for row, k in zip(examples.values, labels, strict=True)]
    new = update(old, read(tmp_path, ",".join([*RIVER, "lab"]), rows, RIVER))
    assert np.mean(new.grader.grade_rows(examples.values).model_class == examples.classes) > 0.97
    assert new.bundle.manifest.settings["label"] == "lab", "the next update reads the same column"
    assert new.checks[0].answers[MODEL].agreement >= new.checks[0].answers[BEFORE].agreement - 0.02
