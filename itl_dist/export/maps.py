"""Functions of one number: piecewise-linear maps, look-ups, and smooth functions."""

from collections.abc import Callable, Sequence

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.graph import Tensor, op, take, where
from itl_dist.export.trees import search

_PIECES, _DEGREE = 32, 5
"""Of `smooth`. They keep the error of log Φ below 1e-8 between -8 and 8."""


def count_edges(edges: Array, x: Tensor, side: str) -> Tensor:
    """``searchsorted(edges, x, side)`` for x of any shape. NaN comes last."""
    counts = search(x.reshape(-1, 1), [edges], np.zeros(1), side).astype(np.int64)
    return op("Reshape", counts, op("Shape", x, dtype=np.int64), allowzero=1)


def find_piece(knots: Array, x: Tensor) -> Tensor:
    """The last piece whose first knot is at most x, or the first piece.

    Between even knots, rounding may give a point on a knot the piece before it.
    """
    gaps, last = np.diff(knots), len(knots) - 2
    if np.ptp(gaps) > 1e-12 * gaps.max():
        return count_edges(knots[1:-1], x, "right")
    # The second clip is for NaN, which may become any integer.
    return ((x - knots[0]) * (1 / gaps.mean())).clip(0, last).astype(np.int64).clip(0, last)


def _slopes(knots: Array, values: Array) -> Array:
    gaps = np.diff(knots)
    return np.asarray(np.divide(np.diff(values), gaps, out=np.zeros(len(gaps)), where=gaps > 0))


def interpolate(knots: Array, values: Array, x: Tensor) -> Tensor:
    """One map at points of any shape. It is straight past its ends, and jumps at repeated knots."""
    slopes = _slopes(knots, values)
    if len(knots) == 2:
        return (x - knots[0]) * slopes[0] + values[0]
    piece = find_piece(knots, x)
    return (x - take(knots, piece)) * take(slopes, piece) + take(values.astype(float), piece)


def interp(x: Tensor, knots: Array, values: Array) -> Tensor:
    """As `numpy.interp`: flat past its ends."""
    knots, values = np.r_[knots, knots[-1] + 1], np.r_[values, values[-1]]
    return interpolate(knots, values, x.clip(knots[0], knots[-2]))


def interpolate_columns(maps: Sequence[tuple[Array, Array]], x: Tensor) -> Tensor:
    """`interpolate` with knots and values for each column of x. What is missing stays so."""
    knots = np.concatenate([knots[:-1] for knots, _ in maps]).astype(float)
    values = np.concatenate([values[:-1] for _, values in maps]).astype(float)
    slopes = np.concatenate([_slopes(*pair) for pair in maps])
    if len(knots) == len(maps):
        return (x - knots) * slopes + values
    inner = [knots[1:-1] for knots, _ in maps]
    firsts = np.cumsum([0, *(len(edges) + 1 for edges in inner[:-1])])
    piece = search(x, inner, firsts, "right").astype(np.int64)
    return (x - take(knots, piece)) * take(slopes, piece) + take(values, piece)


def position_in(keys: Array, x: Tensor) -> Tensor:
    """The position of each value of x among increasing ``keys``, or else ``len(keys)``."""
    found = count_edges(keys, x, "left")
    return where(take(np.r_[keys, np.nan], found).equals(x), found, len(keys))


def smooth(
    function: Callable[[Array], Array], x: Tensor, low: float, high: float, pieces: int = _PIECES
) -> Tensor:
    """A smooth NumPy ``function`` at x from ``low`` to ``high``, as piecewise polynomials.

    This is for functions that ONNX lacks, or that runtimes have only in float32.
    """
    width, nodes = (high - low) / pieces, np.polynomial.chebyshev.chebpts1(_DEGREE + 1) / 2
    middles = low + width * (np.arange(pieces) + 0.5)
    terms = np.polyfit(nodes, function(middles + width * nodes[:, None]), _DEGREE)
    piece = find_piece(np.linspace(low, high, pieces + 1), x)
    offset, total = (x - take(middles, piece)) * (1 / width), take(terms[0], piece)
    for term in terms[1:]:
        total = total * offset + take(term, piece)
    return total
