"""A decision for every ratio of the two costs, from one fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.estimators.base import InfiniteEstimator, LevelScoreMixin
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.cost import CostTask, Label, Surrogate, log_odds


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteCostClassifier(LevelScoreMixin, ClassifierMixin, InfiniteEstimator):
    """Binary decisions when a miss costs (1 + θ) / 2 and a false alarm (1 - θ) / 2.

    A row that is flagged as the positive class stays flagged as the cost of a miss rises.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given: 0 by default. A change needs no new fit.
    surrogate : {"logistic", "hinge"}
        The loss that is fitted in place of the cost.
    positive_class : label
        The class of the rows that are costly to miss; by default the larger label.
    monotonic_cst : dict or list
        The columns with which answers rise (1) or fall (-1).
    """

    task_type: ClassVar[type[CostTask]] = CostTask
    surrogate: Surrogate = "logistic"
    positive_class: Label | None = None
    monotonic_cst: Signs | None = None

    @property
    def classes_(self) -> Array:
        """The two labels, sorted."""
        return np.sort(self._labels())

    def predict(
        self, X: Any, levels: ArrayLike | None = None, *, cost_ratio: ArrayLike | None = None
    ) -> Array:
        """Labels at ``levels``, or where a miss costs ``cost_ratio`` times a false alarm.

        Either is a number, (k,) for all rows, or (n, k) for each row.
        """
        if cost_ratio is None:
            return super().predict(X, levels)
        if levels is not None:
            raise InputError("give levels or cost_ratio, not both")
        return super().predict(X, _levels_for(cost_ratio))

    def decision_function(self, X: Any) -> Array:
        """The log-odds (n,) of ``classes_[1]``."""
        return self._map(X, self._odds_function())

    def predict_proba(self, X: Any) -> Array:
        """Probabilities (n, 2) of ``classes_``, from the cost ratio at which a decision turns."""
        odds = self._odds_function()
        return self._map(X, lambda X: expit(np.outer(odds(X), [-1, 1])))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _odds_function(self) -> Callable[[Array], Array]:
        """A function of encoded rows. It holds the model, so a later fit cannot change it."""
        model, (negative, positive) = self._fitted(), self._labels()
        sign = 1 if negative < positive else -1
        return lambda X: sign * log_odds(model.curves(X))

    def _labels(self) -> Array:
        return np.array(cast(CostTask, self._fitted().task).labels)


def _levels_for(cost_ratio: ArrayLike) -> Array:
    try:
        ratio = np.asarray(cost_ratio, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"cost_ratio must be numbers, not {cost_ratio!r}") from None
    if len(bad := ratio[~(ratio >= 0)]):
        raise InputError(f"cost_ratio must be 0 or more, not {bad[0]:g}")
    return np.asarray(1 - 2 / (1 + ratio))
