"""Shapley values and rate tables, against their definitions."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import InfiniteCostClassifier, InfiniteQuantileRegressor, ItlError, load
from itl_dist.estimators.base import model_of
from itl_dist.inference.shapley import Explainer

CHEAP = {"kernel": "partition", "n_trees": 8, "regularization": 1e-3, "n_jobs": 1}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.random(600), "shop": random.choice(["a", "b", "c"], 600)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 999, 600), "h")
    X["unused"], X.index = 1.0, X.index + 1000
    return X, X.age * (1 + 2 * (X.shop == "a")) + (X.day.dt.hour > 11) + random.gamma(1, 0.3, 600)


@pytest.fixture(scope="module")
def model(data):
    X, y = data
    fitted = InfiniteQuantileRegressor(**CHEAP).fit(X[:400], y[:400])
    return fitted.calibrate(X[400:], y[400:], by="shop")


def brute_force(answer, row, background):
    """Each column's gain on joining, averaged over every order of the columns."""
    names, gains = list(background), dict.fromkeys(background, 0.0)
    worth = {
        frozenset(known): answer(background.assign(**{name: row[name] for name in known})).mean()
        for size in range(len(names) + 1)
        for known in itertools.combinations(names, size)
    }
    orders = list(itertools.permutations(names))
    for order, k in itertools.product(orders, range(len(names))):
        gains[order[k]] += worth[frozenset(order[: k + 1])] - worth[frozenset(order[:k])]
    return [worth[frozenset()], *(gain / len(orders) for gain in gains.values())]


@pytest.mark.parametrize("level", [0.9, "mean"])
def test_values_match_brute_force_and_add_up(data, model, level):
    X, background = data[0][:3].assign(unused=7.0), data[0][50:60]
    answer = model.predict_mean if level == "mean" else lambda X: model.predict(X, level)
    found = model.explain(X, level, background=background)
    assert list(found) == ["base", *X]
    assert found.index.equals(X.index)
    assert_allclose(found.iloc[1], brute_force(answer, X.iloc[1], background), atol=1e-12)
    stored = model.explain(X, level)
    assert_allclose(stored.sum(axis=1), answer(X), atol=1e-12)
    assert (stored["unused"] == 0).all()
    assert set(stored.attrs["standard_error"].values()) == {0}


def test_a_classifier_explains_the_probability_of_its_positive_class(data):
    X, labels = data[0], np.where(data[1] > 1.5, "claim", "none")
    model = InfiniteCostClassifier(**CHEAP, positive_class="claim").fit(X, labels)
    assert_allclose(model.explain(X[:5]).sum(axis=1), model.predict_proba(X[:5])[:, 0])
    flags = model.explain(X[:5], 0.5).sum(axis=1)
    assert_allclose(flags, model.predict(X[:5], 0.5) == "claim", atol=1e-12)


def rare_cause(rows, seed):
    """Six rows in a thousand are on the coast and old, and have most of the losses."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"coast": random.random(rows) < 0.06, "age": random.random(rows)})
    return X, random.gamma(2, np.where(X.coast & (X.age > 0.9), 1000, 1))


@pytest.mark.parametrize(("rows", "seed"), [(4000, 0), (4000, 1), (20_000, 2)])
def test_the_base_is_the_mean_answer_when_a_rare_cause_carries_it(rows, seed):
    X, y = rare_cause(rows, seed)
    weight = np.random.default_rng(0).uniform(0.5, 1.5, rows)
    model = InfiniteQuantileRegressor(**CHEAP).fit(X, y, weight)
    assert model.predict_mean(X).mean() > 1.5 * np.median(model.predict_mean(X))
    for level in (0.2, 0.5, 0.97, "mean"):
        answers = model.predict_mean(X) if level == "mean" else model.predict(X, level)
        found = model.explain(X[:2], level)
        assert_allclose(found.base, np.average(answers, weights=weight), rtol=0.05)
        assert_allclose(found.sum(axis=1), answers[:2])


def test_a_large_background_or_portfolio_keeps_its_rare_cause():
    X, y = rare_cause(4000, 0)
    model = InfiniteCostClassifier(**CHEAP).fit(X, y > 9)
    assert_allclose(model.explain(X[:1]).base, model.predict_proba(X)[:, 1].mean(), rtol=0.02)
    other = rare_cause(9000, 1)[0]
    found = model.explain(X[:1], background=other)
    assert_allclose(found.base, model.predict_proba(other)[:, 1].mean(), rtol=1e-3)
    inland = model.rate_table(other).set_index(["column", "value"]).loc[("coast", "0")]
    expected = model.predict_proba(other.assign(coast=False))[:, 1].mean()
    assert_allclose(inland.probability, expected, rtol=0.1)


def test_sampled_values_add_up_and_state_their_error():
    X, background = np.split(np.random.default_rng(0).normal(size=(104, 8)), [40])

    def function(X):
        return X[:, :4].prod(axis=1) + np.tanh(X[:, :7].sum(axis=1))

    shares = np.random.default_rng(1).dirichlet(np.full(64, 4))
    sampled, exact = (
        Explainer(function, background, shares, np.arange(8), orders) for orders in (2, 32)
    )
    assert (sampled.exact, exact.exact) == (False, True)
    (values, variances), truth = sampled(X), exact(X)[0]
    assert_allclose(values.sum(axis=1), function(X), atol=1e-12)
    assert (values[:, -1] == 0).all()
    assert 0.5 < ((values - truth) ** 2).sum() / variances.sum() < 2
    assert_allclose(sampled(X[7:8])[0], values[7:8], atol=1e-14)


def test_the_background_is_stored_and_an_older_model_asks_for_one(data, model, tmp_path):
    X = data[0][:2]
    model.save(tmp_path / "model.zarr")
    assert_array_equal(load(tmp_path / "model.zarr").explain(X), model.explain(X))
    unweighted = replace(model_of(model), background_shares=None)
    found = copy.copy(model)._adopt(unweighted).explain(X)
    assert_allclose(found.base, unweighted.answer(unweighted.background, np.array([0.5])).mean())
    older = copy.copy(model)._adopt(replace(unweighted, background=None))
    with pytest.raises(ItlError, match="give some typical rows as background"):
        older.explain(X)
    assert_allclose(older.explain(X, background=data[0][:20]).sum(axis=1), model.predict(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": [0.1, 0.9]}, "must be one number"),
        ({"level": "median"}, "not 'median'"),
        ({"level": 90}, "out of range"),
        ({"level": "probability"}, "needs a classifier"),
        ({"n_permutations": 5}, "an even number"),
    ],
)
def test_bad_requests_are_refused(data, model, options, message):
    with pytest.raises(ItlError, match=message):
        model.explain(data[0][:1], **options)


def test_a_rate_table_holds_mean_answers_with_one_column_set(data, model):
    X = data[0][:150]
    table = model.rate_table(X, ["mean", 0.9]).set_index(["column", "value"])
    assert list(table) == ["share", "mean", "mean_relativity", "q0.9", "q0.9_relativity"]
    assert_allclose(table.groupby("column")["share"].sum(), 1)
    for name, convert in {"shop": str, "age": float, "day": pd.Timestamp}.items():
        value, row = next(table.loc[name][1:].iterrows())
        changed = X.assign(**{name: convert(value)})
        expected = model.predict_mean(changed).mean(), model.predict(changed, 0.9).mean()
        assert_allclose(row[["mean", "q0.9"]], expected)
    assert table.loc[("shop", X.shop.mode()[0]), "mean_relativity"] == 1
