"""Features of a series' past, and the scale on which series of any size are alike.

Stored forecasters were fitted to these very features, so their names and formulas are part of the
model format. Other features need a new record.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.forecasting.past import Past, first_of, mean_of, ratio

Scaling = Literal["none", "divide", "standardize"]

STEP = "step"
LARGEST = 50.0
"""Scaled values are cut off here. Quantiles do not feel it, and a flat past makes no infinity."""
_BASE_CYCLES = 4
_PRIOR_CHANGES = 2


@record("lags")
class Lags:
    """The periods in a ``cycle``, in a ``long_cycle`` and in a ``year``, or 1 and 0 for none.

    The kernel model learns (y - base) / scale. With the ``scaling`` "divide", the base is 0, which
    keeps a point mass there. With "none", the scale is 1 as well, which keeps counts whole.
    A series with no past is taken to be of the panel's ``center`` and ``spread``. One with little
    is taken to change by the share ``unrest`` of its size, and by at least ``least_scale``.
    """

    cycle: int
    long_cycle: int
    year: int
    scaling: Scaling
    center: float
    spread: float
    unrest: float
    least_scale: float

    @property
    def windows(self) -> list[int]:
        """The lengths of the trailing means."""
        return sorted({2, *(self.cycle * count for count in (1, 2, 4, 8, 16, 32))} - {1})

    @property
    def recent(self) -> int:
        """How far features of other columns look back."""
        return 8 * self.cycle

    @property
    def lookback(self) -> int:
        """How far features of the target look back."""
        years = 2 * self.year + (_BASE_CYCLES + 1) * self.cycle
        return max(self.windows[-1], 6 * self.long_cycle, years, 48)


@dataclass(frozen=True)
class Lagged:
    """The features of rows that forecast ``periods`` from the origins of ``past``."""

    lags: Lags
    past: Past
    periods: Array

    @cached_property
    def base(self) -> Array:
        """What is taken from each row's target (n,)."""
        if self.lags.scaling != "standardize":
            return np.zeros(len(self.periods))
        return first_of(self._baseline(0), self._last, self.lags.center)

    @cached_property
    def scale(self) -> Array:
        """What each row's target is then divided by (n,)."""
        if self.lags.scaling == "none":
            return np.ones(len(self.periods))
        return self.change if self.lags.scaling == "standardize" else self.change + self._size

    @cached_property
    def change(self) -> Array:
        """The mean change (n,) from one period to the next."""
        lags, (total, count) = self.lags, self.past.changes(1).total(self.lags.lookback)
        mean = (total + _PRIOR_CHANGES * lags.unrest * self._size) / (count + _PRIOR_CHANGES)
        return np.where(np.isnan(self._last), lags.spread, np.maximum(mean, lags.least_scale))

    def scaled(self, values: Array) -> Array:
        """Targets as the kernel model sees them."""
        return self._relative(values - self.base)

    def features(self, same_dates: Sequence[Array]) -> dict[str, Array]:
        """By name, the features (n,). A daily clock gives the same dates' periods in past years."""
        past, lags = self.past, self.lags
        cycle, same = lags.cycle, self._same_phase(lags.cycle, 12)
        levels = {"last": self._last, "before last": past.at(past.origins - 1)}
        levels |= {f"mean of {length}": past.mean(length) for length in lags.windows}
        levels["mean of all"] = past.mean(lags.lookback)
        if cycle > 1:
            levels |= {"same phase": same[0], "same phase before": same[1]}
            levels |= {f"same phase, mean of {k}": mean_of(same[:k]) for k in (4, 12)}
        levels["median"] = _median(same[:7])
        if lags.long_cycle:
            longer = self._same_phase(lags.long_cycle, 4)
            levels |= {"same long phase": longer[0], "same long phase, median": _median(longer)}
        # A run of zeros is often a time out of stock, after which demand is as it was.
        active = past.latest(np.abs(past.values) > 0)
        levels["mean before the zeros"] = past.mean(8 * cycle, active)
        nonzero = replace(past, values=np.where(past.values == 0, np.nan, past.values))
        levels["mean without zeros"] = nonzero.mean(lags.windows[-1])
        changes = past.changes(cycle)
        moves = {f"change over {k}": changes.mean(k) for k in (4 * cycle, 16 * cycle)}
        moves["recent move"] = past.mean(cycle) - past.mean(_BASE_CYCLES * cycle)
        if lags.year:
            levels["a year ago"] = past.at(self.periods - lags.year)
            moves |= self._yearly_moves(same_dates)
        zeros = replace(past, values=np.where(np.isnan(past.values), np.nan, past.values == 0))
        return {
            STEP: self.periods - past.origins,
            **{name: self.scaled(values) for name, values in levels.items()},
            **{name: self._relative(values) for name, values in moves.items()},
            "size": self._relative(self._size),
            "periods known": past.total(lags.lookback)[1].clip(max=48 * cycle),
            "periods since a value": past.origins - past.latest(),
            "periods since not zero": past.origins - active,
            **{f"zeros in {k}": zeros.mean(k) for k in (4 * cycle, 32 * cycle)},
        }

    def naive(self) -> tuple[Array, Array]:
        """The seasonal naive forecast (n,), and the deviation of its error under a random walk."""
        lags, past = self.lags, self.past
        season = lags.cycle if lags.cycle > 1 else lags.year or 1
        steps, point = self.periods - past.origins, self._same_phase(season, 1)[0]
        seasonal = past.changes(season).mean(lags.lookback) * np.ceil(steps / season) ** 0.5
        error = first_of(seasonal + 0 * point, self.change * steps**0.5)
        return first_of(point, self._last, lags.center), error * np.sqrt(np.pi / 2)

    def _yearly_moves(self, same_dates: Sequence[Array]) -> dict[str, Array]:
        """How the series moved from such an origin to such a period, one and two years ago."""
        past, year, cycle = self.past, self.lags.year, self.lags.cycle
        moves, width = {}, max(cycle, 3)
        for k in (1, 2):
            then, origins = self.periods - k * year, past.origins - k * year
            moves[f"move {k} years ago"] = past.at(then) - self._baseline(k * year)
            around = past.mean(width, then + width // 2)
            moves[f"smooth move {k} years ago"] = around - past.mean(_BASE_CYCLES * cycle, origins)
        moves["move in both years"] = mean_of([moves[f"move {k} years ago"] for k in (1, 2)])
        long = 12 * cycle
        moves["growth in a year"] = past.mean(long) - past.mean(long, past.origins - year)
        grown = past.at(self.periods - year) + moves["growth in a year"]
        moves["last year with growth"] = grown - self.base
        if same_dates:  # A holiday hardly shows in a year in which it falls on a quiet day.
            first, second = (
                past.at(dates) - mean_of([past.at(dates + k * cycle) for k in (-2, -1, 1, 2)])
                for dates in same_dates
            )
            moves["this date a year ago"] = first
            moves["this date at its oddest"] = np.where(abs(second) > abs(first), second, first)
        return moves

    def _same_phase(self, cycle: int, count: int, back: int = 0) -> list[Array]:
        """The newest values that lie whole cycles before the period, seen ``back`` periods ago."""
        steps = self.periods - self.past.origins
        newest = self.periods - back + (-steps // cycle) * cycle
        return [self.past.at(newest - k * cycle) for k in range(count)]

    def _baseline(self, back: int) -> Array:
        return mean_of(self._same_phase(self.lags.cycle, _BASE_CYCLES, back))

    def _relative(self, values: Array) -> Array:
        return (
            values if self.lags.scaling == "none" else (values / self.scale).clip(-LARGEST, LARGEST)
        )

    @cached_property
    def _last(self) -> Array:
        return self.past.at(self.past.latest())

    @cached_property
    def _size(self) -> Array:
        sizes = replace(self.past, values=np.abs(self.past.values))
        return first_of(ratio(*sizes.total(self.lags.windows[-1])), np.abs(self._last), 0.0)


def _median(values: list[Array]) -> Array:
    """For each row, the median of those that it has."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    rows = np.arange(len(count))
    return np.asarray(
        (ordered[np.maximum(count - 1, 0) // 2, rows] + ordered[count // 2, rows]) / 2
    )
