"""Kernels that are grown in rounds: they gain, and do not depend on how they were computed."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtri

from itl_dist import InfiniteQuantileRegressor, load
from itl_dist._util.progress import TimeBudget
from itl_dist.data.encoder import Field
from itl_dist.estimators import ESTIMATORS
from itl_dist.executors import blocks, cache, memory
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.growing import RowRange
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.partition import Bins
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.rounds.jobs import TreeJobs
from itl_dist.training.rounds.pruning import pruned
from itl_dist.training.rounds.regions import Regions
from tests.fixtures.cluster import Recorder, bits, fit_on, threaded_cluster
from tests.fixtures.models import count_as_large

LEVELS = np.array([0.1, 0.5, 0.9])
GROWN = {
    "kernel": "partition+spread+category",
    "n_centers": None,
    "n_rounds": 3,
    "network_share": 0.5,
    "network_training": 1.5,
    "effort": "fast",
    "validation_fraction": 0.2,
    "tol": None,
}


def world(rows, seed):
    """A smooth product, steps that differ by shop, and a spread that varies."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.random((3, rows))
    shop, cuts = rng.integers(40, size=rows), np.random.default_rng(0).random(40)
    middle, spread = np.sin(7 * a) * np.sin(7 * b) + (c > cuts[shop]), 0.1 + 0.2 * a
    X = pd.DataFrame({"a": a, "b": b, "c": c, "shop": shop.astype(str)})
    truth = middle[:, None] + spread[:, None] * ndtri(LEVELS)
    return X, middle + spread * rng.normal(size=rows), truth


def excess(model):
    X, y, truth = world(5000, 9)
    misses = (y[:, None] - answers for answers in (model.predict(X, LEVELS), truth))
    fitted, best = (np.mean(miss * (LEVELS - (miss < 0))) for miss in misses)
    return fitted / best - 1


X, Y, _ = world(3000, 1)
TABLE = pa.table(X.assign(y=Y))


@pytest.fixture(autouse=True)
def _small_sets_grow(monkeypatch):
    count_as_large(monkeypatch)
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 2500)  # Eight blocks of `TABLE`.


@pytest.fixture
def expected():
    return bits(fit_on(ThreadExecutor(1), TABLE, **GROWN))


def test_more_rows_and_more_effort_both_gain(monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 2**24)
    few, many = world(3000, 1)[:2], world(20_000, 2)[:2]
    small = InfiniteQuantileRegressor(n_jobs=1).fit(*few)
    fast = InfiniteQuantileRegressor(effort="fast", n_jobs=1).fit(*many)
    model = InfiniteQuantileRegressor(n_jobs=1).fit(*many)
    assert excess(model) < 0.6 * excess(small)
    assert excess(model) < 0.6 * excess(fast)
    rounds = model.summary_["rounds"]
    kept = [entry["loss"] for entry in rounds if entry["kept"]]
    assert kept == sorted(kept, reverse=True)
    assert any(entry["adds"] == "network" and entry["kept"] for entry in rounds)
    X_new, y_new, _ = world(5000, 9)
    answers = model.predict(X_new, LEVELS)
    assert_allclose((y_new[:, None] <= answers).mean(axis=0), LEVELS, atol=0.03)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X_new[:3], LEVELS), answers[:3])


@pytest.mark.parametrize("task", ["expectile", "cost", "svr"])
def test_every_supervised_family_gains_from_rounds(task):
    y = Y > 0.5 if task == "cost" else Y
    model = ESTIMATORS[task](network_share=0, n_trees=3, n_leaves=8, n_rounds=3, n_jobs=1).fit(X, y)
    first, _, last = (entry["loss"] for entry in model.summary_["rounds"])
    assert last < 0.93 * first
    assert model.summary_["held_out"]["skill"] > 0.4


def test_noise_ends_the_rounds_and_gets_no_network():
    noise = np.random.default_rng(0).normal(size=len(X))
    model = InfiniteQuantileRegressor(n_jobs=1).fit(X, noise)
    assert model.summary_["chosen"]["n_rounds"] < 3
    assert model.predict(world(2000, 9)[0]).std() < 0.15


def test_threads_and_workers_give_the_same_bits(expected):
    assert bits(fit_on(ThreadExecutor(3), TABLE, **GROWN)) == expected
    with threaded_cluster(3, 2) as client:
        assert bits(fit_on(ClusterExecutor(client), TABLE, **GROWN)) == expected


@pytest.mark.parametrize(("disk", "words"), [(10**9, "mapped from disk"), (0, "recomputed")])
def test_every_memory_plan_gives_the_same_bits(expected, monkeypatch, tmp_path, disk, words):
    monkeypatch.setattr(cache, "_DISK", cache.ByteBudget())
    monkeypatch.setattr(memory, "_CACHE_SHARE", 0)
    resources, monitor = memory.WorkerResources(1, 10**10, disk, str(tmp_path)), Recorder()
    assert bits(fit_on(ThreadExecutor(1, resources), TABLE, monitor, **GROWN)) == expected
    assert monitor.said(words)


def test_a_worker_that_leaves_between_rounds_changes_nothing(expected):
    class Leaving(Recorder):
        def inform(self, text):
            super().inform(text)
            if text.startswith("Round 1"):
                client.loop.add_callback(client.cluster.workers[0].close, executor_wait=False)

    with threaded_cluster(3) as client:
        assert (
            bits(fit_on(ClusterExecutor(client), TABLE, monitor := Leaving(), **GROWN)) == expected
        )
    assert monitor.said("on 2 workers")


def test_a_resumed_fit_keeps_its_rounds_and_its_network(expected, tmp_path, monkeypatch):
    class Stopping(Recorder):
        def inform(self, text):
            if text.startswith("Round 4"):
                raise KeyboardInterrupt

    settings, folder = GROWN, str(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit_on(ThreadExecutor(1), TABLE, Stopping(), folder, **settings)
    grown, run = [], TreeJobs.run
    monkeypatch.setattr(TreeJobs, "run", lambda *given: grown.append(1) or run(*given))
    monkeypatch.setattr("itl_dist.compute.backpropagation.train", None)
    monitor = Recorder()
    assert bits(fit_on(ThreadExecutor(1), TABLE, monitor, folder, **settings)) == expected
    assert len(grown) == sum(line.startswith("Round") for line in monitor.lines) - 4 == 1


def test_a_spent_budget_leaves_a_model_of_one_round(monkeypatch):
    monkeypatch.setattr(TimeBudget, "elapsed", 2.0)
    with pytest.warns(UserWarning, match="time_budget"):
        model = InfiniteQuantileRegressor(time_budget=1, effort="thorough").fit(X, Y)
    assert [entry["adds"] for entry in model.summary_["rounds"]] == ["kernel"]
    assert model.score(X, Y) > 0.2


def test_joined_trees_answer_as_each_regions_own_do():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.random((2000, 2)), rng.integers(50, size=2000)]
    rows[:300, 0] = np.nan
    fields = [Field("a"), Field("b"), Field("c", 50)]
    grower = Grower(Bins.learn(rows, fields, [255] * 3), fields, 1, 0)
    bins, y = (
        grower.bins(rows),
        rng.normal(size=50)[rows[:, 2].astype(int)] + np.nan_to_num(rows[:, 0]),
    )
    regions = Regions.halving(bins, 4, [2, 0, 1])
    region, grown, expected = np.full(2000, -1), [grower.partition_and_values(None)], np.zeros(2000)
    for k in range(4):
        region[regions.rows_in(k, rows, grower.bins)] = k
    assert np.bincount(region).min() > 400
    for k in (1, 2, 3):  # The first region has no trees, and each other has its own number.
        data = grower.binned_dataset(bins[region == k], y[region == k], np.ones(sum(region == k)))
        booster = grower.boost(data, k, num_leaves=5, min_data_per_group=5, cat_smooth=1)
        grown.append(grower.partition_and_values(booster))
        expected[region == k] = booster.predict(bins[region == k])
    basis, values, _ = regions.join(grown)
    features = SumBasis((basis,)).features(rows)
    assert_allclose(values[features.leaves.T + features.offsets].sum(axis=1), expected, atol=1e-5)
    leaves = np.bincount((features.leaves.T + features.offsets).ravel()) / 2000
    assert_allclose(basis.whitening(rows, "float32").leaf_shares, leaves, atol=1e-6)


def test_pruning_drops_many_splits_and_little_of_the_answers():
    settings = {"kernel": "partition+linear", "n_trees": 20, "n_leaves": 60, "regularization": 1e-3}
    model = InfiniteQuantileRegressor(**settings, validation_fraction=0).fit(X, Y)._model
    rows, model = model.encoder.encode(TABLE)[0], model.kernel
    whole, same, small = (
        fitted.raw(rows, LEVELS) for fitted in (model, pruned(model, 0), pruned(model, 0.02))
    )
    assert_allclose(same, whole, atol=1e-4)
    assert pruned(model, 0.02).basis.size < 0.8 * model.basis.size
    assert (small - whole).std() < 0.1 * whole[:, 1].std()
    assert pruned(model, 1).basis.parts[0].leaf_counts.min() == 2


@pytest.mark.parametrize(("start", "share"), [(0, 1), (0.9, 0.3), (2.25, 0.5), (0.5, 0)])
def test_a_row_range_wraps_round_its_block(monkeypatch, start, share):
    monkeypatch.setattr(blocks, "_CHUNK_ROWS", (7, 7))
    matrix = np.c_[np.arange(40), np.zeros((40, 2)), np.ones(40), np.zeros(40)]
    selected = RowRange(start, share).of(blocks.Block.build(matrix, SumBasis(()), lean=True))
    found = [row for chunk, span in selected for row in chunk.inputs()[span, 0]]
    assert found == [(round(40 * start) + k) % 40 for k in range(round(40 * share))]


def test_with_a_time_column_the_network_is_a_member_of_its_own(client):
    table, settings = TABLE.append_column("t", [np.arange(3000)]), GROWN | {"time_column": "t"}
    model = fit_on(ThreadExecutor(1), table, **settings)
    assert model.kernel.basis.shares == (0.5, 0.5)
    assert bits(fit_on(ClusterExecutor(client), table, **settings)) == bits(model)
    assert model.summary["held_out"]["skill"] > 0.4
