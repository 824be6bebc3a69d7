"""Factors between 0 and 1 that are small for a row with an odd cell, or an odd combination."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.model.bases.embedding import Embedding

_CODES = 2**17
"""More than a column has categories. Stored keys depend on it."""


@record("range_typicality")
class RangeTypicality:
    """exp(-4 e² / (1 + e²)), where e is the most ``widths`` by which a cell leaves its range.

    It levels off, so that rows which are all far out still rank by their density.
    """

    fields: Annotated[Array, "ranged_field"]
    lows: Annotated[Array, "ranged_field"]
    highs: Annotated[Array, "ranged_field"]
    widths: Annotated[Array, "ranged_field"]

    def __call__(self, X: Array) -> Array:
        """The factor (n,) of encoded rows. Gaps count as ordinary."""
        x = X[:, self.fields]
        with np.errstate(over="ignore"):
            excess = np.abs(x - np.clip(x, self.lows, self.highs)) / self.widths
            square = np.fmax.reduce(excess, axis=1, initial=0.0) ** 2
        return np.asarray(np.exp(4 / (1 + square) - 4))


@record("correlation_typicality")
class CorrelationTypicality:
    """1 / √(1 + ‖r(x) - center‖²), where r has the sums of numbers that hardly vary in training."""

    residuals: Embedding
    center: Annotated[Array, "residual"]

    def __call__(self, X: Array) -> Array:
        """The factor (n,) of encoded rows."""
        return np.asarray(1 / np.sqrt(1 + ((self.residuals(X) - self.center) ** 2).sum(axis=1)))


def pair_keys(X: Array, pair: Array) -> Array:
    """One integer (n,) for each row's two categories. What is missing or new is a category too."""
    codes = np.nan_to_num(np.clip(X[:, pair] + 1, 0, _CODES - 1)).astype(np.int64)
    return np.asarray(codes[:, 0] * _CODES + codes[:, 1])


@record("category_typicality")
class CategoryTypicality:
    """The least of a row's factors in some tables, each for a pair of fields.

    A field paired with itself stands alone. Table t has the sorted ``keys`` and the ``factors``
    from ``starts[t]`` to ``starts[t + 1]``, and gives any other key ``unseen[t]``.
    """

    pairs: Annotated[Array, "pair_table pair_member"]
    starts: Annotated[Array, "pair_table_boundary"]
    keys: Annotated[Array, "pair_cell"]
    factors: Annotated[Array, "pair_cell"]
    unseen: Annotated[Array, "pair_table"]

    def __call__(self, X: Array) -> Array:
        """The factor (n,) of encoded rows."""
        least = np.ones(len(X))
        for t, pair in enumerate(self.pairs):
            cells, asked = slice(*self.starts[t : t + 2]), pair_keys(X, pair)
            keys, factors = self.keys[cells], self.factors[cells]
            at = np.searchsorted(keys[:-1], asked)
            least = np.minimum(least, np.where(keys[at] == asked, factors[at], self.unseen[t]))
        return least


Typicality = RangeTypicality | CorrelationTypicality | CategoryTypicality
