import numpy as np
import pytest
from sklearn.svm import OneClassSVM

from station_training.grading import svdd


def test_every_sphere_of_a_batch_equals_a_one_class_svm():
    rng = np.random.default_rng(0)
    groups, samples = [rng.normal(size=(80, 2)), rng.normal(2, 0.5, size=(30, 2))], rng.normal(size=(20, 2))
    penalties, sigmas = np.array([50, 0.3, 0.07]), np.array([0.8, 5, 1.5])
    spheres = svdd.fit_spheres(groups, penalties, sigmas, tolerance=1e-7, steps=20_000)
    found = svdd.similarities(spheres, sigmas, samples)
    for setting, (penalty, sigma) in enumerate(zip(penalties, sigmas, strict=True)):
        for at, group in enumerate(groups):
            oracle = OneClassSVM(nu=1 / (penalty * len(group)), gamma=1 / (2 * sigma**2), tol=1e-9).fit(group)
            assert found[setting, :, at] == pytest.approx(penalty * oracle.score_samples(samples), abs=1e-4)
            assert spheres.surface[setting, at] == pytest.approx((penalty * oracle.offset_[0]) ** 1.15, abs=1e-4)


def test_a_class_of_one_sample_or_of_identical_samples_has_a_sphere_that_holds_it():
    spheres = svdd.fit_spheres([np.ones((1, 2)), np.zeros((5, 2))], np.array([0.01]), np.array([1.0]), 1e-3, 100)
    assert (spheres.similarity[0, :, 0] > spheres.surface[0]).all()
