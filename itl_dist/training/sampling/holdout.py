"""Which rows are held out for tuning and calibration: random ones, the newest, or whole groups."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, texts, times_of
from itl_dist.data.extents import DATES, NUMBERS, UNLIMITED, Extent, Limits, outside
from itl_dist.data.keys import row_keys
from itl_dist.data.weights.pieces import random_keys
from itl_dist.settings import Settings
from itl_dist.training import defaults


@dataclass(frozen=True)
class Holdout:
    """Gives each row a key. Rows are held out in the order of their keys, ties together.

    Rows that are equal in the columns ``repeats`` are a group that no column names. A time
    outside ``time_limits`` is a placeholder, and its row is never held out.
    """

    seed: int
    time_column: str | None
    group_column: str | None
    repeats: tuple[str, ...] = ()
    time_limits: Limits = UNLIMITED

    @classmethod
    def of(cls, settings: Settings, seed: int) -> "Holdout":
        """The rule that the settings ask for."""
        time, group = settings.time_column, settings.group_column
        if time is not None and group is not None:
            raise InputError("give time_column or group_column, not both")
        return cls(seed, None if time is None else str(time), None if group is None else str(group))

    def with_time_limits(self, sample: pa.Table) -> "Holdout":
        """The rule with the limits of a sample's times, if it goes by time."""
        if (name := self.time_column) is None:
            return self
        margins = NUMBERS if kind_of(name, sample[name].type) == "number" else DATES
        return replace(self, time_limits=Extent.of(times_of(sample, name), margins).limits)

    @property
    def random(self) -> bool:
        """Whether rows are held out one by one, by chance."""
        return self.time_column is None and self.group_column is None and not self.repeats

    def keys(self, table: pa.Table, numbers: Array) -> Array:
        """The keys of a table's rows, which have these row numbers."""
        if self.time_column is not None:
            times = times_of(table, self.time_column)
            return np.where(np.isnan(times) | outside(times, self.time_limits), np.inf, -times)
        if self.group_column is not None:
            groups = texts(table[self.group_column]).fill_null("").to_numpy()
            return uniform(pd.util.hash_array(groups), self.seed)
        if self.repeats:
            return uniform(row_keys(table, self.repeats), self.seed)
        return random_keys(table, numbers, self.seed)

    def cutoffs(self, keys: Array, rows: int, fraction: float | None, fields: int = 1) -> Array:
        """The last key of each fold, from the ``keys`` of a sample of ``rows`` rows.

        Small sets get several folds, until enough rows are held out in one or another.
        """
        if fraction == 0 or len(keys) < defaults.FEWEST_VALIDATED_ROWS:
            return np.empty(0)
        if fraction is None:
            fraction = defaults.validation_fraction(rows)
            fraction = min(
                fraction, defaults.MAX_VALIDATION_ROWS / (rows if self.random else len(keys))
            )
        size = max(1, round(fraction * (rows if self.random else len(keys))))
        size = min(size, len(keys) // 2)
        folds = min(
            -(-defaults.enough_validation_rows(fields) // size), round(len(keys) / size), 10
        )
        ends = size * np.arange(1, 2 if self.time_column else folds + 1)
        ordered = np.sort(keys)
        if ordered[0] == ordered[-1]:
            name = self.time_column or self.group_column
            raise InputError(
                f"column {name!r} has one value only, so no rows can be held out by it"
            )
        cutoffs = np.unique(ordered[np.minimum(ends, len(keys)) - 1])
        if cutoffs[0] == ordered[-1]:  # Ties must leave some rows to train on.
            return ordered[ordered < ordered[-1]][-1:]
        return cutoffs
