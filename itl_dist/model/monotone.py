"""Curves that keep order in chosen columns, made from any curves that need not.

A row's curves are computed at every combination of the constrained columns' knots, with its other
columns as they are. Isotonic regression along each column puts that table in order, and the row's
own values are interpolated in it. The table does not depend on those values, so order holds.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.compute.isotonic import pool_violators
from itl_dist.model.curves import Curves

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
    effect, so that a step or a bend needs no knots of its own.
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
class Monotone:
    """Constraints, and the ``slopes`` in z of every curve below and above the grid.

    Curves that each went on at their own slope would cross those of other rows.
    """

    constraints: tuple[Constraint, ...]
    slopes: tuple[float, float]

    @property
    def cells(self) -> int:
        """How many unconstrained curves make one that is constrained."""
        return math.prod(self._shape)

    def curves(self, unconstrained: Callable[[Array], Curves], X: Array) -> Curves:
        """The curves of encoded rows, on the grid of the others and one more point at each end."""
        values, step = [], max(_TABLE_ROWS // self.cells, 1)
        for start in range(0, max(len(X), 1), step):
            rows = X[start : start + step]
            free = unconstrained(self._at_knots(rows))
            table = self._in_order(free.values.reshape(len(rows), *self._shape, len(free.grid)))
            for constraint in self.constraints:
                table = constraint.interpolate(table, rows)
            values.append(table)
        return self.with_tails(free.grid, np.vstack(values))

    def with_tails(self, grid: Array, values: Array) -> Curves:
        """Curves through ``values`` (n, G) that go on at the shared slopes."""
        values = _rounded(values, _UNIT)
        below, above = np.maximum(_rounded(np.array(self.slopes), _UNIT), _UNIT)
        longer = np.column_stack([values[:, 0] - below, values, values[:, -1] + above])
        return Curves(np.r_[grid[0] - 1, grid, grid[-1] + 1], longer)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(constraint.knots) for constraint in self.constraints)

    def _at_knots(self, X: Array) -> Array:
        """A copy of each row for every combination of knots. Missing values stay missing."""
        copies = np.repeat(X[:, None], self.cells, axis=1)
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


def _rounded(values: Array, unit: float) -> Array:
    return np.asarray(np.rint(values / unit) * unit)
