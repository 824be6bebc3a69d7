"""Blocks on the threads of this process. Compiled routines release the interpreter lock."""

import operator
import tempfile
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from itl_dist._util.threads import fair_share, ordered_map, sharing_threads
from itl_dist.data.rows import Source
from itl_dist.executors.arrays import chunk_readers, table_tasks
from itl_dist.executors.base import A, GatherJob, Node, add_siblings, add_up
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.growing import GrowingBlock, shuffled
from itl_dist.executors.memory import (
    Allowance,
    Footprint,
    GrowthLimits,
    Plan,
    WorkerResources,
    within_memory,
)
from itl_dist.model.bases.base import Basis, SumBasis

if TYPE_CHECKING:
    import dask.array as da

S = TypeVar("S")
T = TypeVar("T")


@dataclass
class LocalBlocks:
    """A `BlockSet` in this process."""

    blocks: Sequence[Chunked]
    threads: int = 1

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        return _reduce(operation, self.blocks, self.threads)

    def release(self) -> None:
        self.blocks = ()


@dataclass
class LocalGrowingBlocks:
    """A `GrowingBlockSet` in this process."""

    blocks: Sequence[GrowingBlock]
    threads: int
    _parts: dict[Hashable, Basis] = field(default_factory=dict)

    def use(self, basis: SumBasis) -> None:
        self._parts = {part: part for part in basis.parts}

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        return _reduce(lambda block: operation(block.under(self._parts)), self.blocks, self.threads)

    def gather(self, jobs: Sequence[GatherJob[T]], features: bool = True) -> list[T]:
        def run(job: GatherJob[T]) -> T:
            draw, work = job
            drawn = _reduce(
                lambda block: draw(opened(block)), self.blocks, fair_share(self.threads)
            )
            return work(drawn, fair_share(self.threads))

        def opened(block: GrowingBlock) -> Chunked:
            return block.under(self._parts) if features else block.rows()

        with sharing_threads(min(len(jobs), self.threads)):
            return list(ordered_map(run, jobs, self.threads))

    def release(self) -> None:
        self.blocks = ()


@dataclass(frozen=True)
class ThreadExecutor:
    """An `Executor` with no cluster. Its ``resources`` are by default what is free here."""

    threads: int
    resources: WorkerResources | None = None

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        return ordered_map(operator.call, table_tasks(source, columns, function), self.threads)

    def load(self, rows: "da.Array", basis: SumBasis, inform: Callable[[str], None]) -> LocalBlocks:
        allowance, threads = self._plan(Footprint.of(rows.chunks[0], rows.shape[1], basis), inform)
        blocks = [CachedBlock(read, allowance, basis) for read in chunk_readers(rows)]
        return LocalBlocks(blocks, threads)

    def load_growing(
        self, rows: "da.Array", growth: GrowthLimits, inform: Callable[[str], None]
    ) -> LocalGrowingBlocks:
        footprint = Footprint.growing(rows.chunks[0], rows.shape[1], growth)
        allowance, threads = self._plan(footprint, inform)
        blocks = [GrowingBlock(read, allowance) for read in chunk_readers(shuffled(rows))]
        return LocalGrowingBlocks(blocks, threads)

    def _plan(self, footprint: Footprint, inform: Callable[[str], None]) -> tuple[Allowance, int]:
        """What the blocks may keep, and the threads that there is memory for."""
        free = self.resources or WorkerResources.here(self.threads, tempfile.gettempdir())
        resources = within_memory(footprint, free)
        plan = Plan.of(footprint, [resources])
        inform(plan.describe())
        return plan.allowance(resources), min(self.threads, resources.threads)


def _reduce(operation: Callable[[S], A], blocks: Sequence[S], threads: int) -> A:
    """Each thread adds its result to those that are waiting, so the caller has little to add."""
    waiting: dict[Node, A] = {}

    def run(k: int) -> None:
        add_siblings([((0, k), operation(blocks[k]))], waiting)

    deque(ordered_map(run, range(len(blocks)), threads), 0)
    return add_up(waiting.items())
