"""Kernel values between rows and centres, and the typicalities that scale them."""

import functools
from collections.abc import Callable

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.embedding import FARTHEST, embed
from itl_dist.export.graph import (
    Tensor,
    constant,
    filled,
    full,
    hstack,
    integers,
    maximum,
    minimum,
    op,
    packed,
    take,
)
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
_FEW_VALUES = 24
"""A product of matrices handles about so many values in the time of one elementwise term."""

kernel_values: Dispatcher[Tensor] = Dispatcher("kernel", "__call__")
"""``(kernel, points, centers, dtype)`` gives the values (n, M)."""

typicality: Dispatcher[Tensor] = Dispatcher("typicality", "__call__")
"""``(typicality, X)`` gives the factor (n, 1)."""


def squared_distances(points: Tensor, centers: Array, bandwidth: float = 1.0) -> Tensor:
    """‖x - c‖² / bandwidth² (n, M), as one product of matrices.

    The terms of ‖x‖² - 2 x · c + ‖c‖² cancel, so they need float64, and the sum may be below 0.
    """
    middle = centers.mean(axis=0)
    x, c = _scaled(points - middle, bandwidth), _scaled(packed(centers) - middle, bandwidth)
    x_lengths, c_lengths = (x * x).sum(), (c * c).sum()
    terms = op("Transpose", hstack([c * -2, full(c, 1), c_lengths]))
    return hstack([x, x_lengths, full(x, 1)]) @ terms


def _decay(x: Tensor) -> Tensor:
    return op("Exp", -(minimum(x, _LARGEST_EXPONENT) if x.dtype == np.float32 else x))


def _scaled(points: Tensor, bandwidth: float) -> Tensor:
    return (points / bandwidth).clip(-FARTHEST, FARTHEST)


def _summed(
    term: Callable[[Tensor, Tensor], Tensor],
    kernel: Kernel,
    points: Tensor,
    centers: Array,
    dtype: str,
) -> Tensor:
    """Σ_k term(x_k, c_k) (n, M) at unit bandwidth, with no array of shape (n, M, d)."""

    def scaled(values: Tensor) -> Tensor:
        return _scaled(values, kernel.bandwidth).astype(dtype)

    x, stored = scaled(points), op("Transpose", packed(centers))
    distinct = [np.unique(along) for along in centers.T]
    few = [k for k, values in enumerate(distinct) if len(values) <= _FEW_VALUES]
    many = sorted(set(range(len(distinct))) - set(few))
    terms = [term(x.columns([k]), take(scaled(stored), integers([k]))) for k in many]
    if few:
        # One term for each distinct value, which a product hands to the centres that have it.
        owners = np.repeat(few, [len(distinct[k]) for k in few])
        values = constant(np.concatenate([distinct[k] for k in few]))
        holders = take(stored, integers(owners)).equals(values.reshape(-1, 1))
        terms.append(term(x.columns(owners), scaled(values)) @ holders.astype(dtype))
    return functools.reduce(Tensor.__add__, terms)


def _chi2_term(x: Tensor, along: Tensor) -> Tensor:
    gap = x - along
    return gap * gap / maximum(x + along, 1e-30)


@kernel_values.register(Kernel)
def _radial(kernel: Kernel, points: Tensor, centers: Array, dtype: str) -> Tensor:
    if kernel.name == "chi2":
        return _decay(_summed(_chi2_term, kernel, points, centers, dtype))
    squares = squared_distances(points, centers, kernel.bandwidth).astype(dtype).clip(0, 1e6)
    if kernel.name == "gaussian":
        return _decay(squares * 0.5)
    if kernel.name == "laplace":
        return _decay(op("Sqrt", squares))
    distances = op("Sqrt", squares * 3)
    return (distances + 1) * _decay(distances)


@kernel_values.register(CityblockKernel)
def _cityblock(kernel: Kernel, points: Tensor, centers: Array, dtype: str) -> Tensor:
    return _decay(_summed(lambda x, along: op("Abs", x - along), kernel, points, centers, dtype))


@typicality.register(RangeTypicality)
def _range(ranges: RangeTypicality, X: Tensor) -> Tensor:
    x = X.columns(ranges.fields)
    excess = filled(
        op("Abs", x - minimum(maximum(x, ranges.lows), ranges.highs)) / ranges.widths, 0
    )
    excess = hstack([full(X, 0), excess]).max()
    return op("Exp", 4 / (excess * excess + 1) - 4)


@typicality.register(CorrelationTypicality)
def _correlation(correlations: CorrelationTypicality, X: Tensor) -> Tensor:
    residuals = embed(correlations.residuals, X) - correlations.center
    return 1 / op("Sqrt", (residuals * residuals).sum() + 1)


@typicality.register(CategoryTypicality)
def _category(tables: CategoryTypicality, X: Tensor) -> Tensor:
    base = int(pair_keys(np.array([[0.0, -1.0]]), np.arange(2))[0])
    used, pairs = np.unique(tables.pairs, return_inverse=True)
    codes = (filled(X.columns(used), -1) + 1).clip(0, base - 1).astype(np.int64)
    least = full(X, 1)
    for t, (first, second) in enumerate(pairs.reshape(-1, 2)):
        cells = slice(*tables.starts[t : t + 2])
        factors = op(
            "LabelEncoder",
            codes.columns([first]) * base + codes.columns([second]),
            dtype=np.float32,
            keys_int64s=tables.keys[cells].tolist(),
            values_floats=tables.factors[cells].tolist(),
            default_float=float(tables.unseen[t]),
        )
        least = minimum(least, factors.astype(float))
    return least
