"""A forecaster's later rows, which move its origin and may correct its history."""

from dataclasses import replace
from typing import cast

from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.forecasting.censoring import complete_demand
from itl_dist.forecasting.features.around_local import AroundLocal
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading.cleaning import clean
from itl_dist.forecasting.reading.reader import PanelReader
from itl_dist.model.tasks.quantile import QuantileTask


def panel_of(
    forecaster: Forecaster,
    source: Source,
    roles: Roles,
    executor: Executor,
    monitor: Monitor,
    history: Panel | None,
) -> Panel:
    """The rows of a source as the forecaster reads them, over any ``history``."""
    columns = forecaster.columns
    task = QuantileTask(bounds=forecaster.summary["settings"]["bounds"])
    names = [column.name for column in columns.training_columns]
    names += [name for name in columns.fixed if name in source.columns]
    reader = PanelReader(columns, replace(roles, inputs=tuple(names)), task)
    listed = reader.read(source, executor, monitor, history)
    monitor.notice_all(clean(listed, forecaster.horizon, history.origin if history else None))
    if listed.panel.censored is not None:
        features = cast(AroundLocal, forecaster.features)
        peers = features.peers(columns, listed.panel)
        complete_demand(columns, features, listed.panel, peers, forecaster.scale)
    return listed.panel


def updated(
    forecaster: Forecaster, source: Source, roles: Roles, executor: Executor, monitor: Monitor
) -> Forecaster:
    """The forecaster with its origin at the last of some new rows. Nothing is fitted."""
    panel = panel_of(forecaster, source, roles, executor, monitor, forecaster.history)
    return forecaster.with_history(panel)
