"""The step that gives curves a heavy tail, beyond the levels that rows can bear out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, log_ndtr, ndtr, ndtri

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Promise, input_order_if
from itl_dist.model.target_scale import TargetScale

_FAR_GRID = np.r_[np.arange(1.5, 5, 0.25), 5, 5.5, 6, 7]
"""The z that tails add to a grid. The last has one row in 10¹² beyond it."""
INNER_SHARE = 4.0
"""A tail's unit is the rise of Q from the level with this many times its share beyond it."""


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
        return np.asarray(ndtr(-self.curves.floor_exit(self.floor)))[:, None]

    def at(self, shares: Array) -> Array:
        """The mirrored targets (n, k) that have these shares (n, k) or (1, k) of all beyond."""
        return self.sign * self.scale.unrounded(self.curves.at(-self.sign * ndtri(shares)))


def tail_units(inner: Array, threshold: Array, line: tuple[float, float] | None) -> Array:
    """The units of a `ParetoTail`, for curves with these values at its two shares."""
    return threshold - inner if line is None else np.maximum(line[0] + line[1] * threshold, 0)


@record("pareto_tail")
class ParetoTail(CurveStep):
    """A generalised Pareto tail on one `Side`, in the target's units.

    The excess with a share p beyond it is ``size`` ((``share`` / p)^ξ - 1) / ξ units, for
    ξ = ``shape``. Its rise takes over from the curve's at p = ``start``, and stops at ``limit``.

    The usual unit is a rise of the curve, which a higher curve may have less of. With ``unit_line``
    (a, b), it is a + b × the threshold instead, and the tail never lies inside the curve.
    """

    stage = "tails"

    scale: TargetScale
    sign: int
    floor: float | None
    share: float
    start: float
    shape: float
    size: float
    limit: float
    unit_line: tuple[float, float] | None = None

    @property
    def keeps(self) -> Promise:
        ordered = self.floor is None and self.unit_line is not None and self.unit_line[1] >= 0
        return Promise.LEVEL_ORDER | Promise.COVERAGE | input_order_if(ordered)

    def __call__(self, curves: Curves) -> Curves:
        z = np.sort(self.sign * curves.grid)
        z = np.concatenate([z, _FAR_GRID[z[-1] + 0.1 < _FAR_GRID]])
        values = curves.at(self.sign * z)
        side = Side(curves, self.scale, self.sign, self.floor)
        shares = side.chance() * [INNER_SHARE * self.share, self.share, self.start]
        start, (inner, threshold, base) = shares[:, 2:], side.at(shares).T[:, :, None]
        first = z.searchsorted(-ndtri(start.max(initial=0.0)))
        depth = np.log(start) - log_ndtr(-z[first:])
        unit = tail_units(inner, threshold, self.unit_line)
        size = self.size * (self.share / self.start) ** self.shape * unit
        y = base + size * (depth * exprel(self.shape * depth))
        y = self.sign * np.minimum(y, np.maximum(base, self.limit))
        u = self.scale.last(y.ravel()).reshape(y.shape)
        if self.unit_line is not None:
            u = (np.maximum if self.sign > 0 else np.minimum)(u, values[:, first:])
        values[:, first:] = np.where(depth > 0, u, values[:, first:])
        # The way from u to y and back may lose a last digit, and with it the order.
        outer = values[:, max(first - 1, 0) :]
        (np.maximum if self.sign > 0 else np.minimum).accumulate(outer, axis=1, out=outer)
        order = slice(None, None, self.sign)
        return Curves(self.sign * z[order], np.ascontiguousarray(values[:, order]))
