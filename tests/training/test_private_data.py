"""What could identify a row stays out of stored models, and its absence costs no notices."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import itl_dist
from itl_dist import InfiniteForecaster, InfiniteQuantileRegressor, ItlError, ItlWarning, load
from itl_dist.data.encoder import Field
from itl_dist.estimators.base import model_of
from itl_dist.training.builders.network import _knots

CHEAP = {"kernel": "partition", "n_trees": 8, "regularization": 1e-3, "n_jobs": 1}


def staff(rows, start=0):
    random = np.random.default_rng(start)
    emails = [f"p{k}@corp.example" for k in range(start, start + rows)]
    X = pd.DataFrame({"email": emails, "salary": random.lognormal(11, 0.4, rows).round(2)})
    X["team"] = random.choice(["red", "blue"], rows)
    return X, X.salary / 1e4 + random.normal(size=rows)


def fit(estimator, X, y):
    with pytest.warns(ItlWarning, match="'email' looks like an identifier.* not stored"):
        return estimator.fit(X, y)


def stored_text(model, folder):
    model.save(folder / "m")
    dataset = xr.open_zarr(folder / "m")
    return repr([dataset.attrs, *(array.values.tolist() for array in dataset.variables.values())])


@pytest.mark.parametrize(
    "family", ["InfiniteQuantileRegressor", "InfiniteCostClassifier", "InfiniteOneClassSVM"]
)
def test_identifiers_are_neither_stored_nor_missed(family, tmp_path):
    X, y = staff(300)
    X.loc[:3, "email"] = "twice@corp.example", "twice@corp.example", "NA", None
    settings = {"effort": "fast"} if "OneClass" in family else CHEAP
    estimator = getattr(itl_dist, family)(**settings, unseen="error")
    model = fit(estimator, X, y > 6 if "Cost" in family else y)
    assert "@corp" not in stored_text(model, tmp_path)
    assert not np.isin(model_of(model).background[:, 1], X.salary).any()
    with warnings.catch_warnings(action="error"):
        renamed = load(tmp_path / "m").predict(X[4:].assign(email=staff(296, 1000)[0].email.values))
    assert_array_equal(renamed, model.predict(X[4:]))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("InfiniteQuantileRegressor", CHEAP | {"monotonic_cst": {"salary": 1}}),
        ("InfiniteQuantileRegressor", {"kernel": "laplace", "metric": "rank", "n_centers": 16}),
        ("InfiniteOneClassSVM", {"effort": "fast"}),
    ],
)
def test_no_stored_number_is_a_rows_salary_or_target(family, settings, tmp_path):
    X, y = staff(200)
    if "Quantile" in family:
        settings = settings | {"target_transform": "normal", "regularization": 1e-3}
    text = stored_text(getattr(itl_dist, family)(**settings).fit(X[["salary"]], y), tmp_path)
    assert not {*map(repr, [*X.salary, *y])} & {*re.findall(r"[\d.]+", text)}


def test_a_networks_knots_keep_only_the_values_that_repeat():
    values = np.r_[np.zeros(50), staff(200)[0].salary]
    knots = _knots(values, Field("salary"), 20)
    assert list(np.intersect1d(knots, values)) == [0]
    assert np.sort(values)[-2] < knots[-1] < values.max()


def test_more_identifiers_than_the_survey_counts(monkeypatch, tmp_path):
    monkeypatch.setattr("itl_dist.data.counts.MAX_CODES", 100)
    X, y = staff(600)
    X.loc[:49, "email"], X.loc[50:51, "email"] = "unknown", "twice@corp.example"
    model = fit(InfiniteQuantileRegressor(**CHEAP), X, y)
    assert list(model_of(model).encoder.column("email").categories) == ["unknown"]


def test_values_seen_once_are_learned_as_one_category(tmp_path):
    random = np.random.default_rng(0)
    names = [*random.choice(["shop", "web"], 900), *(f"p{k}@corp.example" for k in range(100))]
    X, y = pd.DataFrame({"source": names}), random.normal(size=1000) + 5 * (np.arange(1000) >= 900)
    model = InfiniteQuantileRegressor(**CHEAP, unseen="error").fit(X, y)
    assert "@corp" not in stored_text(model, tmp_path)
    assert_allclose(model.predict(pd.DataFrame({"source": ["new", "web"]})), [5, 0], atol=0.5)
    assert list(model.rate_table(X).value) == ["(rare or new)", "shop", "web"]
    with pytest.raises(ItlError, match="never saw, such as 'online'"):
        model.predict(X.replace("web", "online"))


@pytest.mark.parametrize("effect", [0, 1])
def test_values_seen_once_are_stored_only_if_rare_values_predict_the_target(effect):
    random = np.random.default_rng(0)
    people = np.r_[np.arange(300), np.arange(100)]
    X = pd.DataFrame({"email": [f"p{k}@corp.example" for k in people]})
    y = effect * random.normal(size=300)[people] + random.normal(0, 0.5, 400)
    with warnings.catch_warnings(action="ignore"):  # One person's rows are held out together.
        model = InfiniteQuantileRegressor(**CHEAP).fit(X, y)
    assert len(model_of(model).encoder.column("email").categories) == (300 if effect else 100)


def test_no_row_of_a_table_of_whole_numbers_is_in_the_background():
    X = np.random.default_rng(0).integers(0, 5, (500, 6)).astype(float)
    model = InfiniteQuantileRegressor(**CHEAP).fit(X, X.sum(axis=1) + np.sin(np.arange(500)))
    assert not {*map(tuple, model_of(model).background)} & {*map(tuple, X)}


def test_a_forecaster_stores_no_identifier_of_a_row(tmp_path):
    X, y = staff(80)
    X = X[["email"]].assign(day=pd.date_range("2024-01-01", periods=80))
    model = InfiniteForecaster(horizon=2, time_column="day", **CHEAP).fit(X, y)
    assert "@corp" not in stored_text(model, tmp_path)
