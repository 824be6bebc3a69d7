"""Keeps the values that could identify a single row out of models, registries and reports."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from itl_dist._util.records import Array

COMMON_ROWS = 5
"""A value that this many rows hold identifies none of them."""
UNNAMED = ""
"""In a column's counts, this may stand for all the values that occur once."""

_FEW_RARE_VALUES = 5
_IDENTIFIER_SHARE = 0.8


def is_identifier(counts: Mapping[str, int]) -> bool:
    """Whether nearly every row has a value that no other row has."""
    once, rows = _seen_once(counts), sum(counts.values())
    return once > max(_FEW_RARE_VALUES, _IDENTIFIER_SHARE * rows)


def storable(counts: Mapping[str, int]) -> tuple[list[str], float]:
    """The values of a column that a model may hold, and the share of the rows that have others.

    Values that occur once are left out, unless they are just a few, as a small table's rare
    categories are. So are an identifier's values that a few rows share.
    """
    least = 1 if _seen_once(counts) <= _FEW_RARE_VALUES else 2
    if is_identifier(counts):
        least = COMMON_ROWS
    kept = [value for value, count in counts.items() if count >= least and value != UNNAMED]
    rows = sum(counts.values())
    return kept, (rows - sum(counts[value] for value in kept)) / max(rows, 1)


def _seen_once(counts: Mapping[str, int]) -> int:
    return sum(count for value, count in counts.items() if count == 1 or value == UNNAMED)


def blurred(points: ArrayLike, ordered: Array) -> Array:
    """The points, of which each that occurs just once among the ``ordered`` values is moved.

    It goes a third of the way to the next value (the greatest, to the one before), so the points
    stay in order and within the range, and follow a change of units.
    """
    points = np.asarray(points, np.float64)
    first, after = np.searchsorted(ordered, points), np.searchsorted(ordered, points, "right")
    neighbor = ordered[np.where(after < len(ordered), after, first - 1)]
    return np.where(after - first == 1, points + (neighbor / 3 - points / 3), points)
