"""``calibrate(by=...)`` gives each group its coverage."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import (
    InfiniteCostClassifier,
    InfiniteExpectileRegressor,
    InfiniteOneClassSVM,
    InfiniteQuantileRegressor,
    ItlError,
    load,
)

CHEAP = {"kernel": "laplace", "n_centers": 16, "regularization": 1e-3, "n_jobs": 1}
LEVELS = np.array([0.1, 0.5, 0.9])


def draw(rows, seed, shifted=True):
    """Once shifted, one region has moved and another has spread."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.random(rows), "region": random.choice(["a", "b", "c"], rows)})
    noise = random.normal(size=rows) * np.where(shifted & (X.region == "b"), 3, 1)
    return X, (X.x + noise + 1.5 * (shifted & (X.region == "a"))).to_numpy()


FRESH, TEST = draw(6000, 1), draw(9000, 2)


def by_region(values):
    return pd.DataFrame(values).groupby(TEST[0].region).mean().to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return InfiniteQuantileRegressor(**CHEAP).fit(*draw(600, 0, shifted=False))


def test_each_group_gets_its_coverage_and_keeps_it_when_saved(fitted, tmp_path):
    X, y = TEST
    copy.copy(fitted).calibrate(*FRESH, by="region").save(tmp_path / "model.zarr")
    model = load(tmp_path / "model.zarr")
    assert np.abs(by_region(y[:, None] <= model.predict(X, LEVELS)) - LEVELS).max() < 0.04
    low, high = model.predict_interval(X, 0.9).T
    inside = by_region((low <= y) & (y <= high))
    assert 0.88 < inside.min() <= inside.max() < 0.96
    model.calibrate(*FRESH)
    assert np.abs(by_region(y[:, None] <= model.predict(X, LEVELS)) - LEVELS).max() > 0.15


def test_small_and_absent_groups_borrow_from_the_whole(fitted):
    X, y = draw(900, 3, shifted=False)
    kept = (X.region == "a") | (X.index == (X.region == "b").idxmax())
    X, y = X[kept], (y + 4 * (X.region == "b"))[kept]
    grouped, whole = (copy.copy(fitted).calibrate(X, y, by=by) for by in ("region", None))
    rows = {"x": [0.5] * 3, "region": ["b", "c", None]}
    assert_allclose(grouped.predict(rows, LEVELS), whole.predict(rows, LEVELS), atol=0.05)
    assert_array_equal(grouped.predict(rows)[1:].round(9), whole.predict(rows)[1:].round(9))


def test_expectiles_balance_in_each_group():
    model = InfiniteExpectileRegressor(**CHEAP).fit(*draw(600, 0, shifted=False))
    miss = model.calibrate(*FRESH, by="region").predict(TEST[0], LEVELS) - TEST[1][:, None]
    assert np.abs(by_region(np.maximum(miss, 0)) / by_region(np.abs(miss)) - LEVELS).max() < 0.05


def test_probabilities_match_each_groups_rate():
    X, y = draw(600, 0, shifted=False)
    model = InfiniteCostClassifier(**CHEAP).fit(X, y > 1)
    model.calibrate(FRESH[0], FRESH[1] > 1, by="region")
    assert np.abs(by_region(model.predict_proba(TEST[0])[:, 1] - (TEST[1] > 1))).max() < 0.035


def test_level_sets_flag_their_share_of_each_group():
    X, y = draw(600, 0, shifted=False)
    model = InfiniteOneClassSVM(**CHEAP).fit(X.assign(y=y))
    X, y = draw(24_000, 1)
    model.calibrate(X.assign(y=y), by="region")
    outside = model.predict(TEST[0].assign(y=TEST[1]), [0.1, 0.5]) < 0
    assert np.abs(by_region(outside) - [0.1, 0.5]).max() < 0.04


@pytest.mark.parametrize(
    ("by", "rows", "message"),
    [
        ("town", 99, "one of the model's inputs: no column 'town'"),
        ("x", 99, "no two rows share a value of column 'x'"),
        ("x", 2000, "the limit is 1,000"),
    ],
)
def test_a_column_that_makes_no_groups_is_refused(fitted, by, rows, message):
    with pytest.raises(ItlError, match=message):
        fitted.calibrate(*draw(rows, 0), by=by)
