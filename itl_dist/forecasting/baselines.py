"""Two simple forecasts that a forecaster must beat, and the unit of a series' scaled errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from itl_dist._util.records import Array
from itl_dist.forecasting.features.lags import same_phase
from itl_dist.forecasting.features.past import Past, first_of
from itl_dist.forecasting.forecaster import Ahead, Forecaster

_RECENT_CYCLES, _FEWEST_RECENT = 8, 24


@dataclass(frozen=True)
class Baselines:
    """For n rows, each baseline's mean and its quantiles, (n, 1 + levels).

    ``naive`` repeats the last season, with the normal errors of a random walk. ``recent`` has the
    series' last few cycles as they were. ``unit`` is its mean change over a season, or NaN.
    """

    naive: Array
    recent: Array
    unit: Array

    @classmethod
    def of(cls, forecaster: Forecaster, ahead: Ahead, levels: Array) -> "Baselines":
        """The baselines from a forecaster's history. A series with none is forecast as 0."""
        history, seasons = forecaster.history.of_keys(ahead.keys), forecaster.features.seasons
        targets, origins = history.targets.astype(np.float64), np.full(len(ahead), history.origin)
        past = Past(targets, history.origin, ahead.series, origins, targets.shape[1])
        season = seasons.cycle if seasons.cycle > 1 else seasons.year or 1
        steps = ahead.periods - origins
        seasonal, change = (past.changes(lag).mean(past.lookback) for lag in (season, 1))
        last = first_of(past.at(past.latest()), 0.0)
        point = same_phase(past, ahead.periods, season, 1)[0]
        error = first_of(
            seasonal * np.ceil(steps / season) ** 0.5 + 0 * point, change * steps**0.5, 0.0
        )
        point, unit = first_of(point, last), first_of(seasonal, change)
        naive = forecaster.scale.decode(
            point[:, None] + np.outer(error * np.sqrt(np.pi / 2), ndtri(levels))
        )
        window = pd.DataFrame(targets[:, -max(_RECENT_CYCLES * seasons.cycle, _FEWEST_RECENT) :])
        recent = np.c_[
            window.mean(axis=1), window.quantile(levels, axis=1, interpolation="nearest").T
        ]
        recent = first_of(recent[ahead.series], last[:, None])
        return cls(np.c_[point, naive], recent, np.where(unit > 0, unit, np.nan))
