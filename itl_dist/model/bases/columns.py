"""The columns themselves as features: numbers in their own units, and indicators of categories."""

import calendar
from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.encoder import Column, Encoder
from itl_dist.model.bases.base import DenseWhitening

NUMBER = -1
"""As a feature's code: it is its field's value, and no indicator."""


@record("column_basis")
class ColumnBasis:
    """Feature j is field ``fields[j]``, or whether that rounds down to ``codes[j]``, less a mean.

    A missing value counts as the mean. The ``deviations`` say how each was scaled for a penalty.
    """

    sparse: ClassVar[bool] = False
    fields: Annotated[Array, "feature"]
    codes: Annotated[Array, "feature"]
    means: Annotated[Array, "feature"]
    deviations: Annotated[Array, "feature"]

    @classmethod
    def of(cls, encoder: Encoder) -> "ColumnBasis":
        """A time gives indicators of its hour and its weekday, and its date as a number of days."""
        counts = [field.categories or int(field.period) for field in encoder.fields]
        codes = [np.arange(count) if count else np.full(1, NUMBER) for count in counts]
        fields = np.repeat(np.arange(len(codes)), list(map(len, codes)))
        return cls(fields, np.concatenate(codes), np.zeros(len(fields)), np.ones(len(fields)))

    @property
    def size(self) -> int:
        return len(self.fields)

    def features(self, X: Array, dtype: str) -> Array:
        values = X[:, self.fields]
        plain = np.where(self.codes == NUMBER, values, np.floor(values) == self.codes)
        return np.ascontiguousarray(np.where(np.isnan(values), 0, plain - self.means), dtype)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))

    def names(self, encoder: Encoder) -> list[str]:
        """Each feature's column, with any value that it indicates, as in ``shop=north``."""
        fields = [encoder.fields[j] for j in self.fields]
        return [
            field.column + _value(encoder.column(field.column), field.period, code)
            for field, code in zip(fields, self.codes.tolist(), strict=True)
        ]


def _value(column: Column, period: float, code: int) -> str:
    if code == NUMBER:
        return ""
    if column.labels is not None:
        return f"={column.labels[code]}"
    return f"={calendar.day_name[code]}" if period == 7 else f"={code:02}h"
