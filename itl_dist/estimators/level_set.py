"""A density level set for every share of outliers, from one fit."""

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from itl_dist._util.records import Array
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.inference.answers import declared
from itl_dist.model.tasks.level_set import LevelSetTask


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteOneClassSVM(LevelScoreMixin, OutlierMixin, InfiniteEstimator):
    """Nested sets that leave out a share θ of the rows: `predict` is +1 inside, -1 outside.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given: 0.05 by default. A change needs no new fit.
    """

    task_type: ClassVar[type[LevelSetTask]] = LevelSetTask

    @property
    def offset_(self) -> float:
        """The score below which a row is outside at the estimator's level."""
        task = self._single().task
        return float(task.warp(task.check_levels(self._default_level())))

    @AnswerMethod(column="score")
    def score_samples(self, X: Any) -> Array:
        """The logit (n,) of the level above which each row is outside: lower is more unusual.

        Rows that are outside at every level rank by their distance from the kernel's centres.
        """
        return self._map(X, declared(self._single(), "score", "score_samples"))

    @AnswerMethod(column="decision")
    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`: negative outside, at the estimator's level."""
        return self.score_samples(X) - self.offset_

    @AnswerMethod(column="threshold", over="levels")
    def threshold(self, levels: ArrayLike | None = None) -> Array:
        """t(θ), in the shape of ``levels``. `predict_raw` gives h(x)(θ) - t(θ)."""
        model, asked = self._single(), self._levels(levels)
        return -model.kernel.level_terms(asked.ravel())[1].reshape(asked.shape)
