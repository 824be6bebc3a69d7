"""A model of quantiles, with the history of the series from which its rows are made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.records import Array, StoredAs, record
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.strays import encode_with_notices
from itl_dist.forecasting.columns import BASE, SCALE, TableColumns, encode
from itl_dist.forecasting.copula import Copula
from itl_dist.forecasting.lags import Lagged, Lags
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.past import Past
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks import Task

_NEW_SERIES = "there is no history for {count:,} of the rows, which are forecast as new series"


@record("forecaster")
class Forecaster:
    """``history`` is as long as the features need, and ends at the origin.

    ``fitted_until`` is the last period that the model has learned from. Targets outside
    ``target_limits`` are wild, and count as missing. ``scale`` rounds and bounds a forecast.
    """

    model: Annotated[Model, StoredAs("")]
    columns: TableColumns
    lags: Lags
    horizon: int
    history: Annotated[Panel, StoredAs("forecast_history")]
    copula: Copula
    fitted_until: int
    target_limits: tuple[float, float]
    scale: TargetScale

    def with_history(self, panel: Panel, origin: int | None = None) -> "Forecaster":
        """The forecaster from a panel's last period, or from an earlier ``origin``."""
        clock, origin = self.columns.clock, panel.origin if origin is None else origin
        history = panel.until(origin, self.lags.lookback, self.lags.recent)
        if not (observed := history.observed(self.lags.lookback)).any():
            raise InputError(f"no series has a target up to {clock.name(origin)}")
        described = {
            "series": int(observed.sum()),
            "frequency": clock.frequency,
            "origin": clock.name(origin),
        }
        return replace(self, history=history[observed]).with_summary(self.summary | described)

    def future(self) -> pa.Table:
        """The keys and times of the next horizon, for the series that have not ended."""
        columns, history, horizon = self.columns, self.history, self.horizon
        keys = history.keys[history.observed(max(2 * horizon, self.lags.recent))]
        series = np.repeat(np.arange(len(keys)), horizon)
        each = zip(columns.key_columns(keys).items(), columns.key_types, strict=True)
        found = {name: key.cast(pa.type_for_alias(kind)).take(series) for (name, key), kind in each}
        times = pa.array(columns.clock.times(history.origin + 1 + np.arange(horizon)))
        steps = np.tile(np.arange(horizon), len(keys))
        return pa.table(found | {columns.clock.column: times.take(steps)})

    def periods(self, table: pa.Table) -> Array:
        """The period (n,) of each row to forecast, if all lie within the horizon."""
        clock, origin = self.columns.clock, self.history.origin
        periods = clock.periods(table[clock.column])
        if np.isnan(periods).any():
            raise InputError(f"the time column {clock.column!r} has a missing value")
        if len(outside := periods[(periods <= origin) | (periods > origin + self.horizon)]):
            fault = "is past the horizon" if outside[0] > origin else "is not after the origin"
            raise InputError(
                f"{clock.column!r} holds {clock.name(outside[0])}, which {fault}: this model "
                f"forecasts {self.horizon} periods, from {clock.name(origin + 1)} to "
                f"{clock.name(origin + self.horizon)}. An update with newer rows moves the origin"
            )
        return periods.astype(np.int64)

    def lagged(self, keys: Array, series: Array, periods: Array) -> tuple[Lagged, Panel]:
        """The past of rows that forecast ``periods`` of ``keys[series]``, and its panel."""
        panel = self.history.of_keys(keys)
        origins = np.full(len(series), panel.origin)
        past = Past(panel.targets, panel.origin, series, origins, self.lags.lookback)
        return Lagged(self.lags, past, periods), panel

    def encode_lagged(self, lagged: Lagged, panel: Panel, known: Array) -> Array:
        """The model's matrix (n, fields) for some rows of a panel."""
        encoder = self.model.encoder
        X = encoder.encode(self.columns.features(lagged, panel, known))[0]
        if self.lags.scaling != "none":  # However unusual, these two must stay as they are.
            X[:, encoder.positions([BASE, SCALE])] = np.c_[lagged.base, lagged.scale]
        return X

    # The members of `Fitted`.

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def summary(self) -> dict[str, Any]:
        return self.model.summary

    @property
    def inputs(self) -> Encoder:
        return self.columns.inputs

    @property
    def training_columns(self) -> tuple[Column, ...]:
        return self.inputs.columns + self.columns.past.columns

    def encode(self, inputs: Sequence[pa.ChunkedArray]) -> tuple[Array, Notices]:
        table, known = pa.table(list(inputs), self.inputs.names), self.columns.known
        keys, series = self.columns.keys(table)
        lagged, panel = self.lagged(keys, series, self.periods(table))
        new = int((self.history.find(keys) < 0)[series].sum())
        notices = Notices([Notice("new_series", _NEW_SERIES, count=new)])
        if known.columns:
            notices = encode_with_notices(known, table.select(known.names).columns)[1] + notices
        return self.encode_lagged(lagged, panel, encode(known, table)), notices

    def with_summary(self, summary: dict[str, Any]) -> "Forecaster":
        return replace(self, model=self.model.with_summary(summary))


def as_forecaster(fitted: Fitted) -> Forecaster:
    """What was loaded, if it is a forecaster."""
    if not isinstance(fitted, Forecaster):
        raise InputError(
            f"this needs a forecaster, but {fitted.task.description}: fit one with --task forecast"
        )
    return fitted
