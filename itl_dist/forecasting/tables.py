"""A forecaster on the rows of files: its outputs, and trial fits that stop before the end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import require, times_of
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.clock import Clock
from itl_dist.forecasting.explanations import explain, explanation_columns
from itl_dist.forecasting.forecaster import Ahead, Forecaster
from itl_dist.forecasting.orders import ANSWERS, lead_time_demand
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading.reader import without_placeholders
from itl_dist.forecasting.trials import Forecasts
from itl_dist.forecasting.updating import panel_of
from itl_dist.inference.answers import quantity, seed_for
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
    panel = panel_of(forecaster, source, roles, executor, monitor, forecaster.history)
    return Forecasts.of(forecaster, panel, forecaster.history.origin), panel


@dataclass(frozen=True)
class Request:
    """Quantiles at ``levels``, perhaps the ``mean``, and scenarios to show or to total."""

    levels: Sequence[float] = ()
    mean: bool = False
    samples: int | None = None
    seed: int = 0

    @property
    def scenarios(self) -> tuple[int, int]:
        """Their number and their seed."""
        count = scenarios.TOTAL_SAMPLES if self.samples is None else self.samples
        return count, seed_for(count, self.seed)

    def columns(self, forecaster: Forecaster, monitor: Monitor) -> dict[str, float]:
        """The name and level of each column of quantiles."""
        levels = list(dict.fromkeys(self.levels or [default_level(forecaster)]))
        asked, notices = check_levels(forecaster, levels)
        monitor.notice_all(notices)
        return {level_name(forecaster, level): level for level in asked}


def forecast_table(
    forecaster: Forecaster,
    table: pa.Table,
    monitor: Monitor,
    request: Request,
    keep: Sequence[str] = (),
) -> pa.Table:
    """Each row's keys, time and kept columns, its quantiles, and any mean and scenarios."""
    levels, (count, seed) = request.columns(forecaster, monitor), request.scenarios
    if len(levels) + (request.samples or 0) > MAX_COLUMNS:
        raise InputError(f"more columns were asked than the limit of {MAX_COLUMNS:,}")
    ahead, X = _encoded(forecaster, table, monitor)
    found = dict(
        zip(levels, Predictor.of(forecaster).answer(X, np.array([*levels.values()])).T, strict=True)
    )
    if request.mean:
        found["mean"] = scenarios.means(forecaster, X)
    if request.samples is not None:
        draws = scenarios.sample(forecaster, ahead, X, count, seed)
        found |= {f"sample{k + 1}": draw for k, draw in enumerate(draws.T)}
    return beside(_keys_and_times(forecaster, table, keep), found)


def totals_table(
    forecaster: Forecaster, table: pa.Table, monitor: Monitor, request: Request, by: Sequence[str]
) -> pa.Table:
    """For each value of the columns ``by``, the quantiles of its total, and any mean."""
    levels: dict[str, float | str] = {**request.columns(forecaster, monitor)}
    levels |= {"mean": "mean"} if request.mean else {}
    groups = scenarios.group_columns(forecaster.with_fixed_columns(table, by), by)
    ahead, X = _encoded(forecaster, table, monitor)
    totals = scenarios.totals(
        forecaster, ahead, X, groups, list(levels.values()), *request.scenarios
    )
    keys = (
        pa.Table.from_pandas(totals.index.to_frame(index=False), preserve_index=False)
        if by
        else pa.table({})
    )
    found = dict(zip(levels, totals.to_numpy().T, strict=True))
    return beside(_with_plain_times(keys, forecaster.columns.clock), found)


def explanations_table(
    forecaster: Forecaster,
    table: pa.Table,
    monitor: Monitor,
    level: float | str | None,
    keep: Sequence[str],
) -> pa.Table:
    """Each row's keys, time and kept columns, and the parts of its answer."""
    function, notices = quantity(
        forecaster.model, default_level(forecaster) if level is None else level
    )
    ahead, found = forecaster.read(table)
    monitor.notice_all(notices + found)
    parts = zip(
        explanation_columns(forecaster), explain(forecaster, ahead, function).T, strict=True
    )
    return beside(_keys_and_times(forecaster, table, keep), dict(parts))


def orders_table(
    forecaster: Forecaster,
    plan: pa.Table,
    future: pa.Table | None,
    monitor: Monitor,
    request: Request,
    strict: bool = True,
) -> pa.Table:
    """The plan with the mean and the quantity of `lead_time_demand`, in place of any it had."""
    found, notices = lead_time_demand(forecaster, plan, future, *request.scenarios, strict)
    monitor.notice_all(notices)
    plan = plan.drop_columns([name for name in ANSWERS if name in plan.column_names])
    return beside(plan, dict(zip(ANSWERS, found.T, strict=True)))


def beside(table: pa.Table, answers: Mapping[str, Array]) -> pa.Table:
    """A table with some more columns, of which none may have the name of one of its own."""
    if clash := set(table.column_names) & set(answers):
        raise InputError(
            f"the output already has a column {clash.pop()!r}: rename the one in the data"
        )
    added = [pa.array(values, from_pandas=True) for values in answers.values()]
    return pa.table([*table.columns, *added], [*table.column_names, *answers])


def _keys_and_times(forecaster: Forecaster, table: pa.Table, keep: Sequence[str]) -> pa.Table:
    columns = forecaster.columns
    names = dict.fromkeys(
        [*(column.name for column in columns.series), columns.clock.column, *keep]
    )
    require(table.column_names, list(names))
    return _with_plain_times(table.select(list(names)), columns.clock)


def _encoded(forecaster: Forecaster, table: pa.Table, monitor: Monitor) -> tuple[Ahead, Array]:
    ahead, notices = forecaster.read(table)
    monitor.notice_all(notices)
    return ahead, forecaster.matrix(ahead)


def _with_plain_times(table: pa.Table, clock: Clock) -> pa.Table:
    """The table with dates in its time column, if it has one whose times are all midnights."""
    place = table.schema.get_field_index(clock.column)
    if place < 0 or not clock.dated or clock.unit == "instant" or clock.zone:
        return table
    if (times_of(table, clock.column) % 1).any():
        return table
    return table.set_column(place, clock.column, table[place].cast(pa.date32()))
