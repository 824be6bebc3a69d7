"""Whether a numeric input has changed its units or its level in one batch of rows.

A batch is compared with the nearest sound ones, and the margin follows from the steps between
those. So a season, a trend, the weather and promotions like earlier ones are no changes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, numbers
from itl_dist.data.keys import value_bits

LEVEL_FACTOR = 1.5
"""A change of size within this factor is no fault."""
UNITS_FACTOR = 20.0
"""A change of size beyond this factor is a fault, even where smaller ones cannot be judged."""
FEWEST_REFERENCES = 5

_NEIGHBORS = 7
_FEWEST_VALUES = 5
_MOST_EXCUSED = 50.0
_LEAST_SHIFT, _LEAST_SMALL_SHIFT = 0.5, 5.0
"""A shift must exceed so many times the distance from the first decile to the last. The second
is for amounts that have neither doubled nor halved, such as a discounted price."""


@dataclass(frozen=True)
class Profiles:
    """A column's figures in each batch that has values of it, by ascending ``position``.

    ``center`` is the mean of the middle 60% of the values, and ``low`` and ``high`` are the first
    and the last decile. ``size`` is the same mean of the magnitudes of the ``nonzero`` values.
    """

    position: Array
    nonzero: Array
    center: Array
    low: Array
    high: Array
    size: Array

    @classmethod
    def of(cls, values: Array, positions: Array) -> "Profiles":
        """The profiles of values, given the position of each one's batch."""
        known = ~np.isnan(values) & np.isfinite(positions)
        position, batch = np.unique(positions[known], return_inverse=True)
        values, nonzero = values[known], values[known] != 0
        ordered, starts, counts = _sorted_by_batch(values, batch, len(position))
        magnitudes = _sorted_by_batch(np.abs(values[nonzero]), batch[nonzero], len(position))
        return cls(
            position,
            magnitudes[2],
            _trimmed_means(ordered, starts, counts),
            ordered[starts + counts // 10],
            ordered[starts + counts - 1 - counts // 10],
            _trimmed_means(*magnitudes),
        )

    def __getitem__(self, which: Array | int) -> "Profiles":
        return Profiles(*(figures[which] for figures in vars(self).values()))

    def within_range(self, position: float, sound: Array) -> bool:
        """Whether a batch's values are among the ``sound`` ones, or go on counting from them."""
        batch, usual = self[self.position == position], self[np.isin(self.position, sound)]
        low, high = usual.low.min(), usual.high.max()
        slack = (high - low) / 8  # The deciles leave out this much of an even spread.
        counts = batch.low % 1 == 0 or (np.diff(usual.center) >= 0).all()
        counts_on = counts and high <= batch.low <= high + 2 * slack + 1
        least = max(low - slack, low / 2) if low > 0 else low - slack
        return bool(counts_on or least <= batch.low <= batch.high <= high + slack)


class Change(NamedTuple):
    """A change in words, and the ``factor``, 1 or more, by which it passes all usual sizes."""

    text: str
    factor: float


@dataclass(frozen=True)
class InputProfiles:
    """The `Profiles` of each numeric input, and the target's mean at some ``positions``."""

    columns: dict[str, Profiles]
    positions: Array
    target_means: Array

    @classmethod
    def of(
        cls, table: pa.Table, positions: Array, inputs: Sequence[str], target: str | None
    ) -> "InputProfiles":
        """The profiles of a table's rows, given the position of each one's batch."""
        columns = {
            name: Profiles.of(numbers(table[name], f"column {name!r}"), positions)
            for name in inputs
            if kind_of(name, table[name].type) == "number"
        }
        y = target_numbers(table, target)
        known = ~np.isnan(y) & np.isfinite(positions)
        distinct, batch = np.unique(positions[known], return_inverse=True)
        return cls(columns, distinct, np.bincount(batch, y[known]) / np.bincount(batch))

    def change(
        self, name: str, position: float, sound: Array, caution: float = 1.0
    ) -> Change | None:
        """How a column differs from the ``sound`` batches. ``caution`` multiplies the margins.

        A fault in an input leaves the target alone. So if the target has moved too, as it does
        in a promotion or a heat wave, only a very large change counts.
        """
        profiles = self.columns[name]
        usual = profiles[np.isin(profiles.position, sound)]
        if position not in profiles.position or len(usual.position) < FEWEST_REFERENCES:
            return None
        batch = profiles[int(np.searchsorted(profiles.position, position))]
        change = _change(batch, usual, caution)
        if change and change.factor < _MOST_EXCUSED and self._target_moved(position, sound, 0.6):
            return None
        return change

    def target_responds(self, position: float, sound: Array, margins: float) -> bool:
        """Whether the target has moved by so many margins, but not as if its units had changed."""
        usual = self.target_means[np.isin(self.positions, sound)]
        if not self._target_moved(position, sound, margins):
            return False
        size = abs(self.target_means[self.positions == position][0])
        return bool(max(usual.min(), 0) / UNITS_FACTOR <= size < UNITS_FACTOR * np.abs(usual).max())

    def _target_moved(self, position: float, sound: Array, margins: float) -> bool:
        usual, means = np.isin(self.positions, sound), self.target_means
        return any(
            _margins_away(position, mean, self.positions[usual], means[usual]) > margins
            for mean in means[self.positions == position]
        )


def target_numbers(table: pa.Table, target: str | None) -> Array:
    """The target as numbers, NaN if there is none. Of classes, the commonest is 1, and others 0."""
    if target is None or len(table) == 0:
        return np.full(len(table), np.nan)
    if kind_of(target, table[target].type) == "number":
        return numbers(table[target], f"the target {target!r}")
    _, codes = np.unique(value_bits(table[target], target), return_inverse=True)
    return np.asarray(codes == np.bincount(codes).argmax(), float)


def _change(batch: Profiles, usual: Profiles, caution: float) -> Change | None:
    if _wraps_around(batch, usual):
        return None
    position, center = float(batch.position), float(batch.center)
    near = usual[_neighbors(position, usual.position)]
    spread, usual_spread = batch.high - batch.low, np.median(near.high - near.low)
    # The figures of a smaller batch are noisier.
    caution *= math.sqrt(max(np.median(near.nonzero) / max(batch.nonzero, 1), 1))
    ratio, factor, margins = _size_change(batch, usual)
    resized, times = margins > caution, max(ratio, 1 / ratio)

    if spread > 0 and usual_spread > 0 and batch.nonzero >= _FEWEST_VALUES and times > LEVEL_FACTOR:
        # New units change the spread as they change the size, so this exponent is near 1.
        exponent = math.log(spread / usual_spread) / math.log(ratio)
        signs = resized, times > 2 and exponent > 0.5, abs(exponent - 1) < 0.4
        scaled = sum(signs) >= 2 and margins > 0.75 * caution
    else:
        scaled = resized and factor > UNITS_FACTOR and ratio > 1

    # A flag or a list price rarely moves, so its steps do not tell how far it may.
    coarse = usual_spread == 0 and np.median(np.abs(np.diff(usual.center))) == 0
    signed = min(batch.low, usual.low.min()) < 0 or (center == 0 and near.low.min() > 0)
    least = _LEAST_SHIFT if signed or times > 2 else _LEAST_SMALL_SHIFT
    shifted = (
        _margins_away(position, center, usual.position, usual.center) > caution
        and np.abs(center - near.center).min() > least * usual_spread
        and (factor > UNITS_FACTOR or not coarse)
        # Amounts that are never negative tend to have long tails, so their logarithms must agree.
        and (resized or signed)
    )
    if scaled or (shifted and factor > UNITS_FACTOR):
        return Change(f"is {float(f'{ratio:.3g}'):,g} times its usual size", factor)
    if shifted:
        text = f"lies around {center:,.4g}, where about {np.median(near.center):,.4g} is usual"
        return Change(text, factor)
    return None


def _wraps_around(batch: Profiles, usual: Profiles) -> bool:
    """Whether whole numbers that nearly always move one way start again, as a day of the year."""
    steps = np.sign(np.diff(usual.low))
    one_way = abs(steps.sum()) >= max(0.8 * np.count_nonzero(steps), 1)
    whole = batch.low % 1 == 0 and not (usual.low % 1).any()
    return bool(one_way and whole and (batch.low - usual.low[-1]) * steps.sum() < 0)


def _neighbors(position: float, positions: Array) -> Array:
    return np.argsort(np.abs(positions - position), kind="stable")[:_NEIGHBORS]


def _size_change(batch: Profiles, usual: Profiles) -> tuple[float, float, float]:
    """The ratio to the nearby sizes, the factor past all sizes, and the `_margins_away`."""
    usual = usual[usual.nonzero > 0]
    if batch.nonzero == 0 or len(usual.size) < FEWEST_REFERENCES:
        return 1.0, 1.0, 0.0
    position, size = float(batch.position), float(batch.size)
    near = usual.size[_neighbors(position, usual.position)]
    away = _margins_away(position, math.log(size), usual.position, np.log(usual.size))
    factor = max(size / usual.size.max(), usual.size.min() / size, 1.0)
    return size / float(np.median(near)), float(factor), away


def _margins_away(position: float, value: float, positions: Array, values: Array) -> float:
    """The distance from a value to the closest of its neighbours' values, in margins.

    The margin is well over the usual step. The largest step is ignored, as it may be a lasting
    change that was accepted. The margin grows with the time since the nearest batch.
    """
    if len(values) < FEWEST_REFERENCES:
        return 0.0
    nearest, steps = _neighbors(position, positions), np.diff(values)
    gap = max(float(abs(positions[nearest[0]] - position) / np.median(np.diff(positions))), 1.0)
    sizes = np.sort(np.abs(steps))
    margin = max(2 * sizes[int(0.9 * (len(sizes) - 1))], 1.5 * sizes[-2]) * (1 + 5 / len(sizes))
    margin = margin * min(math.sqrt(gap), 2) + abs(np.median(steps)) * (gap - 1)
    # The last term keeps rounding errors from counting as a change of a constant.
    return float(np.abs(value - values[nearest]).min() / (margin + 1e-9 * abs(value) + 1e-300))


def _sorted_by_batch(values: Array, batch: Array, batches: int) -> tuple[Array, Array, Array]:
    """The values in ascending order within each batch, and each batch's start and count."""
    order = np.argsort(values)
    order = order[np.argsort(batch[order].astype(np.min_scalar_type(batches)), kind="stable")]
    counts = np.bincount(batch, minlength=batches)
    return values[order], np.cumsum(counts) - counts, counts


def _trimmed_means(ordered: Array, starts: Array, counts: Array) -> Array:
    """Each batch's mean without a fifth of its values at either end, or 0 if it has none."""
    cut = np.minimum((counts + 2) // 5, (counts - 1) // 2).clip(0)
    ends = np.column_stack([starts + cut, starts + counts - cut]).ravel()
    sums = np.add.reduceat(np.append(ordered, 0.0), ends)[::2]
    return np.where(counts > 0, sums / np.maximum(counts - 2 * cut, 1), 0.0)
