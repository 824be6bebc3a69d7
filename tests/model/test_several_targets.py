"""Several targets from one fit: each one's usual answers, and joint draws."""

import dask.dataframe as dd
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import (
    InfiniteExpectileRegressor,
    InfiniteQuantileRegressor,
    ItlError,
    ItlWarning,
    load,
)
from itl_dist.reports import plot_fan
from tests.fixtures.forms import TARGETS, targets

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

LEVELS = [0.1, 0.5, 0.9]


@pytest.fixture(scope="module")
def model():
    """Each row lacks each target with a chance of a quarter, so some lack all."""
    X, Y = targets(4000)
    Y = Y.mask(np.random.default_rng(1).random(Y.shape) < 0.25)
    model = InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(X, Y)
    assert model.summary_["dropped_rows"] == Y.isna().all(axis=1).sum() > 0
    return model


def test_each_target_has_its_true_quantiles_on_its_own_scale(model):
    X, Y = targets(4000, 1)
    found = model.predict(X, LEVELS)
    assert (model.targets_, found.shape, model.predict(X).shape) == (
        TARGETS,
        (4000, 3, 3),
        (4000, 3),
    )
    expected = np.c_[2 * X["x"], 50 + 3 * X["z"]][..., None] + [-1.2816, 0, 1.2816]
    assert np.abs(found[:, :2] - expected).mean() < 0.15
    assert set(np.unique(found[:, 2])) <= set(range(9))
    assert_allclose(model.predict_mean(X).mean(axis=0), Y.mean(), atol=0.08)


def test_every_method_gives_what_each_targets_own_estimator_gives(model):
    X, Y = targets(5, 1)
    cool = model.for_target("cool")
    for method, arguments in [
        ("predict_interval", [0.8]),
        ("predict_raw", [LEVELS]),
        ("expected_shortfall", [0.9]),
        ("cdf", [51.0]),
    ]:
        found = getattr(model, method)(X, *arguments)
        assert_array_equal(found[:, 1], getattr(cool, method)(X, *arguments))
    for y in (Y, Y[TARGETS[::-1]], Y.to_numpy()):
        assert_array_equal(model.crps(X, y)[:, 1], cool.crps(X, Y["cool"]))
    assert_array_equal(model.cdf(X, [0, 51, 1])[:, 1], cool.cdf(X, 51))
    assert_allclose(model.explain(X)["cool"].sum(axis=1), cool.predict(X))
    assert model.rate_table(X)["target"].unique().tolist() == TARGETS
    assert model.column_importance(*targets(500, 2))["cool"].mean(axis=1).idxmax() == "z"
    assert model.score(X, Y) == np.mean([model.for_target(it).score(X, Y[it]) for it in TARGETS])


def test_sums_and_differences_of_draws_have_the_true_spread(model):
    X, Y = targets(3000, 2)
    draws = model.sample(X, 300, random_state=0)
    assert draws.shape == (3000, 300, 3)
    for weights in ([1, 1, 1], [1, -1, 0]):  # Independent draws would cover 79% and 100%.
        low, high = np.quantile(draws @ weights, [0.05, 0.95], axis=1)
        assert 0.87 < (Y @ weights).between(low, high).mean() < 0.93


def test_tied_targets_keep_their_dependence():
    rng = np.random.default_rng(0)
    X, shock = rng.normal(size=(4000, 1)), rng.normal(size=(4000, 1))
    Y = np.maximum(np.rint(shock + 0.5 * rng.normal(size=(4000, 2)) - 0.5), 0)
    draws = InfiniteQuantileRegressor(kernel="linear").fit(X, Y).sample(X[:200], 200, 0)
    assert (draws > 0).all(axis=2).mean() == pytest.approx((Y > 0).all(axis=1).mean(), rel=0.12)


def test_shared_parts_are_stored_once_and_workers_change_no_bit(client, tmp_path):
    X, _ = targets(900)
    Y = np.c_[np.sin(5 * X["x"]) * X["z"], np.cos(5 * X["x"]) * X["z"]]
    model = InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(X, Y)
    assert all(it.summary["rounds"][-1]["kept"] for it in model._model.models)
    InfiniteQuantileRegressor(effort="fast").fit(X, Y, client=client).save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").sample(X, 3, 0), model.sample(X, 3, 0))
    assert sum(name.endswith("forest_links") for name in xr.open_zarr(tmp_path / "m")) == 1


def test_dask_frames_fit_and_answer_lazily():
    X, Y = targets(300)
    expected = InfiniteQuantileRegressor(kernel="linear").fit(X, Y).predict(X, LEVELS)
    lazy_X, lazy_Y = (dd.from_pandas(it, npartitions=2) for it in (X, Y))
    model = InfiniteQuantileRegressor(kernel="linear").fit(lazy_X, lazy_Y)
    assert_array_equal(model.predict(lazy_X, LEVELS).compute(), expected)


def test_fresh_rows_calibrate_each_target(model, tmp_path):
    model.save(tmp_path / "m")
    X, Y = targets(2000, 3)
    Y["cool"] += 2
    load(tmp_path / "m").calibrate(X, Y).save(tmp_path / "m")
    below = Y.to_numpy()[:, :2] <= load(tmp_path / "m").predict(X, 0.8)[:, :2]
    assert_allclose(below.mean(axis=0), 0.8, atol=0.03)


def test_targets_that_never_meet_or_never_vary_are_no_fault():
    X, Y = targets(600)
    north = X["shop"] == "north"
    Y = Y.assign(heat=Y["heat"].where(north), cool=Y["cool"].mask(north), faults=7)
    draws = InfiniteQuantileRegressor(effort="fast").fit(X, Y).sample(X, 50, 0)
    assert_allclose(draws.mean(axis=(0, 1)), [0, 50, 7], atol=0.4)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda m, X, Y: m.fit(X, Y.assign(cool=np.nan)), "no row has both the target 'cool'"),
        (lambda m, X, Y: m.fit(X, Y.assign(cool="warm")), "the target 'cool' must hold numbers"),
        (lambda m, X, Y: m.fit(X, np.ones((len(X), 101))), "101 targets, and the limit is 100"),
        (lambda m, X, Y: m.set_params(exposure_column="z").fit(X, Y), "for one target"),
        (lambda m, X, Y: InfiniteExpectileRegressor().fit(X, Y), "several targets need quantiles"),
    ],
)
def test_a_bad_fit_is_told_why(ask, words):
    with pytest.raises(ItlError, match=words):
        ask(InfiniteQuantileRegressor(), *targets(30))


def test_a_notice_comes_once_for_all_targets(model):
    with pytest.warns(ItlWarning, match="'east'") as caught:
        model.predict({"x": 0, "z": 0, "shop": "east"})
    assert len(caught) == 1


def test_a_bad_question_is_told_why(model):
    X, Y = targets(5)
    for ask, words in [
        (lambda: model.crps(X, Y.to_numpy()[:, :2]), "the model has 3 targets"),
        (lambda: model.for_target("wind"), "not one of the targets: heat, cool, faults"),
        (lambda: plot_fan(model, X), "one target at a time"),
    ]:
        with pytest.raises(ItlError, match=words):
            ask()
