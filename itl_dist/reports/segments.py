"""Rows grouped by the values of one column, and each group's scores."""

import itertools
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.privacy import COMMON_ROWS, blurred
from itl_dist.data.rows import Rows
from itl_dist.inference.effects import as_times, column_values
from itl_dist.inference.metrics import Totals
from itl_dist.model.fitted import Model

MOST_VALUES = 8
"""A column with more values than this has its rare categories pooled, or is cut into quarters."""
MOST_GROUPS = 40
"""The same limit for the column by which the model is calibrated."""


def segment_scores(model: Model, rows: Rows, name: str) -> dict[str, dict[str, Any]]:
    """The family's scores for each segment of a column that holds some rows, by its label."""
    column, values = column_values(model, rows.X, name)
    known = ~np.isnan(values)
    most = MOST_GROUPS if column.name == model.group_column else MOST_VALUES
    if column.labels is not None:
        groups = _categories(column.labels, values, most) | {"(missing or new)": ~known}
    else:
        groups = _ranges(values, column.kind == "timestamp", most) | {"(missing)": ~known}
    return {
        label: Totals.of(model, rows[members]).scores(model.task)
        for label, members in groups.items()
        if members.any()
    }


def _categories(names: Array, codes: Array, most: int) -> dict[str, Array]:
    found, counts = np.unique(codes[~np.isnan(codes)], return_counts=True)
    ranked = found[np.argsort(-counts, kind="stable")]
    named, rare = np.split(ranked, [min(most, (counts >= COMMON_ROWS).sum())])
    groups = {str(names[int(code)]): codes == code for code in named}
    return groups | {f"({len(rare):,} more)": np.isin(codes, rare)}


def _ranges(values: Array, times: bool, most: int) -> dict[str, Array]:
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) == 0:
        return {}
    if len(distinct) <= most:
        return _labelled([values == value for value in distinct], np.c_[distinct, distinct], times)
    cuts = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="lower"))
    edges = itertools.pairwise([-np.inf, *cuts[cuts < distinct[-1]], np.inf])
    groups = [(low < values) & (values <= high) for low, high in edges]
    ends = np.array([(values[group].min(), values[group].max()) for group in groups])
    return _labelled(groups, blurred(ends, np.sort(known)), times)


def _labelled(groups: list[Array], ends: Array, times: bool) -> dict[str, Array]:
    """Name each group by its ``ends`` (groups, 2), with just the detail that tells them apart."""
    if times:
        choices = [as_times(ends).astype(f"datetime64[{unit}]").astype(str) for unit in "Dms"]
    else:
        whole = len(f"{np.abs(ends).max():.0f}")  # Large numbers keep their digits.
        choices = [np.char.mod(f"%.{digits}g", ends) for digits in (min(max(whole, 3), 9), 9, 17)]
    for texts in choices:
        labels = [str(low) if low == high else f"{low} to {high}" for low, high in texts]
        if len(set(labels)) == len(labels):
            break
    return dict(zip(labels, groups, strict=True))
