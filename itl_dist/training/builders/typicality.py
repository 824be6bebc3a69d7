"""How ordinary a row's cells are, learned from rows that may hold outliers themselves."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.data.encoder import Field
from itl_dist.data.privacy import blurred
from itl_dist.data.rows import Rows
from itl_dist.model.bases.embedding import Embedding, NumberAxis
from itl_dist.model.bases.typicality import (
    CategoryTypicality,
    CorrelationTypicality,
    RangeTypicality,
    Typicality,
    pair_keys,
)

_FENCE = 10.0
"""A value sets no range if it lies this many widths of the central 98% beyond them."""
_SEARCH_ROWS = 5000
_CORRELATED_FIELDS = 256
_PAIRED_FIELDS = 32
"""With `_SEARCH_ROWS`, these bound the searches for correlations and for pairs."""
_PAIRS = 32
"""This bounds the cost of scoring."""
_LEAST_DEPENDENCE = 0.005
"""About that of one absent combination which a thousandth of the rows would have by chance."""
_MOST_GAPS = 0.02
"""A gap is read as the median, which breaks correlations, so gappier fields take no part."""
_KEPT_SHARE = 0.9
_TRIMMING_STEPS = 5
_RIDGE = 0.01


def learn_typicalities(
    rows: Rows, fields: Sequence[Field], embedding: Embedding
) -> tuple[Typicality, ...]:
    """The factors that these fields allow. ``embedding`` has the scales of the numbers."""
    categories = [j for j, field in enumerate(fields) if field.categories]
    numbers = [
        j for j, field in enumerate(fields) if not (field.categories or field.period or field.trend)
    ]
    flags = [j for j in numbers if np.isin(np.nan_to_num(rows.X[:, j]), (0, 1)).all()]
    paired = (sorted(categories, key=lambda j: fields[j].categories) + flags)[:_PAIRED_FIELDS]
    pairs = [(j, j) for j in categories] + _dependent_pairs(rows[:_SEARCH_ROWS], paired)
    complete = {j for j in numbers if np.isnan(rows.X[:, j]).mean() <= _MOST_GAPS}
    axes = [
        replace(axis, gaps=False)
        for axis in embedding.axes
        if isinstance(axis, NumberAxis) and axis.field in complete
    ]
    found: list[Typicality] = []
    if numbers:
        ranges = np.array([_range(rows.X[:, j], rows.weight) for j in numbers])
        found.append(RangeTypicality(np.array(numbers), *ranges.T.copy()))
    if len(axes) > 1:
        found.append(_correlations(rows[:_SEARCH_ROWS], Embedding((*axes[:_CORRELATED_FIELDS],))))
    if pairs:
        found.append(_tables(rows, np.array(pairs)))
    return tuple(found)


def _range(x: Array, weight: Array) -> tuple[float, float, float]:
    """The ends of the central 99.8% of the values that are not wild, and a positive width."""
    present = ~np.isnan(x)
    if not present.any():
        return 0.0, 0.0, 1.0
    x, weight = x[present], weight[present]
    low, high = weighted.quantile(x, weight, [0.01, 0.99])
    if high == low and (others := x != low).any():
        width = float(weighted.quantile(np.abs(x - low)[others], weight[others], 0.5))
    else:
        width = high - low or max(abs(low), 1.0)
    kept = np.abs(x - np.clip(x, low, high)) / _FENCE <= width
    low, high = blurred(weighted.quantile(x[kept], weight[kept], [0.001, 0.999]), np.sort(x[kept]))
    return low, high, max(high - low, width)


def _correlations(rows: Rows, numbers: Embedding) -> CorrelationTypicality:
    """The directions in which the correlation matrix has an eigenvalue λ < 1, times √(1/λ - 1).

    That is the part of the Mahalanobis distance which no column shows alone. It is scaled to
    a median of at most 1, so that it fades where the columns are independent.
    """
    points = numbers(rows.X)
    mean, covariance = _trimmed_moments(points, rows.weight)
    deviations = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
    count = max(int((values < 1).sum()), 1)
    gains = np.sqrt(np.maximum(1 / values[:count] - 1, 0))
    metric = vectors[:, :count] * gains / deviations[:, None]
    squares = (((points - mean) @ metric) ** 2).sum(axis=1)
    metric = np.ascontiguousarray(
        metric / max(float(weighted.quantile(squares, rows.weight, 0.5)), 1.0) ** 0.5
    )
    return CorrelationTypicality(numbers.with_metric(metric), mean @ metric)


def _trimmed_moments(points: Array, weight: Array) -> tuple[Array, Array]:
    """The mean (d,) and covariance (d, d) of the points that lie nearest under that covariance.

    The ridge grows where points are few for their dimension, since chance correlates those.
    """
    size = points.shape[1]
    ridge = (_RIDGE + size / len(points)) * np.eye(size)
    distances = np.abs(points).sum(axis=1)  # Each axis has its median at 0.
    for _ in range(_TRIMMING_STEPS):
        share = weight * (distances <= weighted.quantile(distances, weight, _KEPT_SHARE))
        mean = np.average(points, axis=0, weights=share)
        centered = points - mean
        covariance = centered.T * (share / share.sum()) @ centered + ridge
        distances = (centered @ np.linalg.inv(covariance) * centered).sum(axis=1)
    return mean, covariance


def _factor_of_count(counts: Array) -> Callable[[Array], Array]:
    """The factor of a new row whose value was seen so often, in a table with these counts.

    It is small only if the value is much rarer than the usual row's, and few rows have values as
    rare. So neither even shares nor a long tail of names makes a row odd.
    """
    ordered = np.sort(counts)
    mass, usual = np.r_[0, np.cumsum(ordered)] / counts.sum(), counts @ counts / counts.sum()

    def factor(seen: Array) -> Array:
        as_rare = mass[np.searchsorted(ordered, seen + 1, "right")]  # Each row counted itself.
        return np.asarray(np.clip((seen + 1) / usual, as_rare, 1))

    return factor


def _count(rows: Rows, pair: Array) -> tuple[Array, Array]:
    """The distinct keys of a pair of fields, and the number of rows that each stands for."""
    keys, cell = np.unique(pair_keys(rows.X, pair), return_inverse=True)
    return keys, np.bincount(cell, rows.weight / rows.weight.mean())


def _tables(rows: Rows, pairs: Array) -> CategoryTypicality:
    keys, counts = zip(*(_count(rows, pair) for pair in pairs), strict=True)
    factors = [_factor_of_count(count)(np.r_[0, count]) for count in counts]
    return CategoryTypicality(
        pairs,
        np.cumsum([0, *map(len, keys)]),
        np.concatenate(keys),
        np.concatenate([factor[1:] for factor in factors]),
        np.array([factor[0] for factor in factors]),
    )


def _dependent_pairs(rows: Rows, fields: Sequence[int]) -> list[tuple[int, int]]:
    """The pairs whose tables best tell real rows from rows that take one field from another."""

    def dependence(pair: tuple[int, int]) -> float:
        keys, counts = _count(rows, np.array(pair))
        mixed = np.c_[rows.X[:, pair[0]], np.roll(rows.X[:, pair[1]], 1)]
        asked = pair_keys(mixed, np.arange(2))
        at, factor = np.searchsorted(keys[:-1], asked), _factor_of_count(counts)
        real = np.average(np.log(factor(np.maximum(counts - 1, 0))), weights=counts)
        table = np.log(factor(np.r_[counts, 0]))
        return float(real - table[np.where(keys[at] == asked, at, -1)].mean())

    found = {pair: dependence(pair) for pair in combinations(fields, 2)}
    best = sorted(found, key=found.__getitem__, reverse=True)[:_PAIRS]
    return [pair for pair in best if found[pair] > _LEAST_DEPENDENCE]
