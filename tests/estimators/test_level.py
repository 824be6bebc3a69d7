"""The setting ``level``, and rows given as dicts."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import mean_pinball_loss, r2_score
from sklearn.model_selection import GridSearchCV

from itl_dist import (
    InfiniteCostClassifier,
    InfiniteOneClassSVM,
    InfiniteQuantileRegressor,
    ItlError,
    load,
)

CHEAP = {"kernel": "laplace", "n_centers": 16, "validation_fraction": 0}


def test_level_sets_what_predict_and_score_answer(old, frame, tmp_path):
    X, y, weight = frame.drop(columns="y"), frame["y"], frame["x"]
    assert old.score(X, y) == r2_score(y, old.predict(X, 0.5))
    copy.copy(old).set_params(level=0.9).save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    assert_array_equal(model.predict(X), old.predict(X, 0.9))
    expected = mean_pinball_loss(y, model.predict(X), sample_weight=weight, alpha=0.9)
    assert model.score(X, y, weight) == pytest.approx(-expected)
    assert_array_equal(model.set_params(level=None).predict(X), old.predict(X))


def test_a_grid_search_works_on_one_quantile(frame):
    model = InfiniteQuantileRegressor(**CHEAP, level=0.9)
    search = GridSearchCV(model, {"regularization": [100, 1e-3]}, cv=2).fit(frame[["x"]], frame.y)
    assert search.best_params_ == {"regularization": 1e-3}
    assert 0.85 < np.mean(frame.y <= search.predict(frame[["x"]])) < 0.97


def test_other_families_follow_their_level(frame):
    X, y = frame[["x"]], frame.y > 0.5
    costs = InfiniteCostClassifier(**CHEAP, level=0.8).fit(X, y)
    wrong = costs.predict(X) != y
    assert costs.score(X, y) == pytest.approx(-np.mean(wrong * np.where(y, 0.9, 0.1)))
    sets = InfiniteOneClassSVM(**CHEAP, level=0.4).fit(X)
    assert_array_equal(sets.predict(X), sets.predict(X, 0.4))
    assert_array_equal(sets.predict(X) > 0, sets.decision_function(X) >= 0)
    assert not hasattr(InfiniteOneClassSVM(), "score")


def test_a_bad_level_is_refused_before_the_fit(frame):
    with pytest.raises(ItlError, match="level 90 is out of range"):
        InfiniteQuantileRegressor(level=90).fit(frame[["x"]], frame.y)


def test_dicts_are_rows(old, frame):
    X = frame[:3].assign(x=[0.2, np.nan, 0.7])
    rows, expected = X[X.columns[::-1]].to_dict("records"), old.predict(X)
    del rows[1]["x"]
    assert_array_equal(old.predict(rows), expected)
    assert_array_equal(old.predict(rows[0]), expected[:1])
    assert_array_equal(old.predict(rows[0] | {"x": "0.2"}), expected[:1])
    assert_array_equal(old.predict(X.to_dict("list")), expected)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"x": 1, "shop": "a"}, "no column 'size'"),
        ({"x": [1, 2], "shop": "a", "size": "S"}, "'shop' has 1, and 'x' has 2"),
        ([{"x": 1}, [1]], "mixes dicts with a list"),
        ({"x": "much", "shop": "a", "size": "S"}, "'x' must hold numbers"),
        ({}, "no input column"),
    ],
)
def test_bad_dicts_are_refused(old, X, message):
    with pytest.raises(ItlError, match=message):
        old.predict(X)
