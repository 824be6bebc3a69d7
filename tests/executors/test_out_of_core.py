"""More features than a worker has memory, on a worker that is killed if it passes its limit."""

import pyarrow.parquet as pq

from itl_dist.data.sources.listing import list_files
from itl_dist.data.sources.memory import TableSource
from itl_dist.data.sources.parquet import ParquetSource
from itl_dist.executors.blocks import dense_bytes
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.local_cluster import connect
from itl_dist.executors.memory import LIBRARIES, free_disk
from itl_dist.workflows.score import evaluate
from tests.fixtures.cluster import Recorder, fit_on, sloped_rows

LIMIT = 600_000_000
ROWS = 3_000_000
ROW_BYTES = 216
# Dense features are recomputed and trees go to disk, so more centres keep the test's files small.
KERNEL = {"n_trees": 84, "n_leaves": 2, "n_centers": 160, "bandwidth": 3.0, "metric": "standard"}
SOLVER = {"regularization": 1e-4, "smoothing": 0.1, "level_weights": [1.0, 1.0], "max_iter": 4}


def test_one_worker_lives_through_features_of_four_times_its_memory(tmp_path):
    pq.write_table(sloped_rows(ROWS), tmp_path / "rows.parquet", 100_000, use_dictionary=False)
    source, monitor = ParquetSource.open(list_files(tmp_path)), Recorder()
    has_room = free_disk(str(tmp_path)) >= ROW_BYTES * ROWS
    with connect(workers=1, memory_limit=f"{LIMIT}B") as client:
        before, executor = client.nthreads(), ClusterExecutor(client)
        fitted = fit_on(executor, source, monitor, validation_fraction=0.02, **KERNEL, **SOLVER)
        scores = evaluate(fitted, source, executor, monitor)
        fresh = evaluate(fitted, TableSource(sloped_rows(10_000, seed=1)), executor, monitor)
        assert client.nthreads() == before

    trees, dense = (
        2 * len(fitted.kernel.basis.offsets) * ROWS,
        dense_bytes(fitted.kernel.basis) * ROWS,
    )
    assert trees + dense > 4 * LIMIT
    assert min(trees, dense) > LIMIT - LIBRARIES, "neither kind alone can be held"
    place = "mapped from disk" if has_room else "recomputed from the source"
    assert monitor.said(f"({ROW_BYTES} bytes a row) {place}")
    assert fitted.summary["rows"] == scores["rows"] == ROWS
    assert fitted.steps
    assert scores["coverage_error"] < 0.01
    assert scores["skill"] > 0.3
    assert fresh["rows"] == 10_000
    assert fresh["skill"] > 0.2
