"""Every combination of output steps keeps what its steps promise, and is scored as it answers."""

import copy
import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import itl_dist
from itl_dist._util.records import RECORDS
from itl_dist.estimators.base import sample_rows
from itl_dist.inference.answers import quantity
from itl_dist.inference.metrics import Totals
from itl_dist.model.steps.base import Promise, Step
from itl_dist.model.steps.parallel_tails import ParallelTails

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

QUICK = {"kernel": "partition+linear", "n_trees": 12, "n_leaves": 8, "n_anchors": 12, "n_jobs": 1}
QUICK |= {"effort": "fast", "validation_fraction": 0.4}
Quantiles = functools.partial(itl_dist.InfiniteQuantileRegressor, target_transform="linear")


def simulate(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(rows), "years": rng.uniform(0.2, 1, rows)})
    X = X.assign(shop=rng.choice(list("abc"), rows), day=rng.integers(400, size=rows))
    x, noise = X["x"].to_numpy(), rng.normal(size=rows)
    claimed = rng.random(rows) < X["years"] * (0.1 + 0.4 * x)
    return X, {
        "skewed": np.exp(x + 0.8 * noise),
        "mild": np.exp(x + 0.3 * noise),
        "modes": 4 * x + np.where(rng.random(rows) < 0.2 + 0.6 * X["years"], 4, -4) + noise / 2,
        "claims": claimed.to_numpy() * np.exp(noise),
        "labels": rng.random(rows) < 0.1 + 0.6 * x,
        "none": None,
    }


TRAIN, FRESH, TEST = simulate(6000, 0), simulate(4000, 1), simulate(20_000, 2)
FAMILIES = {
    "skewed": (Quantiles, "skewed", {}),
    "modes": (Quantiles, "modes", {}),
    "claims": (Quantiles, "claims", {}),
    "exposure": (Quantiles, "claims", {"exposure_column": "years"}),
    "expectile": (itl_dist.InfiniteExpectileRegressor, "mild", {}),
    "cost": (itl_dist.InfiniteCostClassifier, "labels", {}),
}
OPTIONS = {"plain": {}, "monotone": {"monotonic_cst": {"x": 1}}, "time": {"time_column": "day"}}
FITS = [*itertools.product(FAMILIES, OPTIONS), ("level-set", "plain")]
CASES = [(*fit, then) for fit in FITS for then in ("fitted", "calibrated", "by group")]
CASES += [
    (family, option, "shifted") for family, option in FITS if family in ("skewed", "expectile")
]


def target_of(family, rows, then="fitted"):
    y = rows[1][FAMILIES[family][1] if family in FAMILIES else "none"]
    return 2 * y + 5 if then == "shifted" else y


@functools.cache
def estimator_for(family, option, then):
    if then != "fitted":
        fitted, by = estimator_for(family, option, "fitted"), "shop" if then == "by group" else None
        return copy.copy(fitted).calibrate(FRESH[0], target_of(family, FRESH, then), by=by)
    if family == "level-set":
        return itl_dist.InfiniteOneClassSVM(n_centers=32, n_jobs=1).fit(TRAIN[0])
    kind, _, settings = FAMILIES[family]
    return kind(**QUICK, **settings, **OPTIONS[option]).fit(TRAIN[0], target_of(family, TRAIN))


def encoded(estimator, family, rows, then="fitted"):
    return sample_rows(estimator, rows[0], target_of(family, rows, then), None, 10**6)


def scores_on_test_rows(estimator, family, then="fitted"):
    model = estimator._model
    return Totals.of(model, encoded(estimator, family, TEST, then)).scores(model.task)


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_a_model_keeps_its_promises(case):
    family, option, then = case
    estimator = estimator_for(*case)
    model, X = estimator._model, encoded(estimator, family, TEST).X[:300]
    promises, values = model.promises, model.curves(X).values
    assert Promise.LEVEL_ORDER in promises
    assert (np.diff(values, axis=1) >= 0).all()
    assert (Promise.INPUT_ORDER in promises) == (option == "monotone")
    if Promise.INPUT_ORDER in promises:
        levels = model.task.unwarp(np.linspace(-4, 4, 17))
        raised = X + np.eye(X.shape[1])[0] * np.linspace(0, 0.5, len(X))[:, None]
        before, after = (
            model.task.answer_as_number(model.curves(it), levels) for it in (X, raised)
        )
        assert (after >= before).all()
    if Promise.COVERAGE in promises and family != "cost":
        scores = scores_on_test_rows(estimator, family, then)
        assert scores.get("coverage_error", scores.get("balance_error")) < 0.04
    if Promise.TOTALS in promises:
        rows = encoded(estimator, family, TRAIN if then == "fitted" else FRESH, then)
        means = quantity(model, "probability" if family == "cost" else "mean")[0](rows.X)
        y = rows.y > 0 if family == "cost" else rows.y
        assert abs(means.mean() - y.mean()) < 0.04 * np.abs(y).mean()


@pytest.mark.parametrize("fit", FITS, ids=" ".join)
def test_held_out_scores_describe_the_model_that_is_returned(fit):
    estimator = estimator_for(*fit, "fitted")
    said, found = estimator.summary_["held_out"], scores_on_test_rows(estimator, fit[0])
    assert said["skill"] == pytest.approx(found["skill"], abs=0.04)
    if "coverage" in found:
        np.testing.assert_allclose(said["coverage"], found["coverage"], atol=0.06)


def test_held_out_scores_feel_a_constraint_that_the_data_contradicts():
    X, y = TRAIN[0], 3 * TRAIN[0]["x"] + np.log(TRAIN[1]["skewed"])
    free, wrong = (Quantiles(**QUICK, monotonic_cst=it).fit(X, y) for it in (None, {"x": -1}))
    assert free.summary_["held_out"]["skill"] > 0.35
    assert wrong.summary_["held_out"]["skill"] < 0.05
    actual = 3 * TEST[0]["x"] + np.log(TEST[1]["skewed"])
    below = actual.to_numpy()[:, None] <= wrong.predict(TEST[0], [0.05, 0.25, 0.75, 0.95])
    np.testing.assert_allclose(below.mean(axis=0), [0.05, 0.25, 0.75, 0.95], atol=0.04)


@pytest.mark.parametrize(
    ("family", "stage"), [("skewed", "tails"), ("modes", "shape"), ("claims", "tails")]
)
def test_a_true_constraint_keeps_the_shape_and_the_tails(family, stage):
    free, bound = (estimator_for(family, option, "fitted") for option in ("plain", "monotone"))
    assert stage in {step.stage for step in bound._model.steps}
    losses = [scores_on_test_rows(each, family)["pinball"] for each in (free, bound)]
    assert losses[1] < 1.02 * losses[0]


def test_the_battery_meets_every_stage():
    stages = {step.stage for case in CASES for step in estimator_for(*case)._model.steps}
    steps = [kind for kind in RECORDS.values() if issubclass(kind, Step)]
    elsewhere = {"forecast", "class_groups"}  # In tests/forecasting and tests/model/test_classes.py
    assert stages == {kind.stage for kind in steps if kind is not ParallelTails} - elsewhere
