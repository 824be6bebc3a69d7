"""The part that carries a steady trend on into the future.

Trees, networks and smooth kernels all level off past their last row. So the trend is a line with
hardly any penalty, and those parts are built from the target less that line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.encoder import YEAR_DAYS, Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.dense import LinearBasis
from itl_dist.model.bases.embedding import CycleAxis, Embedding, NumberAxis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext, Part


@dataclass(frozen=True, kw_only=True)
class TrendPart(Part):
    """A line in each time that the target follows steadily."""

    weight_is_tuned: ClassVar[bool] = False
    weight: float = 1000.0
    level_weight: float = 1e-4

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return any(column.steady for column in columns)

    def build(self, context: BuildContext) -> LinearBasis:
        if (trend := Trend.of(context)) is None:
            raise InputError("kernel: 'trend' needs a timestamp among the inputs, or a time_column")
        return trend.basis


@dataclass(frozen=True)
class Trend:
    """The part's features, and their least-squares ``slopes`` on the encoded target."""

    basis: LinearBasis
    slopes: Array

    @classmethod
    def of(cls, context: BuildContext) -> "Trend | None":
        """The trend of the context's rows, if a field is steady."""
        steady = [j for j, field in enumerate(context.fields) if field.steady]
        return context.cached("trend", lambda: cls._fit(context, steady)) if steady else None

    @classmethod
    def _fit(cls, context: BuildContext, steady: Sequence[int]) -> "Trend":
        rows = context.rows[: defaults.EMBEDDING_ROWS]
        axes = [NumberAxis.learn(j, rows.X[:, j], rows.weight, "standard") for j in steady]
        lines = Embedding(tuple(axes))
        basis = LinearBasis(lines, lines(rows.X[:1]).shape[1])
        years = [j for j, field in enumerate(context.fields) if field.period == YEAR_DAYS]
        seasons = [wave for j in years for wave in CycleAxis(j, YEAR_DAYS)(rows.X)]
        design = np.column_stack([basis.features(rows.X, "float64"), *seasons, np.ones(len(rows))])
        root = np.sqrt(rows.weight)
        target = context.task.point_target(rows.y)
        slopes = np.linalg.lstsq(design * root[:, None], target * root)[0]
        return cls(basis, slopes[: basis.size])

    def __call__(self, X: Array) -> Array:
        """The line's values (n,) at encoded rows."""
        return np.asarray((self.basis.features(X, "float64") * self.slopes).sum(axis=1))


def detrended(context: BuildContext, rows: Rows) -> Array:
    """The encoded targets of some rows, less the context's trend if it has one."""
    target, trend = context.task.point_target(rows.y), Trend.of(context)
    return target if trend is None else target - trend(rows.X)
