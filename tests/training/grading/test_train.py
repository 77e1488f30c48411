import numpy as np
import pytest
from msgspec import structs

from station_agent.files.reader import read_table
from station_agent.files.table import ReadOptions
from station_agent.grading.limit_tables import load_standard
from station_training.grading.agreement import agreement
from station_training.grading.labelled import read_labelled
from station_training.grading.sampling import by_the_rule, same_class_samples
from station_training.grading.settings import METHODS
from station_training.grading.summary import print_summary, warnings
from station_training.grading.train import MODEL
from support.graders import RIVER, awkward_values, one, trained


def assert_gives_back_the_rules_class(result, values):
    """A check of the fit, and no accuracy: the rule's answer is one of the model's inputs."""
    grader = result.grader
    truth = by_the_rule(grader.indicators, values).classes
    found = agreement(grader.details.standard, truth, grader.grade_rows(values).model_class)
    least, most = (0.97, 0.015) if grader.details.spheres else (0.99, 0.003)
    assert found.agreement >= least
    assert found.bad_called_acceptable <= most


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("file", "standard", "keys"),
    [
        ("seawater", "gb3097", ()),
        ("surface_4h", "gb3838", RIVER),
        ("groundwater_bangladesh", "gbt14848", ()),
        ("groundwater_telangana", "gbt14848", ()),
    ],
)
def test_the_fit_to_the_rule_holds_on_real_water(shared_data, method, file, standard, keys):
    result = trained(method, standard, keys)
    table = read_table(shared_data / "quality" / f"{file}.csv", ReadOptions(), need_times=False)
    samples = read_labelled(table, result.grader.details.standard, result.grader.keys, None)
    assert_gives_back_the_rules_class(result, samples.examples.values)


@pytest.mark.parametrize(
    ("method", "standard", "keys", "seed"),
    [
        *[(method, "gb3838", RIVER, 0) for method in METHODS],
        ("bp", "gbt14848", (), 0),
        ("hypersphere", "gbt14848", (), 0),
        ("ga-bp", "gbt14848", ("f",), 1),  # skips two classes
        ("hypersphere", "gbt14848", ("ph",), 2),  # a range
        ("pso-bp", "gbt14848", ("odour", "las", "gross_alpha"), 3),  # limits of zero, and an open end
        ("kha-bp", "gb3097", ("do",), 4),  # a value on the limit fails
    ],
)
def test_the_fit_to_the_rule_holds_on_limits_gaps_and_non_detects(method, standard, keys, seed):
    result = trained(method, standard, keys, seed)
    assert_gives_back_the_rules_class(result, awkward_values(result.grader.indicators))
    assert not warnings(result)


@pytest.mark.parametrize("method", ["bp", "hypersphere"])
def test_a_users_own_table(tmp_path, method):
    table = tmp_path / "pond.csv"
    table.write_text("key,unit,direction,I,II,III,IV\norp,mV,ge,200,100,0,-100\nchla,ug/L,le,2,10,25,60\n")
    result = trained(method, str(table), ())
    assert result.grader.grade({"orp": [250, 0, -1, -500], "chla": 1}).model_class.tolist() == [1, 3, 4, 5]


def test_a_fit_that_failed_is_said_to_be_poor():
    result = trained()
    missed = agreement(result.grader.details.standard, np.array([3, 4, 5]), np.array([3, 3, 5]))
    result = structs.replace(result, checks=[structs.replace(result.checks[0], answers={MODEL: missed})])
    assert "The fit is poor" in warnings(result)[0]


def test_class_intervals_hold_their_classes_and_do_not_overlap():
    grader = trained("kha-bp").grader
    grades = grader.grade_rows(awkward_values(grader.indicators))
    ends = [end for each in grader.details.intervals for end in (each.low, each.high)]
    assert ends == sorted(ends)
    for each in grader.details.intervals[:-1]:
        scores = grades.model_score[grades.model_class == each.water_class]
        assert each.low - 0.01 < scores.min() < scores.max() < each.high + 0.01


def test_gradient_training_starts_where_the_swarm_ended():
    result = trained("kha-bp")
    assert len(result.search_history) >= 200
    assert result.search_history[-1] < result.search_history[0] / 10
    assert result.training_history[0] == pytest.approx(result.search_history[-1], rel=0.5)
    assert trained("bp").search_history == []


@pytest.mark.parametrize(("method", "structure"), [("bp", "5-15-1"), ("ga-bp", "5-5-1"), ("hypersphere", "6 spheres")])
def test_the_papers_recipe_passes_its_own_test_and_fails_on_mixed_samples(method, structure):
    result = trained(method, recipe="paper")
    own, mixed = (check.answers[MODEL] for check in result.checks)
    assert result.structure.startswith(structure)
    assert own.agreement > 0.9
    assert mixed.agreement < 0.6
    assert mixed.bad_called_acceptable > 0.25
    assert one(result.grader, nh3n=2.1).model_class[0] < 5, "nothing may pull model_class towards the rule's 6"
    assert "Do not rely" in warnings(result)[0]


def test_the_papers_samples_have_every_indicator_in_one_class():
    indicators = load_standard("gb3838", "river").select(["do", "nh3n", "tp"])
    examples = same_class_samples(indicators, range(1, 7), 50, np.random.default_rng(0))
    for at, indicator in enumerate(indicators):
        assert (by_the_rule([indicator], examples.values[:, [at]]).classes == examples.classes).all()


def test_total_nitrogen_counts_when_named_and_is_labelled_unofficial(capsys):
    result = trained(keys=("nh3n", "tp", "tn"))
    assert one(result.grader, tn=3).model_class.tolist() == [6]
    assert not result.grader.official
    print_summary(result)
    assert "unofficial" in capsys.readouterr().out
    assert "tn" not in trained(keys=()).grader.keys


def test_agreement_by_hand():
    found = agreement(load_standard("gb3097"), np.array([1, 2, 3, 3, 5]), np.array([1, 3, 2, 3, 1]))
    assert (found.agreement, found.within_one, found.bad_samples, found.bad_passed) == (0.4, 0.8, 3, 2)
    assert found.bad_called_acceptable == pytest.approx(2 / 3)
    assert found.confusion[4] == [1, 0, 0, 0, 0]
