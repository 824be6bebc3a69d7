"""Weeks or months in which all series together were far from any other year, and then came back.

A lockdown is one. It would pass for a season, so its targets count as unknown.
"""

import numpy as np
import pandas as pd

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.peers import peers_of
from itl_dist.forecasting.panel import Panel

_FEWEST_YEARS = 3
_SHORTEST = 1 / 8
"""Of a year. A shorter one may be a feast that moves from year to year."""
_DEVIATIONS, _LEAST_LOG_RATIO = 6.0, 0.25


def forget_shocks(columns: TableColumns, panel: Panel) -> list[Notice]:
    """Blank their targets in place, with a notice for each."""
    (cycle, _, year), clock, notices = columns.clock.seasons, columns.clock, []
    if year < 4 or panel.targets.shape[1] < _FEWEST_YEARS * year:
        return []
    blocks = panel.targets.shape[1] // cycle
    start = panel.targets.shape[1] - blocks * cycle
    means = pd.DataFrame(peers_of(columns, panel, None).targets[0, start:].reshape(blocks, cycle))
    for first, stop in start + cycle * _shocks(means.mean(axis=1), year // cycle):
        for _, part in panel.parts():
            part.targets[:, first:stop] = np.nan
        template = (
            "the targets from {first} to {last} are far from any other year's, and were left out"
        )
        ends = {
            "first": clock.name(panel.first + first),
            "last": clock.name(panel.first + stop - 1),
        }
        notices.append(Notice("shock", template, details=ends))
    return notices


def _shocks(values: pd.Series, year: int) -> Array:
    """The start and the stop (shocks, 2) of each long run of outliers that has ended."""
    logs, season = pd.Series(np.log(values.clip(lower=0.02))), pd.Series(np.zeros(len(values)))
    for _ in range(2):
        trend = (logs - season).rolling(year + 1, center=True, min_periods=1).median()
        season = (logs - trend).groupby(logs.index % year).transform("median")
    residuals = logs - trend - season
    odd = np.abs(residuals) > max(_DEVIATIONS * 1.48 * residuals.abs().median(), _LEAST_LOG_RATIO)
    runs = np.flatnonzero(np.diff(np.r_[False, odd, False])).reshape(-1, 2)
    long = np.diff(runs)[:, 0] >= max(_SHORTEST * year, 2)
    return runs[long & (runs[:, 0] > 0) & (runs[:, 1] < len(values))]
