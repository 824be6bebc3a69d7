"""Arrays and frames of this process as Arrow tables."""

import functools
import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.sources.arrow_types import converted, readable

_DIGEST_ROWS = 2**16
_TILE_ROWS = 512


@dataclass(frozen=True)
class TableSource:
    """A `Source` for a table in memory."""

    table: pa.Table

    @property
    def rows(self) -> int:
        return len(self.table)

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(self.table)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        return _Slice(self.table.select(columns).slice(start, stop - start))


@dataclass(frozen=True)
class _Slice:
    """Reads some rows, which are copied only if they go to another process."""

    rows: pa.Table

    def __call__(self) -> pa.Table:
        return self.rows

    def __reduce__(self) -> tuple[type["_Slice"], tuple[pa.Table]]:
        return _Slice, (copy_rows(self.rows, 0, len(self.rows)),)


def copy_rows(table: pa.Table, start: int, stop: int) -> pa.Table:
    """A copy of some rows. A slice would keep, and pickle, the whole table."""
    rows = table.slice(start, stop - start)
    return rows.take(np.arange(len(rows)))


def digest(table: pa.Table) -> str:
    """A hash of the names, types and values."""
    table, found = table.replace_schema_metadata(), hashlib.sha256()
    for start in range(0, max(len(table), 1), _DIGEST_ROWS):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(copy_rows(table, start, start + _DIGEST_ROWS))
        found.update(sink.getvalue())
    return found.hexdigest()


def is_collection(value: Any) -> bool:
    """Whether this is a Dask array, frame or series. Asking does not import Dask."""
    return type(value).__module__.startswith("dask.") and hasattr(value, "_meta")


def has_names(X: Any) -> bool:
    """Whether columns are to be matched by name, not by position."""
    X = X._meta if is_collection(X) else X
    if isinstance(X, pd.DataFrame):
        return not isinstance(X.columns, pd.RangeIndex)
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")


def to_table(X: Any) -> pa.Table:
    """A frame or table as it is, or an array with its columns named "0", "1" and so on."""
    if isinstance(X, pd.DataFrame):
        names = [str(name) for name in X.columns]
        columns = [to_column(values, f"column {str(name)!r}") for name, values in X.items()]
        table = pa.table(columns, names)
    elif has_names(X):
        table = X.to_arrow() if hasattr(X, "to_arrow") else X
        table = table if isinstance(table, pa.Table) else pa.table(table)
        table = pa.table([_readable(column) for column in table.columns], table.column_names)
    elif hasattr(X, "collect"):
        raise InputError(f"X is a {type(X).__name__}: call its collect(), or pass a Dask frame")
    else:
        if isinstance(X, list | tuple):
            X = np.array(X, dtype=object)
        elif np.ma.isMaskedArray(X):
            blank: Any = None if X.dtype.kind in "OUS" else np.nan
            X = np.where(np.ma.getmaskarray(X), blank, X)
        array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
        names = [str(j) for j in range(array.shape[1])]
        columns = [to_column(it, f"column {j}") for j, it in enumerate(_columns_of(array))]
        table = pa.table(columns, names)
    if not table.num_columns:
        raise InputError("X has no input column")
    if repeated := [name for name, count in Counter(table.column_names).items() if count > 1]:
        raise InputError(f"the column name {repeated[0]!r} is repeated")
    return table


def _columns_of(array: Array) -> Array:
    """The transpose. Numbers are copied a few rows at a time, which is several times as fast."""
    if array.dtype.kind not in "fiu" or array.flags.f_contiguous:
        return array.T
    columns = np.empty(array.shape[::-1], array.dtype)
    for start in range(0, len(array), _TILE_ROWS):
        columns[:, start : start + _TILE_ROWS] = array[start : start + _TILE_ROWS].T
    return columns


def to_column(values: Any, what: str) -> pa.ChunkedArray:
    """One-dimensional values, with NaN and None as missing. ``what`` names them in errors."""
    if isinstance(values, pa.ChunkedArray):
        return _readable(values)
    if isinstance(values, pd.Series | pd.api.extensions.ExtensionArray):
        values = _in_plain_dtype(values if isinstance(values, pd.Series) else pd.Series(values))
    elif hasattr(values, "to_arrow"):
        values = values.to_arrow()
    elif isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    try:
        array = values if isinstance(values, pa.Array) else _arrow_array(values)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"{what} must hold values of one type: {error}") from None
    whole = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    return _readable(whole)


def _arrow_array(values: Any) -> pa.Array | pa.ChunkedArray:
    """Arrow's own search for NaN takes ten times as long as NumPy's."""
    dtype = getattr(values, "dtype", None)
    floats = isinstance(dtype, np.dtype) and dtype.kind == "f"
    return pa.array(values, from_pandas=not floats or bool(np.isnan(values).any()))


def _in_plain_dtype(values: pd.Series) -> pd.Series:
    """pandas' special types in ones that Arrow computes on: intervals as text, periods as times."""
    dtype = values.dtype
    if isinstance(dtype, pd.SparseDtype):
        return values.sparse.to_dense()
    if isinstance(dtype, pd.PeriodDtype):
        return values.dt.to_timestamp()
    if isinstance(dtype, pd.IntervalDtype):
        values = values.astype("category")
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(
        values.cat.categories, pd.IntervalIndex | pd.PeriodIndex
    ):
        return values.cat.rename_categories(str)
    return values


def _readable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values in a type that Arrow can filter and compute on."""
    dtype = readable(values.type)
    return values if dtype == values.type else pa.table({"": converted(values, dtype)})[0]
