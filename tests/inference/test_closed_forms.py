"""Distributions of hand-made curves, against SciPy's and against plain sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import ndtr, ndtri

from itl_dist.model.curves import Curves
from itl_dist.model.distribution import Distributions
from itl_dist.model.target_scale import TargetScale

GRID = np.linspace(-3, 3, 49)
SAME = np.arange(2.0)


def normal(mean, deviation, scale=None):
    values = np.c_[mean] + np.c_[deviation] * GRID
    return Distributions(Curves(GRID, values), scale or TargetScale(SAME, SAME))


def test_normal():
    mean, deviation, y = np.array([[0, -3, 1e6], [1, 0.01, 50], [0.3, -2.9, 1e6 - 20]])
    rows, t = normal(mean, deviation), (y - mean) / deviation
    crps = deviation * (t * (2 * ndtr(t) - 1) + 2 * stats.norm.pdf(t) - 1 / np.sqrt(np.pi))
    assert_allclose(rows.mean(), mean, atol=1e-12)
    assert_allclose(rows.cdf(y[:, None])[:, 0], ndtr(t))
    assert_allclose(rows.crps(y), crps)


@pytest.mark.parametrize("level", [1e-100, 1e-6, 0.3, 0.5, 0.975, 1 - 1e-15])
def test_normal_shortfall_keeps_its_digits_in_far_tails(level):
    rows, z = normal([0.0], [2.0]), ndtri(np.array([level]))
    assert_allclose(rows.shortfall(z, True)[0], 2 * stats.norm.pdf(z) / ndtr(-z), atol=1e-12)
    assert_allclose(rows.shortfall(z, False)[0], -2 * stats.norm.pdf(z) / ndtr(z), atol=1e-12)


def test_lognormal():
    u = np.linspace(-9, 9, 1801)
    rows = normal([0.5], [1.0], TargetScale(u, np.exp(u), low=0.0))
    assert_allclose(rows.mean(), np.e, rtol=1e-4)
    assert_allclose(rows.shortfall(np.array([2.0]), True), np.e * ndtr(-1) / ndtr(-2), rtol=1e-4)


def test_a_bound_is_a_point_mass():
    rows = normal([-0.5], [1.0], TargetScale(SAME, SAME, low=0.0, high=1.0))
    assert_allclose(rows.cdf(np.array([[-1e-9, 0, 0.5, 1]])), [[0, ndtr(0.5), ndtr(1), 1]])
    assert_allclose(rows.mean(), stats.norm(-0.5).expect(lambda y: np.clip(y, 0, 1)), rtol=1e-6)
    assert rows.shortfall(np.array([0.4]), False) == 0
    assert rows.shortfall(np.array([1.6]), True) == 1


@pytest.mark.parametrize(("deviation", "error"), [(0.02, 1e-10), (0.7, 1e-10), (30, 1e-2)])
def test_lattice_against_sums_over_its_points(deviation, error):
    rows = normal([0.33], [deviation], TargetScale(SAME, SAME, low=0.0, step=0.1))
    points = np.arange(4000) / 10
    shares = stats.norm.cdf(points + 0.05, 0.33, deviation)
    assert_allclose(rows.cdf(points[None, :20])[0], shares[:20])
    assert_allclose(rows.cdf(points[None, :20] + 0.09)[0], shares[:20])
    assert_allclose(rows.mean(), np.diff(shares, prepend=0) @ points, atol=error)
    assert_allclose(
        rows.crps(points[[5]]), ((shares - (points >= 0.5)) ** 2).sum() / 10, atol=error
    )


def test_two_values_with_a_gap_between():
    scale = TargetScale(np.array([-2, -1, 0, 0, 1, 2.0]), np.array([-1, 0, 0, 10, 10, 11.0]), 0, 10)
    rows = normal([ndtri(0.75)], [1.0], scale)
    assert_allclose(rows.cdf(np.array([[0, 5, 10.0]])), [[0.25, 0.25, 1]])
    assert_allclose(rows.mean(), 7.5)
    assert_allclose(rows.crps(np.zeros(1)), 10 * 0.75**2)
    assert_allclose(rows.shortfall(np.zeros(1), False), 5)
    assert_allclose([rows.first(np.array([10.0])), rows.last(np.zeros(1))], ndtri(0.25))


def test_a_flat_curve_is_certain():
    rows = normal([2.0, 2.0], [0.0, 0.0])
    assert_array_equal(rows.cdf(np.array([[1.9, 2, 2.1]] * 2)), [[0, 1, 1]] * 2)
    assert_array_equal(rows.mean(), 2)
    assert_allclose(rows.crps(np.array([2.0, 5.0])), [0, 3])
    assert_array_equal(rows.first(np.array([2.0, 2.1])), [-np.inf, np.inf])


def test_missing_and_infinite_targets():
    rows, y = normal(np.zeros(3), np.ones(3)), np.array([np.nan, -np.inf, np.inf])
    assert_array_equal(rows.cdf(y[:, None])[:, 0], [np.nan, 0, 1])
    assert_array_equal(rows.crps(y), [np.nan, np.inf, np.inf])
