"""The executor for a Dask cluster.

A scan is one Dask task for each block. Passes and jobs are calls from the driver to a worker and
between workers, in which the scheduler has no part.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent import futures
from itertools import islice
from typing import Any, TypeVar
from uuid import uuid4

import dask.array as da
import pyarrow as pa
from distributed import Client, Future

from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.executors.arrays import chunk_readers, table_tasks
from itl_dist.executors.assignment import Assignment, Layout
from itl_dist.executors.base import PATIENCE, A, GatherJob
from itl_dist.executors.blocks import ROW_FIELDS, Chunked, boundaries
from itl_dist.executors.cache import FixedBlock
from itl_dist.executors.calls import Interrupted, packed
from itl_dist.executors.growing import NO_PARTS, GrowingBlock, shuffled
from itl_dist.executors.memory import Allowance, Footprint, GrowthLimits, within_memory
from itl_dist.executors.placement import Placement, Slot
from itl_dist.executors.share import Visit
from itl_dist.executors.workers import ATTEMPTS, POLL_SECONDS, WorkerPool
from itl_dist.model.bases.base import Basis, SumBasis

T = TypeVar("T")


class ClusterExecutor:
    """An `Executor` on the cluster behind ``client``. `WorkerPool` explains ``patience``."""

    def __init__(self, client: Client, patience: float = PATIENCE) -> None:
        self.client, self._pool = client, WorkerPool(client, patience)

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        waiting, running = table_tasks(source, columns, function), deque[Any]()
        lengths = [stop - start for start, stop in boundaries(source.rows, len(columns))]
        footprint, losses = Footprint.of(lengths, len(columns) + ROW_FIELDS, NO_PARTS), 0

        def start(task: Callable[[], T]) -> tuple[Callable[[], T], str, Future[T]]:
            busy = Counter(address for _, address, _ in running)
            address = min(rooms, key=lambda name: busy[name] / rooms[name])
            return task, address, self._pool.submit(f"scan-{uuid4().hex}", address, task)

        while True:
            rooms = self._rooms(footprint)
            running.extend(map(start, islice(waiting, max(sum(rooms.values()) - len(running), 0))))
            if not running:
                return
            try:
                result = self._pool.result(running[0][2], [running[0][1]])
            except Interrupted as lost:
                if (losses := losses + 1) == ATTEMPTS:
                    raise self._pool.exhausted() from None
                rooms = self._rooms(footprint)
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
        return ClusterBlocks(self._pool, rows, FixedBlock, [basis], footprint, inform)

    def load_growing(
        self, rows: da.Array, growth: GrowthLimits, inform: Callable[[str], None]
    ) -> "ClusterBlocks":
        footprint = Footprint.growing(rows.chunks[0], rows.shape[1], growth)
        return ClusterBlocks(self._pool, shuffled(rows), GrowingBlock, [], footprint, inform)

    def _rooms(self, footprint: Footprint) -> dict[str, int]:
        """Each worker's tasks in a scan: two a thread, or as many as it has memory to run."""
        return {
            name: 2 * threads if threads == worker.threads else threads
            for name, worker in self._pool.workers().items()
            for threads in [within_memory(footprint, worker).threads]
        }


class ClusterBlocks:
    """A `BlockSet` of `FixedBlock`, whose one part is their basis, or a `GrowingBlockSet`.

    Work that loses a worker starts again from its beginning, so no row can count twice.
    """

    def __init__(
        self,
        pool: WorkerPool,
        rows: da.Array,
        kind: Callable[[Callable[[], Array], Allowance], FixedBlock | GrowingBlock],
        parts: Sequence[SumBasis],
        footprint: Footprint,
        inform: Callable[[str], None],
    ) -> None:
        self._pool, self._placement = pool, Placement()
        self._readers = readers = chunk_readers(rows)
        self._names: dict[Basis | SumBasis, str] = {part: uuid4().hex for part in parts}
        self._sent = 0, set[str]()
        """The version of the layout in the last pass, and the parts that its workers have."""
        self.assignment = Assignment(pool, footprint, lambda k, it: kind(readers[k], it), inform)
        self.assignment.current()

    def use(self, basis: SumBasis) -> None:
        self._names = {part: self._names.get(part, uuid4().hex) for part in basis.parts}

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        """The driver sends one operation and gets one sum, however many workers there are."""
        losses: Counter[int] = Counter()
        while True:
            layout = self.assignment.current()
            parts = self._parts(layout)
            request = layout.version, packed(Visit(operation, parts))
            try:
                total: A = self._pool.wait(
                    self._pool.call(layout.route[0], layout.links, "total", *request)
                )
            except Interrupted as lost:
                self.assignment.recover(layout, lost, losses)
            else:
                self._sent = layout.version, set(self._names.values())
                return total

    def gather(self, jobs: Sequence[GatherJob[T]], features: bool = True) -> list[T]:
        """What a job draws goes straight from worker to worker, and only its result comes back.

        A job starts when a worker has a thread for it, and draws only then.
        """
        waiting, results = deque(range(len(jobs))), dict[int, T]()
        running: dict[futures.Future[T], tuple[int, Slot, Layout]] = {}
        losses: defaultdict[int, Counter[int]] = defaultdict(Counter)
        try:
            while waiting or running:
                # A new layout also interrupts the draws that wait for a silent worker.
                layout = self.assignment.current()
                parts = self._parts(layout) if features else None
                if waiting and parts and any(part is not None for part in parts.values()):
                    self.reduce(_nothing)  # The parts travel once, and not with every job.
                    continue
                for slot in self._placement.take(layout.threads, len(waiting), not running):
                    draw, work = jobs[k := waiting.popleft()]
                    request = layout.version, packed(Visit(draw, parts)), packed(work), slot.threads
                    link = layout.links[slot.address]
                    running[self._pool.call(link, [link.address], "job", *request)] = (
                        k,
                        slot,
                        layout,
                    )
                for job in futures.wait(running, POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    k, slot, layout = running.pop(job)
                    self._placement.free(slot)
                    try:
                        results[k] = self._pool.wait(job)
                    except Interrupted as lost:
                        self.assignment.recover(layout, lost, losses[k])
                        waiting.appendleft(k)
        finally:
            for job, (_, slot, _) in running.items():
                job.cancel()
                self._placement.free(slot)
        return [results[k] for k in range(len(jobs))]

    def release(self) -> None:
        self.assignment.release()
        self._readers.clear()
        self._names = {}

    def _parts(self, layout: Layout) -> dict[Hashable, Any]:
        """The parts in use by name, with None for those that the workers have."""
        sent = self._sent[1] if self._sent[0] == layout.version else set()
        return {name: None if name in sent else part for part, name in self._names.items()}


def _nothing(_: Chunked) -> list[None]:
    return []
