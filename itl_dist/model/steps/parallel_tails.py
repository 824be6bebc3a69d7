"""The step that keeps constrained curves in order beyond their grid."""

import numpy as np

from itl_dist._util.records import record
from itl_dist.compute.order import with_ends
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Promise

_GAP = 0.25


@record("parallel_tails")
class ParallelTails(CurveStep):
    """Give all curves the same ``slopes`` in z at their two ends, or they would cross further out.

    In the stage "constraints" it adds a point at each end of the kernel model's curves, which are
    in order on their grid. After the steps of a later ``stage``, it sets the outer points again.
    """

    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER | Promise.COVERAGE | Promise.TOTALS
    tilts_tails = False

    stage: str
    slopes: tuple[float, float]

    @classmethod
    def like(cls, stage: str, curves: Curves) -> "ParallelTails":
        """With the mean slopes of these curves."""
        slopes = (np.diff(curves.values) / np.diff(curves.grid)).mean(axis=0)
        return cls(stage, (float(slopes[0]), float(slopes[-1])))

    @property
    def ensures(self) -> Promise:
        return Promise.INPUT_ORDER if self.stage == "constraints" else Promise(0)

    def __call__(self, curves: Curves) -> Curves:
        grid, values = curves.grid, curves.values
        if self.stage == "constraints":
            grid = np.r_[grid[0] - _GAP, grid, grid[-1] + _GAP]
        else:
            values = values[:, 1:-1]
        below, above = self.slopes[0] * (grid[1] - grid[0]), self.slopes[1] * (grid[-1] - grid[-2])
        return Curves(grid, with_ends(values, below, above))
