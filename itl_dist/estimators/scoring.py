"""An estimator's ``score``, by which scikit-learn compares fits."""

from typing import Any

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, column_or_1d

from itl_dist.estimators.base import sample_rows
from itl_dist.estimators.targets import for_each_target
from itl_dist.inference.draw import MAX_CELLS
from itl_dist.model.fitted import chunks


class LevelScoreMixin:
    """Goes before scikit-learn's mixin, whose ``score`` it replaces once ``level`` is set."""

    @available_if(lambda self: self.level is not None or hasattr(super(), "score"))
    def score(self: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The negative of the mean loss at ``level``. If that is unset, R² or accuracy.

        A censored target has no R², so it gets the loss. Several targets get their mean score.
        """
        return float(self._score(X, y, sample_weight))

    @for_each_target(lambda each: np.mean(list(each.values())))
    def _score(self: Any, X: Any, y: Any, sample_weight: Any) -> float:
        if self.level is None and not self._fitted().task.label_columns:
            if self._fitted().task.numeric_target:  # Rows with no target are left out, as in a fit.
                return _r2_of_present(y, self.predict(X), sample_weight)
            return float(super().score(X, y, sample_weight))  # type: ignore[misc]
        model, levels = self._fitted(), np.atleast_1d(self._levels(None))
        rows = sample_rows(self, X, y, sample_weight, MAX_CELLS)
        losses = [
            model.task.losses_at(model.curves(part.X), part.y, levels) for part in chunks(rows)
        ]
        return -float(np.average(np.vstack(losses)[:, 0], weights=rows.weight))


def _r2_of_present(y: Any, answers: Any, weight: Any) -> float:
    """R² over the rows that have a target."""
    y, answers = column_or_1d(np.asarray(y, np.float64)), np.asarray(answers)
    check_consistent_length(y, answers, weight)
    present = ~np.isnan(y)
    weight = None if weight is None else np.asarray(weight)[present]
    return float(r2_score(y[present], answers[present], sample_weight=weight))
