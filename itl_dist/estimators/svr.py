"""Every width of the tube from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.settings import Positive
from itl_dist.tasks.svr import SVRTask
from itl_dist.tasks.target_scale import Bounds


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteSVR(RegressorMixin, InfiniteEstimator):
    """Support-vector regression for every ε from 0 to ``max_level``, in the target's units."""

    task_type: ClassVar[type[SVRTask]] = SVRTask
    bounds: Bounds | None = None
    max_level: Positive | None = None
