"""The step that makes means add up to the actual total."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.curves import Curves
from itl_dist.export.graph import Operand, Tensor, maximum, minimum
from itl_dist.export.maps import interp
from itl_dist.export.steps.base import curve_step
from itl_dist.model.steps.means import MeanCorrection


@curve_step(MeanCorrection)
def _mean_correction(step: MeanCorrection, curves: Curves) -> Curves:
    grid, both = curves.grid, curves.at(np.arange(2.0))
    middle, amount = both.columns([0]), interp(both.columns([1]), step.heights, step.amounts)
    if step.along_levels:
        return Curves(grid, lambda j: curves.at_rows(amount + grid[j]))
    if step.shifts:
        move = amount if step.floor is None else amount * maximum(middle - step.floor, 0)
        return Curves(grid, lambda j: curves.points(j) + move)
    pivot: Operand = middle if step.floor is None else maximum(middle, step.floor)
    if step.pivot is not None:
        pivot = step.pivot

    def stretched(j: Array) -> Tensor:
        values = curves.points(j)
        return maximum(values - pivot, 0) * (amount + 1) + minimum(values, pivot)

    return Curves(grid, stretched)
