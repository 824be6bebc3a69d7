"""Calibration on fresh rows, and the intervals' guarantee."""

import copy

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import (
    InfiniteCostClassifier,
    InfiniteExpectileRegressor,
    InfiniteOneClassSVM,
    InfiniteQuantileRegressor,
    InfiniteSVR,
    ItlError,
    ItlWarning,
    load,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*too few")

CHEAP = {"kernel": "laplace", "n_centers": 16, "regularization": 1e-3, "n_jobs": 1}


def rows(count, seed, noise=1.0):
    """The left half has almost no noise."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (count, 1))
    return X, X[:, 0] + noise * np.where(X[:, 0] < 0, 1e-6, 1) * random.normal(size=count)


@pytest.fixture(scope="module")
def fitted():
    return InfiniteQuantileRegressor(**CHEAP).fit(*rows(600, 0))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def inside(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("noise", [0.1, 4.0])
def test_a_model_of_the_wrong_width_gets_nested_intervals_that_cover(model, noise):
    X, y = rows(5000, 2, noise)
    model.calibrate(*rows(2000, 1, noise))
    assert_allclose(np.mean(y[:, None] <= model.predict(X, [0.1, 0.9]), 0), [0.1, 0.9], atol=0.03)
    ends = {it: model.predict_interval(np.r_[X, 100 * X], it) for it in (0.01, 0.5, 0.8, 0.95)}
    outward = np.stack(list(ends.values()))
    assert (np.diff(np.r_[outward[::-1, :, 0], outward[:, :, 1]], axis=0) >= 0).all()
    for coverage in (0.5, 0.8, 0.95):
        plain = model.predict(X, [(1 - coverage) / 2, (1 + coverage) / 2])
        assert inside(ends[coverage][:5000], plain.T).all()
        assert inside(ends[coverage][:5000], y).mean() > coverage - 0.03


def test_95_percent_needs_19_rows_and_then_reaches_the_farthest(model):
    X, y = rows(19, 3, noise=5.0)
    with pytest.warns(ItlWarning, match="18 rows are too few to adjust"):
        model.calibrate(X[:18], y[:18])
    with pytest.raises(ItlError, match=r"at least 19 calibration rows, and calibrate used 18"):
        model.predict_interval(X, 0.95)
    assert np.isfinite(model.predict(X, [0.001, 0.999])).all()
    ends = model.calibrate(X, y).predict_interval(X, 0.95)
    assert inside(ends, y).all()
    assert np.abs(ends - y[:, None]).min() < 1e-6


def test_the_guarantee_holds_exactly_over_every_choice_of_the_new_row(fitted):
    """Exchangeability makes each of the 40 rows equally likely to be the one left out."""
    X, y = rows(40, 4, noise=6.0)
    hits = []
    for new in np.eye(40, dtype=bool):
        model = copy.copy(fitted).calibrate(X[~new], y[~new])
        hits.append([inside(model.predict_interval(X[new], it), y[new])[0] for it in (0.5, 0.9)])
    assert (np.sum(hits, axis=0) >= [20, 36]).all()


def test_counts_are_covered_by_whole_ends():
    random = np.random.default_rng(0)
    X = random.random((900, 1))
    y = random.poisson(np.r_[np.ones(600), np.full(300, 3)])
    model = InfiniteQuantileRegressor(**CHEAP).fit(X[:600], y[:600])
    ends = model.calibrate(X[600:625], y[600:625]).predict_interval(X[600:625], 25 / 26)
    assert inside(ends, y[600:625]).all()
    assert_array_equal(ends, np.abs(np.rint(ends)))


def test_targets_that_the_model_rules_out_give_honest_ends():
    X, y = rows(300, 0)
    model = InfiniteQuantileRegressor(**CHEAP, validation_fraction=0).fit(X, np.maximum(y, 0))
    with pytest.warns(ItlWarning, match="where the model allows no value"):
        model.calibrate(*rows(100, 1))
    assert_array_equal(model.predict_interval(X[:1], 0.9), [[-np.inf, np.inf]])


@pytest.mark.parametrize("kind", [InfiniteQuantileRegressor, InfiniteExpectileRegressor])
def test_a_target_that_was_never_negative_may_turn_so(kind):
    random = np.random.default_rng(0)
    X = random.random((1500, 2))
    y = 3 + 2 * X[:, 0] + 0.3 * random.normal(size=len(X))
    model = kind(**CHEAP).fit(X[:600], y[:600]).calibrate(X[600:], y[600:] - 10)
    assert np.abs(model.predict(X) - (2 * X[:, 0] - 7)).mean() < 0.1


def test_calibrating_again_starts_afresh_and_survives_saving(fitted, model, tmp_path):
    X, y = rows(300, 5, noise=2.0)
    once = copy.copy(fitted).calibrate(X, y)
    model.calibrate(*rows(300, 6, noise=0.2)).calibrate(X, y).save(tmp_path / "model.zarr")
    assert_array_equal(load(tmp_path / "model.zarr").predict_interval(X), once.predict_interval(X))
    assert_array_equal(model.predict_raw(X), fitted.predict_raw(X))


def test_rows_with_no_weight_or_no_target_count_for_nothing(fitted, model):
    X, y = rows(300, 7)
    padded, weight = np.r_[y, np.nan, 1e12], np.r_[np.ones(301), 0]
    with pytest.warns(ItlWarning, match="1 rows have no target"):
        model.calibrate(np.r_[X, X[:2]], padded, weight)
    plain = copy.copy(fitted).calibrate(da.from_array(X, 70), da.from_array(y, 70))
    assert_array_equal(model.predict_interval(X), plain.predict_interval(X))


def test_a_failure_leaves_the_model_as_it_was(fitted, model):
    X, y = rows(50, 8)
    for arguments, cause in [
        ((X,), "y is None"),
        ((np.c_[X, X], y), "X has 2 features, but .* is expecting 1"),
    ]:
        with pytest.raises(ItlError, match=cause):
            model.calibrate(*arguments)
    assert_array_equal(model.predict_interval(X), fitted.predict_interval(X))


def test_other_families():
    random = np.random.default_rng(0)
    X, chance = random.normal(size=(3000, 2)), random.random(3000)
    sets = InfiniteOneClassSVM(**CHEAP).fit(X[:400]).calibrate(1.3 * X[400:1700])
    assert (sets.predict(1.3 * X[1700:], 0.1) < 0).mean() == pytest.approx(0.1, abs=0.035)
    costs = InfiniteCostClassifier(**CHEAP).fit(X[:400], chance[:400] < 0.1)
    assert not costs.predict(X).any()
    assert costs.calibrate(X[400:], chance[400:] < 0.9).predict(X).all()
    tubes = InfiniteSVR(**CHEAP, validation_fraction=0).fit(X[:50], chance[:50])
    with pytest.raises(ItlError, match="cannot be calibrated by group"):
        tubes.calibrate(X, chance, by=0)


@pytest.mark.parametrize(("factor", "offset"), [(1, 5), (1, -40), (3, 0)])
@pytest.mark.parametrize(
    "estimator",
    [
        InfiniteQuantileRegressor(**CHEAP, bounds=(None, None)),
        InfiniteQuantileRegressor(**CHEAP, huber=True),
        InfiniteExpectileRegressor(**CHEAP),
        InfiniteSVR(**CHEAP),
    ],
    ids=["quantile", "huber", "expectile", "svr"],
)
def test_every_regressor_follows_a_shift(estimator, factor, offset):
    random = np.random.default_rng(0)
    X = random.random((1800, 2))
    y = 2 * X[:, 0] + 0.3 * random.normal(size=len(X))
    moved, truth = factor * y + offset, factor * 2 * X[1000:, 0] + offset
    estimator.fit(X[:600], y[:600]).calibrate(X[600:1000], moved[600:1000])
    assert np.abs(estimator.predict(X[1000:]) - truth).mean() < 0.1 * factor
    if isinstance(estimator, InfiniteQuantileRegressor) and not estimator.huber:
        low, high = estimator.predict_interval(X[1000:], 0.8).T
        assert np.mean((low <= moved[1000:]) & (moved[1000:] <= high)) > 0.75
        assert np.mean(high - low) < 1.3 * factor * 2 * 1.28 * 0.3


def test_importance_tells_the_middle_from_the_spread():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((3000, 3)), columns=["junk", "shift", "spread"])
    y = 3 * X["shift"] + (0.05 + 2 * X["spread"]) * random.normal(size=3000)
    model = InfiniteQuantileRegressor(**CHEAP | {"n_centers": 48}).fit(X[:1500], y[:1500])
    X, y = X[1500:], y[1500:]
    rises = model.column_importance(X[X.columns[::-1]], y)
    assert rises.loc["shift", 0.5] > 10 * rises.loc[["junk", "spread"], 0.5].abs().max()
    assert rises.loc["spread", 0.95] > 5 * abs(rises.loc["junk", 0.95])

    def loss(frame):
        return np.abs(y - model.predict(frame)).mean() / 2

    shuffled = X.assign(shift=random.permutation(X["shift"]))
    assert rises.loc["shift", 0.5] == pytest.approx(loss(shuffled) - loss(X), rel=0.15)
    with pytest.raises(ItlError, match="n_repeats"):
        model.column_importance(X, y, n_repeats=0)
