"""The order among leaves, against every point of a small input space and a convex solver."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from itl_dist import InfiniteExpectileRegressor
from itl_dist.compute.order import squared_falls
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.estimators.base import model_of
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.partition import Bins
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.builders.monotone import MonotoneEffects
from itl_dist.training.solver.order import in_order

FIELDS = [Field("up", sign=1), Field("free"), Field("down", sign=-1), Field("kind", categories=6)]
SPACE = np.array([*itertools.product(range(70), range(5), range(7), range(6))], float)


@pytest.fixture(scope="module")
def trees():
    """Trees that were grown on noise with no regard to the signs."""
    rng, bins = np.random.default_rng(0), Bins.learn(SPACE, FIELDS, [255] * 4)
    grower = Grower(replace(bins, signs=()), FIELDS, 1, 0)
    data = grower.dataset(Rows(SPACE, rng.normal(size=len(SPACE)), np.ones(len(SPACE))))
    grown = grower.partition(grower.boost(data, 4, num_leaves=60, min_data_per_group=5))
    return replace(grown, bins=bins)


def single_steps():
    """Points of the space, and each moved by one in the direction in which answers must rise."""
    for j, sign in ((0, 1), (2, -1)):
        yield SPACE, SPACE + sign * np.eye(4)[j]


def test_the_pairs_are_the_leaves_that_one_step_joins(trees):
    basis, expected = SumBasis((trees,)), set()
    for points in single_steps():
        low, high = ((basis.leaves(X) + basis.offsets[:, None]).ravel() for X in points)
        expected |= {(a, b) for a, b in zip(low, high, strict=True) if a != b}
    pairs = trees.order().pairs
    assert 3 in trees.splits[:, 0]
    assert expected <= set(map(tuple, pairs))
    # Two splits on one category may each let a row pass, and both together not.
    assert len(pairs) <= 1.05 * len(expected)
    assert not any(high in pairs[: k + 1, 0] for k, high in enumerate(pairs[:, 1]))


def test_any_leaves_are_put_in_order_exactly(trees):
    line = InfiniteExpectileRegressor(kernel="linear", validation_fraction=0, n_jobs=1)
    kernel = model_of(line.fit(SPACE[::99], SPACE[::99, 1])).kernel
    values = np.random.default_rng(1).normal(size=(trees.size, 8)).astype(np.float32)
    wild = replace(kernel, basis=SumBasis((trees,)), coefficients=values)
    for model, holds in ((wild, False), (in_order(wild), True)):
        for low, high in single_steps():
            assert (model.curves(high).values >= model.curves(low).values).all() == holds


def test_the_penalty_and_its_gradient_match_their_formula(trees):
    rng, pairs = np.random.default_rng(2), trees.order().pairs
    values, direction = rng.normal(size=(2, trees.size, 8))
    features, weights = rng.normal(size=(8, 5)), (rng.random((len(pairs), 2)), rng.random((2, 5)))

    def penalty(values):
        falls = np.minimum((values[pairs[:, 1]] - values[pairs[:, 0]]) @ features, 0)
        return (weights[0] @ weights[1] * falls**2).sum() / 2

    gradient = np.zeros_like(values)
    assert_allclose(squared_falls(pairs, values, features, *weights, gradient), penalty(values))
    slope = (penalty(values + 1e-6 * direction) - penalty(values - 1e-6 * direction)) / 2e-6
    assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-5)


def test_the_effects_beside_a_network_leave_it_what_a_related_free_field_explains():
    rng = np.random.default_rng(0)
    up, free, down = rng.random((3, 3000))
    X, effect = np.c_[up, free + up, down], up**2 - np.sqrt(down)
    rows = Rows(X, effect + X[:, 1] + 0.1 * rng.normal(size=3000), np.ones(3000))
    found = MonotoneEffects.of(BuildContext(rows, FIELDS[:3], ExpectileTask(), 0))
    assert np.std(found(X) - effect) < 0.1 * np.std(effect)


def test_the_mean_in_one_column_is_the_isotonic_regression():
    x = np.repeat(np.arange(12.0), 200)
    means = np.arange(12) / 4 + np.sin(np.arange(12))
    y = np.repeat(means, 200) + np.tile([-0.1, 0.1], 1200)
    settings = {"kernel": "monotone", "anchors": [0.5], "regularization": 1e-6, "tol": 1e-7}
    model = InfiniteExpectileRegressor(**settings, validation_fraction=0, monotonic_cst=[1])
    found = model.fit(x[:, None], y).predict(np.arange(12.0)[:, None])
    assert_allclose(found, isotonic_regression(means).x, atol=0.03)
