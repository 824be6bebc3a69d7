"""The demand over each item's own lead time, at its own service level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import match_columns, numbers
from itl_dist.data.spelling import match_names
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.forecaster import Ahead, Forecaster

LEAD_TIME, SERVICE_LEVEL = "lead_time", "service_level"
ANSWERS = "mean", "quantity"
_FEW_SCENARIOS = 5
_THIN = (
    "service level {level:g} has too few of the {samples:,} scenarios beyond it, so its quantity "
    "is rough: ask for more scenarios"
)


@dataclass(frozen=True)
class Plan:
    """Row i asks for so many periods of ``keys[series[i]]``, at a service level."""

    keys: Array
    series: Array
    lead_times: Array
    service_levels: Array

    @classmethod
    def read(cls, forecaster: Forecaster, table: pa.Table) -> "Plan":
        """The plan in a table, if all its rows are valid."""
        names = [*(column.name for column in forecaster.columns.series), LEAD_TIME, SERVICE_LEVEL]
        spaced = match_names(table.column_names, [name.replace("_", " ") for name in names[-2:]])
        asked = [spaced.get(name.replace("_", " "), name) for name in names]
        try:
            named = table.select(match_columns(table.column_names, asked)).rename_columns(names)
        except InputError as error:
            raise InputError(f"the plan: {error}") from None
        keys, series = forecaster.columns.keys(named)
        lead, level = (numbers(named[name], f"the plan's {name!r}") for name in names[-2:])
        for values, valid, rule in (
            (lead, (lead >= 0) & (lead % 1 == 0), f"{LEAD_TIME} must be a whole number of periods"),
            (
                level,
                (level > 0) & (level < 1),
                f"{SERVICE_LEVEL} must lie between 0 and 1, as 0.95 does",
            ),
        ):
            if len(wrong := np.flatnonzero(~valid)):
                found = "none" if np.isnan(values[wrong[0]]) else f"{values[wrong[0]]:g}"
                item = forecaster.columns.describe(keys[series[wrong[0]]])
                raise InputError(f"the plan's {rule}, but {item} has {found}")
        return cls(keys, series, lead.clip(max=2**31).astype(np.int64), level)


def lead_time_demand(
    forecaster: Forecaster,
    table: pa.Table,
    future: pa.Table | None,
    count: int,
    seed: int,
    strict: bool = True,
) -> tuple[Array, Notices]:
    """The `ANSWERS` (n, 2) for a plan. ``future`` has the known columns, and any other rows.

    A lead time that the horizon or those rows do not cover is refused if ``strict``, or else NaN.
    """
    plan, origin = Plan.read(forecaster, table), forecaster.history.origin
    longest = np.zeros(len(plan.keys), np.int64)
    np.maximum.at(longest, plan.series, plan.lead_times.clip(max=forecaster.horizon))
    ahead, notices = _rows(forecaster, plan, longest, future)
    scenarios.refuse_repeats(forecaster, ahead)
    steps, listed = ahead.periods - origin, np.zeros((len(plan.keys), forecaster.horizon + 2), bool)
    listed[:, 0] = listed[ahead.series, steps] = True
    covered = listed.argmin(axis=1) - 1
    if (short := plan.lead_times > covered[plan.series]).any():
        notices += _uncovered(forecaster, plan, covered, np.flatnonzero(short), strict)
    X, found = forecaster.matrix(ahead), np.zeros((len(plan.series), 2))
    means = scenarios.means(forecaster, X)
    by_series = pd.RangeIndex(len(found)).groupby(plan.series)
    for rows, draws in scenarios.batches(forecaster, ahead, X, count, seed):
        for places in np.split(
            np.arange(len(rows)), 1 + np.flatnonzero(np.diff(ahead.series[rows]))
        ):
            for row in by_series[ahead.series[rows[places[0]]]]:
                some = places[steps[rows[places]] <= plan.lead_times[row]]
                total = np.quantile(
                    draws[some].sum(axis=0), plan.service_levels[row], method="inverted_cdf"
                )
                found[row] = means[rows[some]].sum(), total
    found[short] = np.nan
    if (1 - (highest := plan.service_levels.max(initial=0))) * count < _FEW_SCENARIOS:
        notices += Notices([Notice.of("thin_level", _THIN, level=highest, samples=count)])
    return found, notices


def _rows(
    forecaster: Forecaster, plan: Plan, longest: Array, future: pa.Table | None
) -> tuple[Ahead, Notices]:
    """The rows that some lead time spans, with the plan's numbers for their series."""
    index, clock = pd.Index(plan.keys, dtype=object), forecaster.columns.clock
    if future is None:
        forecaster.require_no_known_columns()
        future = forecaster.rows_of(plan.keys, longest)
    keys, series = forecaster.columns.keys(future)
    wanted = index.get_indexer(keys)[series]
    steps = clock.periods(future[clock.column]) - forecaster.history.origin
    needed = (wanted >= 0) & (steps >= 1) & (steps <= np.r_[longest, 0][wanted])
    ahead, notices = forecaster.read(future.filter(needed))
    return Ahead(plan.keys, wanted[needed], ahead.periods, ahead.known), notices


def _uncovered(
    forecaster: Forecaster, plan: Plan, covered: Array, rows: Array, strict: bool
) -> Notices:
    series, lead, columns = plan.series[rows[0]], plan.lead_times[rows[0]], forecaster.columns
    lacking = columns.clock.name(forecaster.history.origin + covered[series] + 1)
    cause = f"the rows of the future lack {lacking}"
    if lead > forecaster.horizon:
        cause = f"this model forecasts {forecaster.span}: fit it with a longer horizon"
    fault = f"{columns.describe(plan.keys[series])} has a lead time of {lead:,}, but {cause}"
    if strict:
        raise InputError(fault)
    template = "{count:,} rows of the plan get no quantity: {fault}"
    return Notices([Notice.of("no_quantity", template, count=len(rows), fault=fault)])
