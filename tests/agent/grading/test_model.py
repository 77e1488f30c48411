import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from msgspec import structs

from station_agent.errors import InputError
from station_agent.grading.limit_tables import load_standard
from station_agent.grading.model import TENDENCIES, indicator_weights, load_grader
from station_agent.models.bundle import load
from station_training.export import write_bundle
from support.graders import CLEAN, awkward_values, one, trained


@pytest.fixture(params=["bp", "hypersphere"])
def grader(request):
    return trained(request.param).grader


def test_a_value_on_a_limit_is_in_the_better_class(grader):
    assert one(grader, nh3n=[0.15, 0.1501, 1.0, 1.0001, 2.0, 2.0001]).model_class.tolist() == [1, 2, 3, 4, 5, 6]
    assert one(grader, do=[5.0, 4.999]).model_class.tolist() == [3, 4]
    assert one(grader, ph=[5.99, 6.0, 9.0, 9.01]).model_class.tolist() == [6, 1, 1, 6]


@pytest.mark.parametrize(
    ("key", "worsening"),
    [
        ("ph", np.linspace(7.5, 3, 40)),
        ("ph", np.linspace(7.5, 12, 40)),
        ("do", np.linspace(12, 0, 40)),
        ("codmn", np.linspace(0, 40, 40)),
        ("tp", np.geomspace(0.001, 5, 40)),
    ],
)
def test_the_score_rises_with_an_indicator_whether_or_not_it_decides(grader, key, worsening):
    scores = one(grader, nh3n=1.4, **{key: worsening}).model_score
    assert (np.diff(scores) > 0).all()


def test_tendency_says_which_end_of_its_class_a_sample_is_near(grader):
    tendencies = one(grader, nh3n=[0.51, 0.8, 1.0], codmn=[1, 1, 5.5]).tendency
    assert [TENDENCIES[each] for each in tendencies] == ["tending better", "", "tending worse"]


def test_the_best_class_cannot_tend_better_nor_the_worst_worse(grader):
    assert grader.grade({"nh3n": [0, 11]}).tendency.tolist() == [0, 0]


def test_a_row_with_nothing_usable_has_no_grade(grader):
    grades = grader.grade({"nh3n": [np.nan, -9999, np.inf, 1.2], "ec": [1, 1, 1, 1]})
    assert grades.model_class.tolist() == [0, 0, 0, 4]
    assert np.isnan(grades.model_score).tolist() == [True, True, True, False]
    assert grader.grade({}).model_class.tolist() == [0]
    assert grader.grade({"nh3n": []}).model_class.tolist() == []


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_far_outside_every_sphere_is_unfamiliar_and_of_the_worst_class(seed):
    grades = one(trained("hypersphere", seed=seed).grader, nh3n=[5, 60, 1e4, 1e14])
    assert grades.unfamiliar.tolist() == [False, True, True, True]
    assert grades.model_class.tolist() == [6, 6, 6, 6]


def test_a_saved_grader_answers_alike_in_both_runtimes_and_in_any_batch(grader, tmp_path):
    write_bundle(tmp_path / "q.bundle", grader.bundle)
    values = awkward_values(grader.indicators)
    expected = grader.grade_rows(values)
    for runtime in ("numpy", "onnxruntime"):
        saved = load_grader(load(tmp_path / "q.bundle", runtime), load_standard("gb3838", "river"))
        found = saved.grade_rows(np.tile(values, (5, 1)))
        assert found.model_class.tolist() == expected.model_class.tolist() * 5
        assert found.model_score == pytest.approx(np.tile(expected.model_score, 5), abs=1e-8)


def test_weights_name_what_drives_the_score_of_these_samples(grader):
    weights = indicator_weights(grader, CLEAN | {"tp": [0.15, 0.25, 0.5]})
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["tp"] > 0.9
    assert min(weights.values()) > 0


def test_a_grader_for_another_standard_water_body_or_limits_is_refused():
    bundle, river = trained().bundle, load_standard("gb3838", "river")
    with pytest.raises(InputError, match=r"made for GB 3838-2002 \(river\), not GB 3838-2002 \(lake\)"):
        load_grader(bundle, load_standard("gb3838", "lake"))
    with pytest.raises(InputError, match="not GB 3097-1997"):
        load_grader(bundle, load_standard("gb3097"))
    edited = structs.replace(river, indicators=river.indicators | {"nh3n": river.indicators["tn"]})
    with pytest.raises(InputError, match="other limits of 'nh3n'"):
        load_grader(bundle, edited)


def test_another_kind_of_model_is_refused():
    bundle = trained().bundle
    with pytest.raises(InputError, match="not a grader"):
        load_grader(dataclasses.replace(bundle, manifest=structs.replace(bundle.manifest, kind="forecaster")))


@pytest.mark.parametrize(
    ("change", "flaw"),
    [
        ({"standard": None}, "Expected `object`"),
        ({"intervals": []}, "intervals are not"),
        ({"intervals": [{"water_class": 7, "low": 0, "high": 1}]}, "intervals are not"),
        ({"intervals": [{"water_class": 1, "low": 0, "high": 1}]}, "spheres do not match"),
        ({"spheres": []}, "program does not match"),
        ({"features": "concentrations"}, "program does not match"),
        ({"features": "each_position"}, "typical positions"),
    ],
)
def test_a_grader_whose_parts_do_not_fit_together_is_refused(change, flaw):
    bundle = trained("hypersphere").bundle
    manifest = structs.replace(bundle.manifest, details=bundle.manifest.details | change)
    with pytest.raises(InputError, match=f"is damaged .*{flaw}"):
        load_grader(dataclasses.replace(bundle, manifest=manifest))


def test_what_the_resident_process_reads_needs_no_numpy():
    modules = "station_agent.grading.model_details, station_agent.grading.soft_sensor"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'numpy' not in sys.modules"], check=True)
