"""A density level set for every share of outliers, from one fit."""

from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.base import OutlierMixin

from itl_dist._util.records import Array
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.tasks.level_set import DISTANT, LevelSetTask, turning_point


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteOneClassSVM(OutlierMixin, InfiniteEstimator):
    """Nested sets that leave out a share θ of the rows: `predict` is +1 inside, -1 outside."""

    task_type: ClassVar[type[LevelSetTask]] = LevelSetTask

    @property
    def offset_(self) -> float:
        """The score below which a row is outside at the default level."""
        task = self._fitted().task
        return float(task.warp(np.array(task.default_level)))

    def score_samples(self, X: Any) -> Array:
        """The logit (n,) of the level above which each row is outside: lower is more unusual.

        Rows that are outside at every level rank by their distance from the kernel's centres.
        """
        model = self._fitted()
        basis = cast(NystromBasis, model.basis.parts[0])

        def score(X: Array) -> Array:
            scores = turning_point(model.curves(X))
            if (distant := scores < DISTANT + 1).any():
                gaps = cdist(basis.embedding(X[distant]), basis.centers).min(axis=1)
                scores[distant] = DISTANT - gaps
            return scores

        return self._map(X, score)

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`: negative outside, at the default level."""
        return self.score_samples(X) - self.offset_

    def threshold(self, levels: ArrayLike | None = None) -> Array:
        """t(θ), in the shape of ``levels``. `predict_raw` gives h(x)(θ) - t(θ)."""
        model, asked = self._fitted(), self._levels(levels)
        return -model.level_terms(asked.ravel())[1].reshape(asked.shape)
