"""Expectiles, tubes, and what row weights mean to every family."""

import numpy as np
import pytest
from scipy.stats import expectile

from itl_dist import InfiniteExpectileRegressor, InfiniteQuantileRegressor, InfiniteSVR
from itl_dist.estimators import ESTIMATORS
from itl_dist.model.tasks import TASKS

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 1, (4000, 1))
NOISE = RNG.exponential(size=4000)
Y = 5 * X[:, 0] + (1 + X[:, 0]) * NOISE


def test_every_family_has_an_estimator():
    assert {name: it.task_type for name, it in ESTIMATORS.items()} == TASKS


def test_expectiles_of_skewed_noise_are_ordered_and_balanced():
    model = InfiniteExpectileRegressor(kernel="linear", n_jobs=1).fit(X, Y)
    levels, x = [0.05, 0.5, 0.9], np.array([[0.2], [0.8]])
    truth = 5 * x + (1 + x) * [expectile(NOISE, level) for level in levels]
    np.testing.assert_allclose(model.predict(x, levels), truth, rtol=0.06)
    assert (np.diff(model.predict(10 * X[:200] - 5, np.linspace(0.01, 0.99, 99))) >= 0).all()
    assert model.summary_["held_out"]["balance_error"] < 0.03


def test_the_constant_model_holds_the_weighted_expectiles():
    y, weight = np.round(Y[:50]), 1 + X[:50, 0]
    task, levels = TASKS["expectile"]().variants(y, weight)[0], np.array([0.001, 0.3, 0.5, 0.99])
    found = task.scale.decode(task.constant(task.warp(levels), y, weight))
    np.testing.assert_allclose(found, [expectile(y, it, weights=weight) for it in levels])


def test_tubes_move_from_the_median_towards_the_midrange():
    model = InfiniteSVR(kernel="linear", n_jobs=1).fit(X, 5 * X[:, 0] + NOISE)
    # For unit exponential noise, the two tails beyond the tube balance at log(2 cosh ε).
    widths = np.array([0, 0.3, 1, 2])
    expected = 2.5 + np.log(2 * np.cosh(widths))
    np.testing.assert_allclose(model.predict([[0.5]], widths)[0], expected, atol=0.1)
    with pytest.raises(ValueError, match="from 0 to max_level, which is 3"):
        model.predict([[0.5]], 10)


def test_tubes_are_not_rearranged():
    model = InfiniteSVR(kernel="linear", max_level=2, validation_fraction=0).fit(X, -NOISE)
    assert (np.diff(model.predict([[0.5]], [0, 1, 2])) < -0.2).all()


def test_weights_of_two_values():
    x, y, weight = np.zeros((400, 1)), np.tile([0.0, 10.0], 200), np.tile([1, 3], 200)
    quantiles = InfiniteQuantileRegressor(n_jobs=1).fit(x, y, weight).predict(x[:1], [0.1, 0.5])
    assert quantiles.tolist() == [[0, 10]]
    mean = InfiniteExpectileRegressor(n_jobs=1).fit(x, y, weight).predict(x[:1])
    assert mean == pytest.approx(7.5, abs=0.05)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_whole_weights_are_repeats_and_a_weightless_outlier_is_absent(family):
    x, y = X[:40], Y[:40] > 4 if family == "cost" else Y[:40]
    weight = np.arange(40) % 3 + 1
    settings = {"basis": "exact", "kernel": "laplace", "bandwidth": 1.0, "validation_fraction": 0}

    def fit(x, y, weight=None):
        model = ESTIMATORS[family](**settings, tol=1e-11, max_iter=3000, n_jobs=1)
        return model.fit(x, y, weight).predict_raw(X[40:60], [0.2, 0.7])

    weighted = fit(x, y, weight)
    np.testing.assert_allclose(fit(x.repeat(weight, 0), y.repeat(weight)), weighted, atol=2e-3)
    wild = np.r_[x, [[1e12]]], np.append(y, True if family == "cost" else 1e12), np.r_[weight, 0]
    np.testing.assert_array_equal(fit(*wild), weighted)
