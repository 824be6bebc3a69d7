"""The copula of a forecaster, from the errors of held-out forecasts.

Each target becomes a normal score under its forecast. A count only says in which range its
score lies, so the range's mean stands for it. The product of two such means is about their
correlation times both their variances, which corrects for what the rounding hid.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import toeplitz
from scipy.sparse import csr_array
from scipy.special import ndtr, ndtri

from itl_dist._util.records import Array
from itl_dist.forecasting.copula import Copula
from itl_dist.model.distribution import Distributions

_FARTHEST = 3.5
_NODES = ndtri((np.arange(24) + 0.5) / 24)
_PRIOR_PAIRS = 200
"""A series' correlation between two steps leans on others at that distance, by this many pairs."""
_NULL_PAIRS = 5
"""And that at a distance leans on zero."""


def independent(horizon: int) -> Copula:
    """The copula of errors that have nothing in common."""
    return Copula(np.eye(horizon)[None])


def fit_copula(
    forecasts: Distributions,
    y: Array,
    origins: Array,
    steps: Array,
    groups: Sequence[Array],
    horizon: int,
) -> Copula:
    """``groups`` number each row's value in any series columns that count, and last its series."""
    scores = _mean_scores(forecasts, y)
    draws = forecasts.quantile(_NODES).T
    variances = np.mean([_mean_scores(forecasts, draw) ** 2 for draw in draws], axis=0)
    variances *= np.mean(scores**2) / (variances.mean() or 1.0)

    def products(group: Array) -> Array:
        """Sums (2, horizon, horizon) over the pairs of rows with one origin and one group."""
        rows = np.unique(np.c_[origins, group], axis=0, return_inverse=True)[1]
        shape = rows.max() + 1, horizon
        sums = (csr_array((values, (rows, steps - 1)), shape) for values in (scores, variances))
        return np.array([(values.T @ values).toarray() for values in sums])

    within = products(groups[-1])
    everyone = _by_distance(*(products(np.zeros(len(y), np.intp)) - within))
    shared = [
        everyone,
        *(_by_distance(*(products(group) - within)) - everyone for group in groups[:-1]),
    ]
    series = (within[0] + _PRIOR_PAIRS * _by_distance(*within)) / (within[1] + _PRIOR_PAIRS)
    np.fill_diagonal(series, 1.0)
    factors = [_root(matrix) for matrix in shared]
    factors.append(_root(series - sum(root @ root.T for root in factors) + 1e-6 * np.eye(horizon)))
    return Copula(np.array(factors) / np.sqrt(np.square(factors).sum(axis=(0, 2)))[:, None])


def _mean_scores(forecasts: Distributions, y: Array) -> Array:
    """The mean of a standard normal over the positions at which each row's forecast is y."""
    low, high = np.sort(np.clip([forecasts.first(y), forecasts.last(y)], -8, 8), axis=0)
    mass = ndtr(high) - ndtr(low)
    mean = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
    mean = np.where(mass > 1e-6, mean / np.maximum(mass, 1e-6), (low + high) / 2)
    return np.asarray(mean.clip(-_FARTHEST, _FARTHEST))


def _by_distance(products: Array, pairs: Array) -> Array:
    """Correlations that depend only on how far two steps are apart."""
    distances = range(len(pairs))
    sums, counts = (np.array([matrix.trace(k) for k in distances]) for matrix in (products, pairs))
    return np.asarray(toeplitz(sums / (counts + _NULL_PAIRS)))


def _root(matrix: Array) -> Array:
    """The symmetric root of the nearest matrix that is a covariance."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)
