"""The steps by which stored models of releases up to 0.4.0 keep order. No fit makes them now.

A row's curves are computed at every combination of the constrained columns' knots, with its other
columns as they are. Isotonic regression along each column puts that table in order, and the row's
values are interpolated in it. The table does not depend on those values, so order holds.
"""

import math
from functools import cached_property
from typing import Annotated, cast

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.compute.isotonic import pool_violators
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import Pipeline, Promise, Step

# Rounding in an interpolation could undo order in the last digit. So values are whole multiples
# of _UNIT up to _LARGEST, and shares of _SHARE_UNIT: their products and sums are exact in 53 bits.
_UNIT = 2.0**-22
_SHARE_UNIT = 2.0**-14
_LARGEST = 2.0**15
_TABLE_ROWS = 4096


@record("constraint")
class Constraint:
    """Answers rise with ``sign`` times a field. ``knots`` are increasing values of that product.

    ``weights`` are the shares of the training rows near each knot. ``places`` say where each of the
    finer ``points`` lies among the knots, counted from 0. They follow the shape of the column's
    effect, so that a step or a bend needs no further knots.
    """

    field: int
    sign: int
    knots: Annotated[Array, "knot"]
    weights: Annotated[Array, "knot"]
    points: Annotated[Array, "point"]
    places: Annotated[Array, "point"]

    def interpolate(self, table: Array, X: Array) -> Array:
        """Each row's entry (n, ...) of its table (n, knots, ...), flat beyond the knots."""
        last = len(self.knots) - 1
        # A row whose value is missing has the same entry at every knot.
        values = np.clip(np.nan_to_num(self.sign * X[:, self.field]), *self.points[[0, -1]])
        place = interpolate(self.points, self.places, values) if last else np.zeros(len(X))
        below, rows = place.astype(np.intp), np.arange(len(X))
        share = _rounded(place - below, _SHARE_UNIT).reshape(-1, *[1] * (table.ndim - 2))
        low, high = table[rows, below], table[rows, np.minimum(below + 1, last)]
        return _rounded(low + share * (high - low), _UNIT)


@record("monotone")
class Monotone(Step):
    """Constraints, and the ``slopes`` in z of every curve below and above the grid."""

    stage = "constraints"
    tilts_tails = False
    ensures = Promise.INPUT_ORDER
    keeps = Promise.LEVEL_ORDER | Promise.TOTALS

    constraints: tuple[Constraint, ...]
    slopes: tuple[float, float]

    @property
    def cost(self) -> int:
        return math.prod(self._shape)

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        """The curves of encoded rows, on the grid of the others and one more point at each end."""
        values, step = [], max(_TABLE_ROWS // self.cost, 1)
        for start in range(0, max(len(X), 1), step):
            rows = X[start : start + step]
            free = earlier(self._at_knots(rows))
            table = self._in_order(free.values.reshape(len(rows), *self._shape, len(free.grid)))
            for constraint in self.constraints:
                table = constraint.interpolate(table, rows)
            values.append(table)
        return _with_tails(free.grid, np.vstack(values), self.slopes)

    def at_typical_values(self, X: Array) -> Array:
        """The encoded rows, with each constrained column at its most common knot."""
        X = X.copy()
        for each in self.constraints:
            X[:, each.field] = each.sign * each.knots[each.weights.argmax()]
        return X

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(constraint.knots) for constraint in self.constraints)

    def _at_knots(self, X: Array) -> Array:
        """A copy of each row for every combination of knots. Missing values stay missing."""
        copies = np.repeat(X[:, None], self.cost, axis=1)
        indices = np.indices(self._shape).reshape(len(self._shape), -1)
        for constraint, index in zip(self.constraints, indices, strict=True):
            known = ~np.isnan(X[:, constraint.field])
            copies[known, :, constraint.field] = constraint.sign * constraint.knots[index]
        return copies.reshape(-1, X.shape[1])

    def _in_order(self, table: Array) -> Array:
        """A table (n, knots, ..., G) that rises along every axis but the first."""
        table = np.clip(table, -_LARGEST, _LARGEST, dtype=np.float64, order="C")
        for axis, constraint in enumerate(self.constraints, 1):
            lines = table.reshape(
                math.prod(table.shape[:axis]), table.shape[axis], math.prod(table.shape[axis + 1 :])
            )
            pool_violators(lines, constraint.weights)
        # Isotonic regression keeps the order along the other axes, but only up to rounding.
        table = _rounded(table, _UNIT)
        for axis in range(1, table.ndim):
            np.maximum.accumulate(table, axis, out=table)
        return table


@record("shared_tails")
class SharedTails(Step):
    """Give constrained curves their shared slopes again, after their levels have moved."""

    stage = "groups"
    tilts_tails = False
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER | Promise.COVERAGE

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        curves, slopes = earlier(X), cast(Monotone, earlier.find(Monotone)).slopes
        return _with_tails(curves.grid[1:-1], curves.values[:, 1:-1], slopes)


def _with_tails(grid: Array, values: Array, slopes: tuple[float, float]) -> Curves:
    """Curves through ``values`` (n, G) that go on at these slopes."""
    values = _rounded(values, _UNIT)
    below, above = np.maximum(_rounded(np.array(slopes), _UNIT), _UNIT)
    longer = np.column_stack([values[:, 0] - below, values, values[:, -1] + above])
    return Curves(np.r_[grid[0] - 1, grid, grid[-1] + 1], longer)


def _rounded(values: Array, unit: float) -> Array:
    return np.asarray(np.rint(values / unit) * unit)
