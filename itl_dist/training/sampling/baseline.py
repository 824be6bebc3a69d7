"""A small boosted model, whose residuals any worker can compute for any row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows, observed
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.partition import Bins
from itl_dist.training import defaults
from itl_dist.training.builders.boosting import Grower

BASELINE_ROWS = 200_000
_MOST_CELLS = 2**22
_KNOTS = 512
_TREES = 32


@dataclass(frozen=True)
class Baseline:
    """Trees for the targets' normal ``scores``, which suit any scale and any kind of target."""

    knots: Array
    scores: Array
    trees: SumBasis
    leaf_values: Array

    @classmethod
    def fit(cls, rows: Rows, fields: Sequence[Field], seed: int) -> "Baseline":
        """The model of some leading rows, whose targets must not all be equal."""
        distinct, counts = np.unique(observed(rows.y), return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(rows))
        scores -= np.average(scores, weights=counts)
        scores /= np.average(scores**2, weights=counts) ** 0.5
        kept = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _KNOTS)))
        knots, scores = distinct[kept], scores[kept]
        rows = rows[: min(BASELINE_ROWS, _MOST_CELLS // len(fields))]
        bins = Bins.learn(rows.X, fields, [defaults.BINS] * len(fields))
        grower = Grower(bins, fields, 1, seed)
        booster = grower.boost(
            grower.dataset(replace(rows, y=np.interp(observed(rows.y), knots, scores))),
            _TREES,
            num_leaves=int(np.clip(len(rows) // 4000, 4, 31)),
            learning_rate=0.25,
            min_data_in_leaf=50,
            boost_from_average=False,
        )
        trees, values = grower.partition_and_values(booster)
        return cls(knots, scores, SumBasis((trees,)), values)

    def residuals(self, rows: Rows) -> Array:
        """The residuals (n,), of which each depends on its own row alone."""
        found = np.interp(observed(rows.y), self.knots, self.scores)
        for offset, leaves in zip(self.trees.offsets, self.trees.leaves(rows.X), strict=True):
            found -= self.leaf_values[offset:][leaves]
        return np.asarray(found)
