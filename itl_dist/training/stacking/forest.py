"""Growing a `Forest`, by scikit-learn's extremely randomised trees, and fitting its leaves.

No leaf has fewer than `COMMON_ROWS` rows, or the model would list single rows' targets. Fitting
all the leaves together wins back most of the detail that this costs.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.privacy import COMMON_ROWS
from itl_dist.data.rows import Rows
from itl_dist.model.bases.forest import Forest, forest_inputs

_ROWS, _CELLS = 2**15, 2**19
"""The most rows of one tree, and the most inputs or outputs in them. These bound a model's size."""
_DECIMALS = 3
"""Of the leaves' values, which have about unit variance."""
_SPLIT_OUTPUTS = 8
"""Splits are judged on so many principal components of the outputs."""
_SOLVED_OUTPUTS, _STEPS = 8, 15
"""So many outputs share the steps of one solve by conjugate gradients."""


@dataclass(frozen=True)
class GrownTrees:
    """A forest's ``splits``, with what its leaves are fitted from.

    For a row of weight w that is in t trees, ``outputs`` (n, outputs) has y √(w t). ``members``
    (leaves, n) has √(w / (t W)) for each leaf that the row is in, whose weight is W.
    """

    splits: Forest
    members: csr_array
    outputs: Array
    leaf_weights: Array

    def forest(self, ridge: float, threads: int) -> Forest:
        """Each leaf has its rows' mean of α, where (S + ridge) α = (1 + ridge) y.

        S takes a row to the mean of its leaves' means. An infinite ridge gives the usual forest.
        """
        starts = range(_SOLVED_OUTPUTS, self.outputs.shape[1], _SOLVED_OUTPUTS)
        parts = ordered_map(partial(self._sums, ridge), np.hsplit(self.outputs, starts), threads)
        means = np.hstack(list(parts)) / np.sqrt(self.leaf_weights)[:, None]
        return replace(self.splits, table=means.round(_DECIMALS).astype(np.float32))

    def _sums(self, ridge: float, Y: Array) -> Array:
        def product(flat: Array) -> Array:
            smoothed = self.members.T @ (self.members @ flat.reshape(Y.shape))
            return np.asarray((smoothed.ravel() + ridge * flat) / (1 + ridge))

        y = Y.ravel()
        if np.isfinite(ridge):
            y, _ = cg(
                LinearOperator((len(y), len(y)), product, dtype=y.dtype), y, y, maxiter=_STEPS
            )
        return np.asarray(self.members @ y.reshape(Y.shape))


def grow_trees(rows: Rows, trees: int, classes: bool, seed: int, threads: int) -> GrownTrees:
    """Deep trees for the outputs ``rows.y`` (n, outputs), which may indicate ``classes``."""
    present = np.ma.masked_invalid(rows.X)
    origins = present.mean(axis=0).filled(0)
    # A gap lies a little below all values, so that a split can set it apart.
    fills = (present.min(axis=0) - 0.25 * present.ptp(axis=0)).filled(0) - origins - 1e-3
    X = forest_inputs(rows.X - origins, fills)
    labels = rows.y.argmax(axis=1) if classes else _components(rows.y)
    kind = ExtraTreeClassifier if classes else ExtraTreeRegressor
    fields = min(max(round(X.shape[1] ** 0.5 * (1.5 if classes else 4)), 1), X.shape[1])
    count = min(_ROWS, _CELLS // max(fields, rows.y.shape[1]))

    def grow(number: int) -> tuple[Array, ...]:
        random = np.random.default_rng([seed, number])
        drawn = np.sort(random.permutation(len(X))[:count])
        state, inputs = int(random.integers(2**31)), X[drawn]
        tree = kind(min_samples_leaf=COMMON_ROWS, max_features=fields, random_state=state)
        tree.fit(inputs, labels[drawn], rows.weight[drawn])
        return drawn, tree.apply(inputs), *_nodes(tree.tree_)

    drawn, reached, *nodes = zip(*ordered_map(grow, range(trees), threads), strict=True)
    sizes = [len(it) for it in nodes[0]]
    roots, (split_fields, thresholds, links) = np.cumsum([0, *sizes[:-1]]), map(np.hstack, nodes)
    leaves = np.cumsum(split_fields < 0) - 1
    links = np.where(split_fields < 0, leaves, links + roots.repeat(sizes)).astype(np.int32)
    splits = Forest(origins, fills, roots, split_fields, thresholds, links, np.empty((0, 0)))
    return _with_members(splits, rows, np.ravel(drawn), leaves[reached + roots[:, None]].ravel())


def _components(Y: Array) -> Array:
    centered = Y - Y.mean(axis=0)
    return np.asarray(centered @ np.linalg.eigh(centered.T @ centered)[1][:, -_SPLIT_OUTPUTS:])


def _nodes(tree: Any) -> tuple[Array, Array, Array]:
    """Each node's field, threshold and right child."""
    # Rounding a threshold up could move a row that lies just above it.
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(
        thresholds > tree.threshold, np.nextafter(thresholds, -np.inf), thresholds
    )
    return np.maximum(tree.feature, -1).astype(np.int32), thresholds, tree.children_right.copy()


def _with_members(splits: Forest, rows: Rows, drawn: Array, leaves: Array) -> GrownTrees:
    """The rows at the positions ``drawn`` are in these ``leaves``, one each."""
    weight = rows.weight / rows.weight.mean()
    trees, leaf_weights = (
        np.bincount(drawn, minlength=len(rows)),
        np.bincount(leaves, weight[drawn]),
    )
    entries = np.sqrt(weight[drawn] / trees[drawn] / leaf_weights[leaves]).astype(np.float32)
    places = leaves.astype(np.int32), drawn.astype(np.int32)
    members = csr_array((entries, places), (len(leaf_weights), len(rows)))
    outputs = rows.y * np.sqrt(weight * trees)[:, None]
    return GrownTrees(splits, members, outputs.astype(np.float32), leaf_weights)
