"""Which parts of a table hold a range of its rows, and the range of each part's values."""

import bisect
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

Bounds = Mapping[str, tuple[pa.Array, pa.Array]]
"""For some columns, a lower and an upper bound on each part's values, null where unknown."""


def overlaps(firsts: Sequence[int], start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """The number of each part with some of these rows, and their start and stop within it.

    ``firsts`` holds each part's first row, and then the count of all rows.
    """
    for k in range(bisect.bisect_right(firsts, start) - 1, len(firsts) - 1):
        if firsts[k] >= stop:
            return
        if (low := max(start, firsts[k])) < (high := min(stop, firsts[k + 1])):
            yield k, low - firsts[k], high - firsts[k]
