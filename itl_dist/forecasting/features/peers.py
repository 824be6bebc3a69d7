"""The mean series of a group, from which its members borrow their seasons."""

import numpy as np
from scipy.sparse import csr_array

from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.past import mean_of, ratio
from itl_dist.forecasting.panel import Panel

EVERYONE = ""
FEWEST_PEERS = 4
_LARGEST = 10.0
"""The most that a target counts for, in multiples of its series' mean."""


def relative_targets(panel: Panel) -> tuple[Array, Array]:
    """The targets over their series' means, and a weight for each that is less in noisy series."""
    y = panel.targets.astype(np.float64)
    size = mean_of(y.T)
    relative = ratio(y, np.where(size > 0, size, 0)[:, None]).clip(0, _LARGEST)
    noise = np.nan_to_num(mean_of(np.abs(np.diff(relative)).T), nan=1.0)
    return np.nan_to_num(relative), ~np.isnan(relative) / (0.1 + noise[:, None] ** 2)


def group_sums(codes: Array, count: int, *arrays: Array) -> list[Array]:
    """For each array (series, periods), its sums (count, periods) by the series' codes."""
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (count, len(codes)))
    return [members @ values for values in arrays]


def peers_of(columns: TableColumns, panel: Panel, column: str | None) -> Panel:
    """The mean of all series, and of those with each common value of a column."""
    codes, labels = np.zeros(len(panel.keys), np.intp), [EVERYONE]
    if column is not None:
        codes, labels = columns.series_labels(panel, column)
    kept = (np.bincount(codes) >= FEWEST_PEERS) & (np.array(labels) != EVERYONE)
    codes = np.where(kept[codes], np.cumsum(kept)[codes], 0)
    sums = np.zeros((2, 1 + kept.sum(), panel.targets.shape[1]))
    for series, part in panel.parts():
        relative, weights = relative_targets(part)
        sums += group_sums(codes[series], sums.shape[1], relative * weights, weights)
    sums[:, 0] = sums.sum(axis=1)
    keys = np.array([EVERYONE, *np.array(labels, object)[kept]], object)
    return Panel.of_targets(keys, panel.origin, ratio(*sums))
