"""Steps that set the height and the width of the curves, and the place of each level on them."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Groups, Pipeline, Promise, Step, input_order_if


@record("level_map")
class LevelMap(CurveStep):
    """Answer each point of the grid with the curve's value at another position."""

    stage = "levels"
    ensures = Promise.COVERAGE
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER

    positions: Annotated[Array, "grid"]

    def __call__(self, curves: Curves) -> Curves:
        return Curves(curves.grid, curves.at(self.positions))


@record("local_level_map")
class LocalLevelMap(CurveStep):
    """A `LevelMap` for each of a few ``middles``, blended by the curve's value at z = 0."""

    stage = "levels"
    ensures = Promise.COVERAGE

    middles: Annotated[Array, "middle"]
    positions: Annotated[Array, "middle grid"]

    def __call__(self, curves: Curves) -> Curves:
        place = np.interp(curves.at(np.zeros(1))[:, 0], self.middles, np.arange(len(self.middles)))
        below = np.minimum(place.astype(np.intp), len(self.middles) - 2)
        share = (place - below)[:, None]
        positions = (1 - share) * self.positions[below] + share * self.positions[below + 1]
        return Curves(curves.grid, curves.at(positions))


@record("stretch")
class Stretch(CurveStep):
    """Scale each curve by ``factor`` about its value at z = 0, then add ``slope * z``."""

    stage = "levels"

    factor: float
    slope: float

    @property
    def keeps(self) -> Promise:
        """With a factor above 1, a curve whose middle alone rises would fall elsewhere."""
        return Promise.LEVEL_ORDER | input_order_if(self.factor <= 1)

    def __call__(self, curves: Curves) -> Curves:
        middle = curves.at(np.zeros(1))
        values = curves.values - middle
        values *= self.factor
        values += middle
        values += self.slope * curves.grid
        return Curves(curves.grid, values)


@record("shift")
class Shift(CurveStep):
    """Add ``offset``, and ``slope`` times the curve's value at z = 0, to each curve.

    With ``pointwise``, the slope is that of each value itself.
    """

    stage = "shift"

    offset: float
    slope: float
    pointwise: bool = False

    @property
    def keeps(self) -> Promise:
        return Promise.LEVEL_ORDER | input_order_if(self.slope >= (-1 if self.pointwise else 0))

    def __call__(self, curves: Curves) -> Curves:
        if self.pointwise:
            return Curves(curves.grid, self.offset + (1 + self.slope) * curves.values)
        moves = self.offset + self.slope * curves.at(np.zeros(1))
        return Curves(curves.grid, curves.values + moves)


@record("group_maps")
class GroupMaps(Step):
    """A `LevelMap` for each group. Rows of one group move alike, so they keep their order."""

    stage = "groups"
    ensures = Promise.COVERAGE
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER

    positions: Annotated[Array, "group_map position"]
    groups: Groups

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        curves = earlier(X)
        return Curves(curves.grid, curves.at(self.positions[self.groups(X)]))
