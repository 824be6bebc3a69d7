"""The files that a forecaster is asked about: the rows of the future, and a plan."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.columns import Kind
from itl_dist.data.rows import Source
from itl_dist.data.sources.request import as_written
from itl_dist.data.sources.view import View
from itl_dist.data.spelling import match_names
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.workflows.config.data import Data


def read_future(
    forecaster: Forecaster,
    data: Data | None,
    monitor: Monitor,
    by: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> pa.Table:
    """The rows of ``data``, or with none those of the next horizon.

    They have any columns ``by`` that are there, and those in ``keep`` as they are written.
    """
    if data is None:
        forecaster.require_no_known_columns()
        return forecaster.future()
    keep = [name for name in keep if name not in forecaster.inputs.names]
    with data.open(monitor, forecaster, keep, by) as source:
        origins = source.origins if isinstance(source, View) else {}
        written = {as_written(name): name for name in keep if as_written(name) in origins}
        wanted = {*forecaster.readable_columns, *match_names(source.columns, by).values(), *keep}
        names = [name for name in source.columns if name in wanted - {*written.values()}]
        return _whole_table(source, [*names, *written]).rename_columns([*names, *written.values()])


def read_plan(forecaster: Forecaster, data: Data, monitor: Monitor) -> pa.Table:
    """Every column of a plan, with its keys as they are written."""
    types: dict[str, Kind] = {column.name: "category" for column in forecaster.columns.series}
    try:
        with data.model_copy(update={"types": types, "drop": []}).open(monitor) as source:
            return _whole_table(source, source.columns)
    except InputError as error:
        raise InputError(f"the plan: {error}") from None


def within_horizon(forecaster: Forecaster, future: pa.Table, monitor: Monitor) -> pa.Table:
    """The rows that can be forecast now. If there are none, any horizon that needs no rows."""
    clock, origin = forecaster.columns.clock, forecaster.history.origin
    steps = clock.periods(future[clock.column], strict=False) - origin
    inside = (steps >= 1) & (steps <= forecaster.horizon)
    if count := int(np.sum(~inside)):
        template = "{count:,} of the rows were left out, as the model forecasts {span}"
        monitor.notice(Notice.of("outside_horizon", template, count=count, span=forecaster.span))
    if inside.any():
        return future.filter(inside)
    if forecaster.columns.varying:
        raise InputError(f"the data has no row within the horizon: {forecaster.span}")
    return forecaster.future()


def _whole_table(source: Source, columns: list[str]) -> pa.Table:
    if source.rows == 0:
        raise InputError("the data has no rows")
    return source.reader(0, source.rows, columns)()
