"""Joint draws of a forecaster's rows, and the quantiles of their totals."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import match_columns
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.model.distribution import Distributions

TOTAL_SAMPLES = 2000
MAX_DRAWS = 2**30
"""The most numbers in a result, which is 8 GB."""
_BATCH_DRAWS = 2**21


def sample(forecaster: Forecaster, table: pa.Table, X: Array, count: int, seed: int) -> Array:
    """Scenarios (n, count) for a table's rows, whose matrix is ``X``."""
    _check_size(len(X), count)
    out = np.empty((len(X), count))
    for rows, draws in _batches(forecaster, table, X, count, seed):
        out[rows] = draws
    return out


def totals(
    forecaster: Forecaster,
    table: pa.Table,
    X: Array,
    groups: pd.DataFrame,
    levels: Array,
    count: int,
    seed: int,
) -> pd.DataFrame:
    """Quantiles of the total over each set of rows that are equal in the columns of ``groups``."""
    index, group = pd.Index(["total"]), np.zeros(len(X), np.intp)
    if len(groups.columns):
        grouped = groups.groupby(list(groups.columns), dropna=False, observed=True)
        index, group = grouped.size().index, grouped.ngroup().to_numpy()
    _check_size(len(index), count)
    sums = np.zeros((len(index), count))
    for rows, draws in _batches(forecaster, table, X, count, seed):
        present, place = np.unique(group[rows], return_inverse=True)
        sums[present] += csr_array((np.ones(len(rows)), (place, np.arange(len(rows))))) @ draws
    values = np.quantile(sums, levels, axis=1, method="inverted_cdf", overwrite_input=True)
    return pd.DataFrame(values.T, index, pd.Index(levels, name="level"))


def group_columns(table: pa.Table, by: Sequence[str]) -> pd.DataFrame:
    """The columns by which rows are totalled."""
    try:
        names = list(dict.fromkeys(match_columns(table.column_names, by)))
    except InputError as error:
        raise InputError(f"cannot total by these columns: {error}") from None
    return pd.DataFrame(table.select(names).to_pandas(ignore_metadata=True))


def _check_size(rows: int, count: int) -> None:
    if rows * count > MAX_DRAWS:
        raise InputError(
            f"{count:,} scenarios of {rows:,} values are more than the {MAX_DRAWS:,} numbers that "
            "one call may hold: ask for fewer"
        )


def _batches(
    forecaster: Forecaster, table: pa.Table, X: Array, count: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """Some whole series at a time: the numbers of their rows, and those rows' draws."""
    keys, series = forecaster.columns.keys(table)
    steps = forecaster.periods(table) - forecaster.history.origin - 1
    by_series = np.split(np.argsort(series, kind="stable"), np.cumsum(np.bincount(series))[:-1])
    scores = forecaster.copula.scores(keys, count, seed)
    size = max(_BATCH_DRAWS // (count * forecaster.horizon), 1)
    for start in range(0, len(by_series) if len(X) else 0, size):
        some = by_series[start : start + size]
        z = np.vstack([next(scores)[steps[rows]] for rows in some])
        rows = np.concatenate(some)
        yield rows, Distributions.of(forecaster.model, X[rows]).quantile(z)
