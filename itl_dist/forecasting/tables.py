"""A forecaster on the rows of files: its outputs, and trial fits that stop before the end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import listing, require, times_of
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.clock import Clock
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading import with_new_rows, without_placeholders
from itl_dist.forecasting.scores import Forecasts
from itl_dist.inference.answers import seed_for
from itl_dist.inference.effects import level_name
from itl_dist.inference.predictor import MAX_COLUMNS, Predictor, check_levels, default_level


@dataclass(frozen=True)
class UpTo:
    """Of the rows that ``keep`` keeps, those up to the period ``last``, and within any ``window``.

    The window is in days, or in the units of a numeric time column.
    """

    clock: Clock
    last: int
    window: float | None
    keep: Callable[[pa.Table], Array] | None

    def __call__(self, table: pa.Table) -> Array:
        column = self.clock.column
        kept = np.ones(len(table), bool) if self.keep is None else self.keep(table).copy()
        if self.window is not None:
            end = pa.table({column: pa.array(self.clock.times(np.array([self.last])))})
            kept &= times_of(table, column) > times_of(end, column)[0] - self.window
        kept[kept] = (
            self.clock.periods(without_placeholders(table.filter(kept), column)) <= self.last
        )
        return kept


def up_to(roles: Roles, clock: Clock, last: int, window: float | None = None) -> Roles:
    """The roles that leave out the rows after the period ``last``."""
    return replace(roles, keep=UpTo(clock, last, window, roles.keep))


def forecast_known_rows(
    forecaster: Forecaster, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> tuple[Forecasts, Panel]:
    """Forecasts of a source's rows after the model's origin, and the panel that they lie in."""
    panel = with_new_rows(forecaster, source, roles, executor, monitor)
    return Forecasts.of(forecaster, panel, forecaster.history.origin), panel


def rows_to_forecast(
    forecaster: Forecaster, source: Source | None, more: Sequence[str]
) -> pa.Table:
    """The inputs and some ``more`` columns of a source, or with none those of the next horizon."""
    if source is None:
        if known := forecaster.columns.known.names:
            raise InputError(
                f"the model needs {listing([repr(name) for name in known])} for the periods ahead: "
                "name a FUTURE file that holds them, with the time and the series columns"
            )
        return forecaster.future()
    keys = [column.name for column in forecaster.columns.series]
    columns = list(dict.fromkeys([*keys, *forecaster.inputs.names]))
    require(source.columns, columns)
    if source.rows == 0:
        raise InputError("the data has no rows")
    return source.reader(0, source.rows, source.columns if more else columns)()


def forecast_table(
    forecaster: Forecaster,
    table: pa.Table,
    monitor: Monitor,
    levels: Sequence[float],
    total_by: Sequence[str] | None,
    samples: int | None,
    seed: int,
) -> pa.Table:
    """Each row's keys, time, quantiles and any scenarios, or else the quantiles of totals."""
    predictor, columns = Predictor.of(forecaster), forecaster.columns
    asked, notices = check_levels(
        forecaster, list(dict.fromkeys(levels or [default_level(forecaster)]))
    )
    names, count = [level_name(forecaster, level) for level in asked], scenarios.TOTAL_SAMPLES
    seed = seed_for(count := count if samples is None else samples, seed)
    if len(names) + count * (total_by is None and samples is not None) > MAX_COLUMNS:
        raise InputError(f"more columns were asked than the limit of {MAX_COLUMNS:,}")
    groups = scenarios.group_columns(table, total_by or ())
    X, found = predictor.encode_columns(table.select(predictor.schema.inputs).columns)
    monitor.notice_all(notices + found)
    if total_by is not None:
        totals = scenarios.totals(forecaster, table, X, groups, asked, count, seed)
        frame = totals.set_axis(names, axis=1).reset_index(drop=not total_by)
        return _with_plain_times(pa.Table.from_pandas(frame, preserve_index=False), columns.clock)
    values, keys = predictor.answer(X, asked), [column.name for column in columns.series]
    if samples is not None:
        values = np.hstack([values, scenarios.sample(forecaster, table, X, samples, seed)])
        names += [f"sample{k + 1}" for k in range(samples)]
    kept = _with_plain_times(table.select([*keys, columns.clock.column]), columns.clock)
    return pa.table([*kept.columns, *values.T], [*kept.column_names, *names])


def _with_plain_times(table: pa.Table, clock: Clock) -> pa.Table:
    """The table with dates in its time column, if it has one whose times are all midnights."""
    place = table.schema.get_field_index(clock.column)
    if place < 0 or clock.unit in ("number", "instant") or clock.zone:
        return table
    if (times_of(table, clock.column) % 1).any():
        return table
    return table.set_column(place, clock.column, table[place].cast(pa.date32()))
