"""Thin matrix products, sparse and dense, whose narrow side is a multiple of eight.

Every routine adds to ``out``. A row's result does not depend on the rows around it.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit
from itl_dist.compute.lanes import WIDTH, add, load, multiply_add, prefetch, splat, store


@jit
def gather(leaves: Array, offsets: Array, table: Array, out: Array) -> None:
    """``out[i] += Σ_t table[offsets[t] + leaves[t, i]]``."""
    trees, rows = leaves.shape
    width = table.shape[1]
    grouped = trees - trees % 4
    for lane in range(0, width, WIDTH):
        # Four trees at a time: their tables stay in cache, and `out` is visited less often.
        for t in range(0, grouped, 4):
            a, b, c, d = offsets[t], offsets[t + 1], offsets[t + 2], offsets[t + 3]
            la, lb, lc, ld = leaves[t], leaves[t + 1], leaves[t + 2], leaves[t + 3]
            for i in range(rows):
                first = load(table, (a + la[i]) * width + lane)
                second = load(table, (b + lb[i]) * width + lane)
                first = add(first, load(table, (c + lc[i]) * width + lane))
                second = add(second, load(table, (d + ld[i]) * width + lane))
                at = i * width + lane
                store(out, at, add(load(out, at), add(first, second)))
        for t in range(grouped, trees):
            for i in range(rows):
                at = i * width + lane
                entry = load(table, (offsets[t] + leaves[t, i]) * width + lane)
                store(out, at, add(load(out, at), entry))


@jit
def scatter(leaves: Array, offsets: Array, values: Array, out: Array) -> None:
    """``out[offsets[t] + leaves[t, i]] += values[i]``, the transpose of `gather`."""
    trees, rows = leaves.shape
    width = out.shape[1]
    grouped = trees - trees % 4
    for lane in range(0, width, WIDTH):
        for t in range(0, grouped, 4):
            a, b, c, d = offsets[t], offsets[t + 1], offsets[t + 2], offsets[t + 3]
            la, lb, lc, ld = leaves[t], leaves[t + 1], leaves[t + 2], leaves[t + 3]
            for i in range(rows):
                value = load(values, i * width + lane)
                pa, pb = (a + la[i]) * width + lane, (b + lb[i]) * width + lane
                pc, pd = (c + lc[i]) * width + lane, (d + ld[i]) * width + lane
                store(out, pa, add(load(out, pa), value))
                store(out, pb, add(load(out, pb), value))
                store(out, pc, add(load(out, pc), value))
                store(out, pd, add(load(out, pd), value))
        for t in range(grouped, trees):
            for i in range(rows):
                at = (offsets[t] + leaves[t, i]) * width + lane
                store(out, at, add(load(out, at), load(values, i * width + lane)))


@jit
def multiply(left: Array, right: Array, out: Array) -> None:
    """``out += left @ right``."""
    rows, inner = left.shape
    width = right.shape[1]
    grouped = rows - rows % 8
    for lane in range(0, width, WIDTH):
        # Eight independent sums keep the multiply-add units busy.
        for i in range(0, grouped, 8):
            at = i * width + lane
            s0, s1 = load(out, at), load(out, at + width)
            s2, s3 = load(out, at + 2 * width), load(out, at + 3 * width)
            s4, s5 = load(out, at + 4 * width), load(out, at + 5 * width)
            s6, s7 = load(out, at + 6 * width), load(out, at + 7 * width)
            for k in range(inner):
                factor, entry = load(right, k * width + lane), i * inner + k
                prefetch(left, (i + 8) * inner + 8 * k)  # The next eight rows.
                s0 = multiply_add(splat(left, entry), factor, s0)
                s1 = multiply_add(splat(left, entry + inner), factor, s1)
                s2 = multiply_add(splat(left, entry + 2 * inner), factor, s2)
                s3 = multiply_add(splat(left, entry + 3 * inner), factor, s3)
                s4 = multiply_add(splat(left, entry + 4 * inner), factor, s4)
                s5 = multiply_add(splat(left, entry + 5 * inner), factor, s5)
                s6 = multiply_add(splat(left, entry + 6 * inner), factor, s6)
                s7 = multiply_add(splat(left, entry + 7 * inner), factor, s7)
            for row, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(out, at + row * width, total)
        for i in range(grouped, rows):
            s0 = load(out, i * width + lane)
            for k in range(inner):
                s0 = multiply_add(splat(left, i * inner + k), load(right, k * width + lane), s0)
            store(out, i * width + lane, s0)


@jit
def multiply_transposed(left: Array, right: Array, out: Array) -> None:
    """``out += left.T @ right``."""
    rows, inner = left.shape
    width = right.shape[1]
    grouped = rows - rows % 8
    for lane in range(0, width, WIDTH):
        for i in range(0, grouped, 8):
            at = i * width + lane
            r0, r1 = load(right, at), load(right, at + width)
            r2, r3 = load(right, at + 2 * width), load(right, at + 3 * width)
            r4, r5 = load(right, at + 4 * width), load(right, at + 5 * width)
            r6, r7 = load(right, at + 6 * width), load(right, at + 7 * width)
            for k in range(inner):
                total, entry = load(out, k * width + lane), i * inner + k
                total = multiply_add(splat(left, entry), r0, total)
                total = multiply_add(splat(left, entry + inner), r1, total)
                total = multiply_add(splat(left, entry + 2 * inner), r2, total)
                total = multiply_add(splat(left, entry + 3 * inner), r3, total)
                total = multiply_add(splat(left, entry + 4 * inner), r4, total)
                total = multiply_add(splat(left, entry + 5 * inner), r5, total)
                total = multiply_add(splat(left, entry + 6 * inner), r6, total)
                total = multiply_add(splat(left, entry + 7 * inner), r7, total)
                store(out, k * width + lane, total)
        for i in range(grouped, rows):
            r0 = load(right, i * width + lane)
            for k in range(inner):
                at = k * width + lane
                store(out, at, multiply_add(splat(left, i * inner + k), r0, load(out, at)))


def aligned(shape: tuple[int, int], dtype: np.dtype) -> Array:
    """Zeros that start on a cache line, so that no group of eight straddles two."""
    size = shape[0] * shape[1]
    buffer = np.zeros(size + 16, dtype)
    skip = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skip : skip + size].reshape(shape)


def product(left: Array, right: Array) -> Array:
    """``left @ right`` in float64, with the same bits for a row in any batch, unlike BLAS."""
    inner, width = right.shape
    wide = np.zeros((inner, width + -width % WIDTH))
    wide[:, :width] = right
    out = np.zeros((len(left), wide.shape[1]))
    multiply(np.ascontiguousarray(left, np.float64), wide, out)
    return np.ascontiguousarray(out[:, :width])
