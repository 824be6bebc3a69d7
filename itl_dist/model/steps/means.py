"""The step that makes means add up to the actual total."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Promise, input_order_if


@record("balance")
class MeanCorrection(CurveStep):
    """Raise each curve's mean by an amount that depends on its value at z = 1.

    ``amounts`` are given at the values ``heights``. A quantile curve is stretched by that amount
    above its middle, or above ``floor`` if that is higher, or above a fixed ``pivot``. With
    ``shifts``, the whole curve moves instead: by that multiple of its middle's height above
    ``floor``, or of 1 if there is none. With ``along_levels``, it moves that far along z, which
    suits a curve with a steep middle.
    """

    stage = "mean"
    ensures = Promise.TOTALS

    heights: Annotated[Array, "height"]
    amounts: Annotated[Array, "height"]
    floor: float | None
    shifts: bool
    along_levels: bool = False
    pivot: float | None = None

    @property
    def keeps(self) -> Promise:
        """Order in x needs amounts that never fall, and a move that ignores the middle."""
        fixed = self.along_levels or (self.floor is None if self.shifts else self.pivot is not None)
        ordered = fixed and (np.diff(self.amounts) >= 0).all()
        return Promise.LEVEL_ORDER | Promise.COVERAGE | input_order_if(ordered)

    def __call__(self, curves: Curves) -> Curves:
        middle, height = curves.at(np.arange(2.0)).T[:, :, None]
        amount = np.interp(height, self.heights, self.amounts)
        if self.along_levels:
            return Curves(curves.grid, curves.at(curves.grid + amount))
        if self.shifts:
            unit = 1.0 if self.floor is None else np.maximum(middle - self.floor, 0)
            return Curves(curves.grid, curves.values + amount * unit)
        pivot = middle if self.floor is None else np.maximum(middle, self.floor)
        if self.pivot is not None:
            pivot = np.full_like(middle, self.pivot)
        values = np.maximum(curves.values - pivot, 0)
        values *= 1 + amount
        values += np.minimum(curves.values, pivot)
        return Curves(curves.grid, values)
