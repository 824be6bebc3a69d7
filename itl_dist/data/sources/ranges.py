"""Which parts of a table hold a range of its rows, and sets of rows within a part."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array


def overlaps(firsts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The number of each part with some of these rows, and their start and stop within it.

    ``firsts`` holds each part's first row, and then the count of all rows.
    """
    for k in range(bisect.bisect_right(firsts, start) - 1, len(firsts) - 1):
        if firsts[k] >= stop:
            return
        if (low := max(start, firsts[k])) < (high := min(stop, firsts[k + 1])):
            yield k, low - firsts[k], high - firsts[k]


@dataclass(frozen=True)
class RowSet:
    """``count`` of a part's rows, with a bit for each row. With no ``bits``, they are its first."""

    count: int
    bits: bytes = b""

    @classmethod
    def of(cls, flags: Array) -> "RowSet":
        """The rows whose flag is set."""
        count = int(np.count_nonzero(flags))
        return cls(count, b"" if flags[:count].all() else np.packbits(flags).tobytes())

    @classmethod
    def at(cls, positions: Array) -> "RowSet":
        """The rows with these numbers."""
        flags = np.zeros(int(positions.max(initial=-1)) + 1, bool)
        flags[positions] = True
        return cls.of(flags)

    def positions(self) -> Array:
        """The rows' numbers, in ascending order."""
        if not self.bits:
            return np.arange(self.count)
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.bits, np.uint8)))

    def take(self, table: pa.Table) -> pa.Table:
        """These rows of a table."""
        if not self.bits:
            return table[: self.count]
        flags = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=len(table))
        return table.filter(flags.view(bool))
