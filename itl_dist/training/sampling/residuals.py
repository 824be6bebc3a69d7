"""A rough additive model, whose residuals show what one column says beyond the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.encoder import YEAR_DAYS, Field
from itl_dist.data.rows import Rows, observed

_MOST_FIELDS = 32
_BINS = 16
_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Residuals:
    """Targets less the ``effects`` (n,) of some fields, which leave out trends and seasons."""

    values: Array
    effects: dict[int, Array]

    @classmethod
    def of(cls, rows: Rows, fields: Sequence[Field]) -> "Residuals":
        """Take each field's means by bin from the targets in turn, with their extremes cut."""
        values = np.clip(observed(rows.y), *np.quantile(observed(rows.y), [0.005, 0.995]))
        values = values / (np.abs(values).max() or 1.0)
        values -= values.mean()
        plain = [
            j for j, field in enumerate(fields) if not field.trend and field.period != YEAR_DAYS
        ]
        effects = {}
        for j in plain[:_MOST_FIELDS]:
            bins = _bins(rows.X[:, j], fields[j])
            effects[j] = (np.bincount(bins, values) / (np.bincount(bins) + _PRIOR_ROWS))[bins]
            values = values - effects[j]
        return cls(values, effects)

    def with_effect(self, field: int) -> Array:
        """The targets less the effects of all other fields."""
        return np.asarray(self.values + self.effects.get(field, 0.0))


def _bins(x: Array, field: Field) -> Array:
    if field.categories or field.period:
        return np.nan_to_num(x + 1).astype(np.intp)
    some = np.sort(x[:1024])
    return np.searchsorted(some[:: -(-len(some) // _BINS)], x)
