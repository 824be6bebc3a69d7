"""From a panel as its rows gave it to one that can be forecast, with a notice of each change."""

from collections import Counter

import numpy as np

from itl_dist._util import disk_arrays
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.records import Array
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading.gaps import BLANK, fill_gaps
from itl_dist.forecasting.reading.reader import Listed

_WILD = 100.0
"""A target is wild if it is so many times as large as all but a few of its series'."""
_TEMPLATES = {
    "wild_targets": "{count:,} of the rows were left out, for a wild target: {examples}",
    "absent_as_zero": (
        "{count:,} periods of the series have no row, and count as zero{reason}; if their demand "
        "is unknown, set missing_periods='unknown'"
    ),
    "absent_as_unknown": (
        "{count:,} periods of the series have no row, and count as unknown; if they had no demand, "
        "set missing_periods='zero'"
    ),
    "late_series": (
        "{count:,} series have no target in the last period, {origin}, and are forecast from their "
        "own last: {examples}"
    ),
}


def clean(listed: Listed, horizon: int, known_until: int | None = None) -> Notices:
    """Change the panel in place. Periods up to ``known_until`` were cleaned before."""
    columns, notices = listed.columns, Notices()
    delay = max(horizon, 4 * columns.clock.seasons.cycle)
    reason = ", as the table lists only sales" if columns.omits_zeros else ", as times of closure"

    def notice(kind: str, count: int, examples: list[str]) -> Notice:
        details = {"reason": reason, "origin": columns.clock.name(listed.panel.origin)}
        return Notice(kind, _TEMPLATES[kind], None, count, details, Counter(examples))

    for series, part in listed.panel.parts():
        states, wild = listed.states[series], np.argwhere(_wild(part.targets))
        part.targets[*wild.T], states[*wild.T] = np.nan, BLANK
        if part.censored is not None:
            part.censored[*wild.T] = np.nan
        zeros, gaps = fill_gaps(columns, part, states, delay, known_until)
        for k in columns.fixed_fields:
            part.columns[k] = part.latest(k)[:, None]
        late = part.keys[part.observed(delay) & ~part.observed(1)]
        places = [columns.describe(part.keys[row], part.first + place) for row, place in wild[:3]]
        found = [
            notice("wild_targets", len(wild), places),
            notice("late_series", len(late), [columns.describe(key) for key in late[:3]]),
        ]
        if columns.missing_periods == "auto":
            found += [notice("absent_as_zero", zeros, []), notice("absent_as_unknown", gaps, [])]
        notices += Notices(found)
        disk_arrays.release(listed.states)
    return notices


def _wild(targets: Array) -> Array:
    sizes = np.abs(np.nan_to_num(targets))
    counts = np.count_nonzero(sizes, axis=1)
    few = np.minimum(2 + counts // 200, targets.shape[1] - 1)
    usual = np.take_along_axis(np.sort(sizes, axis=1), -1 - few[:, None], axis=1)
    return np.asarray((sizes > _WILD * usual) & (counts >= 8)[:, None])


def fixed_fields(panel: Panel, fields: int) -> Array:
    """Which of the first fields have one value in each series, wherever that has a target."""
    fixed = np.ones(fields, bool)
    for _, part in panel.parts():
        for k in np.flatnonzero(fixed):
            values = np.where(
                np.isnan(part.targets), np.nan, np.nan_to_num(part.columns[k], nan=np.inf)
            )
            fixed[k] = not (np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)).any()
    return fixed
