"""Encoded rows as points of a Euclidean space, for the kernels that measure distances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from scipy.special import ndtri

from itl_dist._util import weighted
from itl_dist._util.records import Array, record
from itl_dist.compute.interpolation import interpolate
from itl_dist.compute.products import product
from itl_dist.data.encoder import Field
from itl_dist.data.privacy import blurred

Scaling = Literal["raw", "standard", "rank", "log"]

Knots = tuple[Array, Array]

MAX_INDICATORS = 32
_SKEWED = 1.0
_RANKS = np.linspace(0.01, 0.99, 17)


def _rank(x: Array, weight: Array, mean: float, deviation: float) -> Knots | None:
    """The standardised values plus their normal scores."""
    quantiles = blurred(weighted.quantile(x, weight, _RANKS), np.sort(x))
    cuts, group = np.unique(quantiles, return_inverse=True)
    if len(cuts) <= 2:
        return None
    blend = np.bincount(group, ndtri(_RANKS)) / np.bincount(group) + (cuts - mean) / deviation
    # Past the outer ranks the map flattens, so that a few outliers set no scale.
    knots = np.r_[cuts[0] - deviation, cuts, cuts[-1] + deviation]
    return knots, np.r_[blend[0] - 1, blend, blend[-1] + 1]


def _log(x: Array, weight: Array, mean: float, deviation: float) -> Knots | None:
    """A shifted logarithm, if the values have a long upper tail."""
    if np.average(((x - mean) / deviation) ** 3, weights=weight) <= _SKEWED or np.ptp(x) == 0:
        return None
    low = x.min()
    width = weighted.quantile(x[x > low], weight[x > low], 0.1) - low
    values = np.linspace(-3, np.arcsinh(np.ptp(x) / width + 1) + 3, 33)
    return low + width * (np.sinh(values) - 1), values


_BENDS = {"rank": _rank, "log": _log}


@record("number_axis")
class NumberAxis:
    """An increasing map of one number, and an indicator of gaps if training had some."""

    field: int
    knots: Array
    values: Array
    fill: float
    gaps: bool

    @classmethod
    def learn(cls, field: int, x: Array, weight: Array, scaling: Scaling) -> "NumberAxis":
        """Standardise, after the bend that ``scaling`` names."""
        present = ~np.isnan(x)
        gaps = not present.all()
        x, weight = (x[present], weight[present]) if present.any() else (np.zeros(1), np.ones(1))
        mean, deviation = weighted.mean_and_deviation(x, weight)
        unit = np.array([0.0, 1.0])
        if scaling == "raw":
            return cls(field, unit, unit, mean, gaps)
        if np.ptp(x) == 0:
            deviation = max(abs(mean), 1.0)
        knots, values = mean + deviation * unit, unit
        if scaling in _BENDS and (bent := _BENDS[scaling](x, weight, mean, deviation)):
            knots, values = bent
            center, spread = weighted.mean_and_deviation(interpolate(knots, values, x), weight)
            values = (values - center) / spread
        return cls(field, knots, values, 0.0, gaps)

    def __call__(self, X: Array) -> list[Array]:
        """Coordinates, each (n,)."""
        x = np.ascontiguousarray(X[:, self.field])
        missing = np.isnan(x)
        mapped = np.where(missing, self.fill, interpolate(self.knots, self.values, x))
        return [mapped, missing] if self.gaps else [mapped]


@record("cycle_axis")
class CycleAxis:
    """A point on a circle, for time of day, weekday or time of year."""

    field: int
    period: float

    def __call__(self, X: Array) -> list[Array]:
        """Coordinates, each (n,)."""
        angle = X[:, self.field] * (2 * np.pi / self.period)
        return [np.nan_to_num(np.cos(angle)), np.nan_to_num(np.sin(angle))]


@record("category_axis")
class CategoryAxis:
    """Indicators of the most frequent categories. A missing one takes their mean."""

    field: int
    shares: Array

    def __call__(self, X: Array) -> list[Array]:
        """Coordinates, each (n,)."""
        code = X[:, self.field]
        centered = (code == np.arange(len(self.shares))[:, None]) - self.shares[:, None]
        return list(np.where(np.isnan(code), 0.0, centered))


@record("embedding")
class Embedding:
    """The axes side by side, times an optional linear ``metric``."""

    axes: tuple[NumberAxis | CycleAxis | CategoryAxis, ...]
    metric: Annotated[Array | None, "axis coordinate"] = None

    @classmethod
    def learn(
        cls, X: Array, weight: Array, fields: Sequence[Field], scaling: Scaling
    ) -> "Embedding":
        """One or more axes for each field."""
        axes: list[NumberAxis | CycleAxis | CategoryAxis] = []
        for j, field in enumerate(fields):
            if field.categories:
                codes = range(min(field.categories, MAX_INDICATORS))
                shares = [np.average(X[:, j] == code, weights=weight) for code in codes]
                axes.append(CategoryAxis(j, np.array(shares) * (scaling != "raw")))
            else:
                axes.append(NumberAxis.learn(j, X[:, j], weight, scaling))
                if field.period and scaling != "raw":
                    axes.append(CycleAxis(j, field.period))
        return cls(tuple(axes))

    def with_metric(self, metric: Array) -> "Embedding":
        """The same axes under another metric."""
        return replace(self, metric=metric)

    def __call__(self, X: Array) -> Array:
        """Points (n, d) for encoded rows."""
        points = np.array([values for axis in self.axes for values in axis(X)], np.float64).T
        # However far out a value lies, its features must stay finite in float32.
        points = np.clip(points, -1e15, 1e15, order="C")
        return points if self.metric is None else product(points, self.metric)
