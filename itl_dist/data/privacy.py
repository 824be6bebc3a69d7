"""Keeps the values that could identify a single row out of models, registries and reports."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from itl_dist._util.records import Array

if TYPE_CHECKING:
    from itl_dist.data.counts import Counts

COMMON_ROWS = 5
"""A value that this many rows hold identifies none of them."""
IDENTIFIER_SHARE = 0.8
"""A column is an identifier if more of its rows than this have a value of their own."""

_FEW_RARE_VALUES = 5


def is_identifier(counts: "Counts") -> bool:
    """Whether nearly every row has a value that no other row has."""
    return counts.occurring(1) > max(_FEW_RARE_VALUES, IDENTIFIER_SHARE * counts.total)


def storable(counts: "Counts") -> "Counts":
    """The values of a column that a model may hold, whatever the targets show.

    Values that occur once are left out, unless they are just a few, as a small table's rare
    categories are. So are an identifier's values that a few rows share.
    """
    least = 1 if counts.occurring(1) <= _FEW_RARE_VALUES else 2
    return counts[counts.rows >= (COMMON_ROWS if is_identifier(counts) else least)]


def blurred(points: ArrayLike, ordered: Array) -> Array:
    """The points, of which each that occurs just once among the ``ordered`` values is moved.

    It goes a third of the way to the next value (the greatest, to the one before), so the points
    stay in order and within the range, and follow a change of units.
    """
    points = np.asarray(points, np.float64)
    first, after = np.searchsorted(ordered, points), np.searchsorted(ordered, points, "right")
    neighbor = ordered[np.where(after < len(ordered), after, first - 1)]
    return np.where(after - first == 1, points + (neighbor / 3 - points / 3), points)
