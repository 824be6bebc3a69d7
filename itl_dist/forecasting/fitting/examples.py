"""Training rows for a forecaster: each is a period of a series, as seen from an earlier origin."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.lags import Lagged, Lags
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.past import Past

TARGET, WEIGHT, PERIOD = "target", "weight", "period"
_LEAST_CHANGE = 0.1
"""A count that hardly ever changes gets no more weight than this one."""


@dataclass(frozen=True)
class Examples:
    """A `Source` in the order of the series. A reader takes their slice of the panel with it."""

    table_columns: TableColumns
    lags: Lags
    panel: Panel
    series: Array
    origins: Array
    periods: Array
    fingerprint: str = ""
    """Checkpoints go by the long table's."""

    @property
    def rows(self) -> int:
        return len(self.series)

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(self._slice(0, 1).table().column_names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        return functools.partial(self._slice(start, stop).table, columns)

    def table(self, columns: list[str] | None = None) -> pa.Table:
        """The features, the scaled target, a weight, and the period by which rows are held out."""
        panel, lags = self.panel, self.lags
        past = Past(panel.targets, panel.origin, self.series, self.origins, lags.lookback)
        lagged, places = Lagged(lags, past, self.periods), self.periods - panel.first
        known = panel.columns[: len(self.table_columns.known.fields), self.series, places].T
        table = self.table_columns.features(lagged, panel, known)
        # Each series counts alike, whatever its size. Scaled targets do so as they are.
        weight = lagged.scale / np.maximum(lagged.change, lagged.scale * _LEAST_CHANGE)
        y = lagged.scaled(panel.targets[self.series, places])
        for name, values in {TARGET: y, WEIGHT: weight, PERIOD: self.periods}.items():
            table = table.append_column(name, pa.array(values))
        return table.select(columns or table.column_names)

    def _slice(self, start: int, stop: int) -> "Examples":
        series, origins, periods = (
            values[start:stop] for values in (self.series, self.origins, self.periods)
        )
        panel = self.panel[int(series[0]) : int(series[-1]) + 1]
        return replace(
            self, panel=panel, series=series - series[0], origins=origins, periods=periods
        )


def choose_examples(
    panel: Panel, horizon: int, fewest: int, most: int, seed: int
) -> tuple[Array, Array, Array]:
    """The series, origin and period of each example.

    A series is cut into whole horizons, from a random phase, so that each target serves once and
    the errors along a horizon can be compared. A small panel is cut again, from other phases, up to
    about ``fewest`` examples. Of a large one, ever fewer of the older horizons are kept.
    """
    observed = ~np.isnan(panel.targets)
    counts, ages = observed.sum(axis=0), np.arange(observed.shape[1], 0, -1) + horizon
    repeats = int(np.clip(fewest // counts.sum(), 1, horizon))
    reach = math.inf
    if counts.sum() > most:
        reach = brentq(lambda age: counts @ np.minimum(np.sqrt(age / ages), 1) - most, 0, ages[0])
    phases = (horizon * uniform(np.arange(len(observed)), seed)).astype(np.int64)
    found = []
    for first in range(0, len(observed), step := max(2**20 // observed.shape[1], 1)):
        series, periods = np.repeat(np.nonzero(observed[first : first + step]), repeats, axis=1)
        series, periods = series + first, periods + panel.first
        phase = phases[series] + np.arange(len(series)) % repeats * horizon // repeats
        origins = periods - 1 - (periods + phase) % horizon
        chance = uniform(series * 2**32 + (origins - panel.first + horizon), seed + 1)
        kept = chance**2 * (panel.origin - origins + horizon / 2) < reach
        found.append(np.array([series, origins, periods])[:, kept])
    series, origins, periods = np.hstack(found)
    return series, origins, periods
