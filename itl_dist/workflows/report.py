"""Score a model on a source of rows, and write the HTML page about it."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.rows import Roles, Rows, Source
from itl_dist.data.writers.tables import whole_file
from itl_dist.executors.base import Executor
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.scores import scores_of
from itl_dist.forecasting.tables import forecast_known_rows
from itl_dist.forecasting.trials import Forecasts, segments_of
from itl_dist.inference.draw import draw_rows
from itl_dist.inference.predictor import Predictor
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted
from itl_dist.model.joint import JointModel
from itl_dist.model.tasks import Task
from itl_dist.workflows.score import evaluate, roles_in


class Transcript(Monitor):
    """Keeps notices for the page, and passes each on to a ``listener`` if there is one."""

    def __init__(self, listener: Monitor | None = None) -> None:
        self.listener = listener
        self.notices: list[str] = []

    def notice(self, notice: Notice) -> None:
        self.notices.append(str(notice))
        if self.listener is not None:
            self.listener.notice(notice)


def write_report(
    model: Fitted,
    source: Source,
    executor: Executor,
    monitor: Monitor,
    location: str,
    current: Fitted | None = None,
    roles: Roles | None = None,
    notes: Sequence[str] = (),
    by: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the page to a path or URL, and return the scores of `evaluate`.

    ``current`` is scored on the same rows for comparison. ``notes`` head the page, and the columns
    ``by`` make a forecaster's segments.
    """
    from itl_dist.reports import targets  # Matplotlib is slow to import.
    from itl_dist.reports.page import PAGE_ROWS, render

    transcript = Transcript(monitor)
    roles = replace(roles or roles_in(source, model, transcript), inputs=tuple(model.inputs.names))
    if isinstance(model, Forecaster):
        forecasts, panel = forecast_known_rows(model, source, roles, executor, transcript)
        return write_forecast_page(
            model, forecasts, panel, location, [*notes, *transcript.notices], by
        )
    scores = evaluate(model, source, executor, transcript, roles)
    rival = None
    if current is not None:
        try:
            rival = _scores_to_compare(current, scores, source, executor, roles)
        except InputError as error:
            template = "the report leaves out the current version: {error}"
            transcript.notice(Notice.of("not_compared", template, error=str(error)))
    notes = [*notes, *transcript.notices]
    if isinstance(model, JointModel):
        whole = _rows_with_sums(model, source, roles, executor, targets.SUM_ROWS)
        page = targets.render(model, scores, rival, whole, notes)
    else:
        sample = draw_rows(Predictor.of(model), source, roles, executor, PAGE_ROWS).rows
        page = render(model.model, scores, rival, sample, notes)
    with whole_file(str(location)) as file:
        file.write(page.encode())
    return scores


def write_forecast_page(
    model: Forecaster,
    forecasts: Forecasts,
    panel: Panel,
    location: str,
    notes: Sequence[str],
    by: Sequence[str] = (),
) -> dict[str, Any]:
    """Write the page about some forecasts of a panel to a path or URL, and return their scores."""
    from itl_dist.reports.forecasts import render  # Matplotlib is slow to import.

    scores = scores_of(forecasts, segments_of(model, panel, by))
    page = render(model, forecasts, panel, scores, notes)
    with whole_file(str(location)) as file:
        file.write(page.encode())
    return scores


def _rows_with_sums(
    model: JointModel, source: Source, roles: Roles, executor: Executor, limit: int
) -> Rows:
    """At most ``limit`` random rows that have every target, with the sum of those as their y."""
    names, whole = roles.target_names, functools.partial(_whole_rows, roles, model.task, limit)
    table, _ = functools.reduce(
        lambda a, b: _lowest(pa.concat_tables([a[0], b[0]]), np.r_[a[1], b[1]], limit),
        executor.scan(source, roles.columns, whole),
    )
    rows = Rows.of(table, replace(roles, keep=None), model.inputs, model.task)
    return replace(rows, y=np.sum([model.task.read(table[name], name) for name in names], axis=0))


def _whole_rows(
    roles: Roles, task: Task, limit: int, table: pa.Table, start: int
) -> tuple[pa.Table, Array]:
    used = [roles.with_targets(name).weights(table, task)[0] > 0 for name in roles.target_names]
    whole = np.all(used, axis=0)
    return _lowest(table.filter(whole), uniform(start + np.flatnonzero(whole), 0), limit)


def _lowest(table: pa.Table, keys: Array, limit: int) -> tuple[pa.Table, Array]:
    order = np.argsort(keys)[:limit]
    return table.take(order), keys[order]


def _scores_to_compare(
    current: Fitted, scores: dict[str, Any], source: Source, executor: Executor, roles: Roles
) -> dict[str, Any]:
    if (current.task.name, Schema.of(current).targets) != (scores["task"], roles.target_names):
        raise InputError("it has another task or another target")
    rival = evaluate(current, source, executor, Transcript(), roles)
    if rival["levels"] != scores["levels"] or rival.keys() != scores.keys():
        raise InputError("it is scored at other levels or in another way")
    return rival
