"""The order in which a worker runs the tasks of a round's jobs."""

import time

import dask.array as da
from distributed import get_task_stream

from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.memory import GrowthLimits
from tests.fixtures.cluster import threaded_cluster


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
