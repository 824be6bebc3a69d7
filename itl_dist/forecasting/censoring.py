"""Demand in the periods in which sales were cut short, as by a stock-out.

Each such target becomes a draw from its forecast, given that demand was at least the sales. The
draws change the later forecasts, so they are made several times: a stochastic EM algorithm. Their
random numbers follow from the series and the period alone.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.around_local import AroundLocal
from itl_dist.forecasting.features.base import Queries
from itl_dist.forecasting.features.nearby import queries_within
from itl_dist.forecasting.features.scaling import DEVIATION_OVER_ERROR
from itl_dist.forecasting.panel import Panel
from itl_dist.model.target_scale import TargetScale

_SWEEPS = 3
_PIECE_CELLS = 2**17


def complete_demand(
    columns: TableColumns,
    features: AroundLocal,
    panel: Panel,
    peers: Panel,
    scale: TargetScale,
    threads: int = 1,
) -> None:
    """Overwrite the targets of a panel where it has ``censored`` sales."""
    for _, part in panel.parts() if panel.censored is not None else ():
        step = max(_PIECE_CELLS // part.targets.shape[1], 1)
        pieces: Iterator[Panel] = (part[k : k + step] for k in range(0, len(part.keys), step))
        list(ordered_map(partial(_complete, columns, features, peers, scale), pieces, threads))


def _complete(
    columns: TableColumns, features: AroundLocal, peers: Panel, scale: TargetScale, panel: Panel
) -> None:
    assert panel.censored is not None
    # That demand was at least nothing says nothing.
    panel.targets[panel.censored <= max(scale.low, 0)] = np.nan
    series, places = np.nonzero(panel.censored > max(scale.low, 0))
    periods, block = panel.first + places, min(max(features.local.cycle, 4), features.local.horizon)
    origins = periods - 1 - periods % block
    seen = np.cumsum(~np.isnan(panel.targets), axis=1)[series, (origins - panel.first).clip(0)]
    rows = (origins >= panel.first) & (seen >= 2)
    if not rows.any():
        return
    cells = series[rows], places[rows]
    chance = uniform(pd.util.hash_array(panel.keys)[cells[0]] + periods[rows].astype(np.uint64), 0)
    asked: Queries = queries_within(
        columns,
        features,
        panel,
        peers,
        cells[0],
        origins[rows],
        periods[rows],
        features.local.horizon,
    )
    for _ in range(_SWEEPS):
        found = features.estimate(asked)
        deviation = DEVIATION_OVER_ERROR * found.local["error"]
        panel.targets[cells] = _draws(
            features.forecast(found), deviation, panel.censored[cells], chance, scale
        )


def _draws(mean: Array, deviation: Array, least: Array, chance: Array, scale: TargetScale) -> Array:
    """Counts are negative binomial, and no less spread than Poisson's. Other targets are normal."""
    if scale.step and scale.low >= 0:
        mean = np.maximum(mean, 0.05)
        share = mean / np.maximum(deviation**2, 1.01 * mean)
        law, below = stats.nbinom(mean * share / (1 - share), share), least - 1
    else:
        law, below = stats.norm(mean, deviation), least
    beyond = law.sf(below)
    draws = np.where(
        beyond > 1e-9, law.isf(np.maximum(beyond, 1e-9) * (0.999 - 0.998 * chance)), least
    )
    return np.asarray(np.maximum(scale.decode(draws), least))
