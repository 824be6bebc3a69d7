"""Blocks on the workers of a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import pyarrow as pa
from distributed import Client, Future

from itl_dist.bases.base import SumBasis
from itl_dist.blocks import Block, boundaries
from itl_dist.executors.base import add_in_tree, add_sums
from itl_dist.objective import Query, Sums, block_sums
from itl_dist.records import Array
from itl_dist.rows import Source

T = TypeVar("T")


def _opaque(value: Any) -> Any:
    """One node of the graph, which Dask neither hashes nor searches for tasks."""
    return dask.delayed(value, traverse=False, pure=False)


def _apply(function: Callable[[pa.Table, int], T], read: Callable[[], pa.Table], start: int) -> T:
    return function(read(), start)


@dataclass(frozen=True)
class ClusterBlocks:
    """Blocks in the workers' memory. Dask rebuilds from the source any that a worker loses."""

    client: Client
    blocks: list[Future[Block]]

    def sums(self, query: Query) -> Sums:
        """See `Resident`."""
        shared = _opaque(query)
        each = [dask.delayed(block_sums)(block, shared) for block in self.blocks]
        total: Sums = self.client.compute(add_in_tree(each, dask.delayed(add_sums))).result()
        return total

    def release(self) -> None:
        """See `Resident`."""
        self.blocks.clear()


@dataclass(frozen=True)
class ClusterExecutor:
    """An `Executor` on the cluster behind ``client``."""

    client: Client

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        """See `Executor`."""
        ahead = 2 * max(1, sum(self.client.nthreads().values()))
        running: deque[Future[T]] = deque()
        for _, task in self._tasks(source, columns, function):
            running.append(self.client.compute(task))
            if len(running) >= ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def load(
        self,
        source: Source,
        columns: list[str],
        encode: Callable[[pa.Table, int], Array],
        width: int,
        basis: SumBasis,
    ) -> ClusterBlocks:
        """Build a Dask array of encoded rows, a block to a chunk, and each chunk's features."""
        matrix = da.concatenate(
            [
                da.from_delayed(task, (rows, width), np.float64)
                for rows, task in self._tasks(source, columns, encode)
            ]
        )
        shared = _opaque(basis)
        blocks = [dask.delayed(Block.build)(chunk, shared) for chunk in matrix.to_delayed().ravel()]
        return ClusterBlocks(self.client, self.client.compute(blocks))

    def _tasks(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[tuple[int, Any]]:
        shared = _opaque(function)
        for start, stop in boundaries(source.rows, len(columns)):
            read = _opaque(source.reader(start, stop, columns))
            yield stop - start, dask.delayed(_apply)(shared, read, start)
