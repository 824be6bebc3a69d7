"""Blocks on the threads of this process. Compiled routines release the interpreter lock."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Source
from itl_dist.executors.base import add_up
from itl_dist.executors.blocks import Chunked, boundaries
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.memory import Footprint, Plan, WorkerResources
from itl_dist.executors.objective import Query, Sums, block_sums
from itl_dist.model.bases.base import SumBasis

T = TypeVar("T")


@dataclass
class LocalBlocks:
    """Blocks of this process."""

    blocks: Sequence[Chunked]
    threads: int = 1

    def sums(self, query: Query) -> Sums:
        """See `BlockSet`."""
        each = ordered_map(lambda block: block_sums(block, query), self.blocks, self.threads)
        return add_up(((0, k), sums) for k, sums in enumerate(each))

    def release(self) -> None:
        """See `BlockSet`."""
        self.blocks = ()


@dataclass(frozen=True)
class ThreadExecutor:
    """An `Executor` with no cluster. Its ``means`` are by default what this machine has free."""

    threads: int
    means: WorkerResources | None = None

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        """See `Executor`."""
        return ordered_map(
            lambda rows: function(source.reader(*rows, columns)(), rows[0]),
            boundaries(source.rows, len(columns)),
            self.threads,
        )

    def load(
        self,
        source: Source,
        columns: list[str],
        encode: Callable[[pa.Table, int], Array],
        width: int,
        basis: SumBasis,
        inform: Callable[[str], None],
    ) -> LocalBlocks:
        """See `Executor`. The first pass builds the blocks."""
        means = self.means or WorkerResources.here(self.threads, tempfile.gettempdir())
        plan = Plan.of(Footprint.of(source.rows, len(columns), width, basis), [means])
        inform(plan.describe())

        def matrix(start: int, stop: int) -> Array:
            return encode(source.reader(start, stop, columns)(), start)

        blocks = [
            CachedBlock(functools.partial(matrix, *span), plan.allowance(means), basis)
            for span in boundaries(source.rows, len(columns))
        ]
        return LocalBlocks(blocks, self.threads)
