"""What training asks of an executor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import pyarrow as pa

from itl_dist.data.rows import Source
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.memory import GrowthLimits
from itl_dist.model.bases.base import SumBasis

if TYPE_CHECKING:
    import dask.array as da

PATIENCE = 120.0
"""Seconds for which a fit waits, by default, for a worker or for the scheduler."""

Node = tuple[int, int]
"""Node (level, k) of the tree of sums covers the k-th run of 2 ** level blocks."""


class Addable(Protocol):
    """A result that can be joined with that of the following blocks: sums, or lists."""

    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T")
A = TypeVar("A", bound=Addable)


class BlockSet(Protocol):
    """Blocks that stay where they were built, for pass after pass."""

    def reduce(self, operation: Callable[[Chunked], A]) -> A:
        """One pass: a picklable operation on every block, with the results added by `add_up`.

        An operation that returns a list of one item maps: the total lists the blocks in order.
        """

    def release(self) -> None:
        """Free the blocks."""


GatherJob = tuple[Callable[[Chunked], list[Any]], Callable[[list[Any], int], T]]
"""An operation that draws from one block, and the work to do on all that is drawn.

The work is also told how many threads it may use, on which its result must not depend.
"""


class GrowingBlockSet(BlockSet, Protocol):
    """Blocks that keep their inputs, with their rows in random order."""

    def use(self, basis: SumBasis) -> None:
        """Have these features from now on. Those of a part that is in use already are kept."""

    def gather(self, jobs: Sequence[GatherJob[T]], features: bool = True) -> list[T]:
        """Run each job on one worker, on what it draws from every block, in the blocks' order.

        Jobs that need no ``features`` see only the rows. They may be gathered from a second
        thread, while the first goes on with passes and other jobs.
        """


class Executor(Protocol):
    """Runs operations over blocks of rows, on threads or on a cluster."""

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        """Yield ``function(table, number of its first row)`` for each block of a source.

        Results come in order, with few of them in memory at a time.
        """

    def load(self, rows: "da.Array", basis: SumBasis, inform: Callable[[str], None]) -> BlockSet:
        """Make a block, with its features, of each chunk of a Dask array of row matrices.

        ``inform`` hears where they will be kept.
        """

    def load_growing(
        self, rows: "da.Array", growth: GrowthLimits, inform: Callable[[str], None]
    ) -> GrowingBlockSet:
        """Like `load`, with no features yet, and room for those that may come."""


def add_siblings(
    nodes: Iterable[tuple[Node, A]], waiting: dict[Node, A] | None = None
) -> dict[Node, A]:
    """Replace two halves by their sum as soon as both have come.

    Only siblings are ever added, so rounding depends neither on the order of arrival nor on who
    adds which. For consecutive blocks, at most two sums a level are held. Threads may share the
    sums that are ``waiting``: two that just miss each other are left for `add_up`.
    """
    waiting = {} if waiting is None else waiting
    for (level, k), total in nodes:
        while (sibling := waiting.pop((level, k ^ 1), None)) is not None:
            total, level, k = sibling + total if k & 1 else total + sibling, level + 1, k // 2
        waiting[level, k] = total
    return waiting


def add_up(nodes: Iterable[tuple[Node, A]]) -> A:
    """The total of nodes that cover every block once, added from the first block to the last."""
    tops = add_siblings(nodes)
    total, *rest = (tops[node] for node in sorted(tops, key=lambda node: node[1] << node[0]))
    for part in rest:
        total = total + part
    return total
