"""A column's effect: the mean answer over some rows, when all are given one value of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import DAY, match_columns
from itl_dist.data.encoder import Column
from itl_dist.data.rows import Rows
from itl_dist.inference.answers import class_levels, default_quantity, quantity
from itl_dist.inference.representatives import representatives
from itl_dist.model.fitted import Fitted, Model

AVERAGED_ROWS = 200
MOST_POINTS = 25
MOST_CATEGORIES = 1000
MOST_LEVELS = 100

Level = float | str


@dataclass(frozen=True)
class Effect:
    """Mean ``answers`` (values, levels) at some ``values``, and the share of rows near each.

    Values are numbers, names of categories or NumPy times.
    """

    column: Column
    values: Array
    shares: Array
    levels: Sequence[Level]
    answers: Array


def effects(
    model: Model,
    sample: Rows,
    names: Sequence[str],
    levels: Sequence[Level],
    categories: int = MOST_CATEGORIES,
    averaged: int = AVERAGED_ROWS,
) -> Iterator[Effect]:
    """The effects of some columns at levels that `quantity` takes, on a sample in random order.

    Only the most frequent ``categories`` are tried, and the mean is over ``averaged``
    representatives of the sample.
    """
    functions = [quantity(model, level)[0] for level in levels]
    rows, row_shares = representatives(sample, functions, averaged)
    for name in names:
        column, values, shares, fields = _values_to_try(model, sample, name, categories)
        its_fields = [field.column == column.name for field in model.encoder.fields]
        changed, answers = rows.copy(), np.empty((len(values), len(levels)))
        for k, encoded in enumerate(fields):
            changed[:, its_fields] = encoded
            answers[k] = [(function(changed) * row_shares).sum() for function in functions]
        yield Effect(column, values, shares, levels, answers)


def _values_to_try(
    model: Model, sample: Rows, name: str, categories: int
) -> tuple[Column, Array, Array, Array]:
    """A column, some of its values, their shares, and their encodings (values, fields)."""
    column, values = column_values(model, sample.X, name)
    known = ~np.isnan(values)
    values, weight = values[known], sample.weight[known] / sample.weight.sum()
    points, group = np.unique(values, return_inverse=True)
    if column.categories is None and len(points) > MOST_POINTS:
        points = np.unique(weighted.quantile(values, weight, np.linspace(0, 1, MOST_POINTS)))
        group = np.rint(np.interp(values, points, range(len(points)))).astype(np.intp)
    shares = np.bincount(group, weight, len(points))
    if (labels := column.labels) is not None:
        frequent = np.argsort(-shares, kind="stable")[:categories]
        frequent = frequent[np.argsort(labels[points[frequent].astype(np.intp)])]
        points, shares = points[frequent], shares[frequent]
        shown, rare = labels[points.astype(np.intp)], points == len(labels) - column.has_rare
        fields = column.category_fields(np.where(rare, len(column.known), points))
    elif column.kind == "timestamp":
        shown = as_times(points)
        fields = column.encode(pa.chunked_array([pa.array(shown)]))[0]
    else:
        shown, fields = points, column.encode(pa.chunked_array([points]))[0]
    return column, shown, shares, np.column_stack(fields)


def check_effect_levels(model: Model, levels: Any) -> tuple[list[Level], Notices]:
    """One level or several, as a list. The default is a distribution's mean, or each class."""
    if levels is None and class_levels(model):
        levels = class_levels(model)[:MOST_LEVELS]
    elif levels is None:
        levels = "mean" if "distribution" in model.task.answers else default_quantity(model)
    listed = list(levels) if np.ndim(levels) else [levels]
    if not 0 < len(listed) <= MOST_LEVELS:
        raise InputError(f"levels: give from 1 to {MOST_LEVELS}, not {len(listed):,}")
    return listed, sum((quantity(model, level)[1] for level in listed), Notices())


def level_name(model: Fitted, level: Level) -> str:
    """The name of a column of answers, such as ``q0.5`` or ``mean``."""
    if isinstance(level, str):
        return level
    return model.task.prefix + np.format_float_positional(level + 0.0, trim="-")  # Not "-0".


def rate_table(model: Model, sample: Rows, levels: Sequence[Level]) -> pd.DataFrame:
    """Every column's effect, a row a value, and its ratio to that at the most common value."""
    parts = []
    for found in effects(model, sample, model.encoder.names, levels):
        if len(found.values) == 0:
            continue
        part = {"column": found.column.name, "value": _texts(found.values), "share": found.shares}
        for level, answers in zip(levels, found.answers.T, strict=True):
            usual, label = answers[found.shares.argmax()], level_name(model, level)
            part |= {label: answers, f"{label}_relativity": answers / (usual or np.nan)}
        parts.append(pd.DataFrame(part))
    if not parts:
        raise InputError("every input is missing in these rows, so they give no values to rate")
    return pd.concat(parts, ignore_index=True)


def column_values(model: Model, X: Array, name: str) -> tuple[Column, Array]:
    """A column of encoded rows as floats: numbers, category codes, or days on its wall clock."""
    encoder = model.encoder
    [name] = match_columns(encoder.names, [name])
    column = encoder.column(name)
    fields = [(field, X[:, k]) for k, field in enumerate(encoder.fields) if field.column == name]
    if column.kind != "timestamp":
        return column, fields[0][1]
    date = next(values for field, values in fields if field.trend)
    hour = next(values for field, values in fields if field.period == 24)
    return column, date + hour / 24


def as_times(days: Array) -> Array:
    """Days since 1970 as NumPy times."""
    return np.rint(days * DAY / 1e6).astype("datetime64[s]")


def _texts(values: Array) -> list[str]:
    if values.dtype.kind == "f":
        return [np.format_float_positional(value, trim="-") for value in values]
    return [str(value) for value in values]
