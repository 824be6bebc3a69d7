"""Every width of the tube from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator, LevelScoreMixin
from itl_dist.model.tasks.svr import SVRTask
from itl_dist.model.tasks.target_scale import Bounds
from itl_dist.training.settings import Positive


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteSVR(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """Support-vector regression for every ε from 0 to ``max_level``, in the target's units."""

    task_type: ClassVar[type[SVRTask]] = SVRTask
    bounds: Bounds | None = None
    max_level: Positive | None = None
