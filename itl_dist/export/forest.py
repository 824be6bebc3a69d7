"""The features of `itl_dist.model.bases.forest`, in a graph."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.graph import Tensor, filled, full, hstack, integers, maximum, op, packed, take
from itl_dist.export.trees import AT_MOST, ensemble
from itl_dist.model.bases.forest import LARGEST, Forest, ForestSpread, ForestVotes


def votes_product(basis: ForestVotes, X: Tensor, coefficients: Array) -> Tensor:
    """[p, log(max(p, 0) + floor)] W (n, r), where p (n, classes) are the shares of the votes."""
    shares = _mean(_leaf_values(basis.forest, X, basis.forest.table))
    return hstack([shares, op("Log", maximum(shares, 0) + basis.floor)]) @ coefficients


def spread_product(basis: ForestSpread, X: Tensor, coefficients: Array) -> Tensor:
    """[mean, deviation] W (n, r), over the trees' values of one output."""
    values = _leaf_values(basis.forest, X, basis.forest.table[:, [basis.output]])
    mean = _mean(values)
    deviation = op("Sqrt", maximum(_mean(values * values) - mean * mean, 0))
    return hstack([mean, deviation]) @ coefficients


def _mean(values: Tensor) -> Tensor:
    return op("ReduceMean", values, integers([0]), keepdims=0)


def _leaf_values(forest: Forest, X: Tensor, table: Array) -> Tensor:
    """The rows (trees, n, outputs) of ``table`` at the leaves that the encoded rows reach."""
    # The models of several targets hold the same arrays, so their trees are converted only once.
    key = tuple(id(it) for name, it in vars(forest).items() if name != "table")
    if key not in X.derived:
        x = filled(X - forest.origins, forest.fills).clip(-LARGEST, LARGEST).astype(np.float32)
        ends = np.r_[forest.roots[1:], len(forest.fields)]
        trees = [_tree(forest, x, *nodes) for nodes in zip(forest.roots, ends, strict=True)]
        X.derived[key] = op("Concat", *trees, axis=0).reshape(len(trees), -1).astype(np.int32)
    return take(packed(table).astype(float), X.derived[key])


def _tree(forest: Forest, x: Tensor, root: int, end: int) -> Tensor:
    """The row (n, 1) of the table that one tree gives.

    A node for each tree keeps the numbers of splits small, and small numbers take fewer bytes.
    """
    fields, links = forest.fields[root:end], forest.links[root:end]
    splits = np.flatnonzero(fields >= 0)
    if not len(splits):
        return full(x, float(links[0]))
    rows = links[fields < 0]
    numbers = np.empty(len(fields), np.int64)
    numbers[splits], numbers[fields < 0] = np.arange(len(splits)), ~np.arange(len(rows))
    return ensemble(
        x,
        np.zeros(1, np.int64),
        numbers[np.c_[splits + 1, links[splits] - root]],
        np.zeros(len(rows), np.int64),
        rows,
        nodes_featureids=fields[splits].tolist(),
        nodes_modes=np.full(len(splits), AT_MOST, np.uint8),
        nodes_splits=forest.thresholds[root + splits],
    )
