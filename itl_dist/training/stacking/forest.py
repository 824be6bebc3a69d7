"""Growing a `Forest`, by scikit-learn's extremely randomised trees."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from itl_dist._util.hashing import row_hashes
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.model.bases.forest import Forest, forest_inputs

_LEAVES = 2**13
"""Each tree takes about as many rows as give it so many leaves, which bounds a model's size."""
_CELLS = 2**21
"""The most values that one tree is grown on."""
_DECIMALS = 4
"""Of the leaves' values, which have about unit variance."""
_SPLIT_OUTPUTS = 8
"""Splits are judged on so many principal components of the outputs."""


def grow_forest(rows: Rows, trees: int, classes: bool, seed: int, threads: int) -> Forest:
    """Fully grown trees for the outputs ``rows.y`` (n, outputs), which may indicate ``classes``."""
    present = np.ma.masked_invalid(rows.X)
    origins = present.mean(axis=0).filled(0)
    # A gap lies a little below all values, so that a split can set it apart.
    fills = (present.min(axis=0) - 0.25 * present.ptp(axis=0)).filled(0) - origins - 1e-3
    X = forest_inputs(rows.X - origins, fills)
    labels = rows.y.argmax(axis=1) if classes else _components(rows.y)
    outputs = rows.y.astype(np.float32)
    kind = ExtraTreeClassifier if classes else ExtraTreeRegressor
    fields = min(max(round(X.shape[1] ** 0.5 * (1.5 if classes else 4)), 1), X.shape[1])

    def grow(number: int, count: int) -> tuple[Array, ...]:
        random = np.random.default_rng([seed, number])
        drawn = np.sort(random.permutation(len(X))[:count])
        tree = kind(max_features=fields, random_state=int(random.integers(2**31)))
        tree.fit(X[drawn], labels[drawn], rows.weight[drawn])
        return _arrays(tree.tree_, tree.apply(X[drawn]), outputs[drawn], rows.weight[drawn])

    count = min(len(X), _LEAVES)
    if count < len(X):
        count = min(count * _LEAVES // len(grow(trees, count)[-1]), max(_CELLS // fields, count))
    grown = list(ordered_map(lambda number: grow(number, count), range(trees), threads))
    return Forest(origins, fills, *_joined(grown))


def _components(Y: Array) -> Array:
    centered = Y - Y.mean(axis=0)
    return np.asarray(centered @ np.linalg.eigh(centered.T @ centered)[1][:, -_SPLIT_OUTPUTS:])


def _arrays(tree: Any, nodes: Array, Y: Array, weight: Array) -> tuple[Array, ...]:
    """Each node's field, threshold and right child, and the leaves' `_distinct` mean outputs."""
    leaves = np.cumsum(tree.feature < 0)[nodes] - 1
    shares = (weight / np.bincount(leaves, weight)[leaves]).astype(np.float32)
    means = csr_array((shares, (leaves, np.arange(len(Y))))) @ Y
    distinct, numbers = _distinct(means.round(_DECIMALS))
    # Rounding a threshold up could move a row that lies just above it.
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(
        thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds
    )
    fields = np.maximum(tree.feature, -1).astype(np.int32)
    return fields, thresholds, tree.children_right.copy(), distinct, numbers


def _joined(grown: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    """The trees in one layout. Leaves with equal values, which most are, share a row of a table."""
    sizes = [len(tree[0]) for tree in grown]
    roots = np.cumsum([0, *sizes[:-1]])
    fields, thresholds, links, values, numbers = zip(*grown, strict=True)
    table, rows = _distinct(np.concatenate(values))
    firsts = np.cumsum([0, *map(len, values)])
    all_fields, all_links = np.concatenate(fields), np.concatenate(links) + roots.repeat(sizes)
    all_links[all_fields < 0] = rows[np.concatenate(list(map(np.add, numbers, firsts)))]
    return roots, all_fields, np.concatenate(thresholds), all_links.astype(np.int32), table


def _distinct(values: Array) -> tuple[Array, Array]:
    """The distinct rows, and each row's number among them."""
    _, first, numbers = np.unique(row_hashes(values), return_index=True, return_inverse=True)
    return values[first], numbers
