"""Counts give the model of the raw rows, and no other weights add evidence or swamp the rest."""

import copy

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import is_classifier

from itl_dist import InfiniteCostClassifier, InfiniteQuantileRegressor, ItlWarning, load
from itl_dist.data.rows import Roles
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.storable import arguments_of, job_for
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.inference.schema import with_schema
from itl_dist.training import defaults
from itl_dist.training.fit import fit
from itl_dist.training.sampling.weights import Weights, with_evidence
from itl_dist.training.warm import refit
from tests.fixtures.project import Project

CELLS = pd.DataFrame(
    [(plan, band) for plan in "ABCD" for band in range(3)], columns=["plan", "band"]
)
MEANS = np.repeat([6, 0, 9, 3], 3) + CELLS.band.to_numpy()
CHANCES = expit(MEANS / 4 - 2)
FAST = {"effort": "fast", "n_jobs": 1}


def raw(rows, seed=0):
    rng = np.random.default_rng(seed)
    cell = rng.integers(len(CELLS), size=rows)
    return CELLS.iloc[cell].assign(y=np.rint(MEANS[cell] + 1.5 * rng.normal(size=rows)))


def grouped(table):
    return table.groupby(list(table)).size().rename("w").reset_index()


def trials(each, chances=CHANCES, seed=0):
    yes = np.random.default_rng(seed).binomial(each, chances)
    return pd.concat([CELLS.assign(y=1, w=yes), CELLS.assign(y=0, w=each - yes)])


def parts(table):
    return table.drop(columns=["y", "w"]), table.y, table.w


def job_of(table, estimator=None):
    estimator = estimator or InfiniteQuantileRegressor()
    roles = Roles(tuple(parts(table)[0]), "y", "w")
    source = TableSource(pa.Table.from_pandas(table, preserve_index=False))
    return job_for(estimator, source, roles, ThreadExecutor(1))


def steps(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 2))
    return X, 10 * (X[:, 0] > 0.5) + rng.normal(size=rows)


def weighted(table, low, high):
    return table.assign(w=np.random.default_rng(1).integers(low, high, len(table)))


@pytest.fixture(autouse=True)
def few_pieces(monkeypatch):
    monkeypatch.setattr(defaults, "PIECES", 6000)


TABLE, TRIALS = grouped(raw(3000)), trials(20_000)
NOISE = np.random.default_rng(2).normal(size=600)
UNITS = {
    "a frequency table": (TABLE, 1),
    "targets that no two cells share": (TABLE.assign(y=TABLE.y / 10 + 0.37 * TABLE.band), 1),
    "trials": (TRIALS, 1),
    "two cells": (CELLS.iloc[[0, 0, 1, 1]].assign(y=[0, 1, 0, 1], w=[9519, 481, 9470, 530]), 1),
    "stacked tables": (pd.concat([trials(500, seed=seed) for seed in range(5)]), 1),
    "counts times a thousand": (TABLE.assign(w=TABLE.w * 1000), 1000),
    "counts as shares of all": (TRIALS.assign(w=TRIALS.w / 240_000), 1 / 240_000),
    "shares of each cell": (TRIALS.assign(w=TRIALS.w / 20_000), None),
    "equal weights": (TABLE.assign(w=1000), None),
    "class weights": (TRIALS.assign(w=1 + 8 * TRIALS.y), None),
    "a survey of whole targets": (weighted(raw(600), 500, 3000), None),
    "a survey of labels": (weighted(raw(600).assign(y=1 * (NOISE > 0)), 500, 3000), None),
    "a survey of measurements": (weighted(raw(600).assign(y=NOISE), 500, 3000), None),
    "a survey of incomes": (weighted(raw(600).assign(y=np.rint(300 * NOISE)), 500, 3000), None),
    "rows that do not repeat": (weighted(raw(600).assign(band=NOISE), 1, 6), None),
}


@pytest.mark.parametrize(("table", "unit"), UNITS.values(), ids=UNITS)
def test_counts_are_told_from_other_weights(table, unit):
    assert Weights.of(job_of(table)).unit == pytest.approx(unit)


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("family", [it for it in ESTIMATORS if it != "lasso"])  # It cuts no pieces.
def test_small_counts_give_the_very_model_of_the_raw_rows(family):
    model, rows = ESTIMATORS[family](**FAST), raw(1500)
    X, y, counts = parts(grouped(rows.assign(y=rows.y > 6) if is_classifier(model) else rows))
    X = X if model.task_type.supervised else X.assign(size=y)
    levels, each = model.task_type.default_level, np.arange(len(X)).repeat(counts)
    expected = (
        model.fit(X.iloc[each], y.iloc[each]).predict(X, levels),
        model.predict_raw(X, levels),
    )
    model.fit(X, y, counts * 0.37)
    assert_array_equal((model.predict(X, levels), model.predict_raw(X, levels)), expected)
    assert model.summary_["rows"] == 1500


def test_large_counts_give_the_quantiles_of_the_raw_rows_on_any_chunks_and_threads():
    rows, levels = raw(300_000), [0.1, 0.3, 0.7, 0.9]
    X, y, counts = parts(grouped(rows.assign(plan=rows.plan.map(ord))))
    cells = X.drop_duplicates().to_numpy()
    model = InfiniteQuantileRegressor(**FAST).fit(X.to_numpy(), y, counts)
    expected = rows.groupby(["plan", "band"]).y.quantile(levels).unstack()
    assert np.abs(model.predict(cells, levels) - expected.to_numpy()).mean() < 0.1
    lazy = (da.from_array(part.to_numpy(), 50) for part in (X, y, counts))
    other = InfiniteQuantileRegressor(effort="fast", n_jobs=3).fit(*lazy)
    assert_array_equal(other.predict_raw(cells, levels), model.predict_raw(cells, levels))


def test_billions_of_trials_show_rare_events(monkeypatch):
    monkeypatch.undo()
    chances = CHANCES / 1000
    model = InfiniteCostClassifier(**FAST).fit(*parts(trials(10**9, chances)))
    assert_allclose(model.predict_proba(CELLS)[:, 1], chances, rtol=0.3)  # They span a factor of 6.
    assert model.summary_["rows"] == 12 * 10**9


def test_pieces_add_up_to_each_count_however_they_are_read():
    table = weighted(pd.DataFrame({"a": np.arange(3000) // 3, "y": np.arange(3000) % 3}), 1, 40)
    job = with_evidence(job_of(table), 0)
    whole = job.source.reader(0, job.source.rows, job.roles.columns)()
    assert_allclose(whole.to_pandas().groupby(["a", "y"]).w.sum(), table.w)
    assert job.source.reader(9_001, 20_003, job.roles.columns)().equals(whole[9_001:20_003])


def test_a_warm_start_follows_the_counts():
    estimator = InfiniteCostClassifier(**FAST)
    first = fit(job_of(TRIALS, estimator))
    first = with_schema(first, ["plan", "band"], True, arguments_of(estimator))
    warm = refit(job_of(trials(22_000, seed=1), estimator), first)
    assert warm.summary["warm"]["turnover"] == pytest.approx(0.1)
    assert_allclose(estimator._adopt(warm).predict_proba(CELLS)[:, 1], CHANCES, atol=0.02)


def test_a_nightly_run_trains_on_every_cell_and_judges_on_the_observations(tmp_path):
    project = Project(tmp_path)
    project.config.write_text(
        "{registry: models, data: {source: data, target: y, weight: w}, "
        "model: {task: cost, effort: fast}}"
    )
    project.put(TRIALS)
    first = project.run()
    assert first.status == "promoted"
    assert first.version.scores["effective_rows"] > 1000
    assert first.version.rows == pytest.approx(240_000 * (1 - first.version.gate_rule.share), 0.01)
    assert_allclose(load(project.registry).predict_proba(CELLS)[:, 1], CHANCES, atol=0.03)
    project.put(TRIALS.assign(w=TRIALS.w.to_numpy() + trials(2000, seed=1).w.to_numpy()))
    second = project.run()
    assert (second.status, second.version.start) == ("promoted", "warm")


def test_calibrating_on_counts_is_calibrating_on_the_raw_rows():
    rows, fresh = raw(500), raw(4000, seed=1)
    model = InfiniteQuantileRegressor(**FAST).fit(rows[["plan", "band"]], rows.y + NOISE[:500])
    expected = copy.copy(model).calibrate(fresh[["plan", "band"]], fresh.y)
    model.calibrate(*parts(grouped(fresh)))
    assert_allclose(model._model.conformal.scores, expected._model.conformal.scores)
    low, high = model.predict_interval(fresh[["plan", "band"]], 0.8).T
    assert 0.8 <= np.mean((low <= fresh.y) & (fresh.y <= high)) < 0.9


@pytest.mark.filterwarnings("ignore:.*no effect on the LASSO")
@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("heavy", [[1e6], [1e300, 1e4, 5e3]])
def test_overwhelming_weights_are_lowered_and_named(family, heavy):
    model, (X, y) = ESTIMATORS[family](**FAST), steps(300)
    y, weight = y > 1 if is_classifier(model) else y, np.r_[heavy, np.ones(300 - len(heavy))]
    expected = model.fit(X, y).predict_raw(X)
    with pytest.warns(ItlWarning, match="the weight 'visits' is up to"):
        model.fit(X, y, pd.Series(weight, name="visits"))
    assert_array_equal(model.predict_raw(X), expected)


def test_an_overwhelming_weight_does_not_decide_a_calibration():
    model, (X, y) = InfiniteQuantileRegressor(**FAST).fit(*steps(300)), steps(300, 1)
    expected = copy.copy(model).calibrate(X, y).predict(X, [0.1, 0.9])
    with pytest.warns(ItlWarning, match=r"the weight is up to 1e\+06 in 1 row"):
        model.calibrate(X, y, np.r_[1e6, np.ones(299)])
    assert_array_equal(model.predict(X, [0.1, 0.9]), expected)


def test_a_count_that_outweighs_all_others_is_kept_and_named():
    job = job_of(TABLE.assign(w=np.r_[10**6, TABLE.w[1:]]))
    with pytest.warns(ItlWarning, match=r"'w' holds counts, and one row's, 1e\+06, is 99.7%"):
        job = with_evidence(job, 0)
    assert job.observations(job.source.rows) == 10**6 + TABLE.w[1:].sum()


def test_a_rare_class_and_a_long_tail_keep_their_weights():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.random(5000), "y": np.arange(5000) < 12})
    balanced = job_of(table.assign(w=np.where(table.y, 400.0, 1.0)), InfiniteCostClassifier())
    skewed = job_of(table.assign(y=table.a, w=rng.lognormal(0, 1.5, 5000)))
    assert with_evidence(balanced, 0) is balanced
    assert with_evidence(skewed, 0) is skewed
