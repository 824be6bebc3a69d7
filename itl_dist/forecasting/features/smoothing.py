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
    "unshrunk year at the origin",
    "peers' year",
    "peers' year at the origin",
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
_PRIOR_SLOPES = 8.0
"""The precision of the prior for how strongly a series has its peers' season."""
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
    blank = np.zeros((3, int(max(seasons[0], seasons[1], seasons[2])) + 1))
    prior, peer, peer_stop, peers_move, start = blank, -1, -1, 0.0, 0
    while start < len(steps):
        series, stop, end = fits[start, 0], fits[start, 2], start + 1
        while end < len(steps) and fits[end, 0] == series and fits[end, 2] == stop:
            end += 1
        if likeness > 0 and (fits[start, 1] != peer or stop != peer_stop):
            peer, peer_stop = fits[start, 1], stop
            x = _window(peers[peer], stop, lookback)
            prior = _remove_seasons(x, seasons, _multiplies(x), blank, 0.0)[0]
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
    return values[start : max(stop, start)].copy()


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
    multiplies, cycle = _multiplies(x), int(seasons[0])
    likeness = likeness if multiplies else 0.0
    indices, recent, unshrunk = _remove_seasons(x, seasons, multiplies, prior, likeness)
    if np.isnan(_mean(x)):
        x[-1] = 0.0
    _remove_spikes(x)
    shift = _remove_shift(x, multiplies, max(4 * cycle, 12))
    slope, share = _long_trend(x)
    x, drift = x[-_SMOOTHED:], slope * share
    paths, short = _smooth(x, drift), _short_slope(x, max(cycle, 3))
    near = _best_level(x, paths, drift, multiplies, min(horizon, 1))
    far = _best_level(x, paths, drift, multiplies, horizon)
    own_before = peers_before = 0.0
    for time in range(-3 * cycle, 0):
        usual = _yearly(indices[2], seasons, time)
        own_before += (_yearly(unshrunk[2], seasons, time) - usual) / (3 * cycle)
        peers_before += (_yearly(prior[2], seasons, time) - usual) / (3 * cycle)
    for i, step in enumerate(steps):
        along = (np.sqrt(step) - 1) / (np.sqrt(max(horizon, 2)) - 1)
        share = min(np.log(step) / np.log(max(horizon / 2, 2)), 1)
        level = near[0] + (far[0] - near[0]) * share
        first, second = indices[0, (step - 1) % cycle], indices[1, (step - 1) % max(int(seasons[1]), 1)]
        trend, year = level + drift * step, _yearly(indices[2], seasons, step - 1)
        if multiplies:
            trend, weekly = max(trend, 0.0), (1 + first) * (1 + second)
            factor = weekly * (1 + year)
            out[0, i], out[5, i] = trend * factor, trend * (weekly - 1) * (1 + year)
            unit, yearly_unit = trend * (1 + year), trend * weekly
        else:
            factor = unit = yearly_unit = 1.0
            out[0, i], out[5, i] = trend + first + second + year, first + second
        out[1, i] = (near[1] + max(far[1] - near[1], 0.0) * along) * max(factor, 0.3) ** 0.7
        out[2, i], out[3, i], out[4, i] = level, far[2], near[3]
        out[6, i] = yearly_unit * year
        out[7, i] = unit * (recent[(step - 1) % len(recent)] - first)
        out[8, i] = yearly_unit * (_yearly(unshrunk[2], seasons, step - 1) - year)
        out[9, i] = yearly_unit * own_before
        out[10, i] = yearly_unit * (_yearly(prior[2], seasons, step - 1) - year) * (likeness > 0)
        out[11, i] = yearly_unit * peers_before * (likeness > 0)
        out[12, i] = out[0, i] * peers_move * (likeness > 0)
        out[13, i], out[14, i] = factor * drift * step, factor * (slope - drift) * step
        out[15, i], out[16, i] = factor * (short - drift) * step, -factor * shift
        for k in range(len(RATES)):
            out[17 + k, i] = factor * (paths[-1, k] - level)


@fast_jit
def _multiplies(x: Array) -> bool:
    below = above = 0.0
    for value in x:
        below, above = below - (value if value < 0 else 0.0), above + (value if value > 0 else 0.0)
    return below <= 0.01 * above


@fast_jit
def _yearly(index: Array, seasons: Array, time: int) -> float:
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
def _remove_seasons(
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
        used = _block_means(x, block) if which == 2 else x[-_CYCLES * int(period) :]
        decay = _YEAR_DECAY if which == 2 else _CYCLE_DECAY
        index, raw = _season(used, period / block, decay, multiplies, prior[which], likeness)
        for j in range(len(index)):
            indices[which, j], unshrunk[which, j] = index[j], raw[j]
        phase = -n % len(index)
        for t in range(n):
            value = _yearly(index, seasons, t - n) if which == 2 else index[phase]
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

    The mean of a phase is reweighted as under Student's t, so one odd season hardly counts.
    """
    n, phases = len(x), round(period)
    prior = prior[:phases]
    if n < 1.2 * period + 1:
        return likeness * prior, likeness * prior
    calm = x.copy()
    _remove_spikes(calm)
    trend, phase = _trend(calm, phases), np.empty(n, np.int64)
    deviation, weight, age, fading = np.zeros(n), np.zeros(n), 1.0, decay ** (1 / period)
    size, place, stride = _deviation(trend, 0.0), 0.0, phases / period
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
        if freedom < 0.02 * phases * _mean(totals) or freedom < 1e-6:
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
    apart, shared, spread = _mean(index), _PRIOR_SLOPES * likeness, _PRIOR_SLOPES
    for j in range(len(raw)):
        if likeness > 0 and not np.isnan(raw[j]):
            shared += raw[j] * prior[j] / (variance[j] + apart)
            spread += prior[j] ** 2 / (variance[j] + apart)
    slope, least = max(shared / spread, 0.0), 2 * _typical(variance)
    for j in range(len(raw)):
        index[j] = max((raw[j] - slope * prior[j]) ** 2 - variance[j], -least) if repeated[j] else np.nan
    signal = max(_mean(index), 0.0)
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
    changes, before = np.empty(n - 1), x.copy()
    for t in range(n - 1):
        changes[t] = abs(x[t + 1] - x[t]) if x[t + 1] != x[t] else np.nan
    reach = _SPIKE * _typical(changes)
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
        distance = _deviation(few, value)
        if distance < least:
            found, least = value, distance
    return found


@fast_jit
def _deviation(x: Array, center: float) -> float:
    total, count = 0.0, 0
    for value in x:
        if not np.isnan(value):
            total, count = total + abs(value - center), count + 1
    return total / count if count else np.nan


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
    spread = _deviation(before, old) + _deviation(after, new)
    if not abs(new - old) > _SHIFT * spread / 2 or best < abs(new - old) / 2:
        return 0.0
    if multiplies and min(old, new) <= 0.02 * max(old, new):
        return 0.0  # A launch or a run of zeros.
    for t in range(place):
        x[t] = x[t] * (new / old) if multiplies else x[t] + (new - old)
    return new - old


@fast_jit
def _long_trend(x: Array) -> tuple[float, float]:
    """The slope between the means of eight spans, and the share of it that is not chance."""
    block = len(x) // 8
    if block == 0:
        return 0.0, 0.0
    means = _block_means(x[-8 * block :], block)
    slopes = np.empty(7)
    for k in range(7):
        slopes[k] = (means[k + 1] - means[k]) / block
    slope = _mean(slopes)
    if not abs(slope) > 0:
        return 0.0, 0.0
    return slope, slope**2 / (slope**2 + 0.8 * _deviation(slopes, slope) ** 2)


@fast_jit
def _short_slope(x: Array, block: int) -> float:
    slope = (_mean(x[-2 * block :]) - _mean(x[-4 * block : -2 * block])) / (2 * block)
    return 0.0 if np.isnan(slope) else slope


@fast_jit
def _smooth(x: Array, drift: float) -> Array:
    """The paths (n, rates) of the level at each of `RATES`."""
    paths, levels, count = np.empty((len(x), len(RATES))), np.zeros(len(RATES)), 0
    for t, value in enumerate(x):
        count += not np.isnan(value)
        for k in range(len(RATES)):
            levels[k] += drift
            if not np.isnan(value):
                levels[k] += max(RATES[k], 1 / count) * (value - levels[k])
            paths[t, k] = levels[k] if count else np.nan
    return paths


@fast_jit
def _best_level(
    x: Array, paths: Array, drift: float, multiplies: bool, step: int
) -> tuple[float, float, float, float]:
    """The level for so many steps ahead, its error, its rate, and the newest errors over all.

    The rates are averaged by how well they did half as far ahead, under Huber's loss.
    """
    n, losses, count = len(x), np.full(len(RATES), 1e-300), 0
    lag, sizes = max(min(step // 2, n // 6), 1), np.empty(max(n - 1, 0))
    for t in range(n - 1):
        sizes[t] = abs(x[t + 1] - x[t])
    limit = 3 * _typical(sizes)
    for t in range(n - lag):
        if not np.isnan(x[t + lag] + paths[t, 0]):
            count += 1
            for k in range(len(RATES)):
                error = abs(x[t + lag] - paths[t, k] - lag * drift)
                losses[k] = 0.997 * losses[k] + min(error, limit) * (2 * error - min(error, limit))
    least, weights, total = min(losses), np.empty(len(RATES)), 0.0
    for k in range(len(RATES)):
        weights[k] = (least / losses[k]) ** (min(count, 300) / 4 / np.sqrt(lag))
        total += weights[k]
    path, rate = np.zeros(n), 0.0
    for k in range(len(RATES)):
        rate += weights[k] / total * RATES[k]
        for t in range(n):
            path[t] += weights[k] / total * paths[t, k]
    lag, usual = max(min(step, n // 3), 1), _mean(path)
    for t in range(n - lag):
        sizes[t] = abs(x[t + lag] - path[t] - lag * drift)
        if multiplies and usual > 0:  # A series errs by more as it grows.
            sizes[t] *= np.sqrt((abs(path[-1]) + 0.2 * usual) / (abs(path[t]) + 0.2 * usual))
    sizes = sizes[: max(n - lag, 0)]
    error, recent = _typical(sizes), _typical(sizes[-max(n // 8, 10, 2 * lag) :])
    growth = np.sqrt((1 + (step - 1) * rate**2) / (1 + (lag - 1) * rate**2))
    return path[-1], (0.75 * error + 0.25 * recent) * growth, rate, recent / error if error else 1.0
