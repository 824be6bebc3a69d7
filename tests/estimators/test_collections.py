"""Dask arrays and frames, on local threads and on a cluster."""

from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from itl_dist import InfiniteQuantileRegressor, ItlError
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators.inputs import labelled_source
from itl_dist.estimators.storable import executor_for
from tests.fixtures.cluster import threaded_cluster

LEVELS = [0.1, 0.5, 0.9]


def estimator():
    return InfiniteQuantileRegressor(
        kernel="partition+laplace", n_trees=4, n_centers=16, validation_fraction=0, tol=0.01
    )


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, store = rng.normal(size=2500), rng.choice(["x", "y", "z"], 2500)
    y = a + (store == "x") + rng.normal(0, 0.3, 2500)
    return pd.DataFrame({"a": a, "b": rng.random(2500), "store": store, "y": y})


@pytest.fixture(scope="module")
def model(frame):
    return estimator().fit(frame[["a", "store"]], frame.y, frame.b)


def in_parts(frame, cuts):
    parts = [dask.delayed(frame[a:b]) for a, b in pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame[:0])


def read(X, y=None, client=None):
    with labelled_source(X, y, None, estimator(), client) as (source, _):
        blocks = executor_for(estimator(), client).scan(source, source.columns, lambda it, _: it)
        return pa.concat_tables(blocks)


def never(*_, **__):
    raise AssertionError("something was computed")


def test_empty_partitions_give_the_model_of_the_rows_in_memory(frame, model, where):
    lazy = in_parts(frame, [0, 0, 1, 1, 2500])
    found = estimator().fit(lazy[["a", "store"]], lazy.y, lazy.b, client=where)
    assert_array_equal(found.predict(frame, LEVELS), model.predict(frame, LEVELS))
    assert list(found.feature_names_in_) == ["a", "store"]
    assert found.summary_["target"] == "y"


def test_arrays_need_not_be_chunked_alike(frame, where):
    X, y, weight = frame[["a", "b"]].to_numpy(), frame.y.to_numpy(), frame.b.to_numpy()
    expected = estimator().fit(X, y, weight)
    found = estimator().fit(da.from_array(X, (700, 1)), da.from_array(y, 999), weight, client=where)
    assert_array_equal(found.predict(X, LEVELS), expected.predict(X, LEVELS))
    assert not hasattr(found, "feature_names_in_")


def test_rows_stay_with_their_targets(tmp_path, where):
    wide = pd.DataFrame(np.arange(400)[:, None] + np.zeros(10), columns=list("abcdefghiy"))
    dd.from_pandas(wide, 8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    shuffled = lazy[lazy.b % 3 > 0].shuffle("c")
    for X, y in [
        (lazy[list("abcde")], lazy.y),
        (lazy[list("abcde")].to_dask_array(), lazy.y.to_dask_array()),
        (shuffled[list("abcde")], shuffled.y),
    ]:
        table = read(X, y, where)
        assert len(table) in (400, 266)
        assert table[0].equals(table[-1])


def test_a_partition_is_computed_once(frame):
    seen = []
    lazy = dd.from_pandas(frame, 3).map_partitions(lambda it: seen.append(0) or it, meta=frame[:0])
    estimator().fit(lazy[["a"]], lazy.y)
    assert len(seen) == 3


def test_partitions_may_differ_in_types_and_in_column_order(where):
    first = pd.DataFrame({"n": [1], "text": [None], "kind": pd.Categorical(["p"])})
    second = pd.DataFrame({"kind": pd.Categorical(["q"]), "text": ["t"], "n": [1.5]})
    lazy = dd.from_map(lambda it: it, [first, second], meta=first[:0], enforce_metadata=False)
    assert read(lazy, client=where).to_pydict() == {
        "n": [1, 1.5],
        "text": [None, "t"],
        "kind": ["p", "q"],
    }


def test_unusable_collections_are_refused(frame, where):
    lazy, empty = dd.from_pandas(frame, 2), in_parts(frame, [0, 0, 0])
    for X, y, message in [
        (empty[["a"]], empty.y, "no rows"),
        (lazy[["a"]], da.ones(7), "2,500 rows, but the target has 7"),
        (lazy[["a"]], np.ones(7), "2,500 rows, but the target has 7"),
        (lazy.a, lazy.y, "two dimensions"),
    ]:
        with pytest.raises(ItlError, match=message):
            estimator().fit(X, y, client=where)


def test_a_persisted_collection_needs_its_client(frame, model, client):
    lazy = client.persist(dd.from_pandas(frame, 3))
    assert read(lazy[["a"]], lazy.y, client)["y"].to_pylist() == list(frame.y)
    assert_array_equal(client.compute(model.predict(lazy)).result(), model.predict(frame))
    with pytest.raises(ItlError, match="client="):
        estimator().fit(lazy[["a"]], lazy.y)


def test_temporary_files_are_removed(frame, tmp_path):
    lazy = dd.from_pandas(frame, 2)
    with dask.config.set(temporary_directory=str(tmp_path)):
        with labelled_source(lazy, None, None, estimator()):
            assert list(tmp_path.iterdir())
        with pytest.raises(ItlError):
            estimator().fit(lazy[["a"]], lazy.store)
    assert not list(tmp_path.iterdir())


def test_prediction_is_lazy(frame, model, where):
    lazy = in_parts(frame, [0, 0, 1, 900, 2500])
    with dask.config.set(scheduler=never):
        found = model.predict(lazy), model.predict_raw(lazy, LEVELS)
        with pytest.raises(ItlError, match="'store'"):
            model.predict(lazy[["a"]])
    median, raw = dask.compute(*found, scheduler=where or "threads")
    assert_array_equal(median, model.predict(frame))
    assert_array_equal(raw, model.predict_raw(frame, LEVELS))


def test_prediction_keeps_the_chunks_of_an_array(frame):
    X = frame[["a", "b"]].to_numpy()
    model, levels = estimator().fit(X, frame.y), 0.1 + 0.8 * X[:, [1, 1]]
    with dask.config.set(scheduler=never):
        found = model.predict(da.from_array(X, (1000, 1)), levels)
    assert found.chunks == ((1000, 1000, 500), (2,))
    assert_array_equal(found.compute(), model.predict(X, levels))


def test_each_row_gets_its_own_arguments(frame, model):
    lazy, y = in_parts(frame, [0, 0, 700, 2500]), frame.y.to_numpy()
    for argument in (y, da.from_array(y, 900), lazy.y, dd.from_pandas(frame, 5).y):
        assert_array_equal(model._map(lazy, lambda X, y: y, argument).compute(), y)
    numbers = model._map(lazy, lambda X, numbers: numbers, numbered=True).compute()
    assert len(set(numbers)) == len(frame)
    with pytest.raises(ItlError, match="2,500 rows, but 3 were"):
        model.predict(lazy, np.full((3, 1), 0.5))


def test_a_lost_partition_is_computed_again(frame):
    with threaded_cluster(2) as client:
        lazy = dd.from_pandas(frame, 6)
        with labelled_source(lazy, None, None, estimator(), client) as (source, _):
            address = max(client.has_what().items(), key=lambda it: len(it[1]))[0]
            worker = next(it for it in client.cluster.workers.values() if it.address == address)
            client.sync(worker.close)
            blocks = executor_for(estimator(), client).scan(source, ["y"], lambda it, _: it)
            assert pa.concat_tables(blocks)["y"].to_pylist() == list(frame.y)


def test_fingerprints_follow_the_content(frame):
    def lazy_print(frame):
        with labelled_source(dd.from_pandas(frame, 2), None, None, estimator()) as (source, _):
            return source.fingerprint

    def memory_print(frame):
        return TableSource(pa.table(frame)).fingerprint

    changed = frame.copy()
    changed.loc[2499, "store"] = "w"
    for fingerprint in (lazy_print, memory_print):
        assert fingerprint(frame) == fingerprint(frame.copy())
        assert len(set(map(fingerprint, [frame, changed, frame.rename(columns={"a": "c"})]))) == 3
