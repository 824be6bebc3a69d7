"""Quantiles of the sum of a Poisson number of claims, for any expected number."""

from functools import cached_property
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate

_FINE_STEP = 0.025
GRID = np.r_[np.arange(-55, 0) / 10, np.arange(180) * _FINE_STEP, np.arange(45, 71) / 10]
"""Fine where rare claims start, since a step there holds a large share of the mean."""
_OCTAVES = range(-22, 12)
_STEPS = 16
_COUNTS = np.array([2.0**octave * (1 + k / _STEPS) for octave in _OCTAVES for k in range(_STEPS)])
_SHARE_UNIT = 2.0**-12
"""Blends are rounded to this, so that two differ by far more than rounding could undo."""


def amount_grid(size: float, whole: bool) -> Array:
    """Amounts from 0 to far past any sum in the table, for claims of this mean size."""
    amounts = size * np.geomspace(1e-3, 1e5, 640)
    return np.unique(np.r_[0.0, np.rint(amounts) if whole else amounts])


def spread(amounts: Array, values: Array) -> tuple[Array, Array]:
    """The amount below each value, and the share that goes to the next so as to keep the mean."""
    place = np.interp(values, amounts, np.arange(len(amounts)))
    below = np.minimum(place.astype(np.intp), len(amounts) - 2)
    return below, place - below


@record("compound_poisson")
class CompoundPoisson:
    """A claim is one of the ``amounts``, which rise from 0, with these ``chances``.

    If ``whole``, amounts are whole numbers, and the curves are to be rounded.
    """

    amounts: Annotated[Array, "amount"]
    chances: Annotated[Array, "amount"]
    whole: bool

    def quantiles(self, means: Array) -> Array:
        """The curves (n, `GRID`) of sums with these means. They are negative where no claim comes.

        A larger mean has nowhere a lower curve above 0. Past the table, the last curve is scaled.
        """
        counts = means / self._size
        inside = counts.clip(_COUNTS[0], _COUNTS[-1])
        place = interpolate(_COUNTS, np.arange(float(len(_COUNTS))), inside)
        below = np.minimum(place.astype(np.intp), len(_COUNTS) - 2)
        share = np.rint((place - below) / _SHARE_UNIT)[:, None] * _SHARE_UNIT
        low, high = self._table[below], self._table[below + 1]
        blend = np.where(share < 1, low + share * (high - low), high)
        return np.asarray(blend * (counts / inside)[:, None])

    @cached_property
    def _size(self) -> float:
        return float((self.amounts * self.chances).sum())

    @cached_property
    def _table(self) -> Array:
        """A curve for each of `_COUNTS`. The sum for a + b is that for a plus that for b."""
        points = len(self.amounts)
        below, share = spread(self.amounts, np.add.outer(self.amounts, self.amounts))
        cells = (below + points * np.arange(points)[:, None]).ravel()
        # At the least counts, a second claim is too rare to matter.
        sums = {count: count * self.chances for count in _COUNTS[: 5 * _STEPS]}
        for count, chances in sums.items():
            chances[0] += 1 - count
        for octave in _OCTAVES[4:]:
            base = sums[2.0**octave]
            adding = np.bincount(cells, ((1 - share) * base).ravel(), points**2)
            adding += np.bincount(cells + 1, (share * base).ravel(), points**2)
            for more in 2.0**octave * np.arange(1, _STEPS + 1) / _STEPS:
                chances = np.einsum("i,ij->j", sums[more], adding.reshape(points, points))
                sums[2.0**octave + more] = chances / chances.sum()
        table = np.array([self._curve(sums[count]) for count in _COUNTS])
        return np.maximum.accumulate(np.maximum.accumulate(table, axis=0), axis=1)

    def _curve(self, chances: Array) -> Array:
        """Each amount holds the levels up to halfway to the next."""
        at_most, beyond = np.cumsum(chances)[:-1], np.cumsum(chances[::-1])[-2::-1]
        z = np.sign(at_most - beyond) * -ndtri(np.minimum(at_most, beyond).clip(1e-30))
        edges = (self.amounts[1:] + self.amounts[:-1]) / 2
        edges[0] *= self.whole
        # The curve goes on straight below the first claim, so that the grid finds where that is.
        slope = (np.interp(z[0] + _FINE_STEP, z, edges) - edges[0]) / _FINE_STEP
        return np.asarray(np.interp(GRID, z, edges) + slope * np.minimum(GRID - z[0], 0))
