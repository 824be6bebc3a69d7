"""What a period with no row means: that nothing was sold, or that nothing is known."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.past import mean_of, ratio
from itl_dist.forecasting.features.peers import FEWEST_PEERS, group_sums
from itl_dist.forecasting.panel import Panel

ABSENT, BLANK, GIVEN = 0, 1, 2
"""A period of a series has no row, a row with no usable target, or a target."""

_CHANCE = 1e-6
"""A run of periods with no rows is a missing report if it is less likely than this."""
_CLOSED_SHARE = 0.8
_LONGEST_CLOSURE = 3
"""In training rows, so many periods with no row in a whole shop are a holiday."""


def zero_evidence(panel: Panel, states: Array) -> Array:
    """The gaps inside series that come near zero, those inside others, and the zeros written.

    A series comes near zero if its least value is common, as one unit of a count is. It also does
    if that value is small, and it is low beside its gaps or leaps from period to period.
    """
    y, given = panel.targets, states == GIVEN
    gaps = (states == ABSENT) & _since_first(given) & _since_first(given[:, ::-1])[:, ::-1]
    y, gaps = y[gaps.any(axis=1)], gaps[gaps.any(axis=1)]
    mean, count = mean_of(y.T), (~np.isnan(y)).sum(axis=1)
    least = np.fmin.reduce(np.where(y > 0, y, np.nan), axis=1)
    deviation = np.sqrt(mean_of((y.T - mean) ** 2))
    beside = np.where(np.roll(gaps, 1, axis=1) | np.roll(gaps, -1, axis=1), y, np.nan)
    leaps = mean_of(np.abs(np.diff(y)).T) > 0.6 * mean
    ones = (y == least[:, None]).sum(axis=1) / count
    low = (least <= 2 * deviation) & (leaps | (mean_of(beside.T) < 0.7 * mean) | (ones > 0.03))
    near = (low | ((ones > 0.4) & (gaps.sum(axis=1) > count / 4))) & (
        (y < 0).sum(axis=1) < count / 4
    )
    return np.array([gaps[near].sum(), gaps[~near].sum(), np.sum(panel.targets == 0)])


def omits_zeros(evidence: Array) -> bool:
    """Whether the `zero_evidence` of all series says that the table lists only sales."""
    near, others, zeros = evidence
    return bool(near > others and zeros < 0.05 * near)


def fill_gaps(
    columns: TableColumns, panel: Panel, states: Array, longest_delay: int, known_until: int | None
) -> tuple[int, int]:
    """Write zeros where absent rows mean them. Returns their count, and that of the other gaps.

    Up to the period ``known_until``, a series was settled before, but from its first new row on.
    """
    present = ~np.isnan(panel.targets)
    absent = (states == ABSENT) & ~present & _since_first(present)
    if known_until is not None:
        old = slice(known_until + 1 - panel.first)
        absent[:, old] &= _since_first(states[:, old] == GIVEN)
    zeros = absent if columns.missing_periods == "zero" else np.zeros_like(absent)
    if columns.missing_periods == "auto" and absent.any():
        sold = present & (panel.targets != 0)
        if columns.omits_zeros:
            zeros = absent & ~_unreported(columns, panel, sold, longest_delay, known_until is None)
        elif not (panel.targets < 0).any():
            zeros = absent & _closed(
                sold, _since_first(present) & (states != BLANK), _week(columns)
            )
    if zeros.any():
        _fill_columns(columns, panel, present, zeros)
        panel.targets[zeros] = 0
    ended = ~_since_first(present[:, ::-1])[:, ::-1]
    return int(zeros.sum()), int((absent & ~zeros & ~ended).sum())


def _since_first(flags: Array) -> Array:
    return np.asarray(np.logical_or.accumulate(flags, axis=1))


def _week(columns: TableColumns) -> int:
    seasons = columns.clock.seasons
    return seasons.long_cycle or seasons.cycle


def _by_phase(values: Array, week: int) -> Array:
    """The values as (rows, weeks, week), with NaN before the first."""
    padded = np.pad(
        values.astype(np.float32), [(0, 0), (-values.shape[1] % week, 0)], constant_values=np.nan
    )
    return padded.reshape(len(values), -1, week)


def _closed(sold: Array, open_for_sale: Array, week: int) -> Array:
    """The times of the week at which a series hardly has sales, while it mostly has at others."""
    sales, weeks = (np.nansum(_by_phase(flags, week), axis=1) for flags in (sold, open_for_sale))
    closed = (ratio(sales, weeks) <= 1 - _CLOSED_SHARE) & (weeks >= 3)
    closed &= (ratio((sales * ~closed).sum(1), (weeks * ~closed).sum(1)) >= _CLOSED_SHARE)[:, None]
    return np.asarray(closed[:, np.arange(-sold.shape[1], 0) % week])


def _groupings(columns: TableColumns, panel: Panel) -> Iterator[Array]:
    """The series' codes in one group of all, and by each series column that groups them."""
    yield np.zeros(len(panel.keys), np.intp)
    for column in columns.series:
        codes, labels = columns.series_labels(panel, column.name)
        if len(labels) * FEWEST_PEERS <= len(codes):
            yield codes


def _unreported(
    columns: TableColumns, panel: Panel, sold: Array, longest: int, training: bool
) -> Array:
    """Where a series' newest rows, or any of a whole group's, are too few to be chance."""
    length, week = sold.shape[1], _week(columns)
    found = np.zeros_like(sold)
    for codes in _groupings(columns, panel):
        [counts] = group_sums(codes, codes.max() + 1, sold.astype(np.float32))
        usual = np.median(np.nan_to_num(_by_phase(counts, week)), axis=1)[
            :, np.arange(-length, 0) % week
        ]
        runs, at_end = _runs((counts <= 0.2 * usual) & (usual >= 3))
        unlikely = (runs * usual / 2 > -np.log(_CHANCE)) & (runs <= longest)
        found |= (unlikely & (at_end | (runs > _LONGEST_CLOSURE * training)))[codes]
    reported = _since_first(sold) & ~found
    at_end = _runs(~sold)[1]
    last, silent = (at_end & reported).sum(axis=1), ~sold & reported & ~at_end
    share = (silent.sum(axis=1) + 1) / (reported.sum(axis=1) - last + 2)
    late = (share**last < _CHANCE) & (last > 2 * _runs(silent)[0].max(axis=1)) & (last <= longest)
    return np.asarray(found | (at_end & late[:, None]))


def _runs(flags: Array) -> tuple[Array, Array]:
    """For each flag, the length of its run along its row, and whether that is the row's last."""
    places, length = np.arange(flags.shape[1], dtype=np.int32), flags.shape[1]
    before = np.maximum.accumulate(np.where(flags, -1, places), axis=1)
    after = np.minimum.accumulate(np.where(flags, length, places)[:, ::-1], axis=1)[:, ::-1]
    return (after - before - 1) * flags, flags & (after == length)


def _fill_columns(columns: TableColumns, panel: Panel, present: Array, zeros: Array) -> None:
    """A column that series share at each time comes from the others. Any other is carried on."""
    last = np.maximum.accumulate(
        np.where(present, np.arange(present.shape[1], dtype=np.int32), 0), axis=1
    )
    groupings = list(_groupings(columns, panel))
    for values in panel.columns:
        filled = np.take_along_axis(values, last, axis=1)
        # A missing value may mean something, such as that there is no event.
        written = pd.DataFrame(np.where(present, np.nan_to_num(values, nan=-np.inf), np.nan))
        for codes in groupings:
            grouped = written.groupby(codes)
            low = grouped.min().to_numpy()
            high = grouped.max().to_numpy()
            several = grouped.count().to_numpy() > 1
            if several.any() and np.mean((low == high)[several]) > 0.99:
                filled = np.where(
                    np.isnan(high[codes]), filled, np.where(np.isinf(high), np.nan, high)[codes]
                )
                break
        values[zeros] = filled[zeros]
