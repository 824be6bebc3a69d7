"""The copula of several targets, from where their held-out values lie in their distributions."""

import numpy as np
from scipy import stats
from scipy.special import ndtr, ndtri

from itl_dist._util.records import Array
from itl_dist.model.curves import Curves
from itl_dist.model.distribution import Distributions
from itl_dist.model.joint import TargetCopula
from itl_dist.model.tasks import Task

_FREEDOMS = np.inf, 20.0, 10.0, 6.0, 4.0, 2.5
_FEWEST_ROWS, _MOST_ROWS = 100, 5000
"""With all targets, for the degrees of freedom."""
_POINTS = (np.arange(8) + 0.5) / 8
_EDGE = 1e-4


def normal_scores(task: Task, curves: Curves, y: Array) -> Array:
    """The mean and the variance (2, n) of each target's normal score, which a tie leaves open."""
    each = Distributions(curves, task.scale_of(curves))
    low, high = (ndtr(end(y)).clip(_EDGE, 1 - _EDGE)[:, None] for end in (each.first, each.last))
    points = ndtri(low + (high - low) * _POINTS)
    return np.array([points.mean(axis=1), points.var(axis=1)])


def correlations(values: Array) -> Array:
    """Of each pair of columns, over the rows that have both. Few rows give a value near 0."""
    present = ~np.isnan(values)
    centered = np.where(present, values - np.ma.masked_invalid(values).mean(axis=0).filled(0), 0)
    squares, pairs = (centered**2).T @ present, present.T @ present.astype(float)
    found = centered.T @ centered / np.maximum(np.sqrt(squares * squares.T), 1e-300)
    found *= np.maximum(1 - 2 / np.maximum(pairs, 1), 0)
    np.fill_diagonal(found, 1)
    return np.asarray(found)


def fit_copula(means: Array, variances: Array) -> TargetCopula:
    """The copula for `normal_scores` (n, targets), which are NaN where a row lacks a target.

    Ties hide part of each score, and to first order weaken a correlation by the roots of the
    shares that are left.
    """
    hidden = np.ma.masked_invalid(variances).mean(axis=0).filled(0)
    shown = np.sqrt(np.clip(1 - hidden, 0.1, 1))
    matrix = np.clip(correlations(means) / np.outer(shown, shown), -1, 1)
    values, vectors = np.linalg.eigh(matrix)
    factor = vectors * np.sqrt(np.maximum(values, 1e-6))
    factor /= np.linalg.norm(factor, axis=1, keepdims=True)
    # Tied scores would pass for a cluster of rows that are never extreme.
    smooth = hidden < 0.05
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
