"""What the defaults choose, on data whose right answer is known."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import ndtr, ndtri

from itl_dist import InfiniteQuantileRegressor, ItlError, ItlWarning
from itl_dist._util.progress import TimeBudget
from itl_dist.calibration.quantiles import fit_local_map
from itl_dist.model.curves import Curves
from itl_dist.training import defaults
from itl_dist.training.sampling.holdout import Holdout

LEVELS = np.array([0.1, 0.5, 0.9])
CHEAP = {"kernel": "partition+linear", "n_trees": 16, "n_jobs": 1}


def pinball(y, quantiles):
    residual = y[:, None] - quantiles
    return (residual * (LEVELS - (residual < 0))).mean()


def waves(rows, seed, columns=3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, columns))
    middle, spread = np.sin(2 * X[:, 0]) + (X[:, 1] > 0), 0.3 + 0.1 * X[:, 0]
    truth = middle[:, None] + spread[:, None] * ndtri(LEVELS)
    return X, middle + spread * rng.normal(size=rows), truth


def test_junk_columns_do_not_derail_the_defaults():
    (X, y, _), (X_new, y_new, truth) = waves(2500, 0, 12), waves(5000, 1, 12)
    quantiles = InfiniteQuantileRegressor(n_jobs=1).fit(X, y).predict(X_new, LEVELS)
    assert pinball(y_new, quantiles) < 1.1 * pinball(y_new, truth)
    np.testing.assert_allclose((y_new[:, None] <= quantiles).mean(axis=0), LEVELS, atol=0.03)


def test_a_skewed_target_is_transformed():
    X, y, _ = waves(400, 0)
    model = InfiniteQuantileRegressor(kernel="matern").fit(X, np.exp(2 * y))
    assert model.summary_["chosen"]["target_transform"] != "linear"


def test_a_power_law_is_followed_past_the_largest_input():
    rng = np.random.default_rng(0)
    income = rng.lognormal(0, 0.6, 300)
    spending = income**0.8 * rng.lognormal(0, 0.15, 300)
    model = InfiniteQuantileRegressor(target_transform="log").fit(income[:, None], spending)
    far = 2 * income.max()
    assert model.predict([[far]])[0] == pytest.approx(far**0.8, rel=0.3)


def test_the_recorded_choices_rebuild_the_model():
    X, y, _ = waves(600, 0)
    tuned = InfiniteQuantileRegressor(n_jobs=1).fit(X, y)
    fixed = InfiniteQuantileRegressor(**tuned.summary_["chosen"], validation_fraction=0).fit(X, y)
    np.testing.assert_allclose(
        fixed.predict_raw(X, LEVELS), tuned.predict_raw(X, LEVELS), atol=0.01
    )


def test_tuning_on_a_sample_goes_on_over_all_rows(monkeypatch):
    monkeypatch.setattr(defaults, "TUNING_ROWS", 2000)
    (X, y, _), (X_new, y_new, truth) = waves(6000, 0), waves(5000, 1)
    model = InfiniteQuantileRegressor(n_centers=64, n_jobs=1).fit(X, y)
    assert pinball(y_new, model.predict(X_new, LEVELS)) < 1.1 * pinball(y_new, truth)


def test_a_trend_goes_on_past_the_newest_row():
    rng = np.random.default_rng(0)
    day = np.arange(2400) / 8
    X = pd.DataFrame({"t": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")})
    y = 0.05 * day + rng.normal(size=len(day))
    model = InfiniteQuantileRegressor(time_column="t", **CHEAP).fit(X[:2000], y[:2000])
    # Holding the last level would be 1.25 too low on average.
    assert abs((model.predict(X[2000:]) - 0.05 * day[2000:]).mean()) < 0.4


@pytest.mark.parametrize("tuning_rows", [2400, 100_000])
def test_a_recent_step_is_not_counted_twice(monkeypatch, tuning_rows):
    monkeypatch.setattr(defaults, "TUNING_ROWS", tuning_rows)
    X = pd.DataFrame({"t": np.arange(3000)})
    y = 2 * (X.t > 2340) + np.random.default_rng(0).normal(size=3000)
    model = InfiniteQuantileRegressor(time_column="t", **CHEAP).fit(X, y)
    assert model.predict(pd.DataFrame({"t": [3000]}))[0] == pytest.approx(2, abs=0.5)


def test_with_a_time_column_the_newest_rows_are_learned_from():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(1500), "shop": rng.choice(["a", "b"], 1500)})
    X.loc[1400::2, "shop"] = "new"
    y = X.shop.map({"a": 0, "b": -4, "new": 5}) + rng.normal(size=1500)
    model = InfiniteQuantileRegressor(time_column="t", calibration=False, **CHEAP).fit(X, y)
    answers = model.predict(pd.DataFrame({"t": 1499, "shop": ["a", "new"]}))
    assert answers[1] - answers[0] > 3


def test_folds_hold_the_newest_rows_or_whole_groups():
    table = pa.table({"t": np.arange(1000) // 10, "g": np.arange(1000) % 37})

    def folds(holdout):
        keys = holdout.keys(table, np.arange(1000))
        return np.searchsorted(holdout.cutoffs(keys, 1000, 0.2), keys)

    assert np.array_equal(np.flatnonzero(folds(Holdout(0, "t", None)) == 0), np.arange(800, 1000))
    by_group = pd.Series(folds(Holdout(0, None, "g"))).groupby(table["g"].to_numpy())
    assert by_group.nunique().max() == 1
    assert by_group.first().nunique() >= 5


def test_one_moment_cannot_be_held_out_by_time():
    X = pd.DataFrame({"t": 1, "x": np.arange(50)})
    with pytest.raises(ItlError, match="'t' has one value only"):
        InfiniteQuantileRegressor(time_column="t").fit(X, X.x)


def test_a_spent_budget_ends_every_stage_and_leaves_a_model(monkeypatch):
    monkeypatch.setattr(TimeBudget, "elapsed", 2.0)
    X, y, _ = waves(600, 0)
    with pytest.warns(ItlWarning, match="time_budget"):
        model = InfiniteQuantileRegressor(time_budget=1).fit(X, y)
    assert model.summary_["solver"]["iterations"] == 1
    assert model.summary_["chosen"]["n_trees"] == 4
    assert (np.diff(model.predict(X, LEVELS)) >= 0).all()


def test_a_local_map_is_used_only_where_the_shape_depends_on_the_middle():
    rng, grid = np.random.default_rng(0), np.linspace(-3, 3, 49)
    middle, noise, weight = rng.uniform(0.3, 3, 8000), rng.normal(size=8000), np.ones(8000)
    curves = Curves(grid, middle[:, None] + grid)
    assert fit_local_map(curves, middle + noise, weight) is None
    adjusted = fit_local_map(curves, middle + middle * noise, weight)(curves)
    shares = ndtr((adjusted.at(ndtri([0.9]))[:, 0] - middle) / middle)
    assert np.abs(shares - 0.9).mean() < 0.015
    assert (np.diff(adjusted.values) >= 0).all()


def test_each_of_many_categories_gets_its_own_effect():
    rng = np.random.default_rng(0)
    shop, effects = np.arange(15_000) % 1500, 2 * rng.normal(size=1500)
    X = pd.DataFrame({"shop": shop.astype(str)})
    model = InfiniteQuantileRegressor(n_trees=4, n_centers=8).fit(
        X, effects[shop] + 0.3 * rng.normal(size=15_000)
    )
    assert np.abs(model.predict(X[:1500]) - effects).mean() < 0.2


def test_the_size_of_a_model_follows_its_settings_and_not_its_rows(tmp_path):
    settings = {"n_trees": 8, "n_leaves": 16, "n_centers": 64, "validation_fraction": 0}
    sizes = []
    for rows in (2000, 100_000):
        InfiniteQuantileRegressor(**settings).fit(*waves(rows, 0)[:2]).save(tmp_path / str(rows))
        files = (it for it in (tmp_path / str(rows)).rglob("*") if it.is_file())
        sizes.append(sum(it.stat().st_size for it in files))
    assert sizes[1] < 1.5 * sizes[0]
