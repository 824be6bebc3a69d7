"""Piecewise-linear maps that continue straight past their ends and never lose order."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit


@jit
def _between(low: float, high: float, share: float) -> float:
    value = low + share * (high - low)
    # Rounding must not carry a value past the knot at which the next piece starts.
    return high if (share <= 1) & (low <= high) & (high < value) else value


@jit
def find_piece(knots: Array, x: float) -> int:
    """The last piece whose first knot is at most ``x``, or the first piece."""
    low, size = 0, len(knots) - 1
    while size > 1:
        half = size >> 1
        low += half * (knots[np.uintp(low + half)] <= x)
        size -= half
    return low


@jit
def _cell(x: float, origin: float, scale: float, cells: int) -> np.uintp:
    """The cell of an even grid that holds ``x``, or the nearest. NaN gets the first."""
    place = (x - origin) * scale
    return np.uintp(np.int32(min(place if place > 0 else 0.0, cells - 1.0)))


@jit
def interpolate(knots: Array, values: Array, x: Array) -> Array:
    """One map at the points ``x`` (n,). A repeated inner knot is a jump."""
    # An even grid, finer than the knots, gives each point's piece or the one before it. A binary
    # search, whose branches are often mispredicted, is needed only where knots are close together.
    last, cells = np.uintp(len(knots) - 2), min(4 * len(knots), len(x) + 1)
    origin, scale, one = knots[0], cells / (knots[-1] - knots[0]), np.uintp(1)
    guide = np.zeros(cells + 1, np.uintp)
    for knot in knots[1:-1]:
        guide[_cell(knot, origin, scale, cells) + one] += one
    guide = np.cumsum(guide)
    ends = knots[1:].copy()
    ends[last] = np.nan  # No point, not even infinity, passes the last piece.
    out = np.empty(len(x))
    for i in range(len(x)):
        k = guide[_cell(x[i], origin, scale, cells)]
        k += np.uintp(ends[k] <= x[i])
        if ends[k] <= x[i]:
            k = np.uintp(find_piece(knots, x[i]))
        share = (x[i] - knots[k]) / (knots[k + one] - knots[k])
        out[i] = _between(values[k], values[k + one], share)
    return out


@jit
def interpolate_rows(knots: Array, values: Array, x: Array) -> Array:
    """Each row's map, ``values`` (n, G), at points for each row (n, k) or for all (1, k)."""
    out = np.empty((len(values), x.shape[1]))
    piece, share = np.empty(x.shape[1], np.uintp), np.empty(x.shape[1])
    for i in range(len(values)):
        if i < len(x):
            for j in range(x.shape[1]):
                k = find_piece(knots, x[i, j])
                piece[j], share[j] = k, (x[i, j] - knots[k]) / (knots[k + 1] - knots[k])
        for j in range(x.shape[1]):
            out[i, j] = _between(values[i, piece[j]], values[i, piece[j] + np.uintp(1)], share[j])
    return out


@jit
def invert_rows(knots: Array, values: Array, y: Array) -> Array:
    """Where each row's increasing map reaches ``y`` (n,): infinite if it never does."""
    out = np.empty(len(y))
    for i in range(len(y)):
        k = find_piece(values[i], y[i])
        gap = y[i] - values[i, k]
        share = gap / (values[i, k + 1] - values[i, k]) if gap else 0.0
        out[i] = knots[k] + share * (knots[k + 1] - knots[k])
    return out
