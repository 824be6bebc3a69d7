"""The category kernel: rows are alike in each many-valued column whose value they share.

Trees can tell only so many categories apart. This gives every one a separate effect.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.encoder import Field

MANY = 32
"""A column with more categories than this is many-valued."""
_MOST = 2**16 - 1


@record("category_basis")
class CategoryBasis:
    """Each column is one tree: leaf 0 for what is missing or too rare, then a leaf a category."""

    sparse: ClassVar[bool] = True
    fields: Array
    leaf_counts: Array
    shares: Annotated[Array, "category_feature"]

    @classmethod
    def learn(cls, X: Array, fields: Sequence[Field]) -> "CategoryBasis":
        """Take the many-valued columns, and each leaf's share of these rows."""
        chosen = np.array(
            [j for j, field in enumerate(fields) if field.categories > MANY], np.int64
        )
        counts = np.array([min(fields[j].categories, _MOST) + 1 for j in chosen], np.int64)
        leaves = cls(chosen, counts, np.empty(0)).features(X, "float32")
        found = [
            np.bincount(codes, minlength=size) for codes, size in zip(leaves, counts, strict=True)
        ]
        return cls(chosen, counts, (np.concatenate([[], *found]) / len(X)).astype(np.float32))

    @property
    def size(self) -> int:
        return len(self.shares)

    def features(self, X: Array, dtype: str) -> Array:
        codes = X[:, self.fields].T
        return np.where(codes < _MOST, codes + 1, 0).astype(np.uint16, order="C")

    def whitening(self, X: Array, dtype: str) -> "IdentityWhitening":
        """Indicators of one column are uncorrelated as they are."""
        return IdentityWhitening(self.shares.astype(np.float64), max(len(self.fields), 2.0))


@dataclass(frozen=True)
class IdentityWhitening:
    """W = V."""

    spectrum: Array
    overlap: float

    def expand(self, coordinates: Array, out: Array) -> None:
        out[:] = coordinates

    def contract(self, gradient: Array, out: Array) -> None:
        out[:] = gradient

    def coordinates(self, coefficients: Array) -> Array:
        return coefficients
