"""Each row's answer as a function of the level, stored on a fixed grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate_rows, invert_rows


@dataclass(frozen=True)
class Curves:
    """Piecewise-linear functions of the warped level z, straight beyond the grid.

    ``grid`` (G,) is increasing and belongs to the model, so the value at one level never
    depends on which others are asked. ``values`` is (n, G): on the scale of the fit, or if
    ``plain`` in the target's own units.
    """

    grid: Array
    values: Array
    plain: bool = False

    def at(self, z: Array) -> Array:
        """Values (n, k) at shared positions (k,) or at each row's own (n, k)."""
        return interpolate_rows(self.grid, self.values, np.array(z, np.float64, order="C", ndmin=2))

    def position(self, values: Array) -> Array:
        """The z at which each increasing curve takes its row's value (n,)."""
        return invert_rows(self.grid, self.values, np.ascontiguousarray(values, np.float64))

    def stretched(self, factors: Array) -> "Curves":
        """Each curve, scaled by its own factor (n,) about its value at z = 0."""
        middle = self.at(np.zeros(1))
        return Curves(self.grid, middle + factors[:, None] * (self.values - middle))

    def rearranged(self) -> "Curves":
        """The increasing curves that take the same values."""
        return Curves(self.grid, np.sort(self.values, axis=1))

    def __getitem__(self, rows: Array | slice) -> "Curves":
        return Curves(self.grid, np.ascontiguousarray(self.values[rows]), self.plain)


class Adjustment(Protocol):
    """A step of calibration. It maps increasing curves to increasing curves, row by row."""

    def __call__(self, curves: Curves) -> Curves:
        """The adjusted curves."""


def adjust(curves: Curves, adjustments: Iterable[Adjustment]) -> Curves:
    """Apply the adjustments in order."""
    for adjustment in adjustments:
        curves = adjustment(curves)
    return curves


@record("level_map")
class LevelMap:
    """Answer each point of the grid with the curve's value at another position."""

    positions: Annotated[Array, "grid"]

    def __call__(self, curves: Curves) -> Curves:
        return Curves(curves.grid, curves.at(self.positions))


@record("local_level_map")
class LocalLevelMap:
    """A `LevelMap` for each of a few ``middles``, blended by the curve's own value at z = 0."""

    middles: Annotated[Array, "middle"]
    positions: Annotated[Array, "middle grid"]

    def __call__(self, curves: Curves) -> Curves:
        place = np.interp(curves.at(np.zeros(1))[:, 0], self.middles, np.arange(len(self.middles)))
        below = np.minimum(place.astype(np.intp), len(self.middles) - 2)
        share = (place - below)[:, None]
        positions = (1 - share) * self.positions[below] + share * self.positions[below + 1]
        return Curves(curves.grid, curves.at(positions))


@record("stretch")
class Stretch:
    """Scale each curve by ``factor`` about its value at z = 0, then add ``slope * z``."""

    factor: float
    slope: float

    def __call__(self, curves: Curves) -> Curves:
        middle = curves.at(np.zeros(1))
        values = curves.values - middle
        values *= self.factor
        values += middle
        values += self.slope * curves.grid
        return Curves(curves.grid, values)


@record("group_maps")
class GroupMaps:
    """A `LevelMap` for each of the increasing ``values`` of a field, and a last one for the rest.

    Rows of one group all move to the same positions, so they keep their order at each level.
    """

    field: int | None
    values: Annotated[Array, "group"]
    positions: Annotated[Array, "group_map position"]

    def groups(self, X: Array) -> Array:
        """The index (n,) of each encoded row's map."""
        if self.field is None:
            return np.zeros(len(X), np.intp)
        found = np.searchsorted(self.values, X[:, self.field])
        known = np.r_[self.values, np.nan][found] == X[:, self.field]
        return np.where(known, found, len(self.values))

    def __call__(self, curves: Curves, X: Array) -> Curves:
        return Curves(curves.grid, curves.at(self.positions[self.groups(X)]))
