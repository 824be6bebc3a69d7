"""From the rows of a long table, in any order, to a panel."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import require, times_of
from itl_dist.data.extents import Limits, outside
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.forecasting.columns import TableColumns, encode
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.quantile import QuantileTask

MAX_CELLS = 2**29
"""The most values of four bytes in a panel, which is 2 GB. Older periods are left out."""


@dataclass(frozen=True)
class PanelReader:
    """Reads the rows that ``roles`` keeps, and that have a time and a target within ``limits``."""

    columns: TableColumns
    roles: Roles
    task: Task
    limits: Limits

    @classmethod
    def of(cls, forecaster: Forecaster, roles: Roles) -> "PanelReader":
        """The reader of a forecaster's later rows."""
        task = QuantileTask(bounds=forecaster.summary["settings"]["bounds"])
        roles = replace(roles, inputs=tuple(column.name for column in forecaster.training_columns))
        return cls(forecaster.columns, roles, task, forecaster.target_limits)

    def read(
        self, source: Source, executor: Executor, monitor: Monitor, first: float = -np.inf
    ) -> Panel:
        """The panel from period ``first`` on. Workers read the rows, and send back numbers."""
        require(source.columns, self.roles.columns)
        scan = functools.partial(executor.scan, source, self.roles.columns)
        outlines = list(scan(self._outline)) if source.rows else []
        periods = np.concatenate([[], *(block_periods for _, block_periods, _ in outlines)])
        if len(periods) == 0:
            raise InputError("no row has both a time and a target")
        if unusable := sum(count for *_, count in outlines):
            template = "{count:,} of the rows were left out, for a missing time or a wild target"
            monitor.notice(Notice("unusable_rows", template, count=unusable))
        keys = np.unique(np.concatenate([block_keys for block_keys, _, _ in outlines]))
        origin = int(periods.max())
        length = max(origin + 1 - int(max(periods.min(), first)), 1)
        if length > (most := max(MAX_CELLS // (len(keys) * (2 + self.columns.fields)), 1)):
            template = "only the last {count:,} periods of the {series:,} series are used"
            monitor.notice(Notice.of("history_cut", template, count=most, series=len(keys)))
        panel = Panel.blank(keys, origin, min(length, most), self.columns.fields)
        for block in scan(self._locate):
            self._fill(panel, *block)
        return panel

    def _usable(self, table: pa.Table) -> tuple[pa.Table, Array, Array, int]:
        """The usable rows, their periods and targets, and how many others have a target."""
        table = table.filter(self.roles.weights(table, self.task)[0] > 0)
        periods = self.columns.clock.periods(without_placeholders(table, self.columns.clock.column))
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
        return self.columns.keys(table)[0], np.unique(periods), unusable

    def _locate(self, table: pa.Table, start: int) -> tuple[Array, Array, Array, Array, Array]:
        table, periods, y, _ = self._usable(table)
        columns = np.hstack([encode(self.columns.known, table), encode(self.columns.past, table)])
        return *self.columns.keys(table), periods, y, columns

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
        keys = self.columns.key_columns(panel.keys[[series]])
        named = "".join(f"{name} {values[0].as_py()!r}, " for name, values in keys.items())
        return InputError(
            f"there are duplicate rows for {named}{self.columns.clock.column} "
            f"{self.columns.clock.name(panel.first + place)}: add them up, or name the column that "
            "tells them apart in series_columns (--series)"
        )


def without_placeholders(table: pa.Table, column: str) -> pa.ChunkedArray:
    """The time column, in which a date such as 9999-12-31 is missing."""
    return pc.if_else(np.isnan(times_of(table, column)), None, table[column])


def with_new_rows(
    forecaster: Forecaster, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> Panel:
    """The forecaster's history and some more rows, which may also correct it."""
    history, clock = forecaster.history, forecaster.columns.clock
    new = PanelReader.of(forecaster, roles).read(source, executor, monitor, history.first)
    filled = history.origin + np.r_[0, 1 + np.flatnonzero(_filled_after(new, history.origin))]
    if len(gaps := np.flatnonzero(np.diff(filled) > forecaster.lags.lookback)):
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
    forecaster: Forecaster, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> Forecaster:
    """The forecaster with its origin at the last of some new rows. Nothing is fitted."""
    return forecaster.with_history(with_new_rows(forecaster, source, roles, executor, monitor))
