"""The product of small float32 matrices, for compiled code that must give the same bits always."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit
from itl_dist.compute.lanes import WIDE, load_wide, multiply_add, splat_wide, store, zeros_wide

_INNER = 64
"""So many terms of each sum are added at a time, so that their factors stay in the cache."""


@jit
def matmul(
    left: Array, row_step: int, inner_step: int, right: Array, out: Array, adds: bool
) -> None:
    """``out = L @ right``, or if it ``adds``, ``out += L @ right``.

    ``L[i, k]`` lies ``i * row_step + k * inner_step`` into ``left``.
    ``out`` has a multiple of 4 rows and of 16 columns. Unlike BLAS's, a row's result depends
    neither on the rows around it nor on a number of threads.
    """
    (rows, width), zero = out.shape, zeros_wide(out)
    for first in range(0, len(right), _INNER):
        for lane in range(0, width, WIDE):
            for i in range(0, rows, 4):
                to = i * width + lane
                a = b = c = d = zero
                if adds or first:
                    a, b = load_wide(out, to), load_wide(out, to + width)
                    c, d = load_wide(out, to + 2 * width), load_wide(out, to + 3 * width)
                for k in range(first, min(first + _INNER, len(right))):
                    row, at = load_wide(right, k * width + lane), i * row_step + k * inner_step
                    a = multiply_add(splat_wide(left, at), row, a)
                    b = multiply_add(splat_wide(left, at + row_step), row, b)
                    c = multiply_add(splat_wide(left, at + 2 * row_step), row, c)
                    d = multiply_add(splat_wide(left, at + 3 * row_step), row, d)
                store(out, to, a)
                store(out, to + width, b)
                store(out, to + 2 * width, c)
                store(out, to + 3 * width, d)


@jit
def times(left: Array, right: Array) -> Array:
    """``left @ right``, with the sizes that `matmul` allows."""
    out = np.empty((len(left), right.shape[1]), np.float32)
    matmul(left, left.shape[1], 1, right, out, False)
    return out
