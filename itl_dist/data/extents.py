"""How far a column's values reach in training, and which values lie far beyond that.

A wild value stands alone past a gap that is many times wider than all the other values' range.
A heavy tail has wide gaps too, so the margin grows with the weight of the column's tail.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.privacy import blurred

Limits = tuple[float, float]
UNLIMITED: Limits = -math.inf, math.inf

PLAUSIBLE_DAYS: Limits = -354_000.0, 2_567_000.0
"""The years 1000 to 9000, in days since 1970. Other dates, such as 9999-12-31, stand for none."""

_FEWEST_VALUES = 20
_WILD_OVER_FAR = 2.5


@dataclass(frozen=True)
class Margins:
    """How far past the range a value is wild: the largest of three distances.

    They are ``widths`` times the range's width, ``least``, and a distance that the tail passes
    with a chance of about exp(-``rarity``). If over 1% of the values, or more than ``most_values``
    distinct ones, lie past a gap, they may be a second mode, and need ``crowded`` times the margin.
    """

    widths: float
    least: float = 0.0
    rarity: float = 0.0
    most_values: float = math.inf
    crowded: float = 1.0

    def beyond(self, ordered: Array) -> float:
        """The margin above increasing values."""
        margin = max(self.widths * float(ordered[-1] - ordered[0]), self.least)
        if not self.rarity:
            return margin
        top = ordered[-1 - min(max(len(ordered) // 20, 8), 20) :] - ordered[len(ordered) // 2]
        top = top[top > 0]
        if len(top) == 0:
            return margin or math.inf
        # Hill's estimate of the tail's index, which is 1 for a Cauchy distribution.
        logs = np.log(top)
        index = min(float(logs[1:].sum() / (len(top) - 1) - logs[0]), 2.0) if len(top) > 4 else 1.0
        return max(margin, _WILD_OVER_FAR * float(top[-1]) * math.exp(self.rarity * index))


NUMBERS = Margins(widths=5, rarity=6, crowded=200)
DATES = Margins(widths=2, least=3653)
TARGETS = Margins(widths=50, rarity=9, most_values=5, crowded=1e4)
"""Wider than an input's, since a large target that is true counts towards the mean."""


@dataclass(frozen=True)
class Extent:
    """The range of the values that are not wild, the limits of what is not, and the median."""

    range: Limits = UNLIMITED
    limits: Limits = UNLIMITED
    median: float = math.nan

    @classmethod
    def of(cls, values: Array, margins: Margins) -> "Extent":
        """The extent of values, of which some may be missing. Too few have no limits."""
        ordered = np.sort(values)
        low, high = PLAUSIBLE_DAYS if margins is DATES else UNLIMITED
        ordered = ordered[slice(*np.searchsorted(ordered, [low, high]))]
        if len(ordered) < _FEWEST_VALUES:
            return cls()
        with np.errstate(over="ignore"):
            inner = _inner_range(ordered)
            ordered = ordered[: _tame_count(ordered, inner, margins)]
            mirrored = -ordered[::-1]
            mirrored = mirrored[: _tame_count(mirrored, (-inner[1], -inner[0]), margins)]
            ordered = ordered[-len(mirrored) :]
            # The ends move outwards, so that a wild value is never read as less than a tame one.
            ends = ordered[[0, -1]]
            low, high = (ends + (ends - blurred(ends, ordered))).tolist()
            limits = low - margins.beyond(mirrored), high + margins.beyond(ordered)
        return cls((low, high), limits, float(blurred(ordered[len(ordered) // 2], ordered)))


def outside(values: Array, limits: Sequence[float] | Array) -> Array:
    """Which values lie outside the limits. Missing ones do not."""
    return np.asarray((values < limits[0]) | (values > limits[1]))


def _inner_range(ordered: Array) -> Limits:
    """All but a tenth at each end. Where that is one value, all but a tenth of the others."""
    tenth = len(ordered) // 10
    low, high = float(ordered[tenth]), float(ordered[-1 - tenth])
    if low < high:
        return low, high
    others = ordered[ordered != low]
    if len(others) < _FEWEST_VALUES:
        return float(ordered[0]), float(ordered[-1])
    tenth = len(others) // 10
    return min(low, float(others[tenth])), max(high, float(others[-1 - tenth]))


def _tame_count(ordered: Array, inner: Limits, margins: Margins) -> int:
    """How many of the increasing values come before the first wild gap above ``inner``."""
    low, high = inner
    if ordered[-1] - high <= margins.widths * (high - low):
        return len(ordered)
    start, first = np.searchsorted(ordered, inner)
    gaps = np.diff(ordered[first:])
    for k in np.flatnonzero(gaps > margins.widths * (ordered[first:-1] - low)):
        count = int(first + k + 1)
        rest = ordered[count:]
        few = len(rest) <= max(2, 0.01 * len(ordered)) and len(set(rest)) <= margins.most_values
        if gaps[k] > margins.beyond(ordered[start:count]) * (1 if few else margins.crowded):
            return count
    return len(ordered)


@dataclass(frozen=True)
class Strays:
    """By the column's position, counts of values that training gave no grounds to answer for.

    ``wild`` ones were replaced, and ``far`` ones were not.
    """

    far: Counter[int]
    wild: Counter[int]
    missing: Counter[int]

    @property
    def columns(self) -> list[int]:
        """The positions that have a count."""
        return sorted({*self.far, *self.wild, *self.missing})


@record("extents")
class Extents:
    """Each input's `Extent`, and whether it was ``complete``, with no missing value.

    If ``replaces``, a wild number is read as the nearest end of its range, a wild date as missing,
    and a gap in a complete column of numbers as its median.
    """

    ranges: Annotated[Array, "input side"]
    limits: Annotated[Array, "input side"]
    medians: Annotated[Array, "input"]
    complete: Annotated[Array, "input"]
    replaces: bool

    @classmethod
    def of(cls, extents: Sequence[Extent], complete: Array, replaces: bool) -> "Extents":
        """The extents of the columns, in their order."""
        return cls(
            np.array([extent.range for extent in extents]),
            np.array([extent.limits for extent in extents]),
            np.array([extent.median for extent in extents]),
            complete,
            replaces,
        )

    def near(self) -> Array:
        """The limits (columns, 2) past which a value is far out, though it may not be wild."""
        ranges = np.where(np.isfinite(self.limits), self.ranges, 0.0)
        return np.asarray(ranges + (self.limits - ranges) / _WILD_OVER_FAR)
