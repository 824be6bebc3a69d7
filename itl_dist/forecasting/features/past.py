"""What is known of a series at an origin. Features read the past through this alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itl_dist._util.records import Array


@dataclass(frozen=True)
class Past:
    """``values`` (series, periods) that end at period ``end``, as n rows see them.

    Row i sees its ``series`` during the ``lookback`` periods up to its ``origins``. Whatever
    else it asks for is missing, so no feature can look ahead, or further back than a model keeps.
    """

    values: Array
    end: int
    series: Array
    origins: Array
    lookback: int

    def at(self, periods: Array) -> Array:
        """Each row's value (n,) in the period given for it."""
        low, high = self._visible
        index = periods - self._first
        found = self.values[self.series, index.clip(0, self.values.shape[1] - 1)]
        return np.where((low <= index) & (index < high), found, np.nan)

    def total(self, length: int, last: Array | None = None) -> tuple[Array, Array]:
        """The sum and the count (n,) of the values in ``length`` periods up to ``last``.

        By default, that is the origin.
        """
        stop = (self.origins if last is None else last) + 1 - self._first
        start, stop = (np.clip(index, *self._visible) for index in (stop - length, stop))
        sums, counts = (
            running[self.series, stop] - running[self.series, start] for running in self._running
        )
        return sums, counts

    def mean(self, length: int, last: Array | None = None) -> Array:
        """The mean of `total`, NaN where there is no value."""
        return ratio(*self.total(length, last))

    def latest(self, flags: Array | None = None) -> Array:
        """The last period (n,) with a value, or with a flag. With none, one before the lookback."""
        flags = ~np.isnan(self.values) if flags is None else flags
        places = np.where(flags, np.arange(1, flags.shape[1] + 1, dtype=np.int32), 0)
        places = np.pad(np.maximum.accumulate(places, axis=1), [(0, 0), (1, 0)])
        found = places[self.series, self._visible[1]]
        never = self.origins - self.lookback
        return np.where(found > 0, np.maximum(found - 1 + self._first, never), never)

    def changes(self, lag: int) -> "Past":
        """The sizes of the changes over ``lag`` periods."""
        sizes = np.abs(self.values[:, lag:] - self.values[:, :-lag])
        sizes = np.pad(sizes, [(0, 0), (1, 0)], constant_values=np.nan)
        return replace(self, values=sizes, lookback=self.lookback - lag)

    @property
    def _first(self) -> int:
        return self.end + 1 - self.values.shape[1]

    @cached_property
    def _visible(self) -> tuple[Array, Array]:
        stop, size = self.origins + 1 - self._first, self.values.shape[1]
        return (stop - self.lookback).clip(0, size), stop.clip(0, size)

    @cached_property
    def _running(self) -> tuple[Array, Array]:
        known = ~np.isnan(self.values)
        sums = np.cumsum(np.where(known, self.values, 0), axis=1, dtype=np.float64)
        counts = np.cumsum(known, axis=1, dtype=np.int32)
        return np.pad(sums, [(0, 0), (1, 0)]), np.pad(counts, [(0, 0), (1, 0)])


def ratio(above: Array, below: Array) -> Array:
    """The quotient, NaN where it would divide by zero."""
    return np.asarray(above / np.where(below == 0, np.nan, below))


def mean_of(values: Sequence[Array] | Array) -> Array:
    """For each row, the mean of those that it has."""
    return ratio(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))


def first_of(*values: Array | float) -> Array:
    """For each row, the first that it has."""
    found = np.asarray(values[0])
    for other in values[1:]:
        found = np.where(np.isnan(found), other, found)
    return found
