"""Piecewise-linear maps that continue straight past their ends and never lose order."""

import numpy as np

from itl_dist.compiled.jit import jit
from itl_dist.records import Array


@jit
def _between(low: float, high: float, share: float) -> float:
    value = low + share * (high - low)
    # Rounding must not carry a value past the knot at which the next piece starts.
    return min(value, high) if share <= 1 and low <= high else value


@jit
def _piece(knots: Array, x: float) -> int:
    """The last piece whose first knot is at most ``x``, or the first piece."""
    low, size = 0, len(knots) - 1
    while size > 1:
        half = size >> 1
        low += half * (knots[np.uintp(low + half)] <= x)
        size -= half
    return low


@jit
def interpolate(knots: Array, values: Array, x: Array) -> Array:
    """One map at the points ``x`` (n,). A repeated inner knot is a jump."""
    out = np.empty(len(x))
    k = 0
    for i in range(len(x)):
        if not knots[k] <= x[i] < knots[k + 1]:
            k = _piece(knots, x[i])
        out[i] = _between(values[k], values[k + 1], (x[i] - knots[k]) / (knots[k + 1] - knots[k]))
    return out


@jit
def interpolate_rows(knots: Array, values: Array, x: Array) -> Array:
    """Each row's map, ``values`` (n, G), at its own points (n, k) or at shared ones (1, k)."""
    out = np.empty((len(values), x.shape[1]))
    piece, share = np.empty(x.shape[1], np.uintp), np.empty(x.shape[1])
    for i in range(len(values)):
        if i < len(x):
            for j in range(x.shape[1]):
                k = _piece(knots, x[i, j])
                piece[j], share[j] = k, (x[i, j] - knots[k]) / (knots[k + 1] - knots[k])
        for j in range(x.shape[1]):
            out[i, j] = _between(values[i, piece[j]], values[i, piece[j] + np.uintp(1)], share[j])
    return out


@jit
def invert_rows(knots: Array, values: Array, y: Array) -> Array:
    """Where each row's increasing map reaches ``y`` (n,): infinite if it never does."""
    out = np.empty(len(y))
    for i in range(len(y)):
        k = _piece(values[i], y[i])
        gap = y[i] - values[i, k]
        share = gap / (values[i, k + 1] - values[i, k]) if gap else 0.0
        out[i] = knots[k] + share * (knots[k + 1] - knots[k])
    return out
