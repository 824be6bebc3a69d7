"""Rows given as Python dicts."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pandas.api.types import is_list_like
from scipy.sparse import issparse

from itl_dist._util.errors import InputError
from itl_dist.data.sources.memory import to_column


def from_dicts(X: Any) -> Any:
    """A table for one row's dict, a list of those, or a dict of columns. Any other X as it is.

    A key that only some rows have is missing in the others.
    """
    if isinstance(X, Mapping) and not issparse(X):  # A sparse matrix may be a dict of its cells.
        columns = {name: value if is_list_like(value) else [value] for name, value in X.items()}
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        if others := [row for row in X if not isinstance(row, Mapping)]:
            raise InputError(f"X mixes dicts with a {type(others[0]).__name__}: give only dicts")
        names = dict.fromkeys(name for row in X for name in row)
        columns = {name: [row.get(name) for row in X] for name in names}
    else:
        return X
    arrays = {name: to_column(values, f"column {name!r}") for name, values in columns.items()}
    if len({len(array) for array in arrays.values()}) > 1:
        by_length = sorted(arrays, key=lambda name: len(arrays[name]))
        ends = (f"{name!r} has {len(arrays[name]):,}" for name in (by_length[0], by_length[-1]))
        raise InputError(
            f"the columns of X differ in their number of values: {', and '.join(ends)}"
        )
    return pa.table(list(arrays.values()), [str(name) for name in arrays])
