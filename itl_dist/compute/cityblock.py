"""Kernel values that decay with the sum of absolute differences."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.elementary import decay
from itl_dist.compute.jit import fast_jit, jit


@fast_jit
def _decay(values: Array) -> None:
    for c in range(len(values)):
        values[c] = decay(values[c])


@jit
def cityblock_block(points: Array, centers: Array, out: Array) -> None:
    """Fill ``out`` (n, M) with exp(-‖x - c‖₁), from ``points`` (n, d) and ``centers`` (d, M)."""
    for i in range(len(points)):
        row = out[i]
        row[:] = 0
        for k in range(len(centers)):
            x, along = points[i, k], centers[k]
            for c in range(len(row)):
                row[c] += np.abs(x - along[c])
        _decay(row)
