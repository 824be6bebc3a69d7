"""What every input basis offers, and the sum of several."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.products import gather, multiply, multiply_transposed


class Whitening(Protocol):
    """Coordinates V for a basis's coefficients W, in which the RKHS norm is ‖V‖².

    They also make the features nearly uncorrelated, with mean squares ``spectrum``.
    """

    @property
    def spectrum(self) -> Array:
        """The mean square, over rows, of the feature behind each coordinate."""

    @property
    def overlap(self) -> float:
        """About how many of these features move together: 1 if they are uncorrelated."""

    def expand(self, coordinates: Array, out: Array) -> None:
        """Write W for V into ``out``, which holds zeros."""

    def contract(self, gradient: Array, out: Array) -> None:
        """Write the gradient in V for one in W into ``out``, which holds zeros."""

    def coordinates(self, coefficients: Array) -> Array:
        """V for W."""


class Basis(Protocol):
    """The features of one kernel."""

    sparse: ClassVar[bool]

    @property
    def size(self) -> int:
        """The number of features."""

    def features(self, X: Array, dtype: str) -> Array:
        """Dense features (n, size), or if ``sparse`` each row's leaves (trees, n)."""

    def whitening(self, X: Array, dtype: str) -> Whitening:
        """Coordinates for the solver, from a sample of the rows."""


@dataclass(frozen=True)
class DenseWhitening:
    """W = ``matrix`` V."""

    matrix: Array
    spectrum: Array
    overlap: float = 1.0

    @classmethod
    def of(cls, features: Array, root: Array | None = None) -> "DenseWhitening":
        """Decorrelate ``features @ root``, where W = ``root`` V has the norm ‖V‖."""
        white = features if root is None else features @ root.astype(features.dtype)
        spectrum, rotation = np.linalg.eigh(white.T @ white / len(white))
        matrix = rotation if root is None else root @ rotation
        return cls(np.ascontiguousarray(matrix, features.dtype), np.maximum(spectrum, 0))

    def expand(self, coordinates: Array, out: Array) -> None:
        multiply(self.matrix, coordinates, out)

    def contract(self, gradient: Array, out: Array) -> None:
        multiply_transposed(self.matrix, gradient, out)

    def coordinates(self, coefficients: Array) -> Array:
        return np.linalg.lstsq(self.matrix.astype(np.float64), coefficients, rcond=None)[0]


@dataclass(frozen=True)
class Features:
    """Φ for n rows: leaves (trees, n), each tree's first feature, and dense columns (n, M)."""

    leaves: Array
    offsets: Array
    dense: Array

    def times(self, coefficients: Array) -> Array:
        """Φ W, shaped (n, r)."""
        out = np.zeros((len(self.dense), coefficients.shape[1]), coefficients.dtype)
        gather(self.leaves, self.offsets, coefficients, out)
        multiply(self.dense, coefficients[len(coefficients) - self.dense.shape[1] :], out)
        return out


@record("sum_basis")
class SumBasis:
    """The features of a sum of kernels, side by side. Sparse parts come first.

    If the model is an average of members that were solved apart, ``members`` says which of them
    each part belongs to, and ``shares`` has their weights in the average.
    """

    parts: tuple[Basis, ...]
    dtype: str = "float32"
    members: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()

    @property
    def size(self) -> int:
        """The number of features."""
        return sum(part.size for part in self.parts)

    @cached_property
    def offsets(self) -> Array:
        """The first feature of each tree."""
        counts = [count for part in self.parts for count in getattr(part, "leaf_counts", ())]
        return np.cumsum([0, *counts], dtype=np.int64)[:-1]

    def by_part(self, coefficients: Array) -> list[Array]:
        """Each part's rows of W."""
        return np.split(coefficients, np.cumsum([part.size for part in self.parts], dtype=int))[:-1]

    def leaves(self, X: Array) -> Array:
        """Each row's leaf in every tree, shaped (trees, n)."""
        found = [part.features(X, self.dtype) for part in self.parts if part.sparse]
        return _join(found, 0) if found else np.empty((0, len(X)), np.uint16)

    def dense(self, X: Array) -> Array:
        """The dense features, shaped (n, M)."""
        found = [part.features(X, self.dtype) for part in self.parts if not part.sparse]
        return _join(found, 1) if found else np.empty((len(X), 0), self.dtype)

    def features(self, X: Array) -> Features:
        """Φ for the encoded rows ``X``."""
        return Features(self.leaves(X), self.offsets, self.dense(X))


def _join(arrays: list[Array], axis: int) -> Array:
    return np.ascontiguousarray(arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis))
