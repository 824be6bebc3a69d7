"""The order in which a worker runs the tasks of a round's jobs."""

import time
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
from distributed import get_task_stream, get_worker

from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.memory import GrowthLimits
from tests.fixtures.cluster import threaded_cluster, wait_until


def test_no_draw_waits_behind_a_job():
    rows = da.ones((60, 5), chunks=(10, 5))
    with threaded_cluster(3) as client, get_task_stream(client) as stream:
        blocks = ClusterExecutor(client).load_growing(rows, GrowthLimits(1, 1, 1, 1), print)
        assert (
            blocks.gather([(lambda _: [time.sleep(0.01)], lambda drawn, _: len(drawn))] * 24)
            == [6] * 24
        )
    for worker in {task["worker"] for task in stream.data}:
        names = [task["key"].split("-")[0] for task in stream.data if task["worker"] == worker]
        assert [name for name in names if name in ("pass", "job")] == ["pass"] * 24 + ["job"] * 8


def test_jobs_and_passes_go_on_beside_a_long_job_from_another_thread(tmp_path):
    started, finish = tmp_path / "started", tmp_path / "finish"

    def count(block):
        return [sum(chunk.rows for chunk in block.chunks(True))]

    def short(drawn, threads):
        return drawn, threads, get_worker().address

    def long(drawn, threads):
        started.touch()
        wait_until(finish.exists)
        return short(drawn, threads)

    rows = da.ones((60, 5), chunks=(10, 5))
    with threaded_cluster(2) as client, ThreadPoolExecutor(1) as second:
        blocks = ClusterExecutor(client).load_growing(rows, GrowthLimits(1, 1, 1, 1), print)
        waiting = second.submit(blocks.gather, [(count, long)], features=False)
        wait_until(started.exists)
        assert blocks.reduce(count) == [10] * 6
        done = blocks.gather([(count, short)] * 4)
        finish.touch()
        [(drawn, threads, address)] = waiting.result()
        [other] = set(client.nthreads()) - {address}
    assert (drawn, threads) == ([10] * 6, 1)
    assert done == [([10] * 6, 1, other)] * 4
