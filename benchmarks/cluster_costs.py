"""What one pass costs the scheduler and the driver, by the numbers of workers and blocks.

    python -m benchmarks.cluster_costs --workers 2 8 32 --blocks 32 100 512

The workers are single-threaded, share this process and talk over TCP on loopback. A pass sends
and sums an array of --kilobytes, and does no other work. A round trip is a task that the scheduler
could only start once it had heard of the one before. Heartbeats and the driver's two polls a second
for the list of workers follow the clock, and are not counted. To count another release, run this
file by its path with that release on PYTHONPATH.
"""

import argparse
import functools
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, SchedulerPlugin
from distributed.comm import tcp
from distributed.utils import nbytes

from benchmarks.paper.markdown import header, row
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.memory import GrowthLimits

PASSES = 3
COLUMNS = "Tasks", "Scheduler round trips", "Driver's messages", "kB to driver", "kB from driver"


class Tasks(SchedulerPlugin):
    """The length of the longest chain of tasks that ends in each task."""

    def __init__(self, scheduler: Any) -> None:
        self.scheduler, self.chains = scheduler, dict[Any, int]()

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "processing":
            before = self.scheduler.tasks[key].dependencies
            self.chains[key] = 1 + max((self.chains.get(it.key, 0) for it in before), default=0)


@contextmanager
def traffic(client: Client) -> Iterator[Counter[str]]:
    """Count the messages that the client's thread writes and reads, and their bytes."""

    async def thread() -> int:
        return threading.get_ident()

    def count(name: str, message: Any, frames: list[Any]) -> None:
        first = message[0] if isinstance(message, list | tuple) and message else message
        clocked = isinstance(first, dict) and (
            first.get("op") in ("identity", "heartbeat-client") or first.get("type") == "Scheduler"
        )
        if threading.get_ident() == driver and not clocked:
            counts.update({name: sum(map(nbytes, frames)), "messages": 1})

    async def write(message: Any, to_frames: Any = tcp.to_frames, **options: Any) -> Any:
        count("sent", message, frames := await to_frames(message, **options))
        return frames

    async def read(frames: Any, from_frames: Any = tcp.from_frames, **options: Any) -> Any:
        count("received", message := await from_frames(frames, **options), frames)
        return message

    counts, driver = Counter[str](), client.sync(thread)
    with patch.multiple(tcp, to_frames=write, from_frames=read):
        yield counts


def copied(values: np.ndarray, block: Any) -> np.ndarray:
    return values.copy()


def measure(blocks: Any, count: int, client: Client, tasks: Tasks, size: int) -> list[str]:
    """The `COLUMNS` and the milliseconds of a pass over ``count`` blocks that are in place."""
    values = np.random.default_rng(0).random(size // 8)
    run, seconds = functools.partial(blocks.reduce, functools.partial(copied, values)), []
    np.testing.assert_allclose(run(), count * values)
    time.sleep(0.3)  # For the first pass's last messages.
    tasks.chains.clear()
    with traffic(client) as counts:
        for _ in range(PASSES):
            started = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - started)
    figures = (
        len(tasks.chains) / PASSES,
        max(tasks.chains.values(), default=0),
        counts["messages"] / PASSES,
        counts["received"] / PASSES / 1000,
        counts["sent"] / PASSES / 1000,
        1000 * statistics.median(seconds),
    )
    return [f"{figure:.0f}" for figure in figures]


def report(workers: int, counts: list[int], size: int) -> None:
    """A row for each number of blocks, and one for the last after the loss of a worker."""
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=False,
            memory_limit="2GB",
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs="critical",
        ) as cluster,
        # From an address, the client gets a thread of its own.
        Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        cluster.scheduler.add_plugin(tasks := Tasks(cluster.scheduler))
        executor = ClusterExecutor(client)
        for count in counts:
            rows = da.ones((10 * count, 5), chunks=(10, 5))
            blocks = executor.load_growing(rows, GrowthLimits(1, 1, 1, 1), lambda _: None)
            row(workers, count, *measure(blocks, count, client, tasks, size))
        if workers > 1:
            cluster.sync(cluster.workers[0].close)
            time.sleep(1)
            row(f"{workers}, one lost", count, *measure(blocks, count, client, tasks, size))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8, 32])
    parser.add_argument("--blocks", type=int, nargs="+", default=[32, 100, 512])
    parser.add_argument("--kilobytes", type=int, default=100)
    args = parser.parse_args()
    header(f"A pass that sums {args.kilobytes} kB", "Workers", "Blocks", *COLUMNS, "ms")
    for workers in args.workers:
        report(workers, args.blocks, 1000 * args.kilobytes)


if __name__ == "__main__":
    main()
