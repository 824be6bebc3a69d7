"""Blocks on the workers of a Dask cluster.

The driver gives each block to one worker, and a pass is one task for each thread. Left to
itself, Dask would pile the blocks on the survivors of a failure and leave new workers idle.
"""

import functools
import math
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
from dask.optimization import cull
from distributed import Client, Future

from itl_dist._util.errors import ClusterError
from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.executors.base import PATIENCE, Node, add_siblings, add_up
from itl_dist.executors.blocks import boundaries
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.memory import Footprint, Plan, WorkerResources
from itl_dist.executors.objective import Query, Sums, block_sums
from itl_dist.executors.workers import ATTEMPTS, Interrupted, WorkerPool
from itl_dist.model.bases.base import SumBasis

T = TypeVar("T")

FAN_IN = 8


class ClusterExecutor:
    """An `Executor` on the cluster behind ``client``. `WorkerPool` explains ``patience``."""

    def __init__(self, client: Client, patience: float = PATIENCE) -> None:
        self.client, self._pool = client, WorkerPool(client, patience)

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        """See `Executor`."""
        spans, running = deque(boundaries(source.rows, len(columns))), deque[Any]()
        losses = 0

        def start(span: tuple[int, int]) -> tuple[tuple[int, int], str, Future[T]]:
            workers, busy = self._pool.workers(), Counter(address for _, address, _ in running)
            address = min(workers, key=lambda it: busy[it] / workers[it].threads)
            task = functools.partial(_apply, function, source.reader(*span, columns), span[0])
            return span, address, _submit(self.client, "scan", address, task)

        while spans or running:
            threads = sum(worker.threads for worker in self._pool.workers().values())
            while spans and len(running) < 2 * threads:
                running.append(start(spans.popleft()))
            try:
                result = self._pool.result(running[0][2], [running[0][1]])
            except Interrupted as lost:
                if (losses := losses + 1) == ATTEMPTS:
                    raise self._pool.exhausted() from None
                for k, (span, address, _) in enumerate(list(running)):
                    if address in lost.addresses:
                        running[k] = start(span)
                continue
            running.popleft()
            losses = 0
            yield result

    def load(
        self,
        source: Source,
        columns: list[str],
        encode: Callable[[pa.Table, int], Array],
        width: int,
        basis: SumBasis,
        inform: Callable[[str], None],
    ) -> "ClusterBlocks":
        """Describe the encoded rows as a Dask array, whose chunks become the workers' blocks."""
        spans, name = boundaries(source.rows, len(columns)), f"rows-{uuid4().hex}"
        graph = {
            (name, k, 0): (functools.partial(_apply, encode, source.reader(*it, columns), it[0]),)
            for k, it in enumerate(spans)
        }
        chunks = tuple(stop - start for start, stop in spans), (width,)
        footprint = Footprint.of(source.rows, len(columns), width, basis)
        rows = da.Array(graph, name, chunks, np.float64)
        return ClusterBlocks(self._pool, rows, basis, footprint, inform)


class ClusterBlocks:
    """The chunks of ``rows``, dealt out to the workers, and dealt again when those change."""

    def __init__(
        self,
        pool: WorkerPool,
        rows: da.Array,
        basis: SumBasis,
        footprint: Footprint,
        inform: Callable[[str], None],
    ) -> None:
        self._pool, self._basis, self._footprint, self._inform = pool, basis, footprint, inform
        self._submit = functools.partial(_submit, pool.client)
        graph = dict(rows.dask)
        keys = [(rows.name, k, 0) for k in range(rows.numblocks[0])]
        self._recipes = [functools.partial(dask.get, cull(graph, [it])[0], it) for it in keys]
        self._shares: dict[str, list[int]] = {}
        self._blocks: dict[int, Future[CachedBlock]] = {}
        self._assign(pool.workers())

    def sums(self, query: Query) -> Sums:
        """See `BlockSet`. A pass that loses a worker starts again, so no row can count twice."""
        losses: Counter[int] = Counter()
        while True:
            workers = self._pool.workers()
            if workers.keys() != self._shares.keys():
                self._assign(workers)
            busy = [address for address, share in self._shares.items() if share]
            try:
                nodes = self._pool.result(self._start(query, workers), busy)
            except Interrupted as lost:
                self._inform(f"Lost the worker at {', '.join(sorted(lost.addresses))}")
                losses.update(k for address in lost.addresses for k in self._shares.pop(address))
                if max(losses.values()) == ATTEMPTS:
                    raise self._pool.exhausted() from None
                self._assign(self._pool.workers())
            else:
                assert sum(2**level for level, _ in nodes) == len(self._recipes)
                return add_up(nodes.items())

    def release(self) -> None:
        """See `BlockSet`."""
        self._blocks, self._shares, self._recipes = {}, {}, []

    def _assign(self, workers: Mapping[str, WorkerResources]) -> None:
        self.plan = plan = Plan.of(self._footprint, list(workers.values()))
        self._inform(plan.describe())
        threads = {address: worker.threads for address, worker in workers.items()}
        before, self._shares = (
            self._shares,
            assign_blocks(len(self._recipes), threads, self._shares),
        )
        basis = self._submit("basis", next(iter(workers)), functools.partial(_same, self._basis))
        for address, share in self._shares.items():
            allowance = plan.allowance(workers[address])
            for k in set(share) - set(before.get(address, ())):
                block = functools.partial(CachedBlock, self._recipes[k], allowance)
                self._blocks[k] = self._submit("block", address, block, basis)

    def _start(
        self, query: Query, workers: Mapping[str, WorkerResources]
    ) -> "Future[dict[Node, Sums]]":
        """Submit a pass. The driver sends one query and gets one sum, however many workers."""
        runs = [
            (address, run.tolist())
            for address, share in self._shares.items()
            if share
            for run in np.array_split(share, min(len(share), workers[address].threads))
        ]
        shared = self._submit("query", runs[0][0], functools.partial(_same, query))
        level = []
        for address, run in sorted(runs, key=lambda it: it[1]):
            task, blocks = functools.partial(_pass, run), [self._blocks[k] for k in run]
            level.append((address, self._submit("pass", address, task, shared, *blocks)))
        while len(level) > 1:
            groups = [level[k : k + FAN_IN] for k in range(0, len(level), FAN_IN)]
            level = [
                (it[0][0], self._submit("add", it[0][0], _add, *(part for _, part in it)))
                for it in groups
            ]
        return level[0][1]


def assign_blocks(
    blocks: int, threads: Mapping[str, int], before: Mapping[str, Sequence[int]]
) -> dict[str, list[int]]:
    """Each worker's blocks, in proportion to its threads, with as few of them moved as can be."""
    total = sum(threads.values())
    due = {it: blocks * count // total for it, count in threads.items()}
    uneven = [it for it in threads if due[it] < math.ceil(blocks * threads[it] / total)]
    uneven.sort(key=lambda it: len(before.get(it, ())) <= due[it])
    for address in uneven[: blocks - sum(due.values())]:
        due[address] += 1
    kept = {it: list(before.get(it, ()))[: due[it]] for it in threads}
    free = iter(sorted(set(range(blocks)).difference(*kept.values())))
    return {
        it: sorted(share + [next(free) for _ in range(due[it] - len(share))])
        for it, share in kept.items()
    }


def _submit(
    client: Client, name: str, address: str, function: Callable[..., T], *inputs: "Future[Any]"
) -> "Future[T]":
    """Run on one worker only. Values travel inside ``function``, where Dask never searches them."""
    with warnings.catch_warnings():
        # Dask's advice is to scatter, but what is scattered dies with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            return client.submit(function, *inputs, key=f"{name}-{uuid4().hex}", workers=[address])
        except Exception:
            if client.status == "running":
                raise
            raise ClusterError("the Dask scheduler is gone, or does not answer") from None


def _same(value: T) -> T:
    return value


def _apply(function: Callable[[pa.Table, int], T], read: Callable[[], pa.Table], start: int) -> T:
    return function(read(), start)


def _pass(numbers: Sequence[int], query: Query, *blocks: CachedBlock) -> dict[Node, Sums]:
    pairs = zip(numbers, blocks, strict=True)
    return add_siblings(((0, k), block_sums(block, query)) for k, block in pairs)


def _add(*parts: dict[Node, Sums]) -> dict[Node, Sums]:
    return add_siblings(node for part in parts for node in part.items())
