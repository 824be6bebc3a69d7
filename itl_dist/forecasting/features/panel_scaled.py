"""The features of forecasters that were stored up to 0.5.0, which had one scaling for a panel."""

from typing import Literal

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array, record
from itl_dist.forecasting.clock import Seasons
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.base import BASE, SCALE, Queries
from itl_dist.forecasting.features.dates import date_features, same_dates
from itl_dist.forecasting.features.inputs import input_features
from itl_dist.forecasting.features.lags import BASE_CYCLES, Lagged, baseline, size_of, windows
from itl_dist.forecasting.features.past import Past, first_of
from itl_dist.forecasting.panel import Panel


@record("lags")
class PanelScaled:
    """`Features` whose base is a recent mean, or 0, and whose scale is the mean change, or 1."""

    cycle: int
    long_cycle: int
    year: int
    scaling: Literal["none", "divide", "standardize"]
    center: float
    spread: float
    unrest: float
    least_scale: float

    nearby = (), ()

    @property
    def seasons(self) -> Seasons:
        return Seasons(self.cycle, self.long_cycle, self.year)

    @property
    def recent(self) -> int:
        return 8 * self.cycle

    @property
    def lookback(self) -> int:
        years = 2 * self.year + (BASE_CYCLES + 1) * self.cycle
        return max(windows(self.cycle)[-1], 6 * self.long_cycle, years, 48)

    def peers(self, columns: TableColumns, panel: Panel) -> Panel:
        return panel[:0]

    def table(self, queries: Queries) -> pa.Table:
        past, periods, clock = queries.past(self.lookback), queries.periods, queries.columns.clock
        base, scale = self._base_and_scale(past, periods)
        largest = np.inf if self.scaling == "none" else 50.0
        lagged = Lagged(self.seasons, past, periods, base, scale, largest)
        found = lagged.features(same_dates(clock, periods)) | {BASE: base, SCALE: scale}
        found |= date_features(clock, periods, self.cycle)
        numbers = {name: pa.array(values, pa.float64()) for name, values in found.items()}
        return pa.table(numbers | input_features(queries, self.recent))

    def _base_and_scale(self, past: Past, periods: Array) -> tuple[Array, Array]:
        if self.scaling == "none":
            return np.zeros(len(periods)), np.ones(len(periods))
        last, size = past.at(past.latest()), size_of(past, self.cycle)
        total, count = past.changes(1).total(self.lookback)
        mean = (total + 2 * self.unrest * size) / (count + 2)
        change = np.where(np.isnan(last), self.spread, np.maximum(mean, self.least_scale))
        if self.scaling == "divide":
            return np.zeros(len(periods)), change + size
        return first_of(baseline(past, periods, self.cycle), last, self.center), change
