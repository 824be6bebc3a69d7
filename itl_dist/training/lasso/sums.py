"""Weighted sums of products of the columns and the target, for each fold of the rows."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.encoder import Encoder
from itl_dist.data.rows import Roles, Rows
from itl_dist.model.bases.columns import NUMBER, ColumnBasis
from itl_dist.model.tasks import Task
from itl_dist.training.sampling.holdout import Holdout

_TILE_CELLS = 2**19
"""Products are summed over so many values at a time, which stay in the cache."""


@dataclass(frozen=True)
class Sums:
    """``products`` (folds, m, m) of 1, the target, the features, and indicators of their ``gaps``.

    A missing value is 0 there. ``counts`` are each fold's rows, and ``drawn`` a few of all rows.
    """

    products: Array
    gaps: Array
    counts: Array
    dropped: int
    drawn: list[Rows] = field(default_factory=list)

    def __add__(self, other: "Sums") -> "Sums":
        gaps = np.union1d(self.gaps, other.gaps)
        products = self._with_gaps(gaps) + other._with_gaps(gaps)
        counts = self.counts + other.counts, self.dropped + other.dropped
        return Sums(products, gaps, *counts, self.drawn + other.drawn)

    def _with_gaps(self, gaps: Array) -> Array:
        if len(gaps) == len(self.gaps):
            return self.products
        plain = self.products.shape[1] - len(self.gaps)
        places = np.r_[np.arange(plain), plain + np.searchsorted(gaps, self.gaps)]
        products = np.zeros((len(self.products), plain + len(gaps), plain + len(gaps)))
        products[:, places[:, None], places] = self.products
        return products

    def filled(self) -> Array:
        """The products of 1, the target and the features, with each missing value at its mean."""
        plain = self.products.shape[1] - len(self.gaps)
        totals, columns = self.products[:, 0].sum(axis=0), self.gaps + 2
        means = totals[columns] / np.maximum(totals[0] - totals[plain:], 1e-300)
        products = self.products.copy()
        products[:, columns] += means[:, None] * products[:, plain:]
        products[:, :, columns] += means * products[:, :, plain:]
        return products[:, :plain, :plain]


@dataclass(frozen=True)
class BlockSums:
    """Sums over one block. The ``basis`` and ``origin`` take rough means off, to keep the digits.

    A row's fold is the number of ``cutoffs`` below its key.
    """

    roles: Roles
    task: Task
    encoder: Encoder
    basis: ColumnBasis
    origin: float
    holdout: Holdout
    cutoffs: Array
    drawn_share: float

    def __call__(self, table: pa.Table, start: int) -> Sums:
        weight, dropped = self.roles.weights(table, self.task)
        numbers = start + np.flatnonzero(weight > 0)
        if len(numbers) < len(table):
            table, weight = table.filter(weight > 0), weight[weight > 0]
        fields = [
            it for column in self.encoder.columns for it in column.encode(table[column.name])[0]
        ]
        y, drawn = self.roles.targets(table, self.task), uniform(numbers, 1) < self.drawn_share
        folds = np.searchsorted(self.cutoffs, self.holdout.keys(table, numbers))
        gaps = np.flatnonzero(np.array([np.isnan(it.sum()) for it in fields])[self.basis.fields])
        size = 2 + self.basis.size + len(gaps)
        products, step = (
            np.zeros((len(self.cutoffs) + 1, size, size)),
            max(_TILE_CELLS // size, 1024),
        )
        for first in range(0, len(y), step):
            order = first + np.argsort(folds[first : first + step], kind="stable")
            tile = self._tile(fields, y, order, gaps)
            if self.roles.weight is not None:
                tile *= np.sqrt(weight[order])
            ends = np.searchsorted(folds[order], np.arange(1, len(products)))
            for total, part in zip(products, np.hsplit(tile, ends), strict=True):
                total += part @ part.T
        X = np.column_stack([values[np.flatnonzero(drawn)] for values in fields])
        counts = np.bincount(folds, minlength=len(products))
        return Sums(products, gaps, counts, dropped, [Rows(X, y[drawn], weight[drawn])])

    def _tile(self, fields: list[Array], y: Array, rows: Array, gaps: Array) -> Array:
        """(m, rows), so that a feature is contiguous, as Arrow's columns are."""
        basis, tile = self.basis, np.empty((2 + self.basis.size + len(gaps), len(rows)))
        tile[0], tile[1], features = 1, y[rows] - self.origin, tile[2 : 2 + basis.size]
        for j, values in zip(basis.fields, features, strict=True):
            fields[j].take(rows, out=values, mode="clip")
        tile[2 + basis.size :] = missing = np.isnan(features[gaps])
        coded = np.flatnonzero(basis.codes != NUMBER)
        features[coded] = np.floor(features[coded]) == basis.codes[coded, None]
        features -= basis.means[:, None]
        features[gaps] = np.where(missing, 0, features[gaps])
        return tile
