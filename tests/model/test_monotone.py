"""``monotonic_cst`` holds exactly, for every answer, and after all that can be done to a model."""

import copy
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.isotonic import isotonic_regression

from itl_dist import (
    InfiniteCostClassifier,
    InfiniteExpectileRegressor,
    InfiniteQuantileRegressor,
    ItlError,
    load,
)
from itl_dist._util.progress import Monitor
from itl_dist.compute.isotonic import pool_violators
from itl_dist.data.sources.memory import TableSource, to_table
from itl_dist.estimators.base import model_of
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.model.bases.dense import LinearBasis
from itl_dist.model.bases.embedding import Embedding
from itl_dist.training.builders.linear import LinearPart
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train
from tests.released.freeze import simulate

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")

CHEAP = {
    "kernel": "partition+laplace",
    "n_trees": 8,
    "n_centers": 24,
    "regularization": 1e-3,
    "kernel_weights": [1, 1],
    "level_weights": [1, 1],
    "smoothing": 0.1,
    "bandwidth": 2.0,
    "n_jobs": 1,
}
SIGNS = {"up": 1, "down": -1}
LEVELS = np.array([1e-9, 1e-3, 0.03, 0.3, 0.5, 0.77, 0.99, 1 - 1e-9])


def policies(rows, seed, wiggle=1.0):
    """With a wiggle, neither the middle nor the spread keeps the order that is demanded."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.random((rows, 3)), columns=["up", "down", "other"])
    X["region"] = random.choice(["n", "s", "e"], rows)
    middle = 2 * X.up - X.down + X.other + wiggle * np.sin(9 * X.up) * np.cos(5 * X.down)
    y = middle + (0.3 + wiggle * (1 - X.up)) * random.normal(size=rows)
    return X.mask(random.random(X.shape) < 0.03), y.rename("y")


def warm_started(estimator, X, y, **changes):
    config = Config.read(None, data={"target": "y"}, model=estimator.get_params() | changes)
    source = TableSource(to_table(X.assign(y=y)))
    job = plan(config, source, ThreadExecutor(1), Monitor())
    return type(estimator)._around(train(config, job, previous=model_of(estimator)))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    (X, y), (fresh, truth) = policies(700, 0), policies(700, 1)
    fitted = InfiniteQuantileRegressor(**CHEAP, monotonic_cst=SIGNS).fit(X, y)
    calibrated = copy.copy(fitted).calibrate(fresh, truth + (fresh.region == "n"), by="region")
    calibrated.save(path := tmp_path_factory.mktemp("monotone") / "model.zarr")
    warm = warm_started(load(path), pd.concat([X, fresh[:50]]), np.r_[y, truth[:50]])
    assert "warm" in warm.summary_
    assert_array_equal(load(path).predict(X[:9], LEVELS), calibrated.predict(X[:9], LEVELS))
    counts = np.random.default_rng(0).poisson(np.exp(np.minimum(y, 4) * 1.2))
    one, both = {**CHEAP, "monotonic_cst": {"up": 1}}, {**CHEAP, "monotonic_cst": SIGNS}
    return {
        "fitted": fitted,
        "calibrated and saved": load(path),
        "warm": warm,
        "shrunk": copy.copy(fitted).calibrate(fresh, 0.3 * truth + 2),
        "members": InfiniteQuantileRegressor(**both, n_members=2, network_share=0.5).fit(X, y),
        "rounds": InfiniteQuantileRegressor(**both, n_rounds=3).fit(*policies(3000, 0)),
        "counts": InfiniteQuantileRegressor(**one).fit(X, counts),
        "zeros": InfiniteQuantileRegressor(**one).fit(X, np.maximum(y - 1, 0)),
        "expectiles": InfiniteExpectileRegressor(**one).fit(X, y).calibrate(fresh, truth),
        "costs": InfiniteCostClassifier(**one)
        .fit(X, y > 1)
        .calibrate(fresh, truth > 1, by="region"),
    }


def rising_answers(model, X):
    """Everything that the model answers, as columns that must rise together."""
    if isinstance(model, InfiniteCostClassifier):
        flags = model.predict(X, [-1, -0.9, 0, 0.5, 0.999])
        return np.c_[flags, model.predict_proba(X)[:, 1], model.decision_function(X)]
    answers = model.predict(X, LEVELS)
    assert (np.diff(answers) >= 0).all()
    if isinstance(model, InfiniteExpectileRegressor):
        return answers
    return np.c_[
        answers,
        model.predict_mean(X),
        model.predict_interval(X, 0.9),
        model.expected_shortfall(X, 0.95),
        model.expected_shortfall(X, 0.2, "lower"),
        -model.cdf(X, np.tile([-9, 0, 1, 2, 30], (len(X), 1))),
    ]


def along(row, column, count=100):
    far = np.geomspace(1, 1e9, 4)
    close = 0.4 + np.arange(8) * 1e-16
    values = np.sort(np.r_[-far, np.linspace(-0.05, 1.05, count), close, far])
    return pd.DataFrame([row] * len(values)).assign(**{column: values})


number = st.floats(0, 1) | st.floats(-1e6, 1e6) | st.just(np.nan)
rows = st.fixed_dictionaries(
    {
        "up": number,
        "down": number,
        "other": number,
        "region": st.sampled_from(["n", "s", "?", None]),
    }
)


@pytest.mark.parametrize(
    "name",
    [
        "fitted",
        "calibrated and saved",
        "warm",
        "shrunk",
        "members",
        "rounds",
        "counts",
        "zeros",
        "expectiles",
        "costs",
    ],
)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(row=rows)
def test_no_answer_breaks_a_constraint(models, name, row):
    model = models[name]
    for column, sign in model.monotonic_cst.items():
        answers = rising_answers(model, along(row, column, 100 // len(model.monotonic_cst)))
        assert (sign * np.diff(answers, axis=0) >= 0).all()


def test_the_same_rows_break_the_order_without_a_constraint(models):
    X = along({"up": 0, "down": 0.1, "other": 0.5, "region": "n"}, "up")
    free = InfiniteQuantileRegressor(**CHEAP).fit(*policies(700, 0))
    assert (np.diff(free.predict(X)) < -0.01).any()
    assert np.ptp(models["fitted"].predict(X)) > 0.5


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (150, {}),
        (1200, {"effort": "fast", "n_rounds": 2, "network_share": 0.5}),
        (150, {"kernel": "laplace+linear", "basis": "exact", "validation_fraction": 0}),
        (150, {"anchors": [0.1, 0.5, 0.9], "level_kernel": "identity", "effort": "fast"}),
    ],
)
def test_every_one_of_eight_columns_can_be_constrained(rows, settings):
    random, signs = np.random.default_rng(0), np.array([1, -1] * 4)
    X, new = random.random((2, rows, 8))
    y = X**2 @ signs + 0.1 * random.normal(size=rows)
    model = InfiniteQuantileRegressor(monotonic_cst=signs.tolist(), n_jobs=1, **settings).fit(X, y)
    assert np.abs(model.predict(new) - new**2 @ signs).mean() < 0.2 * y.std()
    levels = settings.get("anchors", LEVELS)
    raised = new + signs * random.random(new.shape) * (random.random(new.shape) < 0.15)
    assert (model.predict(raised, levels) >= model.predict(new, levels)).all()


def test_a_constrained_fit_is_the_same_on_two_threads_and_from_its_choices():
    (X, y), given = policies(500, 0), {"monotonic_cst": SIGNS, "effort": "fast"}
    first = InfiniteQuantileRegressor(**given, n_jobs=1).fit(X, y)
    second = InfiniteQuantileRegressor(**given, n_jobs=2).fit(X, y)
    assert_array_equal(first.predict(X, LEVELS), second.predict(X, LEVELS))
    again = InfiniteQuantileRegressor(**given | first.summary_["chosen"]).fit(X, y)
    assert again.summary_["chosen"]["kernel"].split("+").count("monotone") == 1
    assert_allclose(again.predict(X), first.predict(X), atol=0.2 * y.std())


def test_a_part_that_ignores_a_constraint_is_refused(monkeypatch):
    def every_field(self, context):
        axes = Embedding.learn(context.rows.X, context.rows.weight, context.fields, "standard")
        return LinearBasis(axes, axes(context.rows.X[:1]).shape[1])

    monkeypatch.setattr(LinearPart, "build", every_field)
    model = InfiniteQuantileRegressor(
        kernel="linear", validation_fraction=0, monotonic_cst={"up": -1}
    )
    with pytest.raises(ItlError, match="cannot keep order in 'up'"):
        model.fit(*policies(200, 0, 0))


def test_a_tabulated_model_keeps_its_order_when_it_is_renewed(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released" / "0.4.0.tar.xz") as archive:
        files = [member for member in archive if member.name.startswith("./monotone/")]
        archive.extractall(tmp_path, files, filter="data")
    stored, (X, y), (new, truth) = load(tmp_path / "monotone"), simulate(600, 7), simulate(600, 8)
    calibrated = copy.copy(stored).calibrate(X, y + 3, by="shop").calibrate(X, y + 5, by="shop")
    covered = (truth[:, None] + 5 <= calibrated.predict(new, [0.2, 0.8])).mean(axis=0)
    assert_allclose(covered, [0.2, 0.8], atol=0.06)
    refitted = warm_started(stored, *simulate(6000, 5))
    assert model_of(refitted).cost == 1 < model_of(stored).cost
    line = X.iloc[[0] * 80].assign(x=np.linspace(-5, 5, 80))
    for model in (calibrated, refitted):
        assert (np.diff(rising_answers(model, line), axis=0) >= 0).all()


def test_a_row_gets_the_same_answer_alone_and_among_others(models):
    X = policies(40, 5)[0]
    alone = [models["fitted"].predict(X[k : k + 1], LEVELS)[0] for k in range(len(X))]
    assert_array_equal(alone, models["fitted"].predict(X, LEVELS))


def test_coverage_is_kept_under_a_false_constraint():
    model = InfiniteQuantileRegressor(**CHEAP, monotonic_cst={"up": -1}).fit(*policies(700, 0, 0))
    X, y = policies(3000, 2, 0)

    def coverage():
        return (y.to_numpy()[:, None] <= model.predict(X, [0.1, 0.9])).mean(axis=0)

    assert_allclose(coverage(), [0.1, 0.9], atol=0.06)  # Few rows are held out.
    model.calibrate(*policies(3000, 1, 0))
    assert_allclose(coverage(), [0.1, 0.9], atol=0.025)


def test_a_true_constraint_costs_at_most_one_percent():
    train_rows, test_rows = policies(700, 0, 0), policies(1500, 1, 0)
    free, bound = (
        InfiniteQuantileRegressor(**CHEAP, level=0.8, monotonic_cst=signs).fit(*train_rows)
        for signs in (None, [1, -1, 0, 0])
    )
    assert bound.score(*test_rows) >= 1.01 * free.score(*test_rows)


def test_a_new_constraint_forces_a_cold_fit():
    X, y = policies(200, 0)
    earlier = InfiniteQuantileRegressor(kernel="linear", validation_fraction=0).fit(X, y)
    for newer in ("monotonic_cst", "level"):  # As 0.2.0 stored it.
        del earlier.summary_["settings"][newer]
    assert "warm" in warm_started(earlier, X, y, level=0.9).summary_
    assert "warm" not in warm_started(earlier, X, y, monotonic_cst={"up": 1}).summary_


@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"region": 1}, "'region' is a category"),
        ({"day": 1}, "'day' is a timestamp"),
        ({"age": 1}, "monotonic_cst: no column 'age'"),
        ({"up": 2}, "monotonic_cst={'up': 2}"),
        ({"up": 1, "UP": -1}, "'up' twice|no column 'UP'"),
        ([1, 0], "2 entries for 5"),
    ],
)
def test_bad_constraints_are_refused_by_name(signs, message):
    X, y = policies(60, 0)
    model = InfiniteQuantileRegressor(kernel="linear", validation_fraction=0, monotonic_cst=signs)
    with pytest.raises(ItlError, match=message):
        model.fit(X.assign(day=pd.Timestamp("2024-01-01")), y)


def test_calibration_by_a_constrained_column_is_refused(models):
    with pytest.raises(ItlError, match="'up' is in monotonic_cst"):
        models["fitted"].calibrate(*policies(60, 0), by="up")


def test_isotonic_regression_matches_scikit_learn():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(5, 12, 3)), random.random(12) + 0.01
    expected = np.apply_along_axis(isotonic_regression, 1, values, sample_weight=weights)
    pool_violators(values, weights)
    assert_allclose(values, expected, atol=1e-12)
