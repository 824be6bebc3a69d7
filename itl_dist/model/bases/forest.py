"""Features from one forest of deep, extremely randomised trees with several outputs."""

from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.forest import forest_moments
from itl_dist.model.bases.base import DenseWhitening

LARGEST = 1e38
"""Trees compare numbers in float32."""


def forest_inputs(X: Array, fills: Array) -> Array:
    """Encoded rows as trees read them, with ``fills`` (fields,) for what is missing."""
    return np.asarray(np.where(np.isnan(X), fills, X).clip(-LARGEST, LARGEST), np.float32)


@record("forest")
class Forest:
    """Trees on the fields less their ``origins``. `forest_moments` has the layout."""

    origins: Annotated[Array, "field"]
    fills: Annotated[Array, "field"]
    roots: Annotated[Array, "tree"]
    fields: Annotated[Array, "node"]
    thresholds: Annotated[Array, "node"]
    links: Annotated[Array, "node"]
    table: Annotated[Array, "leaf_value output"]

    def moments(self, X: Array, outputs: slice) -> Array:
        """The mean and the mean square (2, n, outputs) over the trees, for encoded rows."""
        trees = self.roots, self.fields, self.thresholds, self.links
        rows = np.ascontiguousarray(forest_inputs(X - self.origins, self.fills))
        return forest_moments(rows, *trees, np.ascontiguousarray(self.table[:, outputs]))


class _ForestFeatures:
    sparse: ClassVar[bool] = False

    def features(self, X: Array, dtype: str) -> Array:
        raise NotImplementedError

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))


@record("forest_votes")
class ForestVotes(_ForestFeatures):
    """Each class's share p of the trees' votes, and then each log(max(p, 0) + ``floor``)."""

    forest: Forest
    floor: float

    @property
    def size(self) -> int:
        return 2 * int(self.forest.table.shape[1])

    def features(self, X: Array, dtype: str) -> Array:
        shares = self.forest.moments(X, slice(None))[0]
        return np.asarray(np.hstack([shares, np.log(shares.clip(0) + self.floor)]), dtype)


@record("forest_spread")
class ForestSpread(_ForestFeatures):
    """The mean and the standard deviation over the trees of one ``output``."""

    size: ClassVar[int] = 2
    forest: Forest
    output: int

    def features(self, X: Array, dtype: str) -> Array:
        mean, square = self.forest.moments(X, slice(self.output, self.output + 1))
        return np.asarray(np.hstack([mean, np.sqrt(np.maximum(square - mean**2, 0))]), dtype)
