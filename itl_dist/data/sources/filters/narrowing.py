"""Run an opened source's filter on an executor, or skip its row groups before a time window."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, sortable_times
from itl_dist.data.rows import Source
from itl_dist.data.sources.filters.filtered import Filtered, Scan
from itl_dist.data.sources.parquet import ParquetSource
from itl_dist.data.sources.view import View


def filtered_by(source: Source, scan: Scan) -> Source:
    """The same rows, with any filter tested by an executor's ``scan`` and not by this process."""
    if not isinstance(source, View) or not isinstance(source.source, Filtered):
        return source
    if source.source.scan == scan:  # It may have tested its rows already.
        return source
    return replace(source, source=replace(source.source, scan=scan))


def skip_old_groups(
    source: Source, time: str, window: float, newest: Callable[[Source], float]
) -> tuple[Source, float]:
    """The source without the row groups that lie wholly before the window, and their latest time.

    Every row after that time is still there, and so are some earlier ones.

    ``newest`` gives the greatest of a source's `sortable_times`, or -inf. It is asked of the row
    groups with the latest bounds, since a bound may belong to a row that is deleted or filtered.
    """
    if not isinstance(source, View) or time not in source.origins:
        return source, -np.inf
    view, filtered = source, source.source if isinstance(source.source, Filtered) else None
    parquet = view.source if filtered is None else filtered.source
    if not isinstance(parquet, ParquetSource) or view.origins[time] not in parquet.bounds:
        return source, -np.inf
    _, highs = parquet.bounds[view.origins[time]]
    kind = kind_of(time, highs.type)
    if kind == "category" or view.types.get(time, kind) != kind:  # Text sorts in another order.
        return source, -np.inf
    latest = np.nan_to_num(sortable_times(highs, f"the time column {time!r}"), nan=np.inf)

    def only(wanted: Array) -> View:
        groups = parquet.only(wanted)
        return replace(view, source=replace(filtered, source=groups) if filtered else groups)

    known = np.unique(latest[latest < np.inf])[::-1]
    for power in range(len(known).bit_length()):
        last = only(latest >= known[2**power - 1])
        if isinstance(last.source, Filtered) and not last.source.passing:
            continue
        if (found := newest(last)) > -np.inf:
            wanted = latest >= found - window
            return only(wanted), float(latest[~wanted].max(initial=-np.inf))
    return source, -np.inf
