"""Summaries of a series that has gaps, and the removal of its spikes and shifts."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit

_SPIKE, _SHIFT = 8.0, 6.0
"""In mean absolute errors, how far a spike stands from its neighbours, and a shift from before."""


@fast_jit
def known_mean(x: Array) -> float:
    """The mean of the values that are known, or NaN."""
    total, count = 0.0, 0
    for value in x:
        if not np.isnan(value):
            total, count = total + value, count + 1
    return total / count if count else np.nan


@fast_jit
def mean_deviation(x: Array, center: float) -> float:
    """The mean distance of the known values from ``center``, or NaN."""
    total, count = 0.0, 0
    for value in x:
        if not np.isnan(value):
            total, count = total + abs(value - center), count + 1
    return total / count if count else np.nan


@fast_jit
def typical_size(sizes: Array) -> float:
    """The mean of some sizes, after the few that would dominate it are cut back."""
    total, count = 0.0, 0
    for size in sizes:
        if size > 0:
            total, count = total + np.sqrt(size), count + 1
    if count == 0:
        return 0.0
    limit, total, count = 6 * (total / count) ** 2, 0.0, 0
    for size in sizes:
        if not np.isnan(size):
            total, count = total + min(size, limit), count + 1
    return total / count


@fast_jit
def block_means(x: Array, block: int) -> Array:
    """The means of the whole blocks that end where x does."""
    out = np.empty(len(x) // block)
    for k in range(len(out)):
        stop = len(x) - (len(out) - 1 - k) * block
        out[k] = known_mean(x[stop - block : stop])
    return out


@fast_jit
def remove_spikes(x: Array) -> None:
    """Pull in a value that stands far beyond all but one of its nearest four."""
    n = len(x)
    if n < 6:
        return
    changes, before = np.empty(n - 1), x.copy()
    for t in range(n - 1):
        changes[t] = abs(x[t + 1] - x[t]) if x[t + 1] != x[t] else np.nan
    reach = _SPIKE * typical_size(changes)
    for t in range(n):
        if not (changes[max(t - 1, 0)] > reach or changes[min(t, n - 2)] > reach):
            continue
        start = min(max(t - 2, 0), n - 5)
        middle = _median(before[start : start + 5])
        if abs(x[t] - middle) > reach:
            x[t] = middle + np.sign(x[t] - middle) * reach / 4


@fast_jit
def _median(few: Array) -> float:
    """The value that is nearest to the others in all."""
    found, least = np.nan, np.inf
    for value in few:
        distance = mean_deviation(few, value)
        if distance < least:
            found, least = value, distance
    return found


@fast_jit
def remove_shift(x: Array, multiplies: bool, width: int) -> float:
    """Bring the past to the level after the clearest recent shift, if any. Returns its size.

    A shift is far larger than the deviations on each side of it, which no trend or random walk is.
    """
    n, best, place = len(x), 0.0, 0
    for t in range(max(n - 8 * width, 4), n - 2):
        jump = min(abs(x[t] - x[t - 1]), abs(x[t + 1] + x[t + 2] - x[t - 1] - x[t - 2]) / 2)
        if jump > best:
            best, place = jump, t
    if place == 0:
        return 0.0
    before, after = x[max(place - width, 0) : place], x[place : place + width]
    old, new = known_mean(before), known_mean(after)
    spread = mean_deviation(before, old) + mean_deviation(after, new)
    if not abs(new - old) > _SHIFT * spread / 2 or best < abs(new - old) / 2:
        return 0.0
    if multiplies and min(old, new) <= 0.02 * max(old, new):
        return 0.0  # A launch or a run of zeros.
    for t in range(place):
        x[t] = x[t] * (new / old) if multiplies else x[t] + (new - old)
    return new - old
