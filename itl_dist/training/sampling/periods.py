"""The periods of a time column: days on its clock, or equal steps of a number."""

import datetime
import functools
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.columns import days, kind_of, numbers
from itl_dist.data.rows import Source
from itl_dist.executors.base import Executor

NO_TIME = math.inf
"""The position of the rows whose time is missing."""

_MOST_STEPS = 5000


@dataclass(frozen=True)
class Periods:
    """Period k starts at k × ``width``. With no width, the column holds dates and k counts days."""

    column: str
    width: float | None = None

    @classmethod
    def of(cls, source: Source, executor: Executor, column: str) -> "Periods":
        """Days, or each whole number, or else the power of ten that gives 100 to 1,000 periods."""
        blocks = executor.scan(source, [column], functools.partial(_distinct, column))
        found = [values for values in blocks if values is not None]
        if not found:
            return cls(column)
        values = np.unique(np.concatenate(found))
        if len(values) < 2 or (len(values) < _MOST_STEPS and not (values % 1).any()):
            return cls(column, max(float(np.gcd.reduce(np.diff(values).astype(np.int64))), 1.0))
        return cls(column, 10.0 ** math.ceil(math.log10(np.ptp(values) / 1000)))

    def elapsed(self, table: pa.Table) -> Array:
        """Each row's time in periods, NaN where it is missing."""
        values, what = table[self.column], f"the time column {self.column!r}"
        return days(values, what) if self.width is None else numbers(values, what) / self.width

    def locate(self, table: pa.Table) -> Array:
        """The number of each row's period, or `NO_TIME`."""
        elapsed = self.elapsed(table)
        return np.where(np.isnan(elapsed), NO_TIME, np.floor(elapsed))

    def name(self, position: float) -> str:
        """A period as a person writes it."""
        if position == NO_TIME:
            return "no time"
        if self.width is None:
            return str(np.datetime64(int(position), "D"))
        return f"{self.column} {position * self.width:.12g}"

    def is_future(self, position: float) -> bool:
        """Whether the period is a day that has not yet begun anywhere."""
        today = datetime.datetime.now(datetime.UTC).timestamp() / 86_400
        return self.width is None and position > today + 1


def _distinct(column: str, table: pa.Table, start: int) -> Array | None:
    """Some of a numeric column's values, with both ends. None for dates."""
    if kind_of(column, table[column].type) != "number" or table[column].null_count == len(table):
        return None
    values = np.unique(numbers(table[column], f"the time column {column!r}"))
    values = values[~np.isnan(values)]
    return np.concatenate([values[:_MOST_STEPS], values[-1:]])
