"""The last steps of a regressor's calibration: its shape, its far tails and its mean."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import exprel, log_ndtr, ndtr, ndtri

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.model.curves import Curves
from itl_dist.model.tasks.target_scale import TargetScale

_FAR_GRID = np.r_[np.arange(1.5, 5, 0.25), 5, 5.5, 6, 7]
"""The z that tails add to a grid. The last has one row in 10¹² beyond it."""
INNER_SHARE = 4.0
"""A tail's unit is the rise of Q from the level with this many times its share beyond it."""


@record("floor_shift")
class FloorShift:
    """Move each curve along z, so that it leaves a point mass at the right level.

    The mass ends at u = ``floor``. Curves that leave it at ``exits`` move by ``shifts``.
    """

    floor: float
    exits: Annotated[Array, "exit"]
    shifts: Annotated[Array, "exit"]

    def __call__(self, curves: Curves) -> Curves:
        shift = np.interp(floor_exit(curves, self.floor), self.exits, self.shifts)
        return Curves(curves.grid, curves.at(curves.grid - shift[:, None]))


def floor_exit(curves: Curves, floor: float) -> Array:
    """The z (n,) at which each curve passes ``floor``, kept where Φ(z) is neither 0 nor 1."""
    return np.asarray(curves.position(np.full(len(curves.values), floor)).clip(-8, 8))


@record("shape_map")
class ShapeMap:
    """Move values within each curve's own range, so that a gap between two modes stays empty.

    A value's place is 0 at z = -``reach`` and 1 at z = ``reach``. Places go from ``before`` to
    ``after``. The grid gets finer, since a curve crosses a gap in one step of it.
    """

    reach: float
    before: Annotated[Array, "place"]
    after: Annotated[Array, "place"]

    def __call__(self, curves: Curves) -> Curves:
        grid = np.interp(
            np.arange(4 * len(curves.grid) - 3) / 4, range(len(curves.grid)), curves.grid
        )
        low, width = self.frame(curves, self.reach)
        places = (curves.at(grid) - low) / width
        moved = interpolate(self.before, self.after, places.ravel()).reshape(places.shape)
        return Curves(grid, low + width * moved)

    @staticmethod
    def frame(curves: Curves, reach: float) -> tuple[Array, Array]:
        """The value (n, 1) at place 0, and the distance from there to place 1."""
        ends = curves.at(np.array([-reach, reach]))
        return ends[:, :1], np.maximum(np.diff(ends), 1e-12)


@dataclass(frozen=True)
class Side:
    """The upper side of some curves, or with ``sign`` -1 the lower one, mirrored.

    Shares are counted among the targets that lie beyond a point mass that ends at u = ``floor``.
    """

    curves: Curves
    scale: TargetScale
    sign: int
    floor: float | None

    def chance(self) -> Array:
        """The chance (n, 1) of a target beyond the floor, or 1 (1, 1) if there is none."""
        if self.floor is None:
            return np.ones((1, 1))
        return np.asarray(ndtr(-floor_exit(self.curves, self.floor)))[:, None]

    def at(self, shares: Array) -> Array:
        """The mirrored targets (n, k) that have these shares (n, k) or (1, k) of all beyond."""
        return self.sign * self.scale.unrounded(self.curves.at(-self.sign * ndtri(shares)))


@record("pareto_tail")
class ParetoTail:
    """A generalised Pareto tail on one `Side`, in the target's own units.

    The excess with a share p beyond it is ``size`` ((``share`` / p)^ξ - 1) / ξ units, for
    ξ = ``shape``. Its rise takes over from the curve's at p = ``start``, and stops at ``limit``.
    """

    scale: TargetScale
    sign: int
    floor: float | None
    share: float
    start: float
    shape: float
    size: float
    limit: float

    def __call__(self, curves: Curves) -> Curves:
        z = np.sort(self.sign * curves.grid)
        z = np.concatenate([z, _FAR_GRID[z[-1] + 0.1 < _FAR_GRID]])
        values = curves.at(self.sign * z)
        side = Side(curves, self.scale, self.sign, self.floor)
        shares = side.chance() * [INNER_SHARE * self.share, self.share, self.start]
        start, (inner, threshold, base) = shares[:, 2:], side.at(shares).T[:, :, None]
        first = z.searchsorted(-ndtri(start.max(initial=0.0)))
        depth = np.log(start) - log_ndtr(-z[first:])
        size = self.size * (self.share / self.start) ** self.shape * (threshold - inner)
        y = base + size * (depth * exprel(self.shape * depth))
        y = self.sign * np.minimum(y, np.maximum(base, self.limit))
        u = self.scale.last(y.ravel()).reshape(y.shape)
        values[:, first:] = np.where(depth > 0, u, values[:, first:])
        # The way from u to y and back may lose a last digit, and with it the order.
        outer = values[:, max(first - 1, 0) :]
        (np.maximum if self.sign > 0 else np.minimum).accumulate(outer, axis=1, out=outer)
        order = slice(None, None, self.sign)
        return Curves(self.sign * z[order], np.ascontiguousarray(values[:, order]))


@record("balance")
class Balance:
    """Raise each curve's mean by an amount that depends on its value at z = 1.

    ``amounts`` are given at the values ``heights``. A quantile curve is stretched by that amount
    above its middle, or above ``floor`` if that is higher. With ``shifts``, the whole curve moves
    instead: by that multiple of its middle's height above ``floor``, or of 1 if there is none.
    """

    heights: Annotated[Array, "height"]
    amounts: Annotated[Array, "height"]
    floor: float | None
    shifts: bool

    def __call__(self, curves: Curves) -> Curves:
        middle, height = curves.at(np.arange(2.0)).T[:, :, None]
        amount = np.interp(height, self.heights, self.amounts)
        if self.shifts:
            unit = 1.0 if self.floor is None else np.maximum(middle - self.floor, 0)
            return Curves(curves.grid, curves.values + amount * unit)
        pivot = middle if self.floor is None else np.maximum(middle, self.floor)
        values = np.maximum(curves.values - pivot, 0)
        values *= 1 + amount
        values += np.minimum(curves.values, pivot)
        return Curves(curves.grid, values)
