"""A forecaster on the rows of files: its outputs, and trial fits that stop before the end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.clock import Clock
from itl_dist.data.columns import listing, require, times_of
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.inference.answers import seed_for
from itl_dist.inference.effects import level_name
from itl_dist.inference.forecasting import scenarios
from itl_dist.inference.forecasting.panels import forecast_of, with_new_rows, without_placeholders
from itl_dist.inference.forecasting.rows import future
from itl_dist.inference.forecasting.scores import Forecasts
from itl_dist.inference.predictor import Predictor, check_levels, default_level
from itl_dist.model.fitted import Model
from itl_dist.model.forecasting.panel import Panel
from itl_dist.training.job import Job
from itl_dist.workflows.outputs import MAX_COLUMNS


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


def up_to(job: Job, clock: Clock, last: int, window: float | None = None) -> Job:
    """The job without its rows after the period ``last``."""
    return replace(job, roles=replace(job.roles, keep=UpTo(clock, last, window, job.roles.keep)))


def forecast_known_rows(
    model: Model, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> tuple[Forecasts, Panel]:
    """Forecasts of a source's rows after the model's origin, and the panel that they lie in."""
    panel = with_new_rows(model, source, roles, executor, monitor)
    return Forecasts.of(model, panel, forecast_of(model).history.origin), panel


def rows_to_forecast(model: Model, source: Source | None, more: Sequence[str]) -> pa.Table:
    """The inputs and some ``more`` columns of a source, or with none those of the next horizon."""
    forecast = forecast_of(model)
    if source is None:
        if known := forecast.layout.known.names:
            raise InputError(
                f"the model needs {listing([repr(name) for name in known])} for the periods ahead: "
                "name a FUTURE file that holds them, with the time and the series columns"
            )
        return future(forecast)
    keys = [column.name for column in forecast.layout.series]
    columns = list(dict.fromkeys([*keys, *model.inputs.names]))
    require(source.columns, columns)
    if source.rows == 0:
        raise InputError("the data has no rows")
    return source.reader(0, source.rows, source.columns if more else columns)()


def forecast_table(
    model: Model,
    table: pa.Table,
    monitor: Monitor,
    levels: Sequence[float],
    total_by: Sequence[str] | None,
    samples: int | None,
    seed: int,
) -> pa.Table:
    """Each row's keys, time, quantiles and any scenarios, or else the quantiles of totals."""
    predictor, layout = Predictor.of(model), forecast_of(model).layout
    asked, notices = check_levels(model, list(dict.fromkeys(levels or [default_level(model)])))
    names, count = [level_name(model, level) for level in asked], scenarios.TOTAL_SAMPLES
    seed = seed_for(count := count if samples is None else samples, seed)
    if len(names) + count * (total_by is None and samples is not None) > MAX_COLUMNS:
        raise InputError(f"more columns were asked than the limit of {MAX_COLUMNS:,}")
    groups = scenarios.group_columns(table, total_by or ())
    X, found = predictor.encode_columns(table.select(predictor.schema.inputs).columns)
    for message in (notices + found).messages():
        monitor.notice(message)
    if total_by is not None:
        totals = scenarios.totals(model, table, X, groups, asked, count, seed)
        frame = totals.set_axis(names, axis=1).reset_index(drop=not total_by)
        return _with_plain_times(pa.Table.from_pandas(frame, preserve_index=False), layout.clock)
    values, keys = predictor.answer(X, asked), [own.name for own in layout.series]
    if samples is not None:
        values = np.hstack([values, scenarios.sample(model, table, X, samples, seed)])
        names += [f"sample{k + 1}" for k in range(samples)]
    kept = _with_plain_times(table.select([*keys, layout.clock.column]), layout.clock)
    return pa.table([*kept.columns, *values.T], [*kept.column_names, *names])


def _with_plain_times(table: pa.Table, clock: Clock) -> pa.Table:
    """The table with dates in its time column, if it has one whose times are all midnights."""
    place = table.schema.get_field_index(clock.column)
    if place < 0 or clock.unit in ("number", "instant") or clock.zone:
        return table
    if (times_of(table, clock.column) % 1).any():
        return table
    return table.set_column(place, clock.column, table[place].cast(pa.date32()))
