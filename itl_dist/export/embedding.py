"""Encoded rows as points of a Euclidean space, as in `itl_dist.model.bases.embedding`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.graph import Tensor, filled, hstack, isnan, op
from itl_dist.export.maps import interpolate_columns
from itl_dist.model.bases.embedding import CategoryAxis, CycleAxis, Embedding, NumberAxis

FARTHEST = 1e15
"""Points are kept within this, so that their features are finite in float32."""

Coordinates = list[tuple[Tensor, list[int]]]
"""Matrices, each with the number of the axis that each of its columns belongs to."""

coordinates: Dispatcher[Coordinates] = Dispatcher("axis", "__call__")
"""The coordinates of all the axes of one class, which are computed together."""


def embed(embedding: Embedding, X: Tensor) -> Tensor:
    """Points (n, d) for encoded rows."""
    by_class: dict[type, list[int]] = defaultdict(list)
    for k, axis in enumerate(embedding.axes):
        by_class[type(axis)].append(k)
    parts, owners = [], []
    for cls, numbers in by_class.items():
        axes: list[Any] = [embedding.axes[k] for k in numbers]
        for part, columns in coordinates.function_for(cls)(axes, X):
            parts.append(part)
            owners += [numbers[k] for k in columns]
    points, order = hstack(parts).clip(-FARTHEST, FARTHEST), np.argsort(owners, kind="stable")
    if embedding.metric is None:
        return points.columns(order)
    return points @ embedding.metric[np.argsort(order)]


@coordinates.register(NumberAxis)
def _numbers(axes: Sequence[NumberAxis], X: Tensor) -> Coordinates:
    x = X.columns([axis.field for axis in axes])
    mapped = interpolate_columns([(axis.knots, axis.values) for axis in axes], x)
    parts = [(filled(mapped, np.array([axis.fill for axis in axes])), list(range(len(axes))))]
    if gaps := [k for k, axis in enumerate(axes) if axis.gaps]:
        parts.append((isnan(x.columns(gaps)).astype(float), gaps))
    return parts


@coordinates.register(CycleAxis)
def _cycles(axes: Sequence[CycleAxis], X: Tensor) -> Coordinates:
    rates = np.array([2 * np.pi / axis.period for axis in axes])
    angles = X.columns([axis.field for axis in axes]) * rates
    # Some runtimes have a cosine only in float32.
    waves = op("Sin", angles + np.pi / 2), op("Sin", angles)
    return [(filled(wave, 0), list(range(len(axes)))) for wave in waves]


@coordinates.register(CategoryAxis)
def _categories(axes: Sequence[CategoryAxis], X: Tensor) -> Coordinates:
    owners = np.repeat(np.arange(len(axes)), [len(axis.shares) for axis in axes])
    codes = filled(X.columns([axis.field for axis in axes]), -1)
    # A product with this matrix repeats each code for its indicators, faster than a look-up does.
    repeated = codes @ (owners == np.arange(len(axes))[:, None])
    indicators = repeated.equals(np.concatenate([np.arange(len(it.shares)) for it in axes]))
    centered = indicators.astype(float) - np.concatenate([axis.shares for axis in axes])
    return [(centered * (repeated >= 0).astype(float), owners.tolist())]
