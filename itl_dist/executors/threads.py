"""Blocks on the threads of this process. Compiled routines release the interpreter lock."""

import functools
import operator
import tempfile
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from itl_dist._util.threads import fair_share, ordered_map, sharing_threads
from itl_dist.data.rows import Source
from itl_dist.executors.arrays import chunk_readers, table_tasks
from itl_dist.executors.base import A, GatherJob, add_up
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.growing import GrowingBlock, shuffled
from itl_dist.executors.memory import Allowance, Footprint, GrowthLimits, Plan, WorkerResources
from itl_dist.model.bases.base import Basis, SumBasis

if TYPE_CHECKING:
    import dask.array as da

T = TypeVar("T")


@dataclass
class LocalBlocks:
    """A `BlockSet` in this process."""

    blocks: Sequence[Chunked]
    threads: int = 1

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        results = ordered_map(operation, self.blocks, self.threads)
        return add_up(((0, k), result) for k, result in enumerate(results))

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
        results = ordered_map(
            lambda block: operation(block.under(self._parts)), self.blocks, self.threads
        )
        return add_up(((0, k), result) for k, result in enumerate(results))

    def gather(self, jobs: Sequence[GatherJob[T]], features: bool = True) -> list[T]:
        def drawn(draw: Callable[[Chunked], list[Any]]) -> list[Any]:
            if features:
                return self.reduce(draw)
            each = ordered_map(lambda block: draw(block.rows()), self.blocks, self.threads)
            return [item for items in each for item in items]

        done = []
        for start in range(0, len(jobs), self.threads):
            wave = jobs[start : start + self.threads]
            with sharing_threads(len(wave)):
                ready = [functools.partial(work, drawn(draw)) for draw, work in wave]
                threads = fair_share(self.threads)
                done += list(
                    ordered_map(operator.methodcaller("__call__", threads), ready, self.threads)
                )
        return done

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
        allowance = self._allowance(Footprint.of(rows.chunks[0], rows.shape[1], basis), inform)
        blocks = [CachedBlock(read, allowance, basis) for read in chunk_readers(rows)]
        return LocalBlocks(blocks, self.threads)

    def load_growing(
        self, rows: "da.Array", growth: GrowthLimits, inform: Callable[[str], None]
    ) -> LocalGrowingBlocks:
        footprint = Footprint.growing(rows.chunks[0], rows.shape[1], growth)
        allowance = self._allowance(footprint, inform)
        blocks = [GrowingBlock(read, allowance) for read in chunk_readers(shuffled(rows))]
        return LocalGrowingBlocks(blocks, self.threads)

    def _allowance(self, footprint: Footprint, inform: Callable[[str], None]) -> Allowance:
        resources = self.resources or WorkerResources.here(self.threads, tempfile.gettempdir())
        plan = Plan.of(footprint, [resources])
        inform(plan.describe())
        return plan.allowance(resources)
