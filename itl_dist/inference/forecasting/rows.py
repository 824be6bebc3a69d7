"""The rows that a forecaster is asked about, as its kernel model's inputs."""

from collections import Counter

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.inference.forecasting.panels import forecast_of
from itl_dist.inference.notices import Notices, encode_with_notices
from itl_dist.model.fitted import Model
from itl_dist.model.forecasting.lags import Lagged
from itl_dist.model.forecasting.layout import BASE, SCALE, encode
from itl_dist.model.forecasting.panel import Panel
from itl_dist.model.forecasting.state import Forecast


def future(forecast: Forecast) -> pa.Table:
    """The keys and times of the next horizon, for the series that have not ended."""
    layout, history, horizon = forecast.layout, forecast.history, forecast.horizon
    keys = history.keys[history.observed(max(2 * horizon, forecast.lags.recent))]
    series = np.repeat(np.arange(len(keys)), horizon)
    columns = {
        name: values.cast(pa.type_for_alias(kind)).take(series)
        for (name, values), kind in zip(
            layout.key_columns(keys).items(), layout.key_types, strict=True
        )
    }
    times = pa.array(layout.clock.times(history.origin + 1 + np.arange(horizon)))
    steps = np.tile(np.arange(horizon), len(keys))
    return pa.table(columns | {layout.clock.column: times.take(steps)})


def encode_future(model: Model, table: pa.Table) -> tuple[Array, Notices]:
    """The matrix (n, fields) for a table with the columns of the layout's inputs."""
    forecast = forecast_of(model)
    layout, (keys, series) = forecast.layout, forecast.layout.keys(table)
    lagged, panel = forecast.lagged(keys, series, forecast.periods(table))
    notices = Notices()
    if layout.known.columns:
        notices = encode_with_notices(layout.known, table.select(layout.known.names).columns)[1]
    if new := int((forecast.history.find(keys) < 0)[series].sum()):
        words = "there is no history for", "of the rows, which are forecast as new series"
        notices += Notices(counted=Counter({words: new}))
    return encode_lagged(model, forecast, lagged, panel, encode(layout.known, table)), notices


def encode_lagged(
    model: Model, forecast: Forecast, lagged: Lagged, panel: Panel, known: Array
) -> Array:
    """The matrix (n, fields) of some rows' features."""
    encoder = model.encoder
    X = encoder.encode(forecast.layout.features(lagged, panel, known))[0]
    if forecast.lags.scaling != "none":  # However unusual, these two must stay as they are.
        X[:, encoder.positions([BASE, SCALE])] = np.c_[lagged.base, lagged.scale]
    return X
