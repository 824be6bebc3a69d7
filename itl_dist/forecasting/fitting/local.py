"""What a panel shows of its seasons, its scale and its groups."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.forecasting.clock import Seasons
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.local import LocalModel
from itl_dist.forecasting.features.past import mean_of, ratio
from itl_dist.forecasting.features.peers import FEWEST_PEERS, group_sums, relative_targets
from itl_dist.forecasting.features.scaling import LARGEST, Scaling
from itl_dist.forecasting.fitting.examples import Examples, targets_and_weights
from itl_dist.forecasting.panel import Panel

_SMALL_COUNT = 10
"""Whole numbers are fitted as counts if half of them are at most this."""
_SLOW = 4.0
"""Counts are small if their mean is below 1, and no series has one above this."""
_LEAST_SKILL = 0.95
_MANY_ZEROS = 0.1
_LONGEST_CYCLE = 60
_CYCLE_GAIN = 0.1
"""A cycle's changes must be smaller, by this share, than those over one period more or fewer."""
_YEAR_OVER_52_WEEKS = 365.2425 / 364


def choose_local_model(columns: TableColumns, sample: Panel, horizon: int) -> LocalModel:
    """The seasons are those of the clock, or for plain numbers those that the targets show."""
    targets, clock = sample.targets.astype(np.float64), columns.clock
    y = targets[~np.isnan(targets)]
    changes, sizes = mean_of(np.abs(np.diff(targets)).T), mean_of(np.abs(targets).T)
    moving = changes > 0
    center = float(np.median(y))
    spread = float(np.minimum(np.abs(y - center), np.quantile(np.abs(y - center), 0.9)).mean())
    spread = spread or float(np.abs(y - center).mean()) or abs(center) or 1.0
    unrest = float(np.median(changes[moving] / sizes[moving])) if moving.any() else 0.0
    least = 0.01 * float(np.median(changes[moving])) if moving.any() else 1e-6 * spread
    seasons = Seasons(_found_cycle(targets), 0, 0) if clock.unit == "number" else clock.seasons
    year = seasons.year * (_YEAR_OVER_52_WEEKS if clock.seconds else 1.0)
    peers = _best_peers(columns, sample, seasons)
    return LocalModel(*seasons, year, horizon, *peers, center, spread, unrest, least)


def choose_scaling(sample: Panel, whole: bool) -> Scaling:
    """How the targets of this panel are best brought to one scale."""
    y = sample.targets[~np.isnan(sample.targets)]
    if whole and y.min() >= 0 and np.median(y) <= _SMALL_COUNT:
        slow = y.mean() < 1 and np.nanmax(mean_of(sample.targets.T)) <= _SLOW
        return "small counts" if slow else "counts"
    return "amounts" if np.mean(y == 0) > _MANY_ZEROS else "levels"


def past_says_little(examples: Examples) -> bool:
    """Whether the local forecasts do no better than one constant for all series."""
    errors, model = np.zeros(2), examples.features.local
    for queries in examples.queries(0, examples.rows):
        found, (y, weights) = examples.features.estimate(queries), targets_and_weights(queries)
        misses = np.abs([y - found.local["forecast"], y - model.center]) / found.local["error"]
        errors += misses.clip(max=LARGEST) @ weights
    return bool(errors[0] > _LEAST_SKILL * errors[1])


def drifting_fields(columns: TableColumns, sample: Panel) -> list[int]:
    """The numbers whose level says when a row is from, which would mislead about later rows.

    Those are any that are known only for the past, and those whose two halves lie far apart.
    """
    found, known = [], len(columns.known.fields)
    for k, field in enumerate([*columns.known.fields, *columns.past.fields]):
        values = sample.columns[k].astype(np.float64)
        if (
            field.categories
            or k in columns.fixed_fields
            or len(np.unique(values[~np.isnan(values)])) <= 2
        ):
            continue
        half = values.shape[1] // 2
        apart = np.abs(mean_of(values[:, half:].T) - mean_of(values[:, :half].T))
        if k >= known or mean_of(ratio(apart, mean_of(np.abs(values.T - mean_of(values.T))))) > 1:
            found.append(k)
    return found


def _best_peers(columns: TableColumns, sample: Panel, seasons: Seasons) -> tuple[str | None, float]:
    """The column whose groups move most alike, and how far a series follows its group."""
    if len(sample.keys) < FEWEST_PEERS:
        return None, 0.0
    (relative, weights), lag = relative_targets(sample), max(seasons.year // 4, 1)
    moves = relative[:, lag:] - relative[:, :-lag]
    weights = np.minimum(weights[:, lag:], weights[:, :-lag])
    best: tuple[float, str | None, float] = 0.0, None, 0.0
    for name in (None, *columns.groups, *columns.fixed):
        codes = columns.series_labels(sample, name)[0] if name else np.zeros(len(moves), np.intp)
        sums, counts = group_sums(codes, codes.max() + 1, moves * weights, weights)
        others = (sums[codes] - moves * weights) / np.maximum(counts[codes] - weights, 1e-6)
        shared, spread = np.sum(weights * moves * others), np.sum(weights * others**2)
        if shared > 0 and shared**2 / spread > 1.05 * best[0]:
            total = np.sum(weights * moves**2)
            best = (
                shared**2 / spread,
                name,
                min(2 * shared / np.sqrt(spread * total), shared / spread, 1),
            )
    return best[1], float(best[2])


def _found_cycle(targets: Array) -> int:
    recent = targets[:200, -20 * _LONGEST_CYCLE :]
    lags = range(1, min(_LONGEST_CYCLE + 2, recent.shape[1] // 2))
    each = np.array([mean_of(np.abs(recent[:, lag:] - recent[:, :-lag]).T) for lag in lags])
    if len(each) < 3:
        return 1
    changes = mean_of(ratio(each, mean_of(each)).T)
    dips = np.nan_to_num(1 - ratio(changes[1:-1], np.minimum(changes[:-2], changes[2:])))
    return 2 + int(np.argmax(dips > 0.7 * dips.max())) if dips.max() > _CYCLE_GAIN else 1
