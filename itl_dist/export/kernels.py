"""Kernel values between rows and centres, and the typicalities that scale them."""

import functools
from collections.abc import Callable

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.embedding import FARTHEST, embed
from itl_dist.export.graph import Tensor, filled, hstack, maximum, minimum, op, take
from itl_dist.export.maps import position_in
from itl_dist.model.bases.isolation import CityblockKernel
from itl_dist.model.bases.typicality import (
    CategoryTypicality,
    CorrelationTypicality,
    RangeTypicality,
    pair_keys,
)
from itl_dist.model.kernels import Kernel

_LARGEST_EXPONENT = 50.0
"""As in `itl_dist.compute.elementary.decay`, since subnormal numbers are slow to multiply."""

kernel_values: Dispatcher[Tensor] = Dispatcher("kernel", "__call__")
"""``(kernel, points, centers, dtype)`` gives the values (n, M)."""

typicality: Dispatcher[Tensor] = Dispatcher("typicality", "__call__")
"""``(typicality, X)`` gives the factor (n, 1)."""


def squared_distances(points: Tensor, centers: Array) -> Tensor:
    """‖x‖² - 2 x · c + ‖c‖² (n, M). Its terms cancel, so it needs float64, and may be below 0."""
    middle = centers.mean(axis=0)
    points, centers = points - middle, centers - middle
    lengths = (points * points).sum()
    terms = np.vstack([-2 * centers.T, np.ones(len(centers)), (centers**2).sum(axis=1)])
    return hstack([points, lengths, lengths * 0 + 1]) @ terms


def _decay(x: Tensor) -> Tensor:
    return op("Exp", -(minimum(x, _LARGEST_EXPONENT) if x.dtype == np.float32 else x))


def _scaled(points: Tensor, centers: Array, bandwidth: float) -> tuple[Tensor, Array]:
    bounded = np.clip(centers / bandwidth, -FARTHEST, FARTHEST)
    return (points / bandwidth).clip(-FARTHEST, FARTHEST), bounded


def _summed(
    term: Callable[[Tensor, Array], Tensor], points: Tensor, centers: Array, dtype: str
) -> Tensor:
    """Σ_k term(x_k, c_k) (n, M), one coordinate at a time so that memory stays small."""
    points = points.astype(dtype)
    terms = (term(points.columns([k]), along) for k, along in enumerate(centers.T))
    return functools.reduce(Tensor.__add__, terms)


def _chi2_term(x: Tensor, along: Array) -> Tensor:
    gap = x - along
    return gap * gap / maximum(x + along, 1e-30)


@kernel_values.register(Kernel)
def _radial(kernel: Kernel, points: Tensor, centers: Array, dtype: str) -> Tensor:
    points, centers = _scaled(points, centers, kernel.bandwidth)
    if kernel.name == "chi2":
        return _decay(_summed(_chi2_term, points, centers, dtype))
    squares = squared_distances(points, centers).astype(dtype)
    if kernel.name == "gaussian":
        return _decay(squares * 0.5)
    if kernel.name == "laplace":
        farthest = _LARGEST_EXPONENT**2 if dtype == "float32" else np.inf
        return op("Exp", -op("Sqrt", squares.clip(0, farthest)))
    distances = op("Sqrt", squares.clip(0, 1e6) * 3)
    return (distances + 1) * _decay(distances)


@kernel_values.register(CityblockKernel)
def _cityblock(kernel: Kernel, points: Tensor, centers: Array, dtype: str) -> Tensor:
    points, centers = _scaled(points, centers, kernel.bandwidth)
    return _decay(_summed(lambda x, along: op("Abs", x - along), points, centers, dtype))


@typicality.register(RangeTypicality)
def _range(ranges: RangeTypicality, X: Tensor) -> Tensor:
    x = X.columns(ranges.fields)
    outside = maximum(filled(ranges.lows - x, 0), filled(x - ranges.highs, 0))
    # The first column is for a model that has no ranged field.
    excess = hstack([X.columns([0]).equals(np.nan).astype(float), outside / ranges.widths]).max()
    return op("Exp", 4 / (excess * excess + 1) - 4)


@typicality.register(CorrelationTypicality)
def _correlation(correlations: CorrelationTypicality, X: Tensor) -> Tensor:
    residuals = embed(correlations.residuals, X) - correlations.center
    return 1 / op("Sqrt", (residuals * residuals).sum() + 1)


@typicality.register(CategoryTypicality)
def _category(tables: CategoryTypicality, X: Tensor) -> Tensor:
    base = int(pair_keys(np.array([[0.0, -1.0]]), np.arange(2))[0])
    codes = (filled(X, -1) + 1).clip(0, base - 1)
    least = minimum(codes.columns([0]) + 1, 1)
    for t, (first, second) in enumerate(tables.pairs):
        cells = slice(*tables.starts[t : t + 2])
        keys = codes.columns([first]) * base + codes.columns([second])
        factors = np.r_[tables.factors[cells], tables.unseen[t]].astype(float)
        least = minimum(least, take(factors, position_in(tables.keys[cells], keys)))
    return least
