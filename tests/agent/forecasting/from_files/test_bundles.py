import numpy as np
import pytest

from station_agent.errors import InputError
from station_agent.forecasting.from_files.bundles import load_model
from station_agent.models.archive import read_manifest
from support.bundles import edited, make_bundle, members_of, npy, rebuilt
from support.springs import fitted, spring


@pytest.fixture(scope="module", params=["auto", "mlr"])
def bundle(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("loading") / "level.bundle"
    fitted(spring(100), path, method=request.param)
    assert load_model(path).horizon == 7
    return path


def assert_refused(path):
    with pytest.raises(InputError, match=r"changed.bundle is not a forecaster that this version can run"):
        load_model(path)


@pytest.mark.parametrize(
    "details",
    [
        {"horizon": 10**9},
        {"horizon": 6},
        {"climates": []},
        {"method": {}},
        {"rain": {"snow": 1}},
        {"foreseen": ["level"]},
        {"usual_change": 0},
        {"warm_up_from": "9999-12-30"},
    ],
)
def test_details_that_do_not_fit_are_refused(bundle, details):
    assert_refused(edited(bundle, "manifest.json", details=read_manifest(bundle).details | details))


@pytest.mark.parametrize("fields", [{"inputs": []}, {"method": "arima"}, {"day_starts": "noon"}, {"period": "year"}])
def test_a_manifest_that_does_not_fit_is_refused(bundle, fields):
    details = read_manifest(bundle).details | {"warm_up_from": "9950-01-01"}
    assert_refused(edited(bundle, "manifest.json", details=details, **fields))


@pytest.mark.parametrize("content", [None, np.zeros(5), np.zeros((100, 2)), np.zeros((0, 4)), np.float64(1)])
@pytest.mark.parametrize("name", ["history", "hindcasts"])
def test_a_missing_or_misshapen_array_is_refused(bundle, name, content):
    (member,) = (each for each in members_of(bundle) if name in each)
    assert_refused(rebuilt(bundle, {member: None if content is None else npy(content)}))


def test_a_bundle_without_its_program_is_refused(bundle):
    kept = ("manifest", "history", "hindcasts")
    assert_refused(rebuilt(bundle, {each: None for each in members_of(bundle) if not any(map(each.count, kept))}))


def test_a_grader_is_named_as_such(tmp_path):
    with pytest.raises(InputError, match="is a grader, not a forecaster"):
        load_model(make_bundle(tmp_path / "quality.bundle", kind="grader"))
