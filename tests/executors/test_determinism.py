"""The model depends on the rows and settings, not on the workers or the files."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from itl_dist._util.errors import InputError
from itl_dist.executors import blocks
from itl_dist.executors.assignment import assign_blocks
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.data import Data
from tests.fixtures.cluster import Recorder, bits, fit_on, sloped_rows, threaded_cluster

ROWS = sloped_rows(4000)


def fit_files(executor, folder, table, sizes, **model):
    folder.mkdir()
    for k, (start, size) in enumerate(zip(np.cumsum([0, *sizes]), sizes, strict=False)):
        pq.write_table(table.slice(start, size), folder / f"{k:02}.parquet")
    with Data(source=str(folder)).open(Recorder()) as source:
        return fit_on(executor, source, **model)


@pytest.mark.parametrize(("workers", "threads"), [(1, 1), (3, 2), (4, 3)])
def test_any_workers_and_threads_give_the_same_bits(monkeypatch, workers, threads):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 1000)  # Sixteen blocks.
    expected = bits(fit_on(ThreadExecutor(1), ROWS))
    assert bits(fit_on(ThreadExecutor(workers * threads), ROWS)) == expected
    with threaded_cluster(workers, threads) as client:
        assert bits(fit_on(ClusterExecutor(client), ROWS)) == expected


def test_empty_files_and_idle_workers_change_nothing(client, tmp_path):
    model = fit_files(ClusterExecutor(client), tmp_path / "rows", ROWS, [0, 1, 0, 999])
    assert bits(model) == bits(fit_on(ThreadExecutor(1), ROWS[:1000]))


def test_files_that_are_all_empty_fail_at_once(client, tmp_path):
    with pytest.raises(InputError, match="no rows"):
        fit_files(ClusterExecutor(client), tmp_path / "rows", ROWS, [0, 0])


def test_sorted_rows_cut_another_way_give_the_same_tuned_model(client, tmp_path):
    table, tuned = sloped_rows(9000).sort_by("y"), {"validation_fraction": 0.5}
    one = fit_files(ThreadExecutor(1), tmp_path / "one", table, [9000], **tuned)
    many = fit_files(ClusterExecutor(client), tmp_path / "many", table, [7, 6000, 2993], **tuned)
    assert bits(many) == bits(one)
    assert many.summary["held_out"] == one.summary["held_out"]


def test_blocks_are_dealt_evenly_and_seldom_moved():
    rng, shares = np.random.default_rng(0), {}
    for _ in range(200):
        threads = {f"w{k}": 1 + k % 3 for k in rng.permutation(9)[: rng.integers(1, 10)]}
        before, shares = shares, assign_blocks(16, threads, shares)
        assert sorted(k for share in shares.values() for k in share) == list(range(16))
        for name, share in shares.items():
            assert abs(len(share) - 16 * threads[name] / sum(threads.values())) < 1
            had = set(before.get(name, ()))
            assert had <= set(share) or had >= set(share)
