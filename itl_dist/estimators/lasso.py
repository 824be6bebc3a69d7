"""A sparse linear model for every penalty, from one pass over the rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from itl_dist._util.records import Array
from itl_dist.estimators.answers import AnswerMethod
from itl_dist.estimators.base import InfiniteEstimator, model_of
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.inference import lasso
from itl_dist.model.tasks.lasso import LassoTask


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteLasso(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """The LASSO's exact path. A level is the penalty over the least that zeroes all coefficients.

    Columns are standardised for the penalty, and a missing value counts as its column's mean. Of
    the shared settings, only those about held-out rows, new categories, threads and the seed act.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given, from 0 to 1. By default, held-out rows choose it.
    """

    task_type: ClassVar[type[LassoTask]] = LassoTask

    @property
    def coefficient_names_(self) -> list[str]:
        """The inputs, with a name such as ``shop=north`` for each value of a category."""
        return lasso.coefficient_names(model_of(self))

    @AnswerMethod(column="", over="inputs")
    def coefficients(self, levels: ArrayLike | None = None) -> Array:
        """(inputs,) at one level, or (k, inputs) at several, in the inputs' own units.

        They are in the order of ``coefficient_names_``. An input that is left out has exactly 0.
        """
        asked = self._levels(levels)
        return lasso.coefficients(model_of(self), asked.ravel()).reshape(*asked.shape, -1)

    @AnswerMethod(column="intercept", over="levels")
    def intercepts(self, levels: ArrayLike | None = None) -> Array:
        """The constant that goes with the `coefficients` at each level."""
        asked = self._levels(levels)
        return np.reshape(lasso.intercepts(model_of(self), asked.ravel()), asked.shape)
