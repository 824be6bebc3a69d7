"""What a panel shows of its seasons and its scale."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.clock import DAY_SECONDS, Clock
from itl_dist.forecasting.lags import Lags, Scaling
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.past import mean_of, ratio

_SAMPLE_CELLS = 2**21
_SMALL_COUNT = 10
"""Where half of the counts are at most this, their steps matter more than their sizes differ."""
_MANY_ZEROS = 0.1
_LONGEST_CYCLE = 60
_CYCLE_GAIN = 0.1
"""A cycle's changes must be smaller, by this share, than those over one period more or fewer."""


def choose_lags(panel: Panel, clock: Clock) -> Lags:
    """The seasons that the clock implies, or for plain numbers that the targets show."""
    targets = panel.targets[:: -(-panel.targets.size // _SAMPLE_CELLS)]
    y = targets[~np.isnan(targets)]
    changes, sizes = mean_of(np.abs(np.diff(targets)).T), mean_of(np.abs(targets).T)
    moving = changes > 0
    center = float(np.median(y))
    spread = float(np.abs(y - center).mean()) or abs(center) or 1.0
    unrest = float(np.median(changes[moving] / sizes[moving])) if moving.any() else 0.0
    least = 0.01 * float(np.median(changes[moving])) if moving.any() else 1e-6 * spread
    return Lags(*_seasons(clock, targets), _scaling(y), center, spread, unrest, least)


def are_whole(targets: Array) -> bool:
    """Whether all known targets are whole numbers."""
    return not (targets % 1 > 0).any()


def _scaling(y: Array) -> Scaling:
    if are_whole(y) and y.min() >= 0 and np.median(y) <= _SMALL_COUNT:
        return "none"
    return "divide" if np.mean(y == 0) > _MANY_ZEROS else "standardize"


def _seasons(clock: Clock, targets: Array) -> tuple[int, int, int]:
    """The periods in a cycle, a long cycle and a year. A year of days has 52 whole weeks."""
    if clock.unit == "number":
        return _found_cycle(targets), 0, 0
    if clock.seconds is None:
        return 1, 0, 12 // int(clock.width) if 12 % clock.width == 0 else 0
    day, week, year = (
        int(span // clock.seconds) if span % clock.seconds == 0 else 0
        for span in (DAY_SECONDS, 7 * DAY_SECONDS, 364 * DAY_SECONDS)
    )
    return (day, week, 0) if day > 1 else (week or 1, 0, year)


def _found_cycle(targets: Array) -> int:
    recent = targets[:200, -20 * _LONGEST_CYCLE :]
    lags = range(1, min(_LONGEST_CYCLE + 2, recent.shape[1] // 2))
    each = np.array([mean_of(np.abs(recent[:, lag:] - recent[:, :-lag]).T) for lag in lags])
    if len(each) < 3:
        return 1
    changes = mean_of(ratio(each, mean_of(each)).T)
    dips = np.nan_to_num(1 - ratio(changes[1:-1], np.minimum(changes[:-2], changes[2:])))
    return 2 + int(np.argmax(dips > 0.7 * dips.max())) if dips.max() > _CYCLE_GAIN else 1
