"""The LASSO's path, against scikit-learn's solver and the conditions for a minimum."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import lasso_path

from itl_dist import InfiniteLasso, ItlError, ItlWarning, load
from itl_dist.data.sources.memory import TableSource

LEVELS = np.array([1, 0.7, 0.2, 0.03, 0.001])


def correlated(rows, columns, seed=0):
    """Columns of very different sizes and far from 0, of which a few matter."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(rows, columns)).cumsum(axis=1)
    y = Z[:, :6:2] @ [3, -2, 1] + rng.normal(size=rows)
    return (Z + 1000) * 10.0 ** rng.integers(-4, 5, columns), y + 1e4


def assert_optimal(model, features, y):
    """Karush, Kuhn and Tucker's conditions, which hold even where the minimum is not unique."""
    deviations = features.std(axis=0)
    Z = (features - features.mean(axis=0)) / np.where(np.ptp(features, axis=0), deviations, np.inf)
    largest, found = np.abs(Z.T @ (y - y.mean())).max(), model.coefficients(LEVELS)
    residuals = y - found @ features.T - model.intercepts(LEVELS)[:, None]
    pulls = residuals @ Z / largest / LEVELS[:, None]
    assert np.abs(pulls).max() < 1 + 1e-6
    assert_allclose(pulls[found != 0], np.sign(found[found != 0]), atol=1e-6)


@pytest.mark.parametrize("shape", [(3000, 25), (20, 30)])
def test_the_path_is_scikit_learns_with_the_same_zeros(shape):
    X, y = correlated(*shape)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    penalties, expected, _ = lasso_path(Z, y - y.mean(), tol=1e-14, max_iter=10**6)
    model = InfiniteLasso().fit(X, y)
    found = model.coefficients(penalties / penalties[0]) * X.std(axis=0)
    assert_allclose(found, expected.T, atol=1e-7 * np.abs(expected).max())
    assert_array_equal(found[1:] == 0, expected.T[1:] == 0)
    assert model.summary_["largest_penalty"] == pytest.approx(penalties[0])
    answers = X @ model.coefficients(LEVELS).T + model.intercepts(LEVELS)
    assert_allclose(model.predict(X, LEVELS), answers, rtol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_copies_sums_constants_and_ties_are_no_fault(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (16 if seed % 2 else 200, 8)).astype(float)
    X = np.c_[X, X[:, 0], -3 * X[:, 1], X[:, 2] + X[:, 3], np.full(len(X), 0.1), 1 - X[:, 4]]
    y = X[:, :5].sum(axis=1) + (seed % 3) * rng.integers(0, 2, len(X))
    model = InfiniteLasso().fit(X, y)
    assert_optimal(model, X, y)
    assert not model.coefficients(LEVELS)[:, 11].any()


def test_raw_columns_fit_as_their_indicators_and_mean_filled_numbers_do(client, tmp_path):
    rng, rows = np.random.default_rng(0), 5000
    X = pd.DataFrame({"price": rng.normal(size=rows), "shop": rng.choice(["a", "b", "é"], rows)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(70, size=rows), "D")
    X["open"] = rng.random(rows) < 0.5
    y = (X["price"] + 2 * (X["shop"] == "é") + (X["day"].dt.day_of_week == 5)).to_numpy()
    y = y + rng.normal(size=rows)
    X.loc[4000:4400, "price"] = X.loc[:200, "shop"] = None
    model = InfiniteLasso().fit(X, y)
    shops = pd.get_dummies(X["shop"], "shop", "=", dtype=float).mask(X["shop"].isna())
    weekdays = pd.get_dummies(X["day"].dt.day_name(), "day", "=")
    days = (X["day"] - pd.Timestamp(0)).dt.days
    features = pd.concat([X[["price", "open"]], shops, weekdays, days], axis=1).astype(float)
    assert set(model.coefficient_names_) == set(features)
    features = features.fillna(features.mean())[model.coefficient_names_].to_numpy()
    assert_optimal(model, features, y)
    InfiniteLasso().fit(X, y, client=client).save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(X))
    assert_allclose(model.predict(X), features @ model.coefficients() + model.intercepts())


def test_whole_weights_are_repeats_and_rows_with_no_target_are_dropped():
    X, y = correlated(200, 8)
    weight = np.arange(200) % 4
    expected = InfiniteLasso().fit(X.repeat(weight, axis=0), y.repeat(weight)).coefficients(LEVELS)
    with pytest.warns(ItlWarning, match="50 rows have no target"):
        model = InfiniteLasso().fit(X, np.where(weight, y, np.nan), np.maximum(weight, 1))
    assert_allclose(model.coefficients(LEVELS), expected, rtol=1e-7)


@pytest.mark.parametrize("settings", [{}, {"time_column": 50}, {"group_column": 50}])
def test_held_out_rows_choose_a_level_near_the_best(settings):
    X, y = correlated(20_150, 50)
    X = np.c_[X, np.arange(len(X)) % 40]
    model = InfiniteLasso(**settings).fit(X[:150], y[:150])
    errors = ((model.predict(X[150:], np.geomspace(1e-5, 1, 40)).T - y[150:]) ** 2).mean(axis=1)
    chosen = ((model.predict(X[150:]) - y[150:]) ** 2).mean()
    assert chosen < errors.min() + 0.5 * (errors[0] - errors.min())
    assert model.summary_["held_out"]["squared_error"] == pytest.approx(chosen, rel=0.5)


def test_numbers_are_read_in_one_pass(monkeypatch):
    spans, reader = [], TableSource.reader

    def counting(self, start, stop, columns):
        spans.append(stop - start)
        return reader(self, start, stop, columns)

    monkeypatch.setattr(TableSource, "reader", counting)
    InfiniteLasso().fit(*correlated(50_000, 6))
    assert sum(spans) == 50_000 + 1000  # The first rows also give the columns' types.


def test_a_constant_target_and_bad_input():
    X, y = correlated(20, 6)
    model = InfiniteLasso().fit(X, np.full(20, 3.0))
    assert (model.predict(X, LEVELS) == 3).all()
    with pytest.raises(ItlError, match="level 2 is out of range: it must be from 0 to 1"):
        model.coefficients([2])
    with pytest.raises(ItlError, match="2,001 coefficients, and the LASSO's limit is 2,000"):
        InfiniteLasso().fit(np.zeros((3, 2001)), [1, 2, 3])
    with pytest.warns(ItlWarning, match="n_trees=5 has no effect on the LASSO"):
        InfiniteLasso(n_trees=5).fit(X, y)
