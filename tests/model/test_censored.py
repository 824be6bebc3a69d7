"""Censored targets, against true quantiles, Kaplan and Meier's curve, and plain losses."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from itl_dist import InfiniteQuantileRegressor, ItlError, ItlWarning, load
from itl_dist.model.tasks.hazards import FollowUp
from tests.fixtures.forms import durations

LEVELS = np.array([0.1, 0.5, 0.9])
FLAG = {"censored_column": "open"}
LINEAR = {"kernel": "linear", **FLAG}


@pytest.fixture(scope="module")
def model():
    X, y, _, _ = durations(12_000)
    assert 0.38 < X["open"].mean() < 0.44
    return InfiniteQuantileRegressor(n_jobs=1, **FLAG).fit(X, y)


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
def test_the_true_quantiles_and_means_are_found(model):
    X, _, true, median = durations(4000, 1)
    X, expected = X.drop(columns="open"), np.outer(median, np.exp(0.5 * stats.norm.ppf(LEVELS)))
    assert np.abs(model.predict(X, LEVELS) / expected - 1).mean() < 0.05
    assert_allclose(model.cdf(X, expected).mean(axis=0), LEVELS, atol=0.02)
    assert model.predict_mean(X).mean() == pytest.approx(true.mean(), rel=0.05)
    assert model.summary_["held_out"]["coverage_error"] < 0.04


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("offset", [0, -50])
def test_with_no_useful_input_the_answers_are_kaplan_and_meiers(offset):
    X, y, _, _ = durations(3000, study_end=20)
    model = InfiniteQuantileRegressor(validation_fraction=0, **LINEAR)
    model.fit(X.assign(x=0, z=0, shop="one"), y + offset)
    curve = stats.ecdf(stats.CensoredData.right_censored(y, X["open"])).cdf
    times, row = np.array([[3, 6, 10, 18]]), {"x": 0, "z": 0, "shop": "one"}
    assert_allclose(model.cdf(row, times + offset), curve.evaluate(times), atol=0.006)


def test_a_notice_says_where_the_follow_up_ends_and_only_there():
    X, y, _, _ = durations(2000, study_end=12)
    model = InfiniteQuantileRegressor(**LINEAR).fit(X, y)
    short = X[X["x"] < -1]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(short, 0.5), model.cdf(X, 11)
    for ask in (lambda: model.predict(X, 0.9), lambda: model.cdf(X, 13), lambda: model.sample(X)):
        with pytest.warns(ItlWarning, match="beyond the longest follow-up, about 12"):
            ask()
    with pytest.warns(ItlWarning, match="outlast the longest follow-up"):
        assert model.predict_mean(X).max() > 20  # The study's end is no cap.


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
def test_the_loss_is_least_at_the_true_quantile_and_plain_without_censoring(model):
    rng = np.random.default_rng(0)
    true, followed = rng.exponential(1, 200_000), rng.exponential(1.5, 200_000)
    y = np.c_[np.minimum(true, followed), true > followed]
    task = replace(model._model.task, follow_up=FollowUp.of(y[:, 0], y[:, 1] == 0, np.ones(len(y))))
    answers = np.linspace(0.8, 2.4, 33)
    losses = task.answer_losses(y[:, None], answers[None], np.full(33, 0.8)).mean(axis=0)
    assert answers[losses.argmin()] == pytest.approx(-np.log(0.2), abs=0.06)
    whole = replace(task, follow_up=FollowUp.of(true, np.ones(len(y), bool), np.ones(len(y))))
    residuals = true[:99, None] - answers
    found = whole.answer_losses(np.c_[true, 0 * true][:99, None], answers[None], np.full(33, 0.8))
    assert_allclose(found, np.maximum(0.8 * residuals, -0.2 * residuals), atol=1e-9)


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
def test_fresh_censored_rows_calibrate_and_score(model, tmp_path):
    model.save(tmp_path / "m")
    X, y, true, _ = durations(8000, 2)
    again = load(tmp_path / "m").calibrate(X, 1.4 * y, by="shop")
    assert_allclose(
        (1.4 * true[:, None] <= again.predict(X, LEVELS)).mean(axis=0), LEVELS, atol=0.03
    )
    assert again.score(X, 1.4 * y) > model.score(X, 1.4 * y)
    assert model.column_importance(X, y).mean(axis=1).idxmax() == "x"


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
def test_spellings_arrays_and_workers_change_nothing(client):
    X, y, _, _ = durations(600)
    X = X.drop(columns="shop")
    expected = InfiniteQuantileRegressor(**LINEAR).fit(X, y).predict(X, LEVELS)
    words = X.assign(open=np.where(X["open"], "Yes", None))
    on_workers = InfiniteQuantileRegressor(**LINEAR).fit(words, y, client=client)
    assert_array_equal(on_workers.predict(X, LEVELS), expected)
    of_array = InfiniteQuantileRegressor(kernel="linear", censored_column=2).fit(
        X.to_numpy(float), y
    )
    for columns in (2, 3):
        assert_array_equal(of_array.predict(X.to_numpy(float)[:, :columns], LEVELS), expected)


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("events", [1, 200])
def test_one_event_or_few_distinct_times_still_give_ordered_answers(events):
    X, y, _, _ = durations(300)
    model = InfiniteQuantileRegressor(effort="fast", **FLAG)
    found = model.fit(X.assign(open=X.index >= events), np.minimum(y // 5, 2)).predict(X, LEVELS)
    assert np.isfinite(found).all()
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize(
    ("flags", "settings", "words"),
    [
        (True, {}, "every row is censored"),
        (2, {}, "must hold yes or no, not 2"),
        ("soon", {}, "censored_column 'open' must hold"),
        (False, {"censored_column": "closed"}, "no column 'closed'"),
        (False, {"huber": True}, "cannot be combined with huber"),
        (False, {"monotonic_cst": {"x": 1}}, "cannot be combined with monotonic_cst"),
    ],
)
def test_bad_input_is_told_why(flags, settings, words):
    X, y, _, _ = durations(50)
    with pytest.raises(ItlError, match=words):
        InfiniteQuantileRegressor(**FLAG | settings).fit(X.assign(open=flags), y)


def test_scores_that_need_true_values_refuse_censored_ones(model):
    X, y, _, _ = durations(50)
    with pytest.raises(ItlError, match="crps needs true values"):
        model.crps(X, y)
    with pytest.raises(ItlError, match="no column 'open'"):
        model.score(X.drop(columns="open"), y)
