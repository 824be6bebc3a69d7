"""Every quantile from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.tasks.quantile import QuantileTask, Transform
from itl_dist.tasks.target_scale import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteQuantileRegressor(RegressorMixin, InfiniteEstimator):
    """Quantile regression at every level in (0, 1). Answers never cross."""

    task_type: ClassVar[type[QuantileTask]] = QuantileTask
    bounds: Bounds | None = None
    target_transform: Transform = "auto"
    huber: bool = False
