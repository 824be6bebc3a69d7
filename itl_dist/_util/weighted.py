"""Statistics of weighted rows, for which integer weights equal repeated rows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import norm

from itl_dist._util.records import Array


def quantile(values: Array, weight: Array, levels: ArrayLike) -> Array:
    """The smallest values below or at which the given shares of the weight lie."""
    order = np.argsort(values)
    cumulative = np.cumsum(weight[order])
    # The margin keeps a share that is reached exactly from depending on rounding.
    # NumPy's weighted quantile has none, so rescaling the weights could change its answer.
    rank = np.searchsorted(cumulative, np.asarray(levels) * cumulative[-1] * (1 - 1e-12))
    return np.asarray(values[order[rank]])


def mean_and_deviation(values: Array, weight: Array) -> tuple[float, float]:
    """Weighted mean and standard deviation."""
    mean = np.average(values, weights=weight)
    largest = np.abs(values - mean).max() or 1.0
    variance = np.average(((values - mean) / largest) ** 2, weights=weight)
    return float(mean), float(largest * np.sqrt(variance))


def clear_gain(before: Array, after: Array, weight: Array, errors: float) -> bool:
    """Whether losses fell by more than so many standard errors, and by enough to matter."""
    share, gains = weight / weight.sum(), before - after
    gain = share @ gains
    noise = norm(share * (gains - gain), check_finite=False)  # SciPy's does not overflow.
    return bool(gain > max(errors * noise, 3e-4 * abs(share @ before)))


def effective_counts(weight: Array) -> Array:
    """The weights, scaled to add up to as many equal rows as would be as precise."""
    return np.asarray(weight * weight.sum() / (weight @ weight))


def kaplan_meier(values: Array, ended: Array, weight: Array) -> tuple[Array, Array]:
    """The distinct values, and the share that outlasts each. Rows not ``ended`` are censored."""
    distinct, index = np.unique(values, return_inverse=True)
    at_risk = np.bincount(index, weight)[::-1].cumsum()[::-1]
    return distinct, np.cumprod(np.maximum(1 - np.bincount(index, weight * ended) / at_risk, 0))
