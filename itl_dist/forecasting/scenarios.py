"""Joint draws of a forecaster's rows, and the quantiles of their totals."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import match_columns
from itl_dist.forecasting.forecaster import Ahead, Forecaster
from itl_dist.model.distribution import Distributions
from itl_dist.model.fitted import chunks

TOTAL_SAMPLES = 2000
MAX_DRAWS = 2**30
"""The most numbers in a result, which is 8 GB."""
_BATCH_DRAWS = 2**21


def sample(forecaster: Forecaster, ahead: Ahead, X: Array, count: int, seed: int) -> Array:
    """Scenarios (n, count) for some rows, whose matrix is ``X``."""
    _check_size(len(X), count)
    out = np.empty((len(X), count))
    for rows, draws in batches(forecaster, ahead, X, count, seed):
        out[rows] = draws
    return out


def means(forecaster: Forecaster, X: Array) -> Array:
    """The mean (n,) of each row of a matrix."""
    return np.concatenate(
        [[], *(Distributions.of(forecaster.model, part).mean() for part in chunks(X))]
    )


def totals(
    forecaster: Forecaster,
    ahead: Ahead,
    X: Array,
    groups: pd.DataFrame,
    levels: Sequence[float | str],
    count: int,
    seed: int,
) -> pd.DataFrame:
    """The total over each set of rows that are equal in the columns of ``groups``.

    Each of the ``levels`` gives a quantile, or is "mean".
    """
    index, group = pd.Index(["total"]), np.zeros(len(X), np.intp)
    if len(groups.columns):
        grouped = groups.groupby(list(groups.columns), dropna=False, observed=True)
        index, group = grouped.size().index, grouped.ngroup().to_numpy()
    refuse_repeats(forecaster, ahead, group)
    values = np.empty((len(levels), len(index)))
    if (at_mean := np.array([level == "mean" for level in levels])).any():
        values[at_mean] = np.bincount(group, means(forecaster, X), len(index))
    if shares := [float(level) for level in levels if level != "mean"]:
        _check_size(len(index), count)
        sums = np.zeros((len(index), count))
        for rows, draws in batches(forecaster, ahead, X, count, seed):
            present, place = np.unique(group[rows], return_inverse=True)
            sums[present] += csr_array((np.ones(len(rows)), (place, np.arange(len(rows))))) @ draws
        values[~at_mean] = np.quantile(
            sums, shares, axis=1, method="inverted_cdf", overwrite_input=True
        )
    return pd.DataFrame(values.T, index, pd.Index(levels, name="level"))


def refuse_repeats(forecaster: Forecaster, ahead: Ahead, group: Array | int = 0) -> None:
    """Refuse two rows of one series and period in one total, which would count it twice."""
    cells = pd.DataFrame({"series": ahead.series, "period": ahead.periods, "group": group})
    if len(twice := np.flatnonzero(cells.duplicated())):
        named = forecaster.columns.describe(
            ahead.keys[ahead.series[twice[0]]], ahead.periods[twice[0]]
        )
        raise InputError(
            f"the rows to forecast hold {named} more than once, which a total would count twice: "
            "keep one row for each series and period"
        )


def group_columns(table: pa.Table, by: Sequence[str]) -> pd.DataFrame:
    """The columns by which rows are totalled."""
    try:
        names = list(dict.fromkeys(match_columns(table.column_names, by)))
    except InputError as error:
        raise InputError(f"cannot total by these columns: {error}") from None
    return pd.DataFrame(table.select(names).to_pandas(ignore_metadata=True))


def batches(
    forecaster: Forecaster, ahead: Ahead, X: Array, count: int, seed: int
) -> Iterator[tuple[Array, Array]]:
    """Some whole series at a time: the numbers of their rows, and those rows' draws."""
    steps = ahead.periods - forecaster.history.origin - 1
    scores = forecaster.copula.scores(ahead.keys[np.unique(ahead.series)], count, seed)
    for rows in ahead.batches(max(_BATCH_DRAWS // (count * forecaster.horizon), 1)):
        by_series = np.split(rows, 1 + np.flatnonzero(np.diff(ahead.series[rows])))
        z = np.vstack([next(scores)[steps[some]] for some in by_series])
        yield rows, Distributions.of(forecaster.model, X[rows]).quantile(z)


def _check_size(rows: int, count: int) -> None:
    if rows * count > MAX_DRAWS:
        raise InputError(
            f"{count:,} scenarios of {rows:,} values are more than the {MAX_DRAWS:,} numbers that "
            "one call may hold: ask for fewer"
        )
