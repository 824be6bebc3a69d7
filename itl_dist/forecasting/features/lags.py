"""Summaries of a series' past, on a scale on which series of any size are alike.

Stored forecasters were fitted to these very features, so their names and formulas are part of the
model format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.clock import Seasons
from itl_dist.forecasting.features.base import STEP
from itl_dist.forecasting.features.past import Past, first_of, mean_of, ratio

BASE_CYCLES = 4


@dataclass(frozen=True)
class Lagged:
    """Rows that forecast ``periods`` from the origins of ``past``.

    A level y becomes (y - ``base``) / ``scale``, and is cut off at ± ``largest``.
    """

    seasons: Seasons
    past: Past
    periods: Array
    base: Array
    scale: Array
    largest: float
    usual: Array | float = np.nan
    """What stands for a recent level that is missing."""
    tolerance: Array | None = None
    """How far one year's move may always be from the others'. With None, any is taken as it was."""

    def relative(self, values: Array) -> Array:
        """Differences of targets, on the rows' scale."""
        return np.asarray((values / self.scale).clip(-self.largest, self.largest))

    def features(self, same_dates: Sequence[Array]) -> dict[str, Array]:
        """By name, the features (n,). A daily clock gives the same dates' periods in past years."""
        past, seasons = self.past, self.seasons
        cycle, same = seasons.cycle, same_phase(past, self.periods, seasons.cycle, 12)
        levels = {"last": past.at(past.latest()), "before last": past.at(past.origins - 1)}
        levels |= {f"mean of {length}": past.mean(length) for length in windows(cycle)}
        levels["mean of all"] = past.mean(past.lookback)
        if cycle > 1:
            levels |= {"same phase": same[0], "same phase before": same[1]}
            levels |= {f"same phase, mean of {k}": mean_of(same[:k]) for k in (4, 12)}
        levels["median"] = _median(same[:7])
        if seasons.long_cycle:
            longer = same_phase(past, self.periods, seasons.long_cycle, 4)
            levels |= {"same long phase": longer[0], "same long phase, median": _median(longer)}
        # A run of zeros is often a time out of stock, after which demand is as it was.
        active = past.latest(np.abs(past.values) > 0)
        levels["mean before the zeros"] = past.mean(8 * cycle, active)
        nonzero = replace(past, values=np.where(past.values == 0, np.nan, past.values))
        levels["mean without zeros"] = nonzero.mean(windows(cycle)[-1])
        changes = past.changes(cycle)
        moves = {f"change over {k}": changes.mean(k) for k in (4 * cycle, 16 * cycle)}
        moves["recent move"] = past.mean(cycle) - past.mean(BASE_CYCLES * cycle)
        levels = {name: first_of(values, self.usual) for name, values in levels.items()}
        if seasons.year:
            moves |= self.yearly_moves(same_dates)
        zeros = replace(past, values=np.where(np.isnan(past.values), np.nan, past.values == 0))
        return {
            STEP: self.periods - past.origins,
            **{name: self.relative(values - self.base) for name, values in levels.items()},
            **{name: self.relative(values) for name, values in moves.items()},
            "size": self.relative(size_of(past, cycle)),
            "periods known": past.total(past.lookback)[1].clip(max=48 * cycle),
            "periods since a value": past.origins - past.latest(),
            "periods since not zero": past.origins - active,
            **{f"zeros in {k}": zeros.mean(k) for k in (4 * cycle, 32 * cycle)},
        }

    def yearly_moves(self, same_dates: Sequence[Array]) -> dict[str, Array]:
        """How the series moved from such an origin to such a period, one and two years ago."""
        past, year, cycle = self.past, self.seasons.year, self.seasons.cycle
        moves, width = dict[str, Array](), max(cycle, 3)
        years = range(1, 3 if self.tolerance is None else 5)
        exact = [
            past.at(self.periods - k * year) - baseline(past, self.periods, cycle, k * year)
            for k in years
        ]
        smooth = [
            past.mean(width, self.periods - k * year + width // 2)
            - past.mean(BASE_CYCLES * cycle, past.origins - k * year)
            for k in years
        ]
        for k, move, around in zip(
            (1, 2), self._typical(exact), self._typical(smooth), strict=False
        ):
            moves |= {f"move {k} years ago": move, f"smooth move {k} years ago": around}
        last_year = past.at(self.periods - year) + np.nan_to_num(
            moves["move 1 years ago"] - exact[0]
        )
        moves["move in both years"] = mean_of([moves[f"move {k} years ago"] for k in (1, 2)])
        long = 12 * cycle
        moves["growth in a year"] = past.mean(long) - past.mean(long, past.origins - year)
        grown = last_year + moves["growth in a year"]
        moves["last year with growth"] = grown - self.base
        if same_dates:  # A holiday hardly shows in a year in which it falls on a quiet day.
            first, second = (
                past.at(dates) - mean_of([past.at(dates + k * cycle) for k in (-2, -1, 1, 2)])
                for dates in same_dates
            )
            moves["this date a year ago"] = first
            moves["this date at its oddest"] = np.where(abs(second) > abs(first), second, first)
        return moves | {"a year ago": last_year - self.base}

    def _typical(self, moves: list[Array]) -> list[Array]:
        """The moves of some years, with the median in place of an odd one of three or more."""
        if self.tolerance is None:
            return moves
        middle = _median(moves)
        reach = self.tolerance + 3 * _median([abs(move - middle) for move in moves])
        reach[np.isnan(moves).sum(axis=0) > len(moves) - 3] = np.inf
        return [np.where(abs(move - middle) > reach, middle, move) for move in moves]


def windows(cycle: int) -> list[int]:
    """The lengths of the trailing means."""
    return sorted({2, *(cycle * count for count in (1, 2, 4, 8, 16, 32))} - {1})


def same_phase(past: Past, periods: Array, cycle: int, count: int, back: int = 0) -> list[Array]:
    """The newest values that lie whole cycles before the periods, seen ``back`` periods ago."""
    newest = periods - back + ((past.origins - periods) // cycle) * cycle
    return [past.at(newest - k * cycle) for k in range(count)]


def baseline(past: Past, periods: Array, cycle: int, back: int = 0) -> Array:
    """The mean of the last few values of `same_phase`."""
    return mean_of(same_phase(past, periods, cycle, BASE_CYCLES, back))


def size_of(past: Past, cycle: int) -> Array:
    """The mean absolute value (n,) in the longest window, or else the last."""
    sizes = replace(past, values=np.abs(past.values))
    return first_of(ratio(*sizes.total(windows(cycle)[-1])), sizes.at(past.latest()), 0.0)


def _median(values: list[Array]) -> Array:
    """For each row, the median of those that it has."""
    ordered, count = np.sort(values, axis=0), (~np.isnan(values)).sum(axis=0)
    rows = np.arange(len(count))
    return np.asarray(
        (ordered[np.maximum(count - 1, 0) // 2, rows] + ordered[count // 2, rows]) / 2
    )
