"""`itl_dist.model.curves.Curves` and the target's scale, in a graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.graph import (
    Tensor,
    constant,
    finite_columns,
    hstack,
    integers,
    op,
    sort_rows,
    take,
    take_in_rows,
    where,
)
from itl_dist.export.maps import find_piece, interpolate
from itl_dist.model.target_scale import TargetScale

FLOOR_REACH = 8.0
"""`Curves.floor_exit` lies within this distance of 0."""


@dataclass(frozen=True)
class Curves:
    """Piecewise-linear functions of z on a ``grid`` (G,), straight beyond it.

    ``points`` gives the values (n, m) at some increasing positions (m,) in the grid. A file answers
    at a few levels, so each step computes only the points that a later one asks for.
    """

    grid: Array
    points: Callable[[Array], Tensor]
    scale: TargetScale | None = None

    @classmethod
    def of(cls, grid: Array, values: Tensor) -> "Curves":
        """The curves through ``values`` (n, G)."""
        return cls(
            grid, lambda j: values if len(j) == len(grid) else finite_columns(values, len(grid), j)
        )

    @cached_property
    def values(self) -> Tensor:
        """The values (n, G) on the whole grid."""
        return self.points(np.arange(len(self.grid)))

    def at(self, z: Array) -> Tensor:
        """Values (n, k) at positions (k,) that all rows share."""
        below = np.searchsorted(self.grid[1:-1], z, "right")
        share = (z - self.grid[below]) / np.diff(self.grid)[below]
        needed = np.union1d(below[share != 1], below[share != 0] + 1)
        if np.array_equal(self.grid[needed], z):
            return self.points(needed)
        # Runtimes work this matrix out when they load the file, which need not hold it.
        offset = integers(needed[:, None]) - integers(below)
        weights = where(offset.equals(0), 1 - share, where(offset.equals(1), constant(share), 0))
        return self.points(needed) @ weights

    def at_rows(self, z: Tensor) -> Tensor:
        """Values (n, k) at separate positions (n, k) for each row."""
        piece = find_piece(self.grid, z)
        share = (z - take(self.grid, piece)) * take(1 / np.diff(self.grid), piece)
        low = take_in_rows(self.values, piece)
        return low + share * (take_in_rows(self.values, piece + 1) - low)

    def position(self, targets: Array) -> Tensor:
        """The z (n, k) at which each increasing curve takes the ``targets`` (k,), or ±∞."""
        inner = np.r_[0.0, np.ones(len(self.grid) - 2), 0.0][:, None]
        counts = [(self.values <= target).astype(np.float32) @ inner for target in targets]
        piece = hstack(counts).astype(np.int64)
        low = take_in_rows(self.values, piece)
        gap = targets - low
        share = where(gap.equals(0), 0, gap / (take_in_rows(self.values, piece + 1) - low))
        return take(self.grid, piece) + share * take(np.diff(self.grid), piece)

    def floor_exit(self, floors: Array) -> Tensor:
        """`position`, kept where Φ(z) is neither 0 nor 1."""
        return self.position(floors).clip(-FLOOR_REACH, FLOOR_REACH)

    def rearranged(self) -> "Curves":
        """The increasing curves that take the same values."""
        return Curves.of(self.grid, sort_rows(self.values, len(self.grid)))


def decode(scale: TargetScale, u: Tensor) -> Tensor:
    """`TargetScale.decode`: y for u, rounded to any lattice and bounded."""
    y = interpolate(scale.u, scale.y, u)
    if scale.step:
        y = op("Round", (y - scale.origin) / scale.step) * scale.step + scale.origin
        parts = round(1 / scale.step)
        whole = parts > 1 and abs(parts * scale.step - 1) < 1e-9
        if whole and round(scale.origin * parts) / parts == scale.origin:
            y = op("Round", y * parts) / parts
    return y.clip(scale.low, scale.high)
