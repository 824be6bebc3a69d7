"""The arguments of `fit` and `calibrate` as sources of rows."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import column_or_1d

from itl_dist._util.errors import InputError
from itl_dist.data.columns import numbers
from itl_dist.data.rows import Roles, Source
from itl_dist.data.sources.collections import CollectionSource, ColumnGroup, staged
from itl_dist.data.sources.memory import TableSource, is_collection, to_column, to_table
from itl_dist.estimators.targets import target_columns
from itl_dist.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

_TARGET = "target"


@contextmanager
def labelled_source(
    X: Any,
    y: Any,
    weight: Any,
    settings: Settings,
    client: "Client | None" = None,
    every_row: bool = False,
) -> Iterator[tuple[Source, Roles]]:
    """Inputs, target and weight side by side, matched by the position of their rows.

    Unless ``every_row`` is needed, those of no weight may be left out.
    """
    several = None if y is None else target_columns(y)
    targets = {f"{_TARGET} {name}": it for name, it in several.items()} if several else {_TARGET: y}
    given = {role: it for role, it in (targets | {"weight": weight}).items() if it is not None}
    if not is_collection(X):
        yield _in_memory(to_table(X), given, settings, every_row)
        return
    if X.ndim != 2:
        raise InputError(f"X must have two dimensions, rows and columns, but has {X.ndim}")
    names = _names(given, [str(name) for name in getattr(X, "columns", ())])
    convert = {role: functools.partial(_one_column, role, name) for role, name in names.items()}
    lazy = [role for role in given if is_collection(given[role])]
    with staged(
        [(X, to_table), *((given[role], convert[role]) for role in lazy)], client
    ) as groups:
        for role, group in zip(lazy, groups[1:], strict=True):
            _require_rows(groups[0].rows, role, group.rows)
        for role in [role for role in given if role not in lazy]:
            column = _column(given[role], role, groups[0].rows)
            groups.append(ColumnGroup.of_table(pa.table([column], [names[role]])))
        source = CollectionSource(groups, client is not None)
        yield source, _roles(source.columns, names, settings)


def _in_memory(
    table: pa.Table, given: Mapping[str, Any], settings: Settings, every_row: bool
) -> tuple[Source, Roles]:
    """Rows of no weight are left out, so that they do not even shift the others' numbers."""
    names = _names(given, table.column_names)
    for role, name in names.items():
        table = table.append_column(name, _column(given[role], role, len(table)))
    if "weight" in names:
        weights = numbers(table[names["weight"]], "sample_weight")
        if len(weights) and not weights.any():
            raise InputError("sample_weight: every weight is zero")
        table = table if every_row else table.filter(weights != 0)
    return TableSource(table), _roles(table.column_names, names, settings)


def _roles(columns: list[str], names: Mapping[str, str], settings: Settings) -> Roles:
    targets = [name for role, name in names.items() if role.startswith(_TARGET)]
    return roles_for(columns, targets, names.get("weight"), settings)


def _names(given: Mapping[str, Any], inputs: list[str]) -> dict[str, str]:
    """A column name for each role: that of the series, unless an input has it."""
    names: dict[str, str] = {}
    for role, values in given.items():
        name = None if hasattr(values, "chunks") else getattr(values, "name", None)
        name = name if isinstance(name, str) and name and not name.isdigit() else role
        name = role.removeprefix(f"{_TARGET} ") if role.startswith(f"{_TARGET} ") else name
        while name in (*inputs, *names.values()):
            name += "_"
        names[role] = name
    return names


def roles_for(
    columns: list[str], targets: Sequence[str], weight: str | None, settings: Settings
) -> Roles:
    """Every column is an input, except the targets, the weight and the group."""
    time, group = (
        None if name is None else str(name)
        for name in (settings.time_column, settings.group_column)
    )
    inputs = tuple(name for name in columns if name not in (*targets, weight, group))
    return Roles(inputs, None, weight, tuple(filter(None, (time, group)))).with_targets(*targets)


def _column(values: Any, role: str, rows: int) -> pa.ChunkedArray:
    if is_collection(values):
        values = values.compute()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if np.ndim(np.asarray(values)) == 0:
            values = np.full(rows, values) if role == "weight" else [values]
        if len(getattr(values, "shape", ())) != 1 or np.iscomplexobj(np.asarray(values)):
            values = column_or_1d(values, warn=True)
    _require_rows(rows, role, len(values))
    return to_column(values, f"the {role}")


def _one_column(role: str, name: str, values: Any) -> pa.Table:
    return pa.table([_column(values, role, len(values))], [name])


def _require_rows(rows: int, role: str, found: int) -> None:
    if found != rows:
        raise InputError(f"X has {rows:,} rows, but the {role} has {found:,}")
