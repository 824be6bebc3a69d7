"""Blocks on the threads of this process. Compiled routines release the interpreter lock."""

import operator
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Source
from itl_dist.executors.arrays import chunk_readers, table_tasks
from itl_dist.executors.base import A, add_up
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.memory import Footprint, Plan, WorkerResources
from itl_dist.model.bases.base import SumBasis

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
        resources = self.resources or WorkerResources.here(self.threads, tempfile.gettempdir())
        plan = Plan.of(Footprint.of(rows.chunks[0], rows.shape[1], basis), [resources])
        inform(plan.describe())
        allowance = plan.allowance(resources)
        blocks = [CachedBlock(read, allowance, basis) for read in chunk_readers(rows)]
        return LocalBlocks(blocks, self.threads)
