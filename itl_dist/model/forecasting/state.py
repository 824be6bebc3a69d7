"""All that makes a kernel model a forecaster."""

from dataclasses import replace
from typing import Annotated

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.forecasting.copula import Copula
from itl_dist.model.forecasting.lags import Lagged, Lags
from itl_dist.model.forecasting.layout import Layout
from itl_dist.model.forecasting.panel import Panel
from itl_dist.model.forecasting.past import Past


@record("forecast")
class Forecast:
    """``history`` is as long as the features need, and ends at the origin.

    ``fitted_until`` is the last period that the kernel model has learned from. Targets outside
    ``target_limits`` are wild, and count as missing. At each step, curves are widened about their
    middle by the factor in ``stretches``.
    """

    layout: Layout
    lags: Lags
    horizon: int
    history: Panel
    copula: Copula
    fitted_until: int
    target_limits: tuple[float, float]
    stretches: Annotated[Array, "step"]

    def with_history(self, panel: Panel, origin: int | None = None) -> "Forecast":
        """The forecast from a panel's last period, or from an earlier ``origin``."""
        origin = panel.origin if origin is None else origin
        history = panel.until(origin, self.lags.lookback, self.lags.recent)
        if not (observed := history.observed(self.lags.lookback)).any():
            raise InputError(f"no series has a target up to {self.layout.clock.name(origin)}")
        return replace(self, history=history[observed])

    def periods(self, table: pa.Table) -> Array:
        """The period (n,) of each row to forecast, if all lie within the horizon."""
        clock, origin = self.layout.clock, self.history.origin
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
