"""The periods that a panel spans: not those of a few mistyped dates, nor half-finished ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.forecasting.clock import Clock
from itl_dist.forecasting.panel import Panel

_STRAY_SHARE = 0.1
"""Rows beyond a gap are strays if it and they hold less than this share of the usual rows."""


@dataclass(frozen=True)
class Outline:
    """For each of the increasing ``periods``, its rows, and the instants of the first and last."""

    periods: Array
    rows: Array
    earliest: Array
    latest: Array

    @classmethod
    def of(cls, periods: Array, rows: Array, earliest: Array, latest: Array) -> "Outline":
        """The outline of entries whose periods may repeat."""
        frame = pd.DataFrame({"rows": rows, "earliest": earliest, "latest": latest})
        found = frame.groupby(periods).agg({"rows": "sum", "earliest": "min", "latest": "max"})
        return cls(found.index.to_numpy(), *(found[name].to_numpy() for name in found))

    @classmethod
    def join(cls, parts: Sequence["Outline"]) -> "Outline":
        """The outline of several blocks of rows."""
        return cls.of(
            *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        )

    def __getitem__(self, chosen: slice) -> "Outline":
        return Outline(*(values[chosen] for values in vars(self).values()))

    def margins(self, clock: Clock) -> Array:
        """The seconds (2, periods) before each period's first row, and after its last."""
        starts, stops = clock.beginnings(self.periods), clock.beginnings(self.periods + 1)
        return np.array([self.earliest - starts, stops - self.latest])

    def usual_margins(self, clock: Clock) -> tuple[float, float]:
        """The limits of `margins` in a period whose rows are all there."""
        middle, high = np.quantile(self.margins(clock), [0.5, 0.95], axis=1)
        before, after = 2 * high - middle
        return float(before), float(after)


def without_strays(
    outline: Outline, clock: Clock, history: Panel | None
) -> tuple[Outline, list[Notice]]:
    """The outline less the few rows that lie far beyond either end of the others."""
    periods, rows, first, stop = outline.periods, outline.rows, 0, len(outline.periods)
    if history is None:
        first = _strays(-periods[::-1], rows[::-1])
    else:
        earlier = np.count_nonzero(np.nan_to_num(history.targets[:, -60:]), axis=0)
        new, start = periods > history.origin, history.origin + 1 - len(earlier)
        periods = np.r_[start + np.flatnonzero(earlier[:-1]), history.origin, periods[new]]
        rows = np.r_[earlier[:-1][earlier[:-1] > 0], earlier[-1], rows[new]]
    stop -= min(_strays(periods, rows), len(periods) if history is None else int(new.sum()))
    strays = [*range(first), *range(stop, len(outline.periods))]
    if not strays:
        return outline, []
    time = clock.name(outline.periods[strays[-1]])
    if first >= stop:
        raise InputError(
            f"{clock.column!r} jumps to {time}, with too few rows to move the origin so far: "
            "correct the times, or add the periods in between"
        )
    template = (
        "{count:,} of the rows were left out, as their {column!r} is far from all others: {time}"
    )
    count = int(outline.rows[strays].sum())
    return outline[first:stop], [Notice.of("stray_times", template, clock.column, count, time=time)]


def _strays(periods: Array, rows: Array) -> int:
    """How many of the last periods lie beyond a gap that is longer than any before it."""
    gaps, usual = np.diff(periods) - 1, float(np.median(rows))
    beyond = np.cumsum(rows[::-1])[::-1][1:]
    longest = np.maximum.accumulate(np.r_[0, gaps[:-1]])[: len(gaps)]
    few = beyond <= max(usual / 2, min(3, rows.sum() // 100), 1)
    sparse = beyond < _STRAY_SHARE * usual * (periods[-1] - periods[:-1])
    found = np.flatnonzero((gaps > 2 * longest) & few & sparse)
    return len(gaps) - int(found[0]) if len(found) else 0


def whole_periods(
    outline: Outline, clock: Clock, limits: tuple[float, float]
) -> tuple[Outline, list[Notice]]:
    """The outline less a first or last period whose rows cover only a part of it."""
    margins = outline.margins(clock)
    early, late = bool(margins[0, 0] > limits[0]), bool(margins[1, -1] > limits[1])
    names = " and ".join(dict.fromkeys(map(clock.name, outline.periods[[0] * early + [-1] * late])))
    kept = outline[int(early) : len(outline.periods) - late]
    if not len(kept.periods):
        raise InputError(
            f"the rows cover only a part of the period {names}: give all its rows at once"
        )
    template = "the rows cover only a part of the period {names}, so those were left out"
    return kept, [Notice.of("partial_periods", template, names=names)] if names else []
