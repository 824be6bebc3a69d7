"""Blocks on the workers of a Dask cluster.

The driver gives each block to one worker, and a pass is one task for each thread. Left to
itself, Dask would pile the blocks on the survivors of a failure and leave new workers idle.
"""

import functools
import math
import threading
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias, TypeVar
from uuid import uuid4

import dask.array as da
import numpy as np
import pyarrow as pa
from distributed import Client, Future, secede

from itl_dist._util.errors import ClusterError
from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.executors.arrays import chunk_readers, table_tasks
from itl_dist.executors.base import PATIENCE, A, GatherJob, Node, add_siblings, add_up
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.growing import GrowingBlock, shuffled
from itl_dist.executors.memory import Allowance, Footprint, GrowthLimits, Plan, WorkerResources
from itl_dist.executors.workers import ATTEMPTS, Interrupted, WorkerPool
from itl_dist.model.bases.base import Basis, SumBasis

T = TypeVar("T")

FAN_IN = 8

Placed: TypeAlias = "tuple[str, Future[dict[Node, A]]]"
"""A worker's address, and the partial sums that it is computing."""


class ClusterExecutor:
    """An `Executor` on the cluster behind ``client``. `WorkerPool` explains ``patience``."""

    def __init__(self, client: Client, patience: float = PATIENCE) -> None:
        self.client, self._pool = client, WorkerPool(client, patience)

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        waiting, running = table_tasks(source, columns, function), deque[Any]()
        losses = 0

        def start(task: Callable[[], T]) -> tuple[Callable[[], T], str, Future[T]]:
            workers, busy = self._pool.workers(), Counter(address for _, address, _ in running)
            address = min(workers, key=lambda name: busy[name] / workers[name].threads)
            return task, address, _submit(self.client, "scan", address, task)

        while True:
            threads = sum(worker.threads for worker in self._pool.workers().values())
            running.extend(map(start, islice(waiting, max(2 * threads - len(running), 0))))
            if not running:
                return
            try:
                result = self._pool.result(running[0][2], [running[0][1]])
            except Interrupted as lost:
                if (losses := losses + 1) == ATTEMPTS:
                    raise self._pool.exhausted() from None
                for k, (task, address, _) in enumerate(list(running)):
                    if address in lost.addresses:
                        running[k] = start(task)
                continue
            running.popleft()
            losses = 0
            yield result

    def load(
        self, rows: da.Array, basis: SumBasis, inform: Callable[[str], None]
    ) -> "ClusterBlocks":
        footprint = Footprint.of(rows.chunks[0], rows.shape[1], basis)
        return ClusterBlocks(self._pool, rows, basis, footprint, inform)

    def load_growing(
        self, rows: da.Array, growth: GrowthLimits, inform: Callable[[str], None]
    ) -> "ClusterBlocks":
        footprint = Footprint.growing(rows.chunks[0], rows.shape[1], growth)
        return ClusterBlocks(self._pool, shuffled(rows), None, footprint, inform)


class ClusterBlocks:
    """Blocks that are assigned to workers, and assigned again when those change.

    With a ``basis`` this is a `BlockSet`, and with None a `GrowingBlockSet`.
    """

    def __init__(
        self,
        pool: WorkerPool,
        rows: da.Array,
        basis: SumBasis | None,
        footprint: Footprint,
        inform: Callable[[str], None],
    ) -> None:
        self._pool, self._basis, self._footprint, self._inform = pool, basis, footprint, inform
        self._submit = functools.partial(_submit, pool.client)
        self._readers = chunk_readers(rows)
        self._shares: dict[str, list[int]] = {}
        self._blocks: dict[int, Future[CachedBlock | GrowingBlock]] = {}
        self._parts: dict[Basis, tuple[str, Future[tuple[str, Basis]] | None]] = {}
        self._lock, self._jobs = threading.RLock(), dict[object, list[str]]()
        self._assign(pool.workers())

    def use(self, basis: SumBasis) -> None:
        with self._lock:
            self._parts = {part: self._parts.get(part, (uuid4().hex, None)) for part in basis.parts}

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        """The driver sends one operation and gets one sum, however many workers there are."""

        def add_group(group: "Sequence[Placed[A]]") -> "Placed[A]":
            address = group[0][0]
            return address, self._submit("add", address, _add, *(sums for _, sums in group))

        def start(workers: Mapping[str, WorkerResources]) -> "Future[dict[Node, A]]":
            level = self._map(operation, workers)
            while len(level) > 1:
                level = [add_group(level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
            return level[0][1]

        nodes = self._run(start)
        assert sum(2**level for level, _ in nodes) == len(self._readers)
        return add_up(nodes.items())

    def gather(self, jobs: Sequence[GatherJob[T]], features: bool = True) -> list[T]:
        """What a job draws goes straight from worker to worker, and only its result comes back."""

        def start(workers: Mapping[str, WorkerResources]) -> "Future[list[T]]":
            drawn = [self._map(draw, workers, features) for draw, _ in jobs]
            placed = self._jobs[call] = []
            busy = Counter(address for others in self._jobs.values() for address in others)
            free = [name for name in workers if busy[name] < workers[name].threads] or workers
            for _ in jobs:
                placed.append(max(free, key=lambda name: workers[name].threads / (busy[name] + 1)))
                busy[placed[-1]] += 1
            # A worker ends all its draws before it starts a job, or others would wait for them.
            ended = {}
            for address in set(placed):
                draws_here = [part for parts in drawn for where, part in parts if where == address]
                ended[address] = self._submit("drawn", address, _nothing, *draws_here)
            results = []
            for (_, work), parts, address in zip(jobs, drawn, placed, strict=True):
                threads = max(workers[address].threads // busy[address], 1)
                job = functools.partial(_work, work, threads, not features)
                draws = [part for _, part in parts]
                results.append(self._submit("job", address, job, ended[address], *draws))
            return self._submit("results", next(iter(placed or workers)), _listed, *results)

        call = object()
        try:
            return self._run(start)
        finally:
            with self._lock:
                self._jobs.pop(call, None)

    def release(self) -> None:
        self._blocks, self._shares, self._readers, self._parts = {}, {}, [], {}

    def _run(self, start: Callable[[Mapping[str, WorkerResources]], "Future[T]"]) -> T:
        """Work that loses a worker starts again from the beginning, so no row can count twice."""
        losses: Counter[int] = Counter()
        while True:
            with self._lock:
                workers = self._pool.workers()
                if workers.keys() != self._shares.keys():
                    self._assign(workers)
                shares, future = self._shares, start(workers)
            try:
                return self._pool.result(future, workers)
            except Interrupted as lost:
                # A worker with no blocks may still have died of a job, which counts as block -1.
                losses.update(k for name in lost.addresses for k in shares[name] or [-1])
                if max(losses.values()) >= ATTEMPTS:
                    raise self._pool.exhausted() from None
                with self._lock:
                    if news := lost.addresses & self._shares.keys():
                        self._inform(f"Lost the worker at {', '.join(sorted(news))}")
                        self._shares = {k: v for k, v in self._shares.items() if k not in news}
                        self._assign(self._pool.workers())

    def _assign(self, workers: Mapping[str, WorkerResources]) -> None:
        self.plan = plan = Plan.of(self._footprint, list(workers.values()))
        self._inform(plan.describe())
        threads = {address: worker.threads for address, worker in workers.items()}
        before = self._shares
        self._shares = assign_blocks(len(self._readers), threads, before)
        self._parts = {part: (name, None) for part, (name, _) in self._parts.items()}
        basis = self._send("basis", self._basis)
        for address, share in self._shares.items():
            allowance = plan.allowance(workers[address])
            for k in set(share) - set(before.get(address, ())):
                block = functools.partial(_block, self._readers[k], allowance)
                self._blocks[k] = self._submit("block", address, block, basis)

    def _map(
        self,
        operation: Callable[[Chunked], A],
        workers: Mapping[str, WorkerResources],
        features: bool = True,
    ) -> "list[Placed[A]]":
        """One task for each thread that has blocks, with its address, in the blocks' order."""
        runs = sorted(
            (run.tolist(), address)
            for address, share in self._shares.items()
            if share
            for run in np.array_split(share, min(len(share), workers[address].threads))
        )
        shared: list[Any] = [self._send("operation", operation)]
        if features:
            self._parts = {
                part: (name, sent or self._send("part", (name, part)))
                for part, (name, sent) in self._parts.items()
            }
            shared += [sent for _, sent in self._parts.values()]
        task = functools.partial(_pass, features)
        return [
            (address, self._submit("pass", address, functools.partial(task, run), *inputs))
            for run, address in runs
            for inputs in [(*(self._blocks[k] for k in run), *shared)]
        ]

    def _send(self, name: str, value: T) -> "Future[T]":
        """Put a value on one worker, from which the others fetch it."""
        return self._submit(name, next(iter(self._shares)), functools.partial(_same, value))


def assign_blocks(
    blocks: int, threads: Mapping[str, int], before: Mapping[str, Sequence[int]]
) -> dict[str, list[int]]:
    """Each worker's blocks, in proportion to its threads, with as few of them moved as can be."""
    total = sum(threads.values())
    quota = {name: blocks * count // total for name, count in threads.items()}
    uneven = [name for name in threads if quota[name] < math.ceil(blocks * threads[name] / total)]
    uneven.sort(key=lambda name: len(before.get(name, ())) <= quota[name])
    for address in uneven[: blocks - sum(quota.values())]:
        quota[address] += 1
    kept = {name: list(before.get(name, ()))[: quota[name]] for name in threads}
    free = iter(sorted(set(range(blocks)).difference(*kept.values())))
    return {
        name: sorted(share + [next(free) for _ in range(quota[name] - len(share))])
        for name, share in kept.items()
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


def _nothing(*_: Any) -> None:
    return None


def _listed(*values: T) -> list[T]:
    return list(values)


def _block(
    read: Callable[[], Array], allowance: Allowance, basis: SumBasis | None
) -> CachedBlock | GrowingBlock:
    return GrowingBlock(read, allowance) if basis is None else CachedBlock(read, allowance, basis)


def _pass(features: bool, numbers: Sequence[int], *inputs: Any) -> dict[Node, Any]:
    """``inputs`` are the blocks with these numbers, the operation, and any named parts."""
    blocks, (operation, *parts) = inputs[: len(numbers)], inputs[len(numbers) :]
    ready = (
        (block.under(dict(parts)) if features else block.rows())
        if isinstance(block, GrowingBlock)
        else block
        for block in blocks
    )
    return add_siblings(((0, k), operation(block)) for k, block in zip(numbers, ready, strict=True))


def _work(
    work: Callable[[list[Any], int], T],
    threads: int,
    long: bool,
    _: None,
    *drawn: dict[Node, list[Any]],
) -> T:
    if long:  # Passes and draws go on meanwhile.
        secede()
    return work(add_up(_add(*drawn).items()), threads)


def _add(*parts: dict[Node, A]) -> dict[Node, A]:
    return add_siblings(node for part in parts for node in part.items())
