"""The forest of many classes and several targets: its leaves, and what they tell of single rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import KDTree
from sklearn.tree import ExtraTreeRegressor

from itl_dist import InfiniteCostClassifier, InfiniteQuantileRegressor
from itl_dist.data.rows import Rows
from itl_dist.training.stacking import forest


@pytest.fixture
def trees(monkeypatch):
    """scikit-learn's trees, as they are grown."""
    grown = []

    def keeping(**settings):
        grown.append(ExtraTreeRegressor(**settings))
        return grown[-1]

    monkeypatch.setattr(forest, "ExtraTreeRegressor", keeping)
    return grown


@pytest.mark.parametrize("rows_of_a_tree", [200, 60])
def test_an_infinite_ridge_gives_the_trees_own_answers(trees, monkeypatch, rows_of_a_tree):
    monkeypatch.setattr(forest, "_ROWS", rows_of_a_tree)
    rng = np.random.default_rng(0)
    X, Y, new = rng.normal(size=(200, 3)), rng.normal(size=(200, 1)), rng.normal(size=(500, 3))
    grown = forest.grow_trees(Rows(X, Y, rng.uniform(1, 3, 200)), 7, False, 0, 1).forest(np.inf, 1)
    each = np.array([tree.predict(new - grown.origins) + Y.mean() for tree in trees])
    assert_allclose(
        grown.moments(new, slice(None))[..., 0], [each.mean(0), (each**2).mean(0)], atol=1e-3
    )


def test_the_leaves_solve_the_ridge_regression_in_the_forests_kernel(trees):
    rng = np.random.default_rng(0)
    X, Y, weight = rng.normal(size=(300, 3)), rng.normal(size=(200, 11)), rng.uniform(1, 3, 200)
    grown = forest.grow_trees(Rows(X[:200], Y, weight), 7, False, 0, 1).forest(0.15, 2)
    leaves = np.array([tree.apply(X - grown.origins) for tree in trees])
    together = (leaves[:, :, None] == leaves[:, None, :200]) * weight
    S = (together / together.sum(axis=2, keepdims=True)).mean(axis=0)
    expected = S @ np.linalg.solve(S[:200] + 0.15 * np.eye(200), 1.15 * Y)
    assert_allclose(grown.moments(X, slice(None))[0], expected, atol=1e-3)


def forest_of(model):
    [found] = (it.forest for it in model.kernel.basis.parts if hasattr(it, "forest"))
    return found


def test_no_leaf_holds_one_rows_targets():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 3))
    Y = np.sin(X @ rng.normal(size=(3, 6))) + 0.1 * rng.normal(size=(900, 6))
    models = InfiniteQuantileRegressor(effort="fast").fit(X, Y)._model.models
    encoded = np.transpose([it.task.point_target(y) for it, y in zip(models, Y.T, strict=True)])
    assert KDTree(forest_of(models[0]).table).query(encoded)[0].min() > 0.02


def test_the_votes_do_not_give_away_a_label_that_the_inputs_do_not_explain():
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(size=(60, 6)), rng.integers(6, size=60)
    which, changed = rng.integers(60, size=1500), np.arange(1500) < 300
    X = centers[which] + 0.15 * rng.normal(size=(1500, 6))
    y = (labels[which] + changed * rng.integers(1, 6, 1500)) % 6
    model = InfiniteCostClassifier(effort="fast").fit(X, y)._model
    votes = forest_of(model).moments(X, slice(None))[0]
    assert (votes.argmax(axis=1) == y)[changed].mean() < 0.1
    assert (votes.argmax(axis=1) == y)[~changed].mean() > 0.9
