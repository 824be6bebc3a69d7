"""The arguments of `fit` and `predict` as sources of rows and as encoded matrices."""

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from itl_dist.columns import Encoder, numbers
from itl_dist.errors import InputError, ItlWarning
from itl_dist.records import Array
from itl_dist.rows import Roles
from itl_dist.settings import Settings
from itl_dist.tables.memory import has_names, to_column, to_table


def training_table(X: Any, y: Any, weight: Any, settings: Settings) -> tuple[pa.Table, Roles]:
    """Inputs, target and weight side by side. Rows of no weight are left out."""
    table = to_table(X)
    inputs, names = table.column_names, {}
    for role, values in {"target": y, "weight": weight}.items():
        if values is None:
            continue
        name = getattr(values, "name", None)
        name = name if isinstance(name, str) and name else role
        while name in table.column_names:
            name += "_"
        table, names[role] = table.append_column(name, _column(values, role, len(table))), name
    if "weight" in names:
        weights = numbers(table[names["weight"]], "sample_weight")
        if len(weights) and not weights.any():
            raise InputError("sample_weight: every weight is zero")
        table = table.filter(weights != 0)
    return table, roles_for(inputs, names.get("target"), names.get("weight"), settings)


def roles_for(
    columns: list[str], target: str | None, weight: str | None, settings: Settings
) -> Roles:
    """Every column is an input, except the target, the weight and the group."""
    time, group = (
        None if it is None else str(it) for it in (settings.time_column, settings.group_column)
    )
    inputs = tuple(name for name in columns if name not in (target, weight, group))
    return Roles(inputs, target, weight, tuple(name for name in (time, group) if name))


def _column(values: Any, role: str, rows: int) -> pa.ChunkedArray:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if np.ndim(np.asarray(values)) == 0:
            values = np.full(rows, values) if role == "weight" else [values]
        if getattr(values, "ndim", None) != 1 or np.iscomplexobj(np.asarray(values)):
            values = column_or_1d(values, warn=True)
    if len(values) != rows:
        raise InputError(f"X has {rows:,} rows, but the {role} has {len(values):,}")
    return to_column(values, f"the {role}")


def encode(X: Any, encoder: Encoder, columns: list[str], unseen: str, owner: str) -> Array:
    """The encoded matrix. Columns without names are taken to be the training ``columns``."""
    numeric = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"
    plain = numeric and encoder.numeric and X.shape[1] == len(columns) == len(encoder.names)
    if plain and not np.isinf(X).any():
        return np.ascontiguousarray(np.ma.filled(X.astype(np.float64, copy=False), np.nan))
    table = to_table(X)
    if not has_names(X) or (columns[0] == "0" and not set(columns) <= set(table.column_names)):
        if table.num_columns != len(columns):
            raise InputError(
                f"X has {table.num_columns} features, but {owner} is expecting {len(columns)} "
                "features as input"
            )
        table = table.rename_columns(columns)
    matrix, strangers = encoder.encode(table)
    for text in describe_unseen(strangers, unseen):
        warnings.warn(text, ItlWarning, stacklevel=4)
    return matrix


def describe_unseen(strangers: Mapping[str, Counter[str]], unseen: str) -> list[str]:
    """A notice for each column with new categories, or an error if ``unseen`` says so."""
    notices = []
    for name, counts in strangers.items():
        shown = ", ".join(repr(value) for value, _ in counts.most_common(3))
        text = f"column {name!r} has values that training never saw, such as {shown}"
        if unseen == "error":
            raise InputError(text)
        notices.append(f"{text}: {counts.total():,} rows read as missing")
    return notices
