"""Each row's answer as a function of the level, stored on a fixed grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.interpolation import interpolate_rows, invert_rows
from itl_dist.model.target_scale import TargetScale


@dataclass(frozen=True)
class Curves:
    """Piecewise-linear functions of the warped level z, straight beyond the grid.

    ``grid`` (G,) is increasing and belongs to the model, so the value at one level never
    depends on which others are asked. ``values`` is (n, G): on the scale of the fit, unless
    the curves bring another ``scale`` that maps them to answers.
    """

    grid: Array
    values: Array
    scale: TargetScale | None = None

    @classmethod
    def join(cls, parts: Sequence["Curves"]) -> "Curves":
        """The rows of the parts, in order."""
        return cls(parts[0].grid, np.vstack([part.values for part in parts]), parts[0].scale)

    def at(self, z: Array) -> Array:
        """Values (n, k) at shared positions (k,) or at separate ones for each row (n, k)."""
        return interpolate_rows(self.grid, self.values, np.array(z, np.float64, order="C", ndmin=2))

    def position(self, values: Array) -> Array:
        """The z at which each increasing curve takes its row's value (n,)."""
        return invert_rows(self.grid, self.values, np.ascontiguousarray(values, np.float64))

    def floor_exit(self, floor: float) -> Array:
        """The z (n,) at which each curve passes ``floor``, kept where Φ(z) is neither 0 nor 1."""
        return np.asarray(self.position(np.full(len(self.values), floor)).clip(-8, 8))

    def stretched(self, factors: Array) -> "Curves":
        """Each curve, scaled by a factor (n,) about its value at z = 0."""
        middle = self.at(np.zeros(1))
        return Curves(self.grid, middle + factors[:, None] * (self.values - middle))

    def rearranged(self) -> "Curves":
        """The increasing curves that take the same values."""
        return Curves(self.grid, np.sort(self.values, axis=1))

    def __getitem__(self, rows: Array | slice) -> "Curves":
        return Curves(self.grid, np.ascontiguousarray(self.values[rows]), self.scale)
