"""Arrays and frames of this process as Arrow tables."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from itl_dist.errors import InputError


@dataclass(frozen=True)
class TableSource:
    """A `Source` for a table in memory."""

    table: pa.Table

    @property
    def rows(self) -> int:
        """See `Source`."""
        return len(self.table)

    @property
    def columns(self) -> list[str]:
        """See `Source`."""
        return list(self.table.column_names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        """See `Source`. The rows are copied, since a pickled slice carries the whole table."""
        return functools.partial(_same, self.table.select(columns).take(np.arange(start, stop)))


def _same(table: pa.Table) -> pa.Table:
    return table


def has_names(X: Any) -> bool:
    """Whether columns are to be matched by name, not by position."""
    if isinstance(X, pd.DataFrame):
        return not isinstance(X.columns, pd.RangeIndex)
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")


def to_table(X: Any) -> pa.Table:
    """A frame or table as it is, or an array with its columns named "0", "1" and so on."""
    if isinstance(X, pd.DataFrame):
        names = [str(name) for name in X.columns]
        columns = [to_column(X.iloc[:, j], f"column {name!r}") for j, name in enumerate(names)]
        table = pa.table(columns, names)
    elif has_names(X):
        table = X.to_arrow() if hasattr(X, "to_arrow") else pa.table(X)
    else:
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
        names = [str(j) for j in range(array.shape[1])]
        table = pa.table([to_column(array[:, int(j)], f"column {j}") for j in names], names)
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise InputError(f"the column name {repeated[0]!r} is repeated")
    return table


def to_column(values: Any, what: str) -> pa.ChunkedArray:
    """One-dimensional values, with NaN and None as missing. ``what`` names them in errors."""
    if isinstance(values, pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    try:
        array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{what} must hold values of one type: {error}") from None
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
