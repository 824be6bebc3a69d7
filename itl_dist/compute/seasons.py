"""The seasons of a series, fitted robustly and shrunk towards those of its peers.

An index is added to the trend, or if the season multiplies, is a share of it. Phase 0 is the period
after the last.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit
from itl_dist.compute.robust import (
    block_means,
    known_mean,
    mean_deviation,
    remove_spikes,
    typical_size,
)

_CYCLES = 40
_CYCLE_DECAY, _RECENT_DECAY, _YEAR_DECAY = 0.95, 0.7, 0.8
_PRIOR_SLOPES = 8.0
"""The precision of the prior for how strongly a series has its peers' season."""
_STRAIGHT = 0.03
"""A trend is straight if its halves rise alike, to within this share of the whole rise."""
_LEAST_FACTOR = 0.15
"""A period whose season is lower than this, such as a closed day, says nothing of the level."""


@fast_jit
def remove_seasons(
    x: Array, seasons: Array, multiplies: bool, prior: Array, likeness: float
) -> tuple[Array, Array, Array]:
    """Take the seasons out of x. Returns their indices, a recent cycle, and the indices unshrunk.

    A year is fitted to the means of whole cycles.
    """
    indices, unshrunk, n = np.zeros(prior.shape), np.zeros(prior.shape), len(x)
    recent = np.zeros(max(int(seasons[0]), 1))
    for which in range(3):
        period, block = seasons[which], int(seasons[0]) if which == 2 else 1
        if period < 2 or n == 0:
            continue
        if which == 0:
            few = x[-8 * int(period) :]
            recent = _season(few, period, _RECENT_DECAY, multiplies, prior[0], likeness)[0]
        used = block_means(x, block) if which == 2 else x[-_CYCLES * int(period) :]
        decay = _YEAR_DECAY if which == 2 else _CYCLE_DECAY
        index, raw = _season(used, period / block, decay, multiplies, prior[which], likeness)
        for j in range(len(index)):
            indices[which, j], unshrunk[which, j] = index[j], raw[j]
        phase = -n % len(index)
        for t in range(n):
            value = yearly_index(index, seasons, t - n) if which == 2 else index[phase]
            phase = phase + 1 if phase + 1 < len(index) else 0
            if multiplies:
                x[t] = x[t] / (1 + value) if 1 + value > _LEAST_FACTOR else np.nan
            else:
                x[t] -= value
    return indices, recent, unshrunk


@fast_jit
def yearly_index(index: Array, seasons: Array, time: int) -> float:
    """A year's index at a time that counts from 0 after the origin."""
    period, block = seasons[2], seasons[0]
    if period < 2:
        return 0.0
    phases = round(period / block)
    place = (time - (block - 1) / 2) % period * phases / period
    if block == 1:
        return index[round(place) % phases]
    low, share = int(place), place - int(place)
    return (1 - share) * index[low % phases] + share * index[(low + 1) % phases]


@fast_jit
def _season(
    x: Array, period: float, decay: float, multiplies: bool, prior: Array, likeness: float
) -> tuple[Array, Array]:
    """Each phase's deviation from the trend, shrunk towards a multiple of ``prior``, and not.

    The mean of a phase is reweighted as under Student's t, so one odd season hardly counts.
    """
    n, phases = len(x), round(period)
    prior = prior[:phases]
    if n < 1.2 * period + 1:
        return likeness * prior, likeness * prior
    calm = x.copy()
    remove_spikes(calm)
    trend, phase = _trend(calm, phases), np.empty(n, np.int64)
    deviation, weight, age, fading = np.zeros(n), np.zeros(n), 1.0, decay ** (1 / period)
    size, place, stride = mean_deviation(trend, 0.0), 0.0, phases / period
    for t in range(n - 1, -1, -1):
        place = place - stride if place >= stride else place - stride + phases
        phase[t], age = int(place + 0.5) if place + 0.5 < phases else 0, age * fading
        if not np.isnan(x[t] - trend[t]) and (trend[t] > 0 or not multiplies):
            deviation[t] = x[t] / trend[t] - 1 if multiplies else x[t] - trend[t]
            weight[t] = age * min(trend[t] / size, 1.0) if multiplies else age
    raw, robust = np.zeros(phases), weight.copy()
    totals, squares = np.zeros(phases), np.zeros(phases)
    for sweep in range(4):
        for j in range(phases):
            raw[j], totals[j], squares[j] = 0.0, 1e-12, 1e-24
        for t in range(n):
            raw[phase[t]] += robust[t] * deviation[t]
            totals[phase[t]] += robust[t]
            squares[phase[t]] += robust[t] ** 2
        noise = freedom = 0.0
        for j in range(phases):
            raw[j], freedom = raw[j] / totals[j], freedom + totals[j] - squares[j] / totals[j]
        for t in range(n):
            noise += robust[t] * (deviation[t] - raw[phase[t]]) ** 2
        if freedom < 0.02 * phases * known_mean(totals) or freedom < 1e-6:
            return likeness * prior, likeness * prior
        noise = noise / freedom + 1e-12
        if sweep < 3:
            for t in range(n):
                robust[t] = weight[t] / (1 + (deviation[t] - raw[phase[t]]) ** 2 / (4 * noise))
    variance, repeated = np.zeros(phases), np.zeros(phases)
    for t in range(n):
        variance[phase[t]] += robust[t] * (deviation[t] - raw[phase[t]]) ** 2
    for j in range(phases):
        freedom = totals[j] - squares[j] / totals[j]
        repeated[j] = freedom > 1e-6 * totals[j]
        # A phase whose seasons disagree by far more than the others' is that much less certain.
        own = max(1.4 * noise, variance[j] / freedom / 2 if repeated[j] else 0.0)
        variance[j] = own * squares[j] / totals[j] ** 2 if totals[j] > 1e-9 else np.nan
        raw[j] += 0 * variance[j]
    return _shrunk(raw, variance, repeated, prior, likeness, multiplies)


@fast_jit
def _shrunk(
    raw: Array, variance: Array, repeated: Array, prior: Array, likeness: float, multiplies: bool
) -> tuple[Array, Array]:
    """Shrink each phase's mean by the share of their variance that is its noise.

    Only phases that were ``repeated`` show how much is not noise. Any other may be a lone spike.
    """
    index = np.empty(len(raw))
    for j in range(len(raw)):
        index[j] = (raw[j] - likeness * prior[j]) ** 2
    apart, shared, spread = known_mean(index), _PRIOR_SLOPES * likeness, _PRIOR_SLOPES
    for j in range(len(raw)):
        if likeness > 0 and not np.isnan(raw[j]):
            shared += raw[j] * prior[j] / (variance[j] + apart)
            spread += prior[j] ** 2 / (variance[j] + apart)
    slope, least = max(shared / spread, 0.0), 2 * typical_size(variance)
    for j in range(len(raw)):
        index[j] = (
            max((raw[j] - slope * prior[j]) ** 2 - variance[j], -least) if repeated[j] else np.nan
        )
    signal = max(known_mean(index), 0.0)
    for j in range(len(raw)):
        index[j] = slope * prior[j]
        if not np.isnan(raw[j]):
            doubt = max(variance[j], 0.0 if repeated[j] else (raw[j] - index[j]) ** 2 / 4 - signal)
            index[j] += signal / (signal + doubt) * (raw[j] - index[j])
        index[j] = max(index[j], -1.0) if multiplies else index[j]
        raw[j] = index[j] if np.isnan(raw[j]) else raw[j]
    return index, raw


@fast_jit
def _trend(x: Array, width: int) -> Array:
    """The centred moving average. Where its window leaves x, it goes on, damped unless straight."""
    n = len(x)
    sums, counts, out = np.zeros(n + 1), np.zeros(n + 1), np.empty(n)
    for t in range(n):
        known = not np.isnan(x[t])
        sums[t + 1], counts[t + 1] = sums[t] + (x[t] if known else 0.0), counts[t] + known
    first, last = width // 2, n - 1 - width // 2
    for t in range(first, last + 1):
        low, high, odd = t - first, t + first + 1, width % 2
        total = sums[high] - sums[low] + sums[high - 1 + odd] - sums[low + 1 - odd]
        count = counts[high] - counts[low] + counts[high - 1 + odd] - counts[low + 1 - odd]
        out[t] = total / count if count > 0.6 * width else np.nan
    reach = min(width, last - first)
    bend = abs(out[first] + out[last] - out[(first + last) // 2] - out[(first + last + 1) // 2])
    straight = last - first > 3 and bend < _STRAIGHT * abs(out[last] - out[first])
    for t in range(first):
        ahead = (first - t) / (reach if straight else 2 * width)
        out[t] = out[first] + ahead * (out[first] - out[first + reach])
        out[n - 1 - t] = out[last] + ahead * (out[last] - out[last - reach])
    return out
