"""What training asks of an executor."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import pyarrow as pa

from itl_dist.bases.base import SumBasis
from itl_dist.objective import Query, Sums
from itl_dist.records import Array
from itl_dist.rows import Source

T = TypeVar("T")

FAN_IN = 8


class Resident(Protocol):
    """Blocks that stay where they were built, for pass after pass."""

    def sums(self, query: Query) -> Sums:
        """One pass: `block_sums` of every block, added by `add_in_tree`."""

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
    ) -> Resident:
        """Encode each block as a row matrix of ``width`` columns, and compute its features."""


def add_in_tree(items: Sequence[T], add: Callable[[Sequence[T]], T]) -> T:
    """Combine neighbours, level by level, so that rounding depends on block order alone."""
    while len(items) > 1:
        items = [add(items[k : k + FAN_IN]) for k in range(0, len(items), FAN_IN)]
    return items[0]


def add_sums(items: Sequence[Sums]) -> Sums:
    """Add from left to right."""
    return sum(items[1:], items[0])
