"""Losses, quadrature, kernels and bases against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.model import losses
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.dense import FourierBasis, NystromBasis
from itl_dist.model.bases.embedding import Embedding
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.bases.partition import Bins
from itl_dist.model.kernels import Kernel, SmoothLevelKernel
from itl_dist.model.quadrature import RULES
from itl_dist.model.tasks.quantile import pinball
from itl_dist.training.builders.boosting import Grower


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-3, 3), st.floats(0, 2), st.floats(0.01, 0.99), st.floats(0.01, 2))
def test_the_smoothed_pinball_loss_is_an_average_of_pinball_losses(h, width, level, smoothing):
    u = max(width, smoothing) * np.linspace(-1, 1, 4001) - h
    value, derivative = pinball(h, 0.0, width, level, smoothing)
    assert value == pytest.approx(np.mean(u * (level - (u < 0))), abs=1e-3)
    assert derivative == pytest.approx(np.mean((u < 0) - level), abs=1e-3)


def test_the_smoothed_parts_follow_their_formulas():
    assert [losses.positive_part(x, 2.0) for x in (-1, 1, 3)] == [(0, 0), (0.25, 0.5), (2, 1)]
    assert [losses.absolute_value(x, 2.0) for x in (-3, 1, 3)] == [(2, -1), (0.25, 0.5), (2, 1)]


@losses.pointwise
def soft(h, y, width, level, smoothing):
    return losses.softplus(h)


@pytest.mark.parametrize(("dtype", "error"), [("float32", 5e-6), ("float64", 1e-14)])
def test_compiled_softplus_keeps_its_relative_accuracy(dtype, error):
    zeros, address = np.zeros((1, 8), dtype), np.array([losses.address(soft, np.dtype(dtype))])
    features = np.empty((0, 1), np.uint16), np.empty(0, int), np.ones((1, 1), dtype)
    for x in np.arange(-45, 60, 0.375):
        point = np.ones((3, 1)), zeros, zeros, np.array([[0.5, 1, x]]), address, 1.0
        slope = np.zeros(1)
        value = fused_pass(*features, *point, np.empty((TILE, 8), dtype), zeros.copy(), slope)
        assert_allclose([value, slope[0]], [np.logaddexp(0, x), expit(x)], rtol=error)


@pytest.mark.parametrize(
    ("name", "error"),
    [("grid", 1e-5), ("gauss-legendre", 1e-13), ("sobol", 5e-3), ("monte-carlo", 0.1)],
)
def test_quadrature(name, error):
    points, weights = RULES[name](256, np.random.default_rng(0))
    assert (np.diff([0, *points, 1]) > 0).all()
    assert weights @ np.exp(points) == pytest.approx(np.e - 1, abs=error)
    assert RULES[name](1, np.random.default_rng(0))[1] == pytest.approx([1])


def test_the_level_kernel_has_the_derivatives_that_it_claims():
    k, s, t, e = SmoothLevelKernel(1, 0.3, 2, 0.7), np.linspace(-2, 2, 5), np.arange(3.0), 1e-6
    assert_allclose(k(s, t, ds=True), (k(s + e, t) - k(s - e, t)) / (2 * e), atol=1e-7)
    assert_allclose(k(s, t, dt=True), (k(s, t + e) - k(s, t - e)) / (2 * e), atol=1e-7)
    mixed = (k(s, t + e, ds=True) - k(s, t - e, ds=True)) / (2 * e)
    assert_allclose(k(s, t, ds=True, dt=True), mixed, atol=1e-7)


def test_level_features_reproduce_their_kernel():
    kernel, s, between = SmoothLevelKernel(1, 0.3, 2, 0.7), np.linspace(-2, 2, 6), np.array([0.1])
    basis = LevelBasis.learn(kernel, s, np.full(6, 1 / 6), None, slopes=True)
    assert_allclose(basis(between) @ basis(s).T, kernel(between, s), atol=1e-7)
    assert_allclose(basis(between) @ basis(s, True).T, kernel(between, s, dt=True), atol=1e-7)


@pytest.mark.parametrize("name", ["gaussian", "laplace", "matern"])
def test_input_features_reproduce_their_kernel(name):
    rng, kernel = np.random.default_rng(0), Kernel(name, 1.5)
    X = rng.normal(size=(20, 2))
    embedding = Embedding.learn(X, np.ones(20), [Field("a"), Field("b")], "raw")
    exact = NystromBasis(embedding, kernel, X)
    white = exact.features(X, "float64") @ exact.whitening(X, "float64").matrix
    assert_allclose(white @ white.T, kernel(X, X), atol=1e-7)
    waves = FourierBasis.draw(embedding, kernel, (2, 20_000), rng).features(X, "float64")
    assert_allclose(waves @ waves.T, kernel(X, X), atol=0.04)


@pytest.mark.parametrize("categories", [3, 31, 32, 33, 200, 1500])
def test_rows_reach_the_leaves_that_lightgbm_finds(categories):
    rng, rows = np.random.default_rng(0), 6000
    codes = (categories * rng.random(rows) ** 2).astype(int)
    X = np.c_[rng.normal(size=rows), codes, rng.integers(0, 3, rows), rng.random(rows)]
    y = np.sin(2 * X[:, 0]) + rng.normal(size=categories)[codes] + X[:, 2] * X[:, 3]
    X[:, :2][rng.random((rows, 2)) < 0.05] = np.nan
    fields = [Field("a"), Field("b", categories), Field("c"), Field("d")]
    grower = Grower(Bins.learn(X[:5000], fields, [255] * 4), fields, 1, 0)
    data = grower.dataset(Rows(X, y, np.ones(rows))[:5000])
    booster = grower.boost(data, 6, num_leaves=60, min_data_in_leaf=5, min_data_per_group=5)
    assert "cat_threshold" in booster.model_to_string()
    X[-3:] = [[np.nan] * 4, [1e300, categories - 1, 1e300, 1e300], [-1e300, 0, -1e300, -1e300]]
    leaves = SumBasis((grower.partition(booster),)).leaves(X)
    assert_array_equal(leaves.T, booster.predict(grower.bins(X), pred_leaf=True, num_threads=1))
