"""The known columns of the periods around a row's own.

Within a day, a forecast of the weather or the load is often early or late, so its neighbours say
something too. One that is unknown, or past the horizon, repeats the next one towards the row.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.base import Features, Queries
from itl_dist.forecasting.panel import Panel


def queries_within(
    columns: TableColumns,
    features: Features,
    panel: Panel,
    peers: Panel,
    series: Array,
    origins: Array,
    periods: Array,
    horizon: int,
) -> Queries:
    """The queries about periods whose known columns the panel has."""
    places = periods - (panel.origin + 1 - panel.columns.shape[2])
    known = panel.columns[: len(columns.known.fields), series, places].T
    nearby = nearby_in_panel(panel, series, origins, periods, features, horizon)
    return Queries(columns, panel, peers, series, origins, periods, known, nearby)


def nearby_in_panel(
    panel: Panel, series: Array, origins: Array, periods: Array, features: Features, horizon: int
) -> Array:
    """The values (offsets, n, fields) of the fields that the features read nearby."""
    offsets, fields = features.nearby
    first = panel.origin + 1 - panel.columns.shape[2]
    last = np.minimum(origins + horizon, panel.origin)
    found = {0: panel.columns[np.array(fields, int)[:, None], series, periods - first].T}
    for offset in sorted(offsets, key=abs):
        places = (periods + offset).clip(first, last) - first
        values = panel.columns[np.array(fields, int)[:, None], series, places].T
        inner = min(found, key=lambda other: abs(other - offset) + (other * offset < 0) * 1000)
        found[offset] = np.where(np.isnan(values), found[inner], values)
    return np.array([found[offset] for offset in offsets]).reshape(
        len(offsets), len(series), len(fields)
    )
