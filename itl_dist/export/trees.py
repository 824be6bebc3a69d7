"""ONNX's `TreeEnsemble`: for the leaves of a partition, and for binary search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.graph import Tensor, filled, op
from itl_dist.model.bases.partition import Bins, PartitionBasis

AT_MOST, _BELOW, _MEMBER = 0, 1, 6


def ensemble(
    x: Tensor, roots: Array, children: Array, leaf_trees: Array, leaves: Array, **splits: Any
) -> Tensor:
    """The value (n, trees) in ``leaves`` that each row reaches in each tree.

    ``children`` (splits, 2) are where a true and a false test lead. Splits and leaves are numbered
    across all trees, and a child c < 0 is the leaf ~c.
    """
    is_leaf, number = (children < 0).astype(int), np.where(children < 0, ~children, children)
    return op(
        "TreeEnsemble",
        x,
        n_targets=len(roots),
        tree_roots=roots.tolist(),
        nodes_trueleafs=is_leaf[:, 0].tolist(),
        nodes_truenodeids=number[:, 0].tolist(),
        nodes_falseleafs=is_leaf[:, 1].tolist(),
        nodes_falsenodeids=number[:, 1].tolist(),
        leaf_targetids=leaf_trees.tolist(),
        leaf_weights=leaves.astype(x.dtype),
        **splits,
    )


def search(x: Tensor, edges: Sequence[Array], firsts: Array, side: str) -> Tensor:
    """``firsts[j] + searchsorted(edges[j], x[:, j], side)`` in the type of x. NaN comes last."""
    sizes = np.array([max(len(column), 1) for column in edges])
    starts = np.r_[0, np.cumsum(sizes)]
    children, roots = np.empty((starts[-1], 2), np.int64), np.empty(len(edges), np.int64)

    def subtree(tree: int, low: int, high: int) -> int:
        if low == high:
            return ~(low + tree)
        middle = (low + high) // 2
        children[middle] = subtree(tree, low, middle), subtree(tree, middle + 1, high)
        return middle

    for tree in range(len(edges)):
        roots[tree] = subtree(tree, int(starts[tree]), int(starts[tree + 1]))
    # A column with no edges still needs a split, both of whose leaves count 0.
    counts = [np.arange(len(column) + 1) if len(column) else np.zeros(2) for column in edges]
    return ensemble(
        x,
        roots,
        children,
        np.repeat(np.arange(len(edges)), sizes + 1),
        np.concatenate(counts) + np.repeat(firsts, sizes + 1),
        nodes_featureids=np.repeat(np.arange(len(edges)), sizes).tolist(),
        nodes_modes=np.full(len(children), AT_MOST if side == "left" else _BELOW, np.uint8),
        nodes_splits=np.concatenate([it if len(it) else [0] for it in edges]).astype(x.dtype),
    )


def assign_bins(bins: Bins, X: Tensor) -> Tensor:
    """`Bins` (n, fields) as floats. Comparisons are in float64, so they equal the model's."""
    edges = np.split(bins.edges, bins.starts[1:-1])
    # Adding 0 × X makes the bin of a missing value NaN.
    return filled(search(X, edges, np.ones(len(edges)), "left") + X * 0, bins.missing)


def leaves_of(basis: PartitionBasis, X: Tensor) -> Tensor:
    """Each row's leaf (n, trees), numbered across all trees."""
    fields, trees = basis.splits[:, 0], np.arange(len(basis.leaf_counts))
    tree = np.repeat(trees, basis.leaf_counts - 1)[:, None]
    local, first = basis.splits[:, 2:], basis.starts[tree]
    children = np.where(local < 0, local - first - tree, local + first)
    distinct, test_of = np.unique(basis.splits[:, :2], axis=0, return_inverse=True)
    bits, counts = np.unpackbits(basis.masks, bitorder="little"), basis.bins.counts
    tests = [_test(bits[offset : offset + counts[field]]) for field, offset in distinct]
    thresholds, members, swapped = zip(*(tests[k] for k in test_of.ravel()), strict=True)
    sets = [np.r_[values, np.nan] for values in members if len(values)]
    return ensemble(
        assign_bins(basis.bins, X).astype(np.float32),
        basis.starts[:-1],
        np.where(np.array(swapped)[:, None], children[:, ::-1], children),
        np.repeat(trees, basis.leaf_counts),
        np.arange(basis.size),
        nodes_featureids=fields.tolist(),
        nodes_modes=np.array([_MEMBER if len(it) else AT_MOST for it in members], np.uint8),
        nodes_splits=np.array(thresholds, np.float32),
        **({"membership_values": np.concatenate(sets).astype(np.float32)} if sets else {}),
    ).astype(np.int32)


def _test(right: Array) -> tuple[int, Array, bool]:
    """A split that sends these bins right: its threshold or its set, and whether true is right."""
    changes = np.flatnonzero(right[1:] != right[:-1])
    if len(changes) <= 1:
        return int(changes[0]) if len(changes) else len(right), np.empty(0), bool(right[0])
    fewer = bool(2 * np.count_nonzero(right) < len(right))
    return 0, np.flatnonzero(right == fewer), fewer
