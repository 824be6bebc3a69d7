"""Every expectile from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.model.target_scale import Bounds
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.expectile import ExpectileTask


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteExpectileRegressor(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """Expectile regression at every level in (0, 1), with the mean at 0.5. Answers never cross.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given: 0.5 by default. A change needs no new fit.
    bounds : (low, high)
        Limits on the answers; either may be None. By default, a target that is never negative
        gets no negative answer.
    monotonic_cst : dict or list
        The columns with which answers rise (1) or fall (-1).
    """

    task_type: ClassVar[type[ExpectileTask]] = ExpectileTask
    bounds: Bounds | None = None
    monotonic_cst: Signs | None = None
