"""What training asks of an executor."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.executors.objective import Query, Sums
from itl_dist.model.bases.base import SumBasis

T = TypeVar("T")

PATIENCE = 120.0
"""Seconds for which a fit waits, by default, for a worker or for the scheduler."""

Node = tuple[int, int]
"""Node (level, k) of the tree of sums covers the k-th run of 2 ** level blocks."""


class BlockSet(Protocol):
    """Blocks that stay where they were built, for pass after pass."""

    def sums(self, query: Query) -> Sums:
        """One pass: `block_sums` of every block, added by `add_up`."""

    def release(self) -> None:
        """Free the blocks."""


class Executor(Protocol):
    """Runs functions of ``(table, number of its first row)`` on the blocks of a source."""

    def scan(
        self, source: Source, columns: list[str], function: Callable[[pa.Table, int], T]
    ) -> Iterator[T]:
        """Yield each block's result, in order, with few of them in memory at a time."""

    def load(
        self,
        source: Source,
        columns: list[str],
        encode: Callable[[pa.Table, int], Array],
        width: int,
        basis: SumBasis,
        inform: Callable[[str], None],
    ) -> BlockSet:
        """Encode each block as a row matrix of ``width`` columns, and compute its features.

        ``inform`` hears where they will be kept.
        """


def add_siblings(nodes: Iterable[tuple[Node, Sums]]) -> dict[Node, Sums]:
    """Replace two halves by their sum as soon as both have come.

    Only siblings are ever added, so rounding depends neither on the order of arrival nor on who
    adds which. For consecutive blocks, at most two sums a level are held.
    """
    waiting: dict[Node, Sums] = {}
    for (level, k), sums in nodes:
        while (level, k ^ 1) in waiting:
            sums, level, k = sums + waiting.pop((level, k ^ 1)), level + 1, k // 2
        waiting[level, k] = sums
    return waiting


def add_up(nodes: Iterable[tuple[Node, Sums]]) -> Sums:
    """The total of nodes that cover every block once."""
    tops = add_siblings(nodes)
    first, *rest = (tops[node] for node in sorted(tops))
    return sum(rest, first)
