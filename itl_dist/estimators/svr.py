"""Every width of the tube from one fit."""

from dataclasses import dataclass
from typing import ClassVar

from sklearn.base import RegressorMixin

from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.scoring import LevelScoreMixin
from itl_dist.model.target_scale import Bounds
from itl_dist.model.tasks.svr import SVRTask
from itl_dist.settings import Positive


@dataclass(kw_only=True, eq=False, repr=False)
class InfiniteSVR(LevelScoreMixin, RegressorMixin, InfiniteEstimator):
    """Support-vector regression for every ε from 0 to ``max_level``, in the target's units.

    Parameters
    ----------
    level : float
        The level of `predict` when none is given: 0 by default. A change needs no new fit.
    bounds : (low, high)
        Limits on the answers; either may be None. By default, a target that is never negative
        gets no negative answer.
    max_level : float
        The half-width of the widest tube; by default twice the target's standard deviation.
    """

    task_type: ClassVar[type[SVRTask]] = SVRTask
    bounds: Bounds | None = None
    max_level: Positive | None = None
