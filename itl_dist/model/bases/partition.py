"""The partition kernel: rows are alike when trees send them the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.order import neighbors
from itl_dist.compute.trees import assign_bins, collect_contrasts, spread_contrasts, walk
from itl_dist.data.encoder import Field
from itl_dist.model.bases.order import LeafOrder

MAX_BINS = 1024


@record("bins")
class Bins:
    """Each field's values as small integers. Bin 0 holds what is missing, unseen or rare.

    ``signs`` are those of the fields, if any is constrained.
    """

    edges: Annotated[Array, "edge"]
    starts: Annotated[Array, "field_boundary"]
    missing: Annotated[Array, "field"]
    signs: tuple[int, ...] = ()

    @classmethod
    def learn(cls, X: Array, fields: Sequence[Field], counts: Sequence[int]) -> "Bins":
        """For a number, at most its count of bins, of about equal share. One for each category."""
        edges, missing = [], np.zeros(len(fields), np.int64)
        for j, (field, count) in enumerate(zip(fields, counts, strict=True)):
            values = np.sort(X[~np.isnan(X[:, j]), j])
            if field.categories:
                edges.append(np.arange(min(field.categories, MAX_BINS - 1) - 1) + 0.5)
                continue
            distinct = np.unique(values)
            below = distinct[:-1]
            if len(distinct) > count - 1:
                ranks = np.arange(1, count - 1) * len(values) // (count - 1)
                below = np.intersect1d(values[ranks], below)
            edges.append(below / 2 + distinct[np.searchsorted(distinct, below) + 1] / 2)
            if len(values) == len(X):  # No gap was ever seen, so one is read as the median.
                missing[j] = 1 + np.searchsorted(edges[-1], values[len(values) // 2])
        signs, starts = tuple(field.sign for field in fields), np.cumsum([0, *map(len, edges)])
        return cls(np.concatenate(edges), starts, missing, signs if any(signs) else ())

    @property
    def counts(self) -> Array:
        """The number of bins of each field."""
        return np.diff(self.starts) + 2

    def __call__(self, X: Array) -> Array:
        """Bins (n, fields) for encoded rows."""
        return assign_bins(np.ascontiguousarray(X), self.edges, self.starts, self.missing)


@record("partition_basis")
class PartitionBasis:
    """One indicator for each leaf of each tree; `itl_dist.compute.trees` has the layout.

    The kernel is a sum over splits, k(x, x') = Σ_s a_s² c_s(x) c_s(x'). The contrast c_s is
    zero for rows that do not reach s, differs by one between its two sides, and has mean
    zero. A small leaf is thus shrunk towards its parent, not towards zero.
    """

    sparse: ClassVar[bool] = True
    bins: Bins
    splits: Annotated[Array, "split split_entry"]
    starts: Annotated[Array, "tree_boundary"]
    masks: Annotated[Array, "mask_byte"]
    shares: Annotated[Array, "split side"]
    amplitudes: Annotated[Array, "split"]

    def with_splits(self, keep: Array) -> "PartitionBasis":
        """Only the splits to ``keep``, among which must be the roots and each one's parent."""
        tree = np.repeat(np.arange(len(self.leaf_counts)), self.leaf_counts - 1)[keep, None]
        kept_before = np.r_[0, np.cumsum(keep)]
        starts, splits = kept_before[self.starts], self.splits[keep]
        child = np.maximum(splits[:, 2:], 0) + self.starts[tree]
        is_leaf = (splits[:, 2:] < 0) | ~keep[child]
        leaf = np.cumsum(is_leaf).reshape(-1, 2) - 1 - (starts[tree] + tree)
        splits[:, 2:] = np.where(is_leaf, ~leaf, kept_before[child] - starts[tree])
        shares, amplitudes = self.shares[keep], self.amplitudes[keep]
        return PartitionBasis(self.bins, splits, starts, self.masks, shares, amplitudes)

    @cached_property
    def leaf_counts(self) -> Array:
        """The leaves of each tree."""
        return np.diff(self.starts) + 1

    @property
    def size(self) -> int:
        return int(self.leaf_counts.sum())

    def features(self, X: Array, dtype: str) -> Array:
        return walk(self.bins(X), self.splits, self.starts, self.masks)

    def whitening(self, X: Array, dtype: str) -> "ContrastWhitening":
        """One coordinate a split, scaled so that k(x, x) is one on average."""
        tree = np.repeat(np.arange(len(self.leaf_counts)), self.leaf_counts - 1)[:, None]
        local, first = self.splits[:, 2:], self.starts[tree]
        children = np.where(local < 0, local - first - tree, local + first)
        left, right = self.shares.astype(np.float64).T
        spectrum = self.amplitudes**2 * left * right / (left + right)
        total = spectrum.sum() or 1.0
        steps = np.c_[right, -left] * (self.amplitudes / (left + right) / np.sqrt(total))[:, None]
        leaf_shares = np.zeros(self.size)
        leaf_shares[~children[children < 0]] = self.shares[children < 0]
        overlap = len(self.leaf_counts) ** 0.5
        return ContrastWhitening(
            children, steps.astype(dtype), spectrum / total, leaf_shares, overlap
        )

    @property
    def constrained(self) -> bool:
        """Whether any field has a sign."""
        return bool(self.bins.signs)

    def order(self) -> LeafOrder:
        """Leaves that touch across a split of a constrained field, and divide its stiffness."""
        # Arrays that crossed the network are read-only, and Numba would compile again for those.
        trees = self.splits.copy(), self.starts.copy(), self.masks.copy()
        found = neighbors(*trees, self.bins.counts, np.array(self.bins.signs))
        contrasts, split = self.whitening(np.empty(0), "float64"), found[:, 2]
        mass = self.shares.prod(axis=1) / self.shares.sum(axis=1)
        stiffness = np.c_[mass * contrasts.overlap, mass / contrasts.spectrum][split]
        stiffness /= np.bincount(split)[split, None]
        return LeafOrder(found[:, :2].copy(), stiffness, contrasts.leaf_shares)


@dataclass(frozen=True)
class ContrastWhitening:
    """Leaf values as sums of contrasts, which are uncorrelated within a tree."""

    children: Array
    steps: Array
    spectrum: Array
    leaf_shares: Array
    overlap: float

    def expand(self, coordinates: Array, out: Array) -> None:
        spread_contrasts(self.children, self.steps, coordinates, out)

    def contract(self, gradient: Array, out: Array) -> None:
        collect_contrasts(self.children, self.steps, gradient, out)

    def coordinates(self, coefficients: Array) -> Array:
        """Project onto each contrast."""
        out = np.zeros((len(self.steps), coefficients.shape[1]), self.steps.dtype)
        self.contract((coefficients * self.leaf_shares[:, None]).astype(out.dtype), out)
        return np.asarray(out / self.spectrum[:, None])
