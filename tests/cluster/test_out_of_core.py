"""More data than a worker has memory, on a worker that is killed if it passes its limit."""

import pyarrow.parquet as pq
import pytest

from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.local_cluster import connect
from itl_dist.pipeline.score import evaluate
from itl_dist.tables.listing import list_files
from itl_dist.tables.memory import TableSource
from itl_dist.tables.parquet import ParquetSource
from tests.fixtures.cluster import Recorder, fit_on, sloped_rows

LIMIT = 600_000_000
ROWS = 3_000_000


@pytest.fixture(scope="module")
def capped():
    with connect(workers=1, memory_limit=f"{LIMIT}B") as client:
        yield client


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    pq.write_table(sloped_rows(ROWS), folder / "rows.parquet", 100_000, use_dictionary=False)
    return ParquetSource.open(list_files(folder))


def fit_and_score(client, source, scored, **model):
    """One and the same worker must live through both."""
    before, monitor, executor = client.nthreads(), Recorder(), ClusterExecutor(client)
    fitted = fit_on(executor, source, monitor, **model)
    scores = evaluate(fitted, scored, executor, monitor)
    assert client.nthreads() == before
    assert (fitted.summary["rows"], scores["rows"]) == (ROWS, scored.rows)
    return fitted, scores, monitor


def test_features_of_four_times_the_memory_go_to_disk(capped, source):
    fixed = {"kernel": "partition", "n_trees": 410, "n_leaves": 2, "max_iter": 2}
    fresh = TableSource(sloped_rows(10_000, seed=1))
    fitted, scores, monitor = fit_and_score(capped, source, fresh, **fixed)
    assert 2 * len(fitted.basis.offsets) * ROWS > 4 * LIMIT
    assert monitor.said("mapped from disk")
    assert scores["skill"] > 0.2


def test_rows_by_centres_are_never_held(capped, source):
    fixed = {"kernel": "laplace", "n_centers": 96, "bandwidth": 3.0, "metric": "standard"}
    fixed |= {"regularization": 1e-6, "smoothing": 0.1, "level_weights": [1.0], "tol": 0.01}
    fitted, scores, _ = fit_and_score(capped, source, source, validation_fraction=0.02, **fixed)
    assert 4 * fitted.basis.size * ROWS > LIMIT
    assert fitted.calibration
    assert scores["coverage_error"] < 0.01
    assert scores["skill"] > 0.3
