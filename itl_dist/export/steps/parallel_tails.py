"""The step that keeps constrained curves in order beyond their grid."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.order import _LARGEST, _UNIT
from itl_dist.export.curves import Curves
from itl_dist.export.graph import Tensor, op
from itl_dist.export.steps.base import curve_step
from itl_dist.model import curves as model_curves
from itl_dist.model.steps.parallel_tails import ParallelTails


@curve_step(ParallelTails)
def _parallel_tails(step: ParallelTails, curves: Curves) -> Curves:
    # What the step makes of a curve of zeros is its grid, and what it adds at each point.
    added = step(model_curves.Curves(curves.grid, np.zeros((1, len(curves.grid)))))
    inner = np.clip(added.grid, added.grid[1], added.grid[-2])

    def points(j: Array) -> Tensor:
        values = curves.at(inner[j]).clip(-_LARGEST, _LARGEST)
        return op("Round", values / _UNIT) * _UNIT + added.values[0, j]

    return Curves(added.grid, points)
