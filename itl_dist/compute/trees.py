"""Binning, tree walking, and the change of basis between a tree's splits and its leaves.

A split is a row ``(column, mask, left, right)``. It sends a row of data right when bit
``mask + bin`` of a shared bit table is set, which serves numbers and categories alike.
A child ``c >= 0`` is a later split of the same tree, and ``c < 0`` is the leaf ``~c``.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import jit
from itl_dist.compute.lanes import WIDTH, add, load, multiply_add, splat, store

_BATCH = 1024
_WALKED_CELLS = 2**16


@jit
def assign_bins(X: Array, edges: Array, starts: Array, missing: Array) -> Array:
    """Bin each value as one plus the count of its column's edges that lie below it."""
    bins = np.empty(X.shape, np.uint16)
    values, low, one = np.empty(_BATCH), np.empty(_BATCH, np.uintp), np.uintp(1)
    for start in range(0, len(X), _BATCH):
        rows, found = X[start : start + _BATCH], bins[start : start + _BATCH]
        for j in range(X.shape[1]):
            column_edges = edges[starts[j] : starts[j + 1]]
            for i in range(len(rows)):
                values[i], low[i] = rows[i, j], 0
            # The rows' binary searches advance together, and each finds one bit of its count.
            # Written with halving bounds, they compile to branches that are often mispredicted.
            size, step = np.uintp(len(column_edges)), np.uintp(1)
            while step <= size:
                step += step
            while step := step >> one:
                for i in range(len(rows)):
                    twice = low[i] + low[i]
                    low[i] = twice + np.uintp(
                        column_edges[min((twice + one) * step, size) - one] < values[i]
                    )
            for i in range(len(rows)):
                found[i, j] = missing[j] if np.isnan(values[i]) else min(low[i], size) + one
    return bins


@jit
def walk(bins: Array, splits: Array, starts: Array, masks: Array) -> Array:
    """The leaf of every row in every tree, shaped (trees, rows).

    Rows descend one level together, so the processor overlaps their memory reads and never
    mispredicts a branch.
    """
    count, width = len(bins), np.uintp(bins.shape[1])
    leaves = np.empty((len(starts) - 1, count), np.uint16)
    # As many rows as the cache holds, so that each large tree is read from memory seldom.
    batch = min(max(_BATCH, _WALKED_CELLS // bins.shape[1]), max(count, 1))
    row, node = np.empty(batch, np.uint32), np.empty(batch, np.uint32)
    cells, entries = bins.ravel(), splits.ravel()
    for start in range(0, count, batch):
        for t in range(len(leaves)):
            tree, found = entries[4 * starts[t] : 4 * starts[t + 1]], leaves[t]
            active = min(batch, count - start)
            for k in range(active):
                row[k], node[k] = start + k, 0
            while active:
                kept = 0
                for k in range(active):
                    i, at = row[k], 4 * node[k]
                    value = cells[i * width + np.uint32(tree[np.uintp(at)])]
                    bit = np.uint32(tree[np.uintp(at + 1)] + value)
                    right = (masks[np.uintp(bit >> 3)] >> (bit & 7)) & 1
                    child = tree[np.uintp(at + 2 + right)]
                    found[i] = ~child
                    row[np.uintp(kept)], node[np.uintp(kept)] = i, child
                    kept += child >= 0
                active = kept
    return leaves


@jit
def spread_contrasts(children: Array, steps: Array, contrasts: Array, out: Array) -> None:
    """Leaf values from split contrasts: a child is its parent plus ``step * contrast``.

    Here ``children`` numbers splits and leaves across all trees, and each root is zero.
    """
    width = contrasts.shape[1]
    inner = np.zeros_like(contrasts)
    for node in range(len(children)):
        for lane in range(0, width, WIDTH):
            base, contrast = load(inner, node * width + lane), load(contrasts, node * width + lane)
            for side in range(2):
                child = children[node, side]
                value = multiply_add(splat(steps, 2 * node + side), contrast, base)
                if child < 0:
                    store(out, ~child * width + lane, value)
                else:
                    store(inner, child * width + lane, value)


@jit
def collect_contrasts(children: Array, steps: Array, values: Array, out: Array) -> None:
    """The transpose of `spread_contrasts`: ``out += step * (sum of the leaves below)``."""
    width = values.shape[1]
    inner = np.zeros_like(out)
    for node in range(len(children) - 1, -1, -1):
        for lane in range(0, width, WIDTH):
            at = node * width + lane
            for side in range(2):
                child = children[node, side]
                if child < 0:
                    below = load(values, ~child * width + lane)
                else:
                    below = load(inner, child * width + lane)
                store(inner, at, add(load(inner, at), below))
                store(out, at, multiply_add(splat(steps, 2 * node + side), below, load(out, at)))


@jit
def subtree_sums(children: Array, values: Array) -> Array:
    """For each split, the sum of ``values`` over itself and all splits below it."""
    sums = values.copy()
    for node in range(len(children) - 1, -1, -1):
        for child in children[node]:
            if child >= 0:
                sums[node] += sums[child]
    return sums
