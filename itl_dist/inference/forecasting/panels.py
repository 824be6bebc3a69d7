"""From the rows of a long table, in any order, to a panel."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import require, times_of
from itl_dist.data.extents import Limits, outside
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.model.fitted import Model
from itl_dist.model.forecasting.layout import Layout, encode
from itl_dist.model.forecasting.panel import Panel
from itl_dist.model.forecasting.state import Forecast
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.quantile import QuantileTask

MAX_CELLS = 2**29
"""The most values of four bytes in a panel, which is 2 GB. Older periods are left out."""


@dataclass(frozen=True)
class PanelReader:
    """Reads the rows that ``roles`` keeps, and that have a time and a target within ``limits``."""

    layout: Layout
    roles: Roles
    task: Task
    limits: Limits

    @classmethod
    def of(cls, model: Model, roles: Roles) -> "PanelReader":
        """The reader of a forecaster's later rows."""
        forecast = forecast_of(model)
        layout, task = forecast.layout, QuantileTask(bounds=model.summary["settings"]["bounds"])
        roles = replace(roles, inputs=(*layout.inputs.names, *layout.past.names))
        return cls(layout, roles, task, forecast.target_limits)

    def read(
        self, source: Source, executor: Executor, monitor: Monitor, first: float = -np.inf
    ) -> Panel:
        """The panel from period ``first`` on. Workers read the rows, and send back numbers."""
        require(source.columns, self.roles.columns)
        scan = functools.partial(executor.scan, source, self.roles.columns)
        outlines = list(scan(self._outline)) if source.rows else []
        periods = np.concatenate([[], *(own for _, own, _ in outlines)])
        if len(periods) == 0:
            raise InputError("no row has both a time and a target")
        if unusable := sum(count for *_, count in outlines):
            monitor.notice(
                f"{unusable:,} of the rows were left out, for a missing time or a wild target"
            )
        keys = np.unique(np.concatenate([own for own, _, _ in outlines]))
        origin = int(periods.max())
        length = max(origin + 1 - int(max(periods.min(), first)), 1)
        if length > (most := max(MAX_CELLS // (len(keys) * (2 + self.layout.fields)), 1)):
            monitor.notice(f"only the last {most:,} periods of the {len(keys):,} series are used")
        panel = Panel.blank(keys, origin, min(length, most), self.layout.fields)
        for block in scan(self._locate):
            self._fill(panel, *block)
        return panel

    def _usable(self, table: pa.Table) -> tuple[pa.Table, Array, Array, int]:
        """The usable rows, their periods and targets, and how many others have a target."""
        table = table.filter(self.roles.weights(table, self.task)[0] > 0)
        periods = self.layout.clock.periods(without_placeholders(table, self.layout.clock.column))
        y = self.roles.targets(table, self.task)
        usable = ~np.isnan(periods) & ~outside(y, self.limits)
        return (
            table.filter(usable),
            periods[usable].astype(np.int64),
            y[usable],
            int((~usable).sum()),
        )

    def _outline(self, table: pa.Table, start: int) -> tuple[Array, Array, int]:
        table, periods, _, unusable = self._usable(table)
        return self.layout.keys(table)[0], np.unique(periods), unusable

    def _locate(self, table: pa.Table, start: int) -> tuple[Array, Array, Array, Array, Array]:
        table, periods, y, _ = self._usable(table)
        columns = np.hstack([encode(self.layout.known, table), encode(self.layout.past, table)])
        return *self.layout.keys(table), periods, y, columns

    def _fill(
        self, panel: Panel, keys: Array, series: Array, periods: Array, y: Array, columns: Array
    ) -> None:
        inside = periods >= panel.first
        cells = panel.find(keys)[series[inside]], periods[inside] - panel.first
        flat = np.ravel_multi_index(cells, panel.targets.shape)
        ordered = np.sort(flat)
        twice = np.r_[flat[~np.isnan(panel.targets[cells])], ordered[1:][np.diff(ordered) == 0]]
        if len(twice):
            raise self._duplicate(panel, *divmod(int(twice[0]), panel.targets.shape[1]))
        panel.targets[cells] = y[inside]
        panel.columns[:, cells[0], cells[1]] = columns[inside].T

    def _duplicate(self, panel: Panel, series: int, place: int) -> InputError:
        keys = self.layout.key_columns(panel.keys[[series]])
        named = "".join(f"{name} {values[0].as_py()!r}, " for name, values in keys.items())
        return InputError(
            f"there are duplicate rows for {named}{self.layout.clock.column} "
            f"{self.layout.clock.name(panel.first + place)}: add them up, or name the column that "
            "tells them apart in series_columns (--series)"
        )


def without_placeholders(table: pa.Table, column: str) -> pa.ChunkedArray:
    """The time column, in which a date such as 9999-12-31 is missing."""
    return pc.if_else(np.isnan(times_of(table, column)), None, table[column])


def forecast_of(model: Model) -> Forecast:
    """What makes the model a forecaster, if it is one."""
    if model.forecast is None:
        raise InputError(
            f"this needs a forecaster, but the model's task is {model.task.name}: fit one with "
            "--task forecast"
        )
    return model.forecast


def with_new_rows(
    model: Model, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> Panel:
    """The model's history and some more rows, which may also correct it."""
    forecast = forecast_of(model)
    history, clock = forecast.history, forecast.layout.clock
    new = PanelReader.of(model, roles).read(source, executor, monitor, history.first)
    filled = history.origin + np.r_[0, 1 + np.flatnonzero(_filled_after(new, history.origin))]
    if len(gaps := np.flatnonzero(np.diff(filled) > forecast.lags.lookback)):
        raise InputError(
            f"{clock.column!r} jumps from {clock.name(filled[gaps[0]])} to "
            f"{clock.name(filled[gaps[0] + 1])}, which would leave no history: correct the times, "
            "or fit again"
        )
    return history.overlaid(new)


def _filled_after(panel: Panel, origin: int) -> Array:
    """For each period after ``origin``, whether some series has a target in it."""
    later = panel.until(panel.origin, max(panel.origin - origin, 0), 0)
    return np.asarray(~np.isnan(later.targets).all(axis=0))


def updated(
    model: Model, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> Model:
    """The forecaster with its origin at the last of some new rows. Nothing is fitted."""
    forecast = forecast_of(model)
    return with_forecast(
        model, forecast.with_history(with_new_rows(model, source, roles, executor, monitor))
    )


def with_forecast(model: Model, forecast: Forecast) -> Model:
    """The model with this forecast, which its summary describes."""
    clock, history = forecast.layout.clock, forecast.history
    described = {
        "series": len(history.keys),
        "frequency": clock.frequency,
        "origin": clock.name(history.origin),
    }
    return replace(model, forecast=forecast, summary=model.summary | described)
