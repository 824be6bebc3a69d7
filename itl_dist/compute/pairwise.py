"""Kernel values between rows and centres, distance and profile in one sweep."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.elementary import decay
from itl_dist.compute.jit import fast_jit, jit
from itl_dist.compute.lanes import WIDTH, load, multiply_add, splat, store, subtract

GAUSSIAN, LAPLACE, MATERN, CHI2 = range(4)


@fast_jit
def _decay(values: Array) -> None:
    for c in range(len(values)):
        values[c] = decay(values[c])


@jit
def _squared_distances(points: Array, first: int, centers: Array, out: Array) -> None:
    """Add to ``out`` (4, M) for four points from ``first``, repeating the last if they run out."""
    (size, count), last = centers.shape, len(points) - 1
    a, b = first * size, min(first + 1, last) * size
    c, d = min(first + 2, last) * size, min(first + 3, last) * size
    for lane in range(0, count, WIDTH):
        sa, sb = load(out, lane), load(out, count + lane)
        sc, sd = load(out, 2 * count + lane), load(out, 3 * count + lane)
        for k in range(size):
            along = load(centers, k * count + lane)
            ga, gb = subtract(splat(points, a + k), along), subtract(splat(points, b + k), along)
            gc, gd = subtract(splat(points, c + k), along), subtract(splat(points, d + k), along)
            sa, sb = multiply_add(ga, ga, sa), multiply_add(gb, gb, sb)
            sc, sd = multiply_add(gc, gc, sc), multiply_add(gd, gd, sd)
        for row, total in enumerate((sa, sb, sc, sd)):
            store(out, row * count + lane, total)


@jit
def _chi2_distances(point: Array, centers: Array, out: Array) -> None:
    for k in range(len(point)):
        x, along = point[k], centers[k]
        for c in range(len(out)):
            gap = x - along[c]
            out[c] += gap * gap / max(x + along[c], np.float32(1e-30))


@jit
def _profile(kind: int, row: Array, factor: Array) -> None:
    """Replace squared or χ² distances by kernel values. ``factor`` is scratch space."""
    if kind == GAUSSIAN:
        for c in range(len(row)):
            row[c] *= np.float32(0.5)
    elif kind == LAPLACE:
        for c in range(len(row)):
            row[c] = np.sqrt(row[c])
    elif kind == MATERN:
        for c in range(len(row)):
            row[c] = np.sqrt(np.float32(3) * min(row[c], np.float32(1e6)))
            factor[c] = np.float32(1) + row[c]
    _decay(row)
    if kind == MATERN:
        for c in range(len(row)):
            row[c] *= factor[c]


@jit
def kernel_block(points: Array, centers: Array, kind: int, out: Array) -> None:
    """Fill ``out`` (n, M) from ``points`` (n, d) and ``centers`` (d, M), at unit bandwidth.

    The rows of ``centers`` are padded to a multiple of the lane width.
    """
    tile, factor = np.empty((4, centers.shape[1]), out.dtype), np.empty(centers.shape[1], out.dtype)
    for i in range(len(points)):
        row, target = tile[i % 4], out[i]
        if kind == CHI2:
            row[:] = 0
            _chi2_distances(points[i], centers, row)
        elif i % 4 == 0:
            tile[:] = 0
            _squared_distances(points, i, centers, tile)
        _profile(kind, row, factor)
        for c in range(len(target)):
            target[c] = row[c]
