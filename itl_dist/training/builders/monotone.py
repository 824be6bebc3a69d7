"""The part that gives each constrained column a smooth effect, which dense parts cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import isotonic_regression

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.monotone import MonotoneBasis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext, Part
from itl_dist.training.builders.metric import embedding
from itl_dist.training.builders.trend import detrended

_ROWS = 20_000
_SHAPES = 8
"""The smoothest shapes of each effect, from which a quick estimate is made."""


@dataclass(frozen=True, kw_only=True)
class MonotonePart(Part):
    """A function of each column in ``monotonic_cst``."""

    sparse: ClassVar[bool] = True

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return any(column.sign for column in columns)

    def build(self, context: BuildContext) -> MonotoneBasis:
        if not self.suits(context.fields, len(context.rows)):
            raise InputError("kernel: 'monotone' needs a column in monotonic_cst")
        X = context.rows.X[: defaults.EMBEDDING_ROWS]
        return context.cached("monotone", lambda: MonotoneBasis.learn(X, context.fields))


@dataclass(frozen=True)
class MonotoneEffects:
    """The part's features, and a quick estimate of the ``values`` of its leaves.

    A network does not see the constrained fields. It learns the target less these effects, which
    are then solved for beside it.
    """

    basis: MonotoneBasis
    values: Array

    @classmethod
    def of(cls, context: BuildContext) -> "MonotoneEffects | None":
        """Least squares beside a line in each free field, if any field is constrained."""
        if not MonotonePart.suits(context.fields, len(context.rows)):
            return None
        basis, rows = MonotonePart(name="monotone").build(context), context.rows[:_ROWS]
        if not context.task.fits_residuals:
            return cls(basis, np.zeros(basis.size))
        shapes = [block.matrix[:, -_SHAPES:] for block in basis.whitening(rows.X, "float64").blocks]
        leaves, lines = basis.features(rows.X, "float64"), _free_lines(context, rows.X)
        design = np.column_stack([*(s[k] for s, k in zip(shapes, leaves, strict=True)), lines])
        share = rows.weight / rows.weight.sum()
        design -= share @ design
        scaled = design.T * share
        normal = scaled @ design + np.eye(len(scaled)) / len(rows)
        found = np.linalg.solve(normal, scaled @ detrended(context, rows))
        each = np.split(found, np.cumsum([shape.shape[1] for shape in shapes]))[:-1]
        values = np.concatenate(list(map(np.matmul, shapes, each)))
        ends = np.cumsum(basis.leaf_counts)
        for end, count, sign in zip(ends, basis.leaf_counts, basis.bins.signs, strict=True):
            known = slice(end - count + 1, end)
            fit = isotonic_regression(sign * values[known], weights=basis.shares[known])
            values[known] = sign * fit.x
        return cls(basis, values)

    def __call__(self, X: Array) -> Array:
        """The sum (n,) of the effects at encoded rows."""
        basis = SumBasis((self.basis,))
        return np.asarray(self.values[basis.leaves(X) + basis.offsets[:, None]].sum(axis=0))


def _free_lines(context: BuildContext, X: Array) -> Array:
    """The coordinates of the free fields, or of a wide table's strongest."""
    return embedding(replace(context, screens=True, _cache={}), "rank")(X)
