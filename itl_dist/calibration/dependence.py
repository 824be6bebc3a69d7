"""The copula of several targets, from where their held-out values lie in their distributions."""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import stats
from scipy.special import factorial, ndtr

from itl_dist._util.records import Array
from itl_dist.model.curves import Curves
from itl_dist.model.distribution import Distributions
from itl_dist.model.joint import TargetCopula
from itl_dist.model.tasks import Task

_FREEDOMS = np.inf, 20.0, 10.0, 6.0, 4.0, 2.5
_FEWEST_ROWS, _MOST_ROWS = 100, 5000
"""With all targets, for the degrees of freedom."""
_REACH = 3.7
_ORDERS = 8
"""Of the Hermite series by which ties are allowed for."""
_TIED = 0.05
"""A target is tied if its values' cells have this much probability on average."""


def normal_scores(task: Task, curves: Curves, y: Array) -> Array:
    """The least and the greatest normal score (2, n) of each target. They differ at a tie."""
    each = Distributions(curves, task.scale_of(curves))
    return np.sort(np.clip([each.first(y), each.last(y)], -_REACH, _REACH), axis=0)


def correlations(values: Array) -> Array:
    """Of each pair of columns, over the rows that have both. Few rows give a value near 0."""
    present = ~np.isnan(values)
    centered = np.where(present, values - np.ma.masked_invalid(values).mean(axis=0).filled(0), 0)
    squares, pairs = (centered**2).T @ present, present.T @ present.astype(float)
    found = centered.T @ centered / np.maximum(np.sqrt(squares * squares.T), 1e-300)
    found *= np.maximum(1 - 2 / np.maximum(pairs, 1), 0)
    np.fill_diagonal(found, 1)
    return np.asarray(found)


def _scores_and_series(low: Array, high: Array) -> tuple[Array, Array]:
    """One target's mean score in each cell, and the Hermite series of that, over its deviation.

    Two such functions of normal scores with the correlation ρ have the correlation Σ a_k b_k ρ^k.
    """
    mass, series = ndtr(high) - ndtr(low), np.eye(_ORDERS)[0]
    known = ~np.isnan(mass)
    if not known.any() or mass[known].mean() < _TIED:
        return (low + high) / 2, series
    low, high = low - 1e-6, high + 1e-6
    below, above = (
        hermevander(it, _ORDERS - 1) * stats.norm.pdf(it)[:, None] for it in (low, high)
    )
    means = (below - above) / (ndtr(high) - ndtr(low))[:, None]
    if (deviation := means[known, 0].std()) < 1e-3:
        return np.where(known, 0.0, np.nan), series
    series = means[known, 0] @ means[known] / known.sum() / deviation
    return means[:, 0], series / np.sqrt(factorial(np.arange(1, _ORDERS + 1)))


def fit_copula(low: Array, high: Array) -> TargetCopula:
    """The copula for `normal_scores` (n, targets), which are NaN where a row lacks a target."""
    scores, series = map(np.array, zip(*map(_scores_and_series, low.T, high.T), strict=True))
    means, tried = scores.T, np.linspace(-1, 1, 401)
    powers = tried[:, None] ** np.arange(1, _ORDERS + 1)
    matrix = correlations(means)
    for i, j in zip(*np.triu_indices(len(matrix), 1), strict=True):
        shown = np.maximum.accumulate(powers @ (series[i] * series[j]))
        matrix[i, j] = matrix[j, i] = np.interp(matrix[i, j], shown, tried)
    values, vectors = np.linalg.eigh(matrix)
    factor = vectors * np.sqrt(np.maximum(values, 1e-6))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    # Tied scores would pass for a cluster of rows that are never extreme.
    smooth = ~series[:, 1:].any(axis=1) & np.nan_to_num(means).any(axis=0)
    whole = means[:, smooth][~np.isnan(means[:, smooth]).any(axis=1)][:_MOST_ROWS]
    if len(whole) < _FEWEST_ROWS or smooth.sum() < 2:
        return TargetCopula(factor, np.inf)
    shape = 0.999 * factor[smooth] @ factor[smooth].T + 0.001 * np.eye(smooth.sum())
    shares = (stats.rankdata(whole, axis=0) - 0.5) / len(whole)

    def likelihood(freedom: float) -> float:
        points = stats.t.ppf(shares, freedom)
        joint = stats.multivariate_t(shape=shape, df=freedom).logpdf(points)
        return float(joint.sum() - stats.t.logpdf(points, freedom).sum())

    return TargetCopula(factor, max(_FREEDOMS, key=likelihood))
