"""A local forecast of each series from each origin: robust seasons, a level and a damped trend.

Every fit reads only a window that ends at its origin. Missing values are NaN throughout. A series
that is hardly ever negative has seasons that multiply, and any other has seasons that add.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit
from itl_dist.compute.robust import (
    block_means,
    known_mean,
    mean_deviation,
    remove_shift,
    remove_spikes,
    typical_size,
)
from itl_dist.compute.seasons import remove_seasons, yearly_index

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
_SMOOTHED = 600
"""The most periods that the level and its errors are read from."""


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
            prior = remove_seasons(x, seasons, _multiplies(x), blank, 0.0)[0]
            usual = known_mean(x[-8 * int(seasons[0]) :])
            peers_move = known_mean(x[-2 * int(seasons[0]) :]) / usual - 1 if usual > 0 else 0.0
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
    indices, recent, unshrunk = remove_seasons(x, seasons, multiplies, prior, likeness)
    if np.isnan(known_mean(x)):
        x[-1] = 0.0
    remove_spikes(x)
    shift = remove_shift(x, multiplies, max(4 * cycle, 12))
    slope, share = _long_trend(x)
    x, drift = x[-_SMOOTHED:], slope * share
    paths, short = _smooth(x, drift), _short_slope(x, max(cycle, 3))
    near = _best_level(x, paths, drift, multiplies, min(horizon, 1))
    far = _best_level(x, paths, drift, multiplies, horizon)
    own_before = peers_before = 0.0
    for time in range(-3 * cycle, 0):
        usual = yearly_index(indices[2], seasons, time)
        own_before += (yearly_index(unshrunk[2], seasons, time) - usual) / (3 * cycle)
        peers_before += (yearly_index(prior[2], seasons, time) - usual) / (3 * cycle)
    for i, step in enumerate(steps):
        along = (np.sqrt(step) - 1) / (np.sqrt(max(horizon, 2)) - 1)
        share = min(np.log(step) / np.log(max(horizon / 2, 2)), 1)
        level = near[0] + (far[0] - near[0]) * share
        first, second = (
            indices[0, (step - 1) % cycle],
            indices[1, (step - 1) % max(int(seasons[1]), 1)],
        )
        trend, year = level + drift * step, yearly_index(indices[2], seasons, step - 1)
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
        out[8, i] = yearly_unit * (yearly_index(unshrunk[2], seasons, step - 1) - year)
        out[9, i] = yearly_unit * own_before
        out[10, i] = (
            yearly_unit * (yearly_index(prior[2], seasons, step - 1) - year) * (likeness > 0)
        )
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
def _long_trend(x: Array) -> tuple[float, float]:
    """The slope between the means of eight spans, and the share of it that is not chance."""
    block = len(x) // 8
    if block == 0:
        return 0.0, 0.0
    means = block_means(x[-8 * block :], block)
    slopes = np.empty(7)
    for k in range(7):
        slopes[k] = (means[k + 1] - means[k]) / block
    slope = known_mean(slopes)
    if not abs(slope) > 0:
        return 0.0, 0.0
    return slope, slope**2 / (slope**2 + 0.8 * mean_deviation(slopes, slope) ** 2)


@fast_jit
def _short_slope(x: Array, block: int) -> float:
    slope = (known_mean(x[-2 * block :]) - known_mean(x[-4 * block : -2 * block])) / (2 * block)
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
    limit = 3 * typical_size(sizes)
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
    lag, usual = max(min(step, n // 3), 1), known_mean(path)
    for t in range(n - lag):
        sizes[t] = abs(x[t + lag] - path[t] - lag * drift)
        if multiplies and usual > 0:  # A series errs by more as it grows.
            sizes[t] *= np.sqrt((abs(path[-1]) + 0.2 * usual) / (abs(path[t]) + 0.2 * usual))
    sizes = sizes[: max(n - lag, 0)]
    error, recent = typical_size(sizes), typical_size(sizes[-max(n // 8, 10, 2 * lag) :])
    growth = np.sqrt((1 + (step - 1) * rate**2) / (1 + (lag - 1) * rate**2))
    return path[-1], (0.75 * error + 0.25 * recent) * growth, rate, recent / error if error else 1.0
