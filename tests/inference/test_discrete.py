"""Discrete targets get their true probabilities, and their own values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from itl_dist import InfiniteQuantileRegressor

CHEAP = {"kernel": "laplace", "n_centers": 16, "regularization": 1e-4, "n_jobs": 1}


def calibrated(X, y):
    model = InfiniteQuantileRegressor(**CHEAP, validation_fraction=0)
    return model.fit(X[:1500], y[:1500]).calibrate(X[1500:], y[1500:])


def test_rare_counts_keep_their_mean():
    random = np.random.default_rng(0)
    X = random.random((8000, 1))
    y = random.poisson(0.02 + 0.2 * X[:, 0])
    model = calibrated(X, y)
    assert model.cdf(X, 0).mean() == pytest.approx(np.mean(y[1500:] == 0), abs=0.01)
    assert model.predict_mean(X[:1000]).mean() == pytest.approx(y[1500:].mean(), rel=0.1)


def test_two_values_reach_extreme_probabilities():
    random = np.random.default_rng(0)
    X = random.random((8000, 1))
    model = calibrated(X, 1.0 * (random.random(8000) < X[:, 0]))
    assert_allclose(model.predict_mean([[0.05], [0.5], [0.95]]), [0.05, 0.5, 0.95], atol=0.05)


def test_answers_on_a_decimal_lattice_equal_the_targets_exactly():
    random = np.random.default_rng(0)
    X = random.random((2000, 1))
    y = random.poisson(1 + 6 * X[:, 0]) / 10
    assert np.isin(calibrated(X, y).predict(X, [0.1, 0.5, 0.9]), y).all()
