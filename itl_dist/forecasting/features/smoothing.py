"""A local forecast of each series from each origin: robust seasons, a level and a damped trend.

Every fit reads only a window that ends at its origin. Missing values are NaN throughout. A series
that is hardly ever negative has seasons that multiply, and any other has seasons that add.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit

RATES = np.array([0.004, 0.012, 0.03, 0.07, 0.15, 0.3, 0.55, 1.0])
"""The smoothing rates that are tried for the level."""
OUTPUTS = (
    "forecast",
    "error",
    "level",
    "rate",
    "recent error",
    "cycle",
    "year",
    "recent cycle",
    "unshrunk year",
    "peers' year",
    "peers' move",
    "drift",
    "long trend",
    "short trend",
    "shift",
    *(f"level at rate {rate:g}" for rate in RATES),
)
"""What `local_forecasts` gives. From "cycle" on, each is a change to the forecast."""

_OUTPUTS = len(OUTPUTS)
_CYCLES = 40
_CYCLE_DECAY, _RECENT_DECAY, _YEAR_DECAY = 0.95, 0.7, 0.8
_SMOOTHED = 600
"""The most periods that the level and its errors are read from."""
_LEAST_FACTOR = 0.15
"""A period whose season is lower than this, such as a closed day, says nothing of the level."""
_SPIKE, _SHIFT = 8.0, 6.0
"""In mean absolute errors, how far a spike stands from its neighbours, and a shift from before."""


@fast_jit
def local_forecasts(
    values: Array,
    peers: Array,
    fits: Array,
    steps: Array,
    lookback: int,
    seasons: Array,
    horizon: int,
    likeness: float,
) -> Array:
    """The `OUTPUTS` (outputs, n) of forecasts ``steps`` ahead, NaN for a series with no past.

    Each row of ``fits`` has a row of ``values``, a row of ``peers``, and the column after the
    origin. Equal rows should be neighbours, to share a fit. ``seasons`` has the periods in a cycle,
    a long cycle and a year. A series' season is expected to be ``likeness`` times its peers'.
    """
    out = np.full((_OUTPUTS, len(steps)), np.nan)
    blank = np.zeros((3, int(max(seasons.max(), 1) + 1)))
    prior, peer, peer_stop, peers_move, start = blank, -1, -1, 0.0, 0
    while start < len(steps):
        series, stop, end = fits[start, 0], fits[start, 2], start + 1
        while end < len(steps) and fits[end, 0] == series and fits[end, 2] == stop:
            end += 1
        if likeness > 0 and (fits[start, 1] != peer or stop != peer_stop):
            peer, peer_stop = fits[start, 1], stop
            x = _window(peers[peer], stop, lookback)
            prior = _remove_seasons(x, seasons, True, blank, 0.0)[0]
            usual = _mean(x[-8 * int(seasons[0]) :])
            peers_move = _mean(x[-2 * int(seasons[0]) :]) / usual - 1 if usual > 0 else 0.0
        x = _window(values[series], stop, lookback)
        if len(x):
            ahead, found = steps[start:end], out[:, start:end]
            _forecast(x, seasons, prior, likeness, peers_move, horizon, ahead, found)
        start = end
    return out


@fast_jit
def _window(values: Array, stop: int, lookback: int) -> Array:
    """A copy of the values before ``stop``, from the first that is known."""
    start = max(stop - lookback, 0)
    while start < stop and np.isnan(values[start]):
        start += 1
    return values[start : max(stop, start)].astype(np.float64)


@fast_jit
def _forecast(
    x: Array,
    seasons: Array,
    prior: Array,
    likeness: float,
    peers_move: float,
    horizon: int,
    steps: Array,
    out: Array,
) -> None:
    multiplies = _mean(x) >= 0.98 * _mean(np.abs(x))
    likeness = likeness if multiplies else 0.0
    indices, recent, unshrunk = _remove_seasons(x, seasons, multiplies, prior, likeness)
    if np.isnan(x).all():
        x[-1] = 0.0
    _remove_spikes(x)
    shift = _remove_shift(x, multiplies, max(4 * int(seasons[0]), 12))
    slope, share = _long_trend(x)
    x, drift = x[-_SMOOTHED:], slope * share
    levels, rate, level, path = _smooth(x, drift)
    errors = _errors(x, path, drift, rate, multiplies, horizon)
    short = _short_slope(x, max(int(seasons[0]), 3))
    for i, step in enumerate(steps):
        cycle = _index(indices, seasons, 0, step - 1), _index(indices, seasons, 1, step - 1)
        year = _index(indices, seasons, 2, step - 1)
        trend = level + drift * step
        if multiplies:
            trend, weekly = max(trend, 0.0), (1 + cycle[0]) * (1 + cycle[1])
            factor = weekly * (1 + year)
            out[0, i], out[5, i] = trend * factor, trend * (weekly - 1) * (1 + year)
            unit, yearly_unit = trend * (1 + year), trend * weekly
        else:
            factor = unit = yearly_unit = 1.0
            out[0, i], out[5, i] = trend + cycle[0] + cycle[1] + year, cycle[0] + cycle[1]
        along = (np.sqrt(step) - 1) / max(np.sqrt(horizon) - 1, 1)
        out[1, i] = (errors[0] + (errors[1] - errors[0]) * along) * max(factor, 0.3) ** 0.7
        out[2, i], out[3, i], out[4, i] = level, rate, errors[2]
        out[6, i] = yearly_unit * year
        out[7, i] = unit * (recent[(step - 1) % len(recent)] - cycle[0])
        out[8, i] = yearly_unit * (_index(unshrunk, seasons, 2, step - 1) - year)
        out[9, i] = yearly_unit * (_index(prior, seasons, 2, step - 1) - year) * (likeness > 0)
        out[10, i] = out[0, i] * peers_move * (likeness > 0)
        out[11, i], out[12, i] = factor * drift * step, factor * (slope - drift) * step
        out[13, i], out[14, i] = factor * (short - drift) * step, -factor * shift
        for k in range(len(levels)):
            out[15 + k, i] = factor * (levels[k] - level)


@fast_jit
def _index(indices: Array, seasons: Array, which: int, time: int) -> float:
    """A season's index at a time that counts from 0 after the origin."""
    period = seasons[which]
    if period < 2:
        return 0.0
    if which < 2:
        return indices[which, time % int(period)]
    block = max(seasons[0], 1.0)
    phases = round(period / block)
    place = (time - (block - 1) / 2) % period * phases / period
    if block == 1:
        return indices[2, round(place) % phases]
    low, share = int(place), place - int(place)
    return (1 - share) * indices[2, low % phases] + share * indices[2, (low + 1) % phases]


@fast_jit
def _remove_seasons(
    x: Array, seasons: Array, multiplies: bool, prior: Array, likeness: float
) -> tuple[Array, Array, Array]:
    """Take the seasons out of x. Returns their indices, a recent cycle, and the indices unshrunk.

    A year is fitted to the means of whole cycles.
    """
    indices, unshrunk, n = np.zeros_like(prior), np.zeros_like(prior), len(x)
    recent = np.zeros(max(int(seasons[0]), 1))
    for which in range(3):
        period, block = seasons[which], int(seasons[0]) if which == 2 else 1
        if period < 2 or n == 0:
            continue
        if which == 0:
            few = x[-8 * int(period) :]
            recent = _season(few, period, _RECENT_DECAY, multiplies, prior[0], likeness)[0]
        used = _block_means(x, block) if which == 2 else x[-_CYCLES * int(period) :]
        decay = _YEAR_DECAY if which == 2 else _CYCLE_DECAY
        index, raw = _season(used, period / block, decay, multiplies, prior[which], likeness)
        indices[which, : len(index)], unshrunk[which, : len(index)] = index, raw
        phase = -n % len(index)
        for t in range(n):
            value = _index(indices, seasons, 2, t - n) if which == 2 else index[phase]
            phase = phase + 1 if phase + 1 < len(index) else 0
            if multiplies:
                x[t] = x[t] / (1 + value) if 1 + value > _LEAST_FACTOR else np.nan
            else:
                x[t] -= value
    return indices, recent, unshrunk


@fast_jit
def _season(
    x: Array, period: float, decay: float, multiplies: bool, prior: Array, likeness: float
) -> tuple[Array, Array]:
    """Each phase's deviation from the trend, shrunk towards a multiple of ``prior``, and not.

    The mean of a phase is reweighted as under Student's t, so one odd season hardly counts. It is
    shrunk by the share of the phases' variance that the noise between seasons explains.
    """
    n, phases = len(x), round(period)
    prior = prior[:phases]
    if n < 1.2 * period + 1:
        return likeness * prior, likeness * prior
    trend, phase = _trend(x, phases), np.empty(n, np.int64)
    deviation, weight, age, fading = np.zeros(n), np.zeros(n), 1.0, decay ** (1 / period)
    size, place, stride = _mean(np.abs(trend)), 0.0, phases / period
    for t in range(n - 1, -1, -1):
        place = place - stride if place >= stride else place - stride + phases
        phase[t], age = int(place + 0.5) if place + 0.5 < phases else 0, age * fading
        if not np.isnan(x[t] - trend[t]) and (trend[t] > 0 or not multiplies):
            deviation[t] = x[t] / trend[t] - 1 if multiplies else x[t] - trend[t]
            weight[t] = age * min(trend[t] / size, 1.0) if multiplies else age
    raw, robust = np.zeros(phases), weight.copy()
    totals, squares = np.zeros(phases), np.zeros(phases)
    for sweep in range(4):
        raw[:], totals[:], squares[:] = 0.0, 1e-12, 1e-24
        for t in range(n):
            raw[phase[t]] += robust[t] * deviation[t]
            totals[phase[t]] += robust[t]
            squares[phase[t]] += robust[t] ** 2
        raw /= totals
        noise, freedom = 0.0, (totals - squares / totals).sum()
        for t in range(n):
            noise += robust[t] * (deviation[t] - raw[phase[t]]) ** 2
        if freedom < 0.02 * totals.sum() or freedom < 1e-6:
            return likeness * prior, likeness * prior
        noise = noise / freedom + 1e-12
        if sweep < 3:
            for t in range(n):
                robust[t] = weight[t] / (1 + (deviation[t] - raw[phase[t]]) ** 2 / (4 * noise))
    seen = totals > 1e-9
    raw -= (raw * seen).sum() / seen.sum() * seen
    variance = np.where(seen, 1.4 * noise * squares / totals**2, 1e30)
    if likeness > 0:
        certainty = 1 / (variance + np.mean((raw - likeness * prior) ** 2))
        slope = ((raw * prior * certainty).sum() + 8 * likeness) / (
            (prior**2 * certainty).sum() + 8
        )
        prior = max(slope, 0.0) * prior
    else:
        prior = 0 * prior
    signal = max((((raw - prior) ** 2 - variance) * seen).sum() / seen.sum(), 0.0)
    index = prior + signal / (signal + variance) * (raw - prior)
    return np.maximum(index, -1.0) if multiplies else index, np.where(seen, raw, index)


@fast_jit
def _trend(x: Array, width: int) -> Array:
    """The centred moving average, which goes on at half its slope where the window leaves x."""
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
    for t in range(first):
        ahead = 0.5 * (first - t) / width
        out[t] = out[first] + ahead * (out[first] - out[first + reach])
        out[n - 1 - t] = out[last] + ahead * (out[last] - out[last - reach])
    return out


@fast_jit
def _block_means(x: Array, block: int) -> Array:
    out = np.empty(len(x) // block)
    for k in range(len(out)):
        stop = len(x) - (len(out) - 1 - k) * block
        out[k] = _mean(x[stop - block : stop])
    return out


@fast_jit
def _mean(x: Array) -> float:
    total, count = 0.0, 0
    for value in x:
        if not np.isnan(value):
            total, count = total + value, count + 1
    return total / count if count else np.nan


@fast_jit
def _typical(sizes: Array) -> float:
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
def _remove_spikes(x: Array) -> None:
    """Pull in a value that stands far beyond all but one of its nearest four."""
    n = len(x)
    if n < 6:
        return
    changes = np.abs(x[1:] - x[:-1])
    moving = changes[changes > 0]
    reach, before = _SPIKE * _typical(moving), x.copy()
    for t in range(n):
        if not (changes[max(t - 1, 0)] > reach or changes[min(t, n - 2)] > reach):
            continue
        start = min(max(t - 2, 0), n - 5)
        middle = np.nanmedian(before[start : start + 5])
        if abs(x[t] - middle) > reach:
            x[t] = middle + np.sign(x[t] - middle) * reach / 4


@fast_jit
def _remove_shift(x: Array, multiplies: bool, width: int) -> float:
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
    old, new = _mean(before), _mean(after)
    spread = _mean(np.abs(before - old)) + _mean(np.abs(after - new))
    if not abs(new - old) > _SHIFT * spread / 2 or best < abs(new - old) / 2:
        return 0.0
    if multiplies and min(old, new) <= 0.02 * max(old, new):
        return 0.0  # A launch or a run of zeros.
    x[:place] = x[:place] * (new / old) if multiplies else x[:place] + (new - old)
    return new - old


@fast_jit
def _long_trend(x: Array) -> tuple[float, float]:
    """The slope between the means of eight spans, and the share of it that is not chance."""
    block = len(x) // 8
    if block == 0:
        return 0.0, 0.0
    means = _block_means(x[-8 * block :], block)
    slopes = (means[1:] - means[:-1]) / block
    slope = _mean(slopes)
    if not abs(slope) > 0:
        return 0.0, 0.0
    return slope, slope**2 / (slope**2 + 0.5 * _mean((slopes - slope) ** 2))


@fast_jit
def _short_slope(x: Array, block: int) -> float:
    slope = (_mean(x[-2 * block :]) - _mean(x[-4 * block : -2 * block])) / (2 * block)
    return 0.0 if np.isnan(slope) else slope


@fast_jit
def _smooth(x: Array, drift: float) -> tuple[Array, float, float, Array]:
    """The level at each of `RATES`; their mean rate and level, by likelihood; and its path."""
    levels, losses, count = np.zeros(len(RATES)), np.full(len(RATES), 1e-300), 0
    for value in x:
        if np.isnan(value):
            levels += drift
            continue
        count += 1
        for k in range(len(RATES)):
            error = value - levels[k] - drift
            losses[k] = 0.995 * losses[k] + (error**2 if count > 1 else 0.0)
            levels[k] += drift + max(RATES[k], 1 / count) * error
    weights = (losses.min() / losses) ** (min(count, 200) / 4)
    weights /= weights.sum()
    rate, path, level, count = (weights * RATES).sum(), np.full(len(x), np.nan), 0.0, 0
    for t, value in enumerate(x):
        level += drift
        if not np.isnan(value):
            count += 1
            level += max(rate, 1 / count) * (value - level)
        if count:
            path[t] = level
    return levels, rate, (weights * levels).sum(), path


@fast_jit
def _errors(
    x: Array, path: Array, drift: float, rate: float, multiplies: bool, horizon: int
) -> tuple[float, float, float]:
    """The typical error one step ahead and a horizon ahead, and the last few over the first."""
    n, far = len(x), max(min(horizon, len(x) // 3), 1)
    if n < 2:
        return 0.0, 0.0, 1.0
    growth, usual = np.ones(n), _mean(path)
    if multiplies and usual > 0:
        growth = ((abs(path[-1]) + 0.2 * usual) / (np.abs(path) + 0.2 * usual)) ** 0.6
    sizes = np.abs(x[1:] - path[:-1] - drift) * growth[:-1]
    near, recent = _typical(sizes), _typical(sizes[-max(n // 8, 10) :])
    distant = _typical(np.abs(x[far:] - path[:-far] - far * drift) * growth[:-far])
    if near == 0:
        return 0.0, 0.0, 1.0
    expected = np.sqrt(1 + (horizon - 1) * rate**2)
    found = max(distant / near, 1.0) * expected / np.sqrt(1 + (far - 1) * rate**2)
    trust = n / (n + 3.0 * horizon)
    first = 0.7 * near + 0.3 * recent
    return first, first * found**trust * expected ** (1 - trust), recent / near
