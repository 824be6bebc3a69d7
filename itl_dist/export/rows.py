"""Rows on which to compare a file with its model, made from the model alone.

They are the model's background, in which some cells are replaced by values that are easy to get
wrong: missing, new, far out, on the edge of a tree's bin, or beside a change of the clocks.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.extents import PLAUSIBLE_DAYS
from itl_dist.export.encoder import input_limits
from itl_dist.export.times import DAY_SECONDS, clock_changes
from itl_dist.model.fitted import Fitted

_ROWS, _CELLS = 3000, 2**21
_NEW_CATEGORY = "\N{SECTION SIGN} a new value"


def check_inputs(fitted: Fitted) -> dict[str, Array]:
    """A file's inputs, each (n, 1). They are the same on every call."""
    model, encoder, rng = fitted.model, fitted.inputs, np.random.default_rng(0)
    width, limits = len(encoder.columns), input_limits(encoder)
    count = min(_ROWS, _CELLS // width)
    background = model.example() if model.background is None else model.background
    X = background[np.arange(count) % len(background)]
    # A tenth of the rows stay as they are. The rest have one odd cell, or a fifth of them.
    odd = rng.random((count, width)) < 0.2
    odd[: count // 2] = np.arange(count // 2)[:, None] % width == np.arange(width)
    odd[: count // 10] = False
    inputs = {}
    for k, column in enumerate(encoder.columns):
        field = int(encoder.main_fields[k])
        values = _raw_values(column, X, field)
        usual, rare = _odd_values(fitted, k, limits[k], rng)
        drawn = rng.choice(np.concatenate([usual, rare]), count)
        cells = np.flatnonzero(odd[:, k])
        drawn[cells[::4]] = np.resize(usual, len(cells[::4]))
        values[cells] = drawn[cells]
        inputs[column.name] = values[:, None]
    return inputs


def as_table(encoder: Encoder, inputs: Mapping[str, Array]) -> pa.Table:
    """The table that a file's inputs stand for."""
    arrays = {}
    for column in encoder.columns:
        values = inputs[column.name][:, 0]
        if column.kind == "category":
            arrays[column.name] = pa.array(values, pa.large_string(), mask=values == "")
        elif column.kind == "timestamp":
            ticks = np.rint(np.nan_to_num(values) * 1e6).astype(np.int64)
            dtype = pa.timestamp("us", column.zone)
            arrays[column.name] = pa.array(ticks, dtype, mask=np.isnan(values))
        else:
            arrays[column.name] = pa.array(values)
    return pa.table(arrays)


def _raw_values(column: Column, X: Array, field: int) -> Array:
    """Inputs (n,) that are encoded about as X is. A column's main field is at ``field``."""
    if column.kind == "timestamp":
        return np.asarray(np.rint((X[:, field] + X[:, field - 2] / 24) * DAY_SECONDS))
    if column.kind == "number" or column.categories is None:
        return X[:, field].copy()
    labels = np.append(column.categories, [_NEW_CATEGORY, ""]).astype(object)
    codes = np.nan_to_num(np.minimum(X[:, field], len(labels) - 2), nan=-1)
    return np.asarray(labels[codes.astype(np.intp)])


def _odd_values(fitted: Fitted, k: int, limits: Array, rng: np.random.Generator) -> list[Array]:
    """For the k-th column, a few values that must be tried, and many to draw from."""
    encoder = fitted.inputs
    column, field = encoder.columns[k], int(encoder.main_fields[k])
    if column.kind == "category":
        known = column.known.values.take(rng.permutation(len(column.known))[:_ROWS])
        return [np.array(it, object) for it in (["", _NEW_CATEGORY, "NA"], known.to_pylist())]
    finite = limits[np.isfinite(limits)]
    ends = encoder.extents.ranges[k] if encoder.extents else np.full(2, np.inf)
    spread = rng.uniform(ends[0], ends[1], 32) if np.isfinite(ends).all() else rng.normal(size=32)
    edges = _edges(fitted, field)
    if column.kind == "number":
        far = np.r_[finite, np.nextafter(finite, np.inf), np.nextafter(finite, -np.inf)]
        codes = np.empty(0) if column.codes is None else column.codes
        return [np.r_[np.nan, far], np.r_[spread, edges, np.nextafter(edges, np.inf), codes]]
    far = np.clip(np.r_[finite - 1, finite + 1], *PLAUSIBLE_DAYS)
    hours = _edges(fitted, field - 2)
    days = np.r_[spread, np.ceil(edges), np.floor(rng.choice(spread, len(hours))) + hours / 24]
    seconds = np.rint(days * DAY_SECONDS)
    if column.zone:
        seconds = np.r_[seconds, clock_changes(column.zone, limits)[0]]
    return [np.r_[np.nan, np.rint(far * DAY_SECONDS)], np.r_[seconds, seconds - 1]]


def _edges(fitted: Fitted, field: int) -> Array:
    """The values of a field at which some part's bins change, and some at which a forest splits."""
    found = [np.empty(0)]
    for part in (part for model in fitted.models for part in model.kernel.basis.parts):
        if forest := getattr(part, "forest", None):
            # A row seldom meets a deep split, but it meets every root.
            roots = forest.roots[forest.fields[forest.roots] == field]
            found.append(forest.thresholds[roots].astype(float) + forest.origins[field])
        if bins := getattr(part, "bins", None):
            fields = getattr(part, "fields", np.arange(len(bins.missing)))
            found += [
                bins.edges[slice(*bins.starts[j : j + 2])] for j in np.flatnonzero(fields == field)
            ]
    return np.unique(np.concatenate(found))
