"""The monotone kernel: a separate effect of each constrained column, in many small steps.

Its prior is that of a smooth function, so it follows what trees could only cut coarsely.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array, record
from itl_dist.data.encoder import Field
from itl_dist.model.bases.base import DenseWhitening
from itl_dist.model.bases.order import LeafOrder
from itl_dist.model.bases.partition import Bins

_EQUAL_BINS = 96
_EVEN_STEPS = 32
_PAIR_MASS = 4.0
"""A factor on each pair's share of the rows, since only the distant pairs feel a slow fall."""
_LENGTH = 1.5
"""The distance, in standard deviations, over which an effect bends."""
_BEND, _ROUGHNESS = 0.5, 0.02
"""The variances of an effect's smooth and rough terms, where that of its line is one."""


@record("monotone_basis")
class MonotoneBasis:
    """Each of the ``fields`` is one tree: leaf 0 for what is missing, then a leaf for each bin.

    ``positions`` place the leaves on the axis along which the effect is smooth.
    """

    sparse: ClassVar[bool] = True
    constrained: ClassVar[bool] = True
    fields: Array
    bins: Bins
    shares: Annotated[Array, "monotone_feature"]
    positions: Annotated[Array, "monotone_feature"]

    @classmethod
    def learn(cls, X: Array, fields: Sequence[Field]) -> "MonotoneBasis":
        """Bins for the fields that have a sign, and each bin's share of these rows."""
        chosen = np.flatnonzero([field.sign for field in fields])
        X = X[:, chosen]
        equal = Bins.learn(
            X, [field for field in fields if field.sign], [_EQUAL_BINS] * len(chosen)
        )
        edges = list(map(_with_even_steps, np.split(equal.edges, equal.starts[1:-1]), X.T))
        bins = replace(equal, edges=np.concatenate(edges), starts=np.cumsum([0, *map(len, edges)]))
        # A column with no gaps reads one as its median, which now has another bin.
        bins = replace(bins, missing=bins(np.median(X, axis=0)[None])[0] * (equal.missing > 0))
        counts = [
            np.bincount(leaves, minlength=size) + 0.5
            for leaves, size in zip(bins(X).T, bins.counts, strict=True)
        ]
        shares = [count / count.sum() for count in counts]
        positions = np.concatenate(list(map(_positions, edges, shares)))
        return cls(chosen, bins, np.concatenate(shares), positions)

    @cached_property
    def leaf_counts(self) -> Array:
        """The leaves of each field."""
        return self.bins.counts

    @property
    def size(self) -> int:
        return len(self.shares)

    def features(self, X: Array, dtype: str) -> Array:
        return np.ascontiguousarray(self.bins(X[:, self.fields]).T)

    def whitening(self, X: Array, dtype: str) -> "BlockWhitening":
        """Each field's eigenfunctions under the rows' shares."""
        blocks = []
        for leaves, prior in self._priors():
            root = np.sqrt(self.shares[leaves])
            values, vectors = np.linalg.eigh(root[:, None] * prior * root)
            values, vectors = np.maximum(values[1:], 1e-12), vectors[:, 1:]  # But the constant.
            matrix = np.ascontiguousarray(vectors * np.sqrt(values) / root[:, None], dtype)
            blocks.append(DenseWhitening(matrix, values))
        return BlockWhitening(tuple(blocks), self.shares)

    def order(self) -> LeafOrder:
        """Each bin and the next, and also those 2, 4, 8 and so on further.

        The distant pairs make a long, gentle fall costly. For neighbours alone to do that, they
        would have to be so stiff that the solver would stall.
        """
        pairs, stiffness = [], []
        for (leaves, prior), sign in zip(self._priors(), self.bins.signs, strict=True):
            rising, lags = np.arange(1, len(prior))[::sign], 2 ** np.arange(8)
            place, lag = np.nonzero(np.arange(len(rising))[:, None] + lags < len(rising))
            low, high = rising[place], rising[place + lags[lag]]
            variances = prior[low, low] + prior[high, high] - 2 * prior[low, high]
            mass = np.minimum(self.shares[leaves][low], self.shares[leaves][high])
            pairs.append(leaves.start + np.c_[low, high])
            stiffness.append(np.c_[_PAIR_MASS * mass, mass / np.maximum(variances, 1e-9)])
        return LeafOrder(np.vstack(pairs).astype(np.int32), np.vstack(stiffness), self.shares)

    def _priors(self) -> Iterator[tuple[slice, Array]]:
        """Each field's leaves, and their covariance: a line, a Matérn term and a Laplace term."""
        for count, end in zip(self.leaf_counts, np.cumsum(self.leaf_counts), strict=True):
            leaves = slice(end - count, end)
            position, shares = self.positions[leaves], self.shares[leaves]
            distance = np.abs(position[:, None] - position) / _LENGTH
            prior = np.outer(position, position)
            prior += (_BEND * (1 + distance) + _ROUGHNESS) * np.exp(-distance)
            prior[0], prior[:, 0], prior[0, 0] = 0, 0, 1
            centering = np.eye(count) - shares
            yield leaves, centering @ prior @ centering.T / len(self.fields)


@dataclass(frozen=True)
class BlockWhitening:
    """A whitening for each run of features. Its columns are orthogonal under ``shares``."""

    blocks: tuple[DenseWhitening, ...]
    shares: Array
    overlap: float = 2.0

    @cached_property
    def spectrum(self) -> Array:
        return np.concatenate([block.spectrum for block in self.blocks])

    def expand(self, coordinates: Array, out: Array) -> None:
        for block, v, w in self._spans:
            block.expand(coordinates[v], out[w])

    def contract(self, gradient: Array, out: Array) -> None:
        for block, v, w in self._spans:
            block.contract(gradient[w], out[v])

    def coordinates(self, coefficients: Array) -> Array:
        scaled = coefficients * self.shares[:, None]
        inner = np.vstack([block.matrix.T @ scaled[w] for block, _, w in self._spans])
        return np.asarray(inner / self.spectrum[:, None])

    @cached_property
    def _spans(self) -> list[tuple[DenseWhitening, slice, slice]]:
        w, v = np.cumsum([(0, 0), *(block.matrix.shape for block in self.blocks)], axis=0).T
        return [
            (block, slice(*v[k : k + 2]), slice(*w[k : k + 2]))
            for k, block in enumerate(self.blocks)
        ]


def _with_even_steps(edges: Array, values: Array) -> Array:
    """The edges, and more within the two outer bins, which are wide in a long tail."""
    if len(edges) == 0:
        return edges
    distinct = np.unique(values[~np.isnan(values)])
    even = np.linspace(distinct[0], distinct[-1], _EVEN_STEPS + 1)[1:-1]
    after = np.searchsorted(distinct, even[(even < edges[0]) | (even > edges[-1])]).clip(1)
    return np.union1d(edges, distinct[after - 1] / 2 + distinct[after] / 2)


def _positions(edges: Array, shares: Array) -> Array:
    """The leaves' standardised values plus their standardised ranks, in standard deviations."""
    if len(edges) == 0:
        return np.zeros(2)

    def standardized(values: Array) -> Array:
        mean, deviation = weighted.mean_and_deviation(values, shares[1:])
        return (values - mean) / (deviation or 1.0)

    values = np.r_[edges[0], edges] / 2 + np.r_[edges, edges[-1]] / 2
    ranks = np.cumsum(shares[1:]) - shares[1:] / 2
    return np.r_[0.0, standardized(standardized(values) + standardized(ranks))]
