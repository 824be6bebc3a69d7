"""Steps that give curves a floor or two modes, with or without constraints."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.curves import Curves
from itl_dist.export.graph import Tensor, maximum
from itl_dist.export.maps import interp, interpolate
from itl_dist.export.steps.base import Earlier, apply_step, curve_step, with_values
from itl_dist.model.steps.shapes import FloorShift, ShapeMap
from itl_dist.model.steps.typical import TypicalShape


def _moved_to(positions: Array | None, curves: Curves) -> Curves:
    if positions is None:
        return curves
    return Curves(curves.grid, lambda j: curves.at(positions[j]))


@curve_step(FloorShift)
def _floor_shift(step: FloorShift, curves: Curves) -> Curves:
    shift = interp(curves.floor_exit(np.array([step.floor])), step.exits, step.shifts)
    return Curves(curves.grid, lambda j: curves.at_rows(curves.grid[j] - shift))


@curve_step(ShapeMap)
def _shape_map(step: ShapeMap, curves: Curves) -> Curves:
    count = len(curves.grid)
    grid = np.interp(np.arange(4 * count - 3) / 4, range(count), curves.grid)
    ends = curves.at(np.array([-step.reach, step.reach]))
    low = ends.columns([0])
    width = maximum(ends.columns([1]) - low, 1e-12)

    def points(j: Array) -> Tensor:
        places = (curves.at(grid[j]) - low) / width
        return low + width * interpolate(step.before, step.after, places)

    return _moved_to(step.positions, Curves(grid, points))


@apply_step.register(TypicalShape)
def _typical_shape(step: TypicalShape, earlier: Earlier, X: Tensor) -> Curves:
    before = earlier(with_values(X, step.typical))
    after = _shape_map(step.shape, before)
    effects = Curves.of(before.grid, earlier(X).values - before.values).at(after.grid)
    return _moved_to(step.positions, Curves.of(after.grid, after.values + effects).rearranged())
