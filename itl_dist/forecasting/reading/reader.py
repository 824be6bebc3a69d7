"""Workers read a long table's rows, in any order, and the driver puts their numbers in place."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util import disk_arrays
from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import flags, require, times_of
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.forecasting.columns import TableColumns, encode
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading.gaps import ABSENT, BLANK, GIVEN
from itl_dist.forecasting.reading.span import Outline, whole_periods, without_strays
from itl_dist.model.tasks import Task

_SPARSEST = 0.01
"""A clock finer than a day is no clock if a smaller share of its periods has any row."""


@dataclass(frozen=True)
class Listed:
    """A panel as its rows gave it. ``states`` says of each target whether it had a row."""

    columns: TableColumns
    panel: Panel
    states: Array


@dataclass(frozen=True)
class _Block:
    """The rows of a block. Those that are not usable have a target of NaN."""

    keys: Array
    series: Array
    periods: Array
    y: Array
    fields: Array
    censored: Array
    weights: Array

    def by_part(self, panel: Panel) -> Iterator["_Block"]:
        """The rows of each part of a panel, with its numbers for their series, or -1."""
        series = panel.find(self.keys)[self.series]
        columns = series, self.periods, self.y, self.fields, self.censored, self.weights
        for rows in pd.RangeIndex(len(series)).groupby(series // panel.part_size).values():
            yield _Block(panel.keys, *(values[rows] for values in columns))


@dataclass(frozen=True)
class PanelReader:
    """Reads the rows that ``roles`` keeps, and that have a time and a target."""

    columns: TableColumns
    roles: Roles
    task: Task

    def read(
        self, source: Source, executor: Executor, monitor: Monitor, history: Panel | None = None
    ) -> Listed:
        """The panel of a source's rows, laid over any ``history``."""
        require(source.columns, self.roles.columns)
        scan = functools.partial(executor.scan, source, self.roles.columns)
        keys, outlines, untimed = set(() if history is None else history.keys), [], 0
        for block_keys, outline, count in scan(self._outline) if source.rows else ():
            keys.update(block_keys)
            outlines.append(outline)
            untimed += count
        if not any(len(outline.periods) for outline in outlines):
            raise InputError("no row has both a time and a target")
        template = "{count:,} of the rows were left out, for a missing time"
        monitor.notice_all([Notice("unusable_rows", template, count=untimed)] * bool(untimed))
        columns, outline = self._span(Outline.join(outlines), history, monitor)
        listed = self._blank(columns, np.array(sorted(keys), object), outline, history)
        sums = (
            None if columns.margins is None else disk_arrays.full(listed.states.shape, 0, np.int32)
        )
        for block in scan(self._block):
            for rows in block.by_part(listed.panel):
                _place(listed, rows, outline, sums)
                listed.panel.release()
                disk_arrays.release(listed.states, sums)
        if sums is not None and (count := int(outline.rows.sum())) > np.count_nonzero(sums):
            template = "{count:,} rows were added up by series, to periods of {frequency}"
            monitor.notice(
                Notice.of("summed_rows", template, count=count, frequency=columns.clock.frequency)
            )
        return listed

    def _span(
        self, outline: Outline, history: Panel | None, monitor: Monitor
    ) -> tuple[TableColumns, Outline]:
        columns, clock = self.columns, self.columns.clock
        outline, notices = without_strays(outline, clock, history)
        share = len(outline.periods) / (np.ptp(outline.periods) + 1)
        if (
            history is None
            and clock.lead is None
            and (clock.seconds or 3600) < 3600
            and share < _SPARSEST
        ):
            raise InputError(
                f"the times in {clock.column!r} keep no regular steps. To add up the rows of each "
                "day, week or month, fit with frequency='D', 'W' or 'MS' (--frequency)"
            )
        if columns.margins is not None:
            limits = (
                outline.usual_margins(clock) if np.isinf(columns.margins[0]) else columns.margins
            )
            outline, partial = whole_periods(outline, clock, limits)
            columns, notices = replace(columns, margins=limits), notices + partial
        monitor.notice_all(notices)
        return columns, outline

    def _blank(
        self, columns: TableColumns, keys: Array, outline: Outline, history: Panel | None
    ) -> Listed:
        first, origin = int(outline.periods[0]), int(outline.periods[-1])
        if history is not None:
            _check_jumps(columns, history, outline.periods)
            first, origin = history.first, max(history.origin, origin)
        shape = len(keys), origin + 1 - first
        panel = Panel(
            keys,
            origin,
            disk_arrays.full(shape, np.nan, np.float64),
            disk_arrays.full((columns.fields, *shape), np.nan, np.float32),
            None if columns.censored is None else disk_arrays.full(shape, np.nan, np.float64),
            None if self.roles.weight is None else disk_arrays.full(shape, np.nan, np.float32),
        )
        for _, part in history.parts() if history is not None else ():
            rows, length = panel.find(part.keys), part.targets.shape[1]
            recent = min(part.columns.shape[2], length)
            panel.targets[rows, :length] = part.targets
            panel.columns[:, rows, length - recent : length] = part.columns[:, :, -recent:]
            panel.release()
        return Listed(columns, panel, disk_arrays.full(shape, ABSENT, np.uint8))

    def _outline(self, table: pa.Table, start: int) -> tuple[Array, Outline, int]:
        table, clock = table.filter(self.roles.weights(table, self.task)[0] > 0), self.columns.clock
        times = without_placeholders(table, clock.column)
        periods = clock.periods(times)
        timed = ~np.isnan(periods)
        instants = (periods if self.columns.margins is None else clock.instants(times))[timed]
        outline = Outline.of(
            periods[timed].astype(np.int64), np.ones(timed.sum(), int), instants, instants
        )
        return self.columns.keys(table.filter(timed))[0], outline, int((~timed).sum())

    def _block(self, table: pa.Table, start: int) -> _Block:
        columns, weights = self.columns, self.roles.weights(table, self.task)[0]
        periods = columns.clock.periods(
            without_placeholders(table, columns.clock.column), strict=False
        )
        timed = ~np.isnan(periods)
        table, weights = table.filter(timed), weights[timed]
        used = weights > 0
        y, usable = np.full(len(table), np.nan), table.filter(used)
        fields = np.zeros((len(table), columns.fields), np.float32)
        censored = np.zeros(len(table), bool)
        y[used] = self.roles.targets(usable, self.task)
        fields[used] = np.hstack([encode(columns.known, usable), encode(columns.past, usable)])
        if columns.censored is not None:
            censored[used] = flags(
                usable[columns.censored], f"censored_column {columns.censored!r}"
            )
        return _Block(
            *columns.keys(table), periods[timed].astype(np.int64), y, fields, censored, weights
        )


def _place(listed: Listed, block: _Block, outline: Outline, sums: Array | None) -> None:
    """Write a block's rows. ``sums`` counts the rows of each cell, if they are added up."""
    panel, states = listed.panel, listed.states.reshape(-1)
    series, places = block.series, block.periods - panel.first
    inside = (series >= 0) & (places >= 0) & (places < panel.targets.shape[1])
    cells = series * panel.targets.shape[1] + places
    blank = cells[inside & np.isnan(block.y)]
    states[blank] = np.maximum(states[blank], BLANK)
    inside &= (outline.periods[0] <= block.periods) & (block.periods <= outline.periods[-1])
    rows = np.flatnonzero(inside & ~np.isnan(block.y))
    cells, y, censored = cells[rows], block.y[rows], block.censored[rows]
    means = np.column_stack([block.fields[rows], block.weights[rows].astype(np.float32)])
    if sums is not None:
        cells, y, censored, means = _added(listed, sums.reshape(-1), cells, y, censored, means)
    elif len(twice := cells[(states[cells] == GIVEN) | pd.Index(cells).duplicated()]):
        series, place = divmod(int(twice[0]), panel.targets.shape[1])
        named = listed.columns.describe(panel.keys[series], panel.first + place)
        raise InputError(
            f"there are duplicate rows for {named}: "
            "name the column that tells them apart in series_columns (--series), or fit with "
            "frequency (--frequency), such as 'D', to add them up"
        )
    states[cells], panel.targets.reshape(-1)[cells] = GIVEN, y
    panel.columns.reshape(-1, len(states))[:, cells] = means[:, :-1].T
    if panel.censored is not None:
        panel.censored.reshape(-1)[cells] = np.where(censored, y, np.nan)
    if panel.weights is not None:
        panel.weights.reshape(-1)[cells] = means[:, -1]


def _added(
    listed: Listed, sums: Array, cells: Array, y: Array, censored: Array, means: Array
) -> tuple[Array, Array, Array, Array]:
    """One row for each cell, which joins these rows and those of earlier blocks.

    Numbers and weights are averaged, and of categories the rarest stays.
    """
    panel, columns = listed.panel, listed.columns
    old = np.unique(cells[sums[cells] > 0])
    weights = np.ones(len(old)) if panel.weights is None else panel.weights.reshape(-1)[old]
    was_censored = (
        np.zeros(len(old), bool)
        if panel.censored is None
        else panel.censored.reshape(-1)[old] > -np.inf
    )
    means = np.vstack(
        [means, np.column_stack([panel.columns.reshape(-1, len(sums))[:, old].T, weights])]
    )
    counts, values = np.r_[np.ones(len(cells)), sums[old]], np.r_[y, panel.targets.reshape(-1)[old]]
    cells, group = np.unique(np.r_[cells, old], return_inverse=True)
    sums[cells], joined = np.bincount(group, counts), np.full((len(cells), means.shape[1]), np.nan)
    coded = [*(field.categories for field in (*columns.known.fields, *columns.past.fields)), 0]
    for k, column in enumerate(means.T):
        if coded[k]:
            np.fmax.at(joined[:, k], group, column)
        else:
            known = np.bincount(group, counts * ~np.isnan(column))
            np.divide(
                np.bincount(group, counts * np.nan_to_num(column)),
                known,
                joined[:, k],
                where=known > 0,
            )
    return (
        cells,
        np.bincount(group, values),
        np.bincount(group, np.r_[censored, was_censored]) > 0,
        joined,
    )


def _check_jumps(columns: TableColumns, history: Panel, periods: Array) -> None:
    clock, filled = columns.clock, np.r_[history.origin, periods[periods > history.origin]]
    if len(gaps := np.flatnonzero(np.diff(filled) > history.targets.shape[1])):
        raise InputError(
            f"{clock.column!r} jumps from {clock.name(filled[gaps[0]])} to "
            f"{clock.name(filled[gaps[0] + 1])}, which is further than the history is long: "
            "correct the times, or fit again"
        )


def without_placeholders(table: pa.Table, column: str) -> pa.ChunkedArray:
    """The time column, in which a date such as 9999-12-31 is missing."""
    return pc.if_else(np.isnan(times_of(table, column)), None, table[column])
