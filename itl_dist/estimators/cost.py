"""A decision for all costs of errors, from one fit."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.inference import classes
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.cost import CostTask, Surrogate
from itl_dist.model.tasks.labels import Label


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteCostClassifier(LevelScoreMixin, ClassifierMixin, InfiniteEstimator):
    """Decisions between any number of classes, under costs that are chosen after the fit.

    Of two classes, a miss costs (1 + θ) / 2 and a false alarm (1 - θ) / 2, and a row that is
    flagged stays flagged as θ rises. The settings below are for two classes.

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
        """The labels, sorted."""
        return classes.classes_of(self._single())[0]

    @AnswerMethod(over="levels")
    def predict(
        self,
        X: Any,
        levels: ArrayLike | None = None,
        *,
        cost_ratio: ArrayLike | None = None,
        cost_matrix: ArrayLike | None = None,
    ) -> Array:
        """The cheapest labels. By default all errors cost the same.

        Parameters
        ----------
        levels, cost_ratio : float or array
            For two classes: the level, or how many false alarms cost as much as a miss. Either is
            a number, (k,) for all rows, or (n, k) for each row.
        cost_matrix : array (classes, classes)
            The cost of each answer (a column) for each true class (a row), as in ``classes_``.
        """
        if sum(it is not None for it in (levels, cost_ratio, cost_matrix)) > 1:
            raise InputError("give levels or cost_ratio or cost_matrix, not both")
        if cost_matrix is not None:
            return self._map(X, classes.cheapest(self._single(), cost_matrix, "cost_matrix"))
        return super().predict(X, levels if cost_ratio is None else _levels_for(cost_ratio))

    @AnswerMethod(column="raw", over="classes")
    def predict_raw(
        self, X: Any, levels: ArrayLike | None = None, *, derivative: bool = False
    ) -> Array:
        """h(x)(θ) itself or its derivative in θ. Of more than two classes, each one's logit."""
        if len(self.classes_) == 2:
            return super().predict_raw(X, levels, derivative=derivative)
        if levels is not None or derivative:
            raise InputError("levels and derivative are for two classes")
        kernel = self._single().kernel
        return self._map(X, lambda X: kernel.curves(X).values)

    @AnswerMethod(column="decision", over="classes")
    def decision_function(self, X: Any) -> Array:
        """The log-odds (n,) of ``classes_[1]``. Of more classes, their log-probabilities."""
        logs = classes.log_probabilities(self._single(), "decision_function")
        return self._map(X, logs if len(self.classes_) > 2 else lambda X: np.diff(logs(X))[:, 0])

    @AnswerMethod(column="probability_", over="classes")
    def predict_proba(self, X: Any) -> Array:
        """The calibrated probabilities (n, classes) of ``classes_``."""
        return self._map(X, classes.probabilities(self._single(), "predict_proba"))

    @AnswerMethod(column="in_set_", over="classes")
    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Which classes (n, classes) are in each row's conformal set.

        The sets hold the true class of a share ``coverage`` of new rows. If the best class alone
        is right more often than that, the least certain rows get an empty set.
        """
        return self._map(X, classes.sets(self._single(), coverage, "predict_set"))


def _levels_for(cost_ratio: ArrayLike) -> Array:
    try:
        ratio = np.asarray(cost_ratio, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"cost_ratio must be numbers, not {cost_ratio!r}") from None
    if len(bad := ratio[~(ratio >= 0)]):
        raise InputError(f"cost_ratio must be 0 or more, not {bad[0]:g}")
    return np.asarray(1 - 2 / (1 + ratio))
