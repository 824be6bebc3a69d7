"""Steps that set the height and the width of the curves, and the place of each level on them."""

import numpy as np

from itl_dist.export.curves import Curves
from itl_dist.export.graph import Tensor, maximum, op, take
from itl_dist.export.maps import interp
from itl_dist.export.steps.base import Earlier, apply_step, curve_step, group_numbers
from itl_dist.model.steps.levels import GroupMaps, LevelMap, LocalLevelMap, Shift, Stretch


@curve_step(LevelMap)
def _level_map(step: LevelMap, curves: Curves) -> Curves:
    return Curves(curves.grid, lambda j: curves.at(step.positions[j]))


@curve_step(LocalLevelMap)
def _local_level_map(step: LocalLevelMap, curves: Curves) -> Curves:
    maps = np.arange(float(len(step.middles)))
    place = interp(curves.at(np.zeros(1)), step.middles, maps)
    shares = maximum(1 - op("Abs", place - maps), 0)
    return Curves(curves.grid, lambda j: curves.at_rows(shares @ step.positions[:, j]))


@curve_step(Stretch)
def _stretch(step: Stretch, curves: Curves) -> Curves:
    grid, move = curves.grid, curves.at(np.zeros(1)) * (1 - step.factor)
    return Curves(grid, lambda j: curves.points(j) * step.factor + move + step.slope * grid[j])


@curve_step(Shift)
def _shift(step: Shift, curves: Curves) -> Curves:
    if step.pointwise:
        return Curves(curves.grid, lambda j: curves.points(j) * (1 + step.slope) + step.offset)
    move = curves.at(np.zeros(1)) * step.slope + step.offset
    return Curves(curves.grid, lambda j: curves.points(j) + move)


@apply_step.register(GroupMaps)
def _group_maps(step: GroupMaps, earlier: Earlier, X: Tensor) -> Curves:
    curves, group = earlier(X), group_numbers(step.groups, X).reshape(-1)
    return Curves(curves.grid, lambda j: curves.at_rows(take(step.positions[:, j], group)))
