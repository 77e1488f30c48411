"""One trained grader, through each of the three places that show its answer beside the rule's."""

import pytest

from station_agent.cli.grade import grade
from station_agent.errors import InputError
from station_agent.grading.live import GradingConfig, assess, bind, with_model
from station_agent.grading.model import load_grader
from station_agent.models.bundle import load
from station_agent.records import BELOW, GOOD, Reading
from station_training.cli.grader import grader
from station_training.cli.survey import survey
from support.grading import LAKE, RIVER, column, output_of, rows_of, sheet

SITES = """
    site,nh3n,tp,tn
    one fault,0.8,0.01,0.1
    three faults,0.79,0.19,0.9
    nitrogen,<0.9,0.01,1.8
    dry,,,
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "nutrients.bundle"
    output_of(grader, *RIVER, "--indicators", "nh3n,tp,tn", "--method", "bp", "--out", path)
    return path


def test_a_model_never_changes_the_standards_class(tmp_path, model):
    path = sheet(tmp_path, SITES)
    plain, modelled = rows_of(grade, path, *RIVER), rows_of(grade, path, *RIVER, "--model", model)
    assert all(before.items() <= after.items() for before, after in zip(plain, modelled, strict=True))
    assert column(modelled, "class") == ["3", "3", "1", ""]
    assert column(modelled, "model_class") == ["3", "3", "5", ""]
    assert modelled[0]["model_assessment"] == "unofficial"
    with pytest.raises(InputError, match=r"nutrients\.bundle"):
        rows_of(grade, path, *LAKE, "--model", model)


def test_a_survey_orders_a_class_by_the_models_score(tmp_path, model):
    options = (*RIVER, "--model", model, "--report", tmp_path / "survey.html")
    path = sheet(tmp_path, "site,nh3n,tp,tn\none fault,0.8,0.01,0.1\nthree faults,0.79,0.157,0.79\n")
    assert column(rows_of(survey, path, *RIVER), "site") == ["one fault", "three faults"]
    assert column(rows_of(survey, path, *options), "site") == ["three faults", "one fault"]
    assert "the model nutrients" in (tmp_path / "survey.html").read_text(encoding="utf-8")


def test_a_model_that_lacks_an_indicator_does_not_rank(tmp_path, model):
    path = sheet(tmp_path, "site,nh3n,tp,tn,as\nammonia,2.5,0.01,0.1,0.001\narsenic,0.1,0.01,0.1,5\n")
    printed, said = output_of(survey, path, *RIVER, "--model", model)
    assert [line.split(",")[1] for line in printed.splitlines()[1:]] == ["arsenic", "ammonia"]
    assert "does not read as, so the sites are ranked by the rule's score" in said


def test_the_station_gets_the_answer_that_the_file_gets(tmp_path, model):
    units = {"nh3n": "ug/L", "tp": "mg/L", "tn": "mg/L"}
    binding = bind(GradingConfig(standard="gb3838", water_body="river", model="nutrients"), units)
    readings = {
        "nh3n": [Reading(0, 900.0, GOOD | BELOW)],
        "tp": [Reading(0, 0.01, GOOD)],
        "tn": [Reading(0, 1.8, GOOD)],
    }
    message = assess(binding, readings, units, 0)
    message = with_model(message, load_grader(load(model), binding.standard), "nutrients")
    row = rows_of(grade, sheet(tmp_path, SITES), *RIVER, "--model", model)[2]
    assert (message.water_class, message.model_class, message.model_unofficial) == (1, 5, True)
    assert message.model_score == pytest.approx(float(row["model_score"]), abs=1e-4)
