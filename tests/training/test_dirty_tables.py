"""Ordinary, slightly dirty tables: trends, calendars, wild values, gaps and codes."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from itl_dist import InfiniteOneClassSVM, InfiniteQuantileRegressor, ItlWarning
from itl_dist.estimators import ESTIMATORS
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.training import defaults
from itl_dist.training.sampling import survey
from tests.fixtures.cluster import Recorder, fit_on, sloped_rows

pytestmark = pytest.mark.filterwarnings("ignore:rows that are close in")


def fast(task="quantile", **settings):
    return ESTIMATORS[task](effort="fast", n_jobs=1, **settings)


def dates(days, each=1):
    return pd.DataFrame({"day": pd.date_range("2019-05-10", periods=days).repeat(each)})


def silently(call):
    with warnings.catch_warnings(action="error", category=ItlWarning):
        return call()


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("quantile", {}),
        ("quantile", {"time_column": "day", "network_share": 0.5}),
        ("quantile", {"n_rounds": 2, "network_share": 0.5}),
        ("expectile", {}),
        ("svr", {}),
    ],
    ids=str,
)
def test_a_trend_goes_on_and_keeps_apart_from_a_season(task, settings):
    X, t = dates(900, 3), np.arange(900).repeat(3)
    mean = 200 - 0.08 * t + 8 * np.sin(2 * np.pi * t / 365.25)
    y, old = mean + np.random.default_rng(0).normal(0, 2, len(t)), t < 780
    model = fast(task, **settings).fit(X[old], y[old])
    assert abs(np.mean(model.predict(X[~old]) - mean[~old])) < 2


def test_a_trend_in_the_odds_goes_on():
    t = np.arange(1300).repeat(8)
    chance = 1 / (1 + np.exp(3 - t / 400))
    X, y, old = dates(1300, 8), np.random.default_rng(0).random(len(t)) < chance, t < 1000
    found = fast("cost").fit(X[old], y[old]).predict_proba(X[t > 1200])[:, 1]
    assert found.mean() == pytest.approx(
        chance[t > 1200].mean(), abs=0.1
    )  # It was 0.38 at the end.


def test_a_step_is_no_trend():
    X, t = dates(600, 3), np.arange(600).repeat(3)
    y = 10.0 * (t > 250) + np.random.default_rng(0).normal(size=len(t))
    model = fast().fit(X[t < 500], y[t < 500])
    assert "trend" not in model.summary_["chosen"]["kernel"]


def test_month_ends_and_paydays_are_learned():
    X = dates(1200, 2)
    day, old = X["day"].dt, np.arange(len(X)) < 1900
    mean = 50 + 30 * day.is_month_end + 15 * (day.day == 15)
    y = mean + np.random.default_rng(0).normal(0, 3, len(X))
    errors = fast().fit(X[old], y[old]).predict(X[~old]) - mean[~old]
    assert errors.groupby(mean).mean().abs().max() < 4


@pytest.mark.parametrize("placeholder", ["9999-12-31", "1900-01-01"])
def test_a_placeholder_date_moves_nothing(placeholder):
    rng = np.random.default_rng(0)
    X = dates(150, 12).astype("datetime64[s]").assign(x=rng.random(1800))
    y, odd = 4 * X["x"] + rng.normal(0, 0.5, 1800), X[:1500].copy()
    odd.loc[7, "day"] = np.datetime64(placeholder)
    with pytest.warns(ItlWarning, match="'day' has 1 value far outside"):
        model = fast(time_column="day").fit(odd, y[:1500])
    clean = fast(time_column="day").fit(X[:1500], y[:1500])
    assert (
        np.abs(model.predict(X[1500:], [0.1, 0.9]) - clean.predict(X[1500:], [0.1, 0.9])).mean()
        < 0.1
    )


def test_a_series_with_no_time_column_gets_a_notice_and_independent_rows_do_not():
    X, steps = dates(400, 2), np.random.default_rng(0).normal(size=800)
    with pytest.warns(ItlWarning, match="set time_column='day'"):
        fast().fit(X, steps.cumsum())
    silently(lambda: fast().fit(X, steps))


@pytest.mark.parametrize("task", ["quantile", "expectile", "svr"])
@pytest.mark.parametrize(("column", "wild"), [("a", -1e15), ("y", 1e20)])
def test_one_wild_cell_spoils_no_other_row(task, column, wild):
    rows, new = sloped_rows(700).to_pandas(), sloped_rows(1000, 1).to_pandas()
    odd = rows.copy()
    odd.loc[3, column] = wild
    with pytest.warns(ItlWarning, match=f"'{column}' .*far outside"):
        model = fast(task).fit(odd[["a", "b"]], odd["y"])
    clean = fast(task).fit(rows[["a", "b"]], rows["y"])
    errors = [np.abs(fitted.predict(new) - new["y"]).mean() for fitted in (model, clean)]
    assert errors[0] < 1.05 * errors[1]


def test_workers_catch_wild_cells_that_the_sample_lacks(client, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 300)
    monkeypatch.setattr(defaults, "FEWEST_TREE_ROWS", 0)
    rows, monitor = sloped_rows(6000).to_pandas(), Recorder()
    clean = fit_on(ClusterExecutor(client), pa.table(rows), task="expectile", kernel="linear")
    rows.loc[10, "a"], rows.loc[11, "y"] = 1e12, -1e18
    model = fit_on(
        ClusterExecutor(client), pa.table(rows), monitor, task="expectile", kernel="linear"
    )
    assert monitor.said("'a' has 1 value far outside")
    assert monitor.said("in 1 of the rows")
    X, levels = clean.background, np.array([0.1, 0.9])
    assert_allclose(model.answer(X, levels), clean.answer(X, levels), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_are_not_wild(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.lognormal(0, 2, 6000), "b": rng.standard_t(2, 6000)})
    y = rng.pareto(1.3, 3000) * (rng.random(3000) < 0.3)
    model = silently(lambda: fast(kernel="linear").fit(X[:3000], y))
    silently(lambda: model.predict(X[3000:]))
    assert model.summary_["rows"] == 3000


def test_far_values_and_new_gaps_get_sane_answers_and_counted_notices():
    rows = sloped_rows(1500).to_pandas()
    model, some = fast().fit(rows[["a", "b", "c"]], np.exp(rows["y"])), rows[:40]
    usual = model.predict(some)
    for value, words in ((-999, "40 values far outside"), (np.nan, "40 missing values")):
        with pytest.warns(ItlWarning, match=f"column 'c' has {words}"):
            assert_allclose(model.predict(some.assign(c=value)), usual, rtol=0.4)
    with pytest.warns(ItlWarning, match="column 'c' has 40 values far outside"):
        assert (InfiniteOneClassSVM().fit(rows).predict(some.assign(c=-999)) == -1).all()


def test_codes_are_found_and_true_numbers_are_left_alone():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(300, size=8000), "age": rng.integers(18, 90, 8000)})
    mean = rng.normal(0, 2, 300)[X["shop"]] + np.sin(X["age"] / 10)
    with pytest.warns(ItlWarning, match="'shop' holds 300 whole numbers") as said:
        model = fast(unseen="error").fit(X[:6000], (mean + rng.normal(size=8000))[:6000])
    assert len(said) == 1
    assert np.abs(model.predict(X[6000:].to_numpy()) - mean[6000:]).mean() < 0.35
    with pytest.warns(ItlWarning, match="'shop' has values that training never saw"):
        model.predict({"shop": 301, "age": 40})
    assert len(model.rate_table(X, 0.5)) > 10
    given = InfiniteQuantileRegressor(kernel="linear", validation_fraction=0.1)
    silently(lambda: given.fit(X, mean + rng.normal(size=8000)))


def test_the_held_out_coverage_can_fail():
    rng, t = np.random.default_rng(0), np.arange(4000)
    y = rng.normal(size=4000) * np.where(t > 3750, 5, 1)
    model = fast(time_column="t", validation_fraction=0.125).fit(pd.DataFrame({"t": t}), y)
    assert model.summary_["held_out"]["coverage_error"] > 0.2
