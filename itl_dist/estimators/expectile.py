"""Every expectile from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator, LevelScoreMixin
from itl_dist.model.tasks.constraints import Signs
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.model.tasks.target_scale import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteExpectileRegressor(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """Expectile regression at every level in (0, 1), with the mean at 0.5. Answers never cross."""

    task_type: ClassVar[type[ExpectileTask]] = ExpectileTask
    bounds: Bounds | None = None
    monotonic_cst: Signs | None = None
