"""Blocks on the threads of this process. Compiled routines release the interpreter lock."""

import functools
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from itl_dist.bases.base import SumBasis
from itl_dist.blocks import Chunked, boundaries
from itl_dist.executors.base import add_up
from itl_dist.executors.cache import CachedBlock
from itl_dist.executors.memory import Footprint, Means, Plan
from itl_dist.objective import Query, Sums, block_sums
from itl_dist.records import Array
from itl_dist.rows import Source

S = TypeVar("S")
T = TypeVar("T")


def ordered_map(function: Callable[[S], T], items: Iterable[S], threads: int) -> Iterator[T]:
    """`map` on several threads, never more than a few results ahead of its reader."""
    items = list(items)
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@dataclass
class LocalBlocks:
    """Blocks of this process."""

    blocks: Sequence[Chunked]
    threads: int = 1

    def sums(self, query: Query) -> Sums:
        """See `Resident`."""
        each = ordered_map(lambda block: block_sums(block, query), self.blocks, self.threads)
        return add_up(((0, k), sums) for k, sums in enumerate(each))

    def release(self) -> None:
        """See `Resident`."""
        self.blocks = ()


@dataclass(frozen=True)
class ThreadExecutor:
    """An `Executor` with no cluster. Its ``means`` are by default what this machine has free."""

    threads: int
    means: Means | None = None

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
        means = self.means or Means.here(self.threads, tempfile.gettempdir())
        plan = Plan.of(Footprint.of(source.rows, len(columns), width, basis), [means])
        inform(plan.describe())

        def matrix(start: int, stop: int) -> Array:
            return encode(source.reader(start, stop, columns)(), start)

        blocks = [
            CachedBlock(functools.partial(matrix, *span), plan.allowance(means), basis)
            for span in boundaries(source.rows, len(columns))
        ]
        return LocalBlocks(blocks, self.threads)
