"""Predict and evaluate, block by block."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.progress import DistinctNotices, Monitor
from itl_dist.data.columns import listing, require
from itl_dist.data.rows import Roles, Source
from itl_dist.data.sources.request import as_written
from itl_dist.data.sources.span import Span
from itl_dist.data.sources.view import View
from itl_dist.executors.base import Executor
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.scores import scores_of
from itl_dist.forecasting.tables import forecast_known_rows
from itl_dist.forecasting.trials import segments_of
from itl_dist.inference.metrics import Totals
from itl_dist.inference.pooling import pooled
from itl_dist.inference.predictor import Predictor
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted, Model
from itl_dist.workflows.outputs import OutputRequest, Predictions, check_outputs

_SPAN_ANSWERS = 2**25
"""Answers that one scan may hold, so that memory does not grow with the number of levels."""


def predict(
    model: Fitted,
    source: Source,
    executor: Executor,
    monitor: Monitor,
    levels: Sequence[float] | None = None,
    keep: Sequence[str] = (),
) -> Iterator[pa.Table]:
    """Tables of the kept columns and one column a level, in the order of the source's rows."""
    return answer_rows(model, source, executor, monitor, Predictions(levels or ()), keep)


def answer_rows(
    model: Fitted,
    source: Source,
    executor: Executor,
    monitor: Monitor,
    request: OutputRequest,
    keep: Sequence[str],
) -> Iterator[pa.Table]:
    """Tables of the kept columns and the requested ones, in the order of the source's rows."""
    outputs = check_outputs(model, request, keep)
    monitor.notice_all(sum((output.notices for output in outputs), Notices()))
    written = source.origins if isinstance(source, View) else {}
    kept = {name: as_written(name) if as_written(name) in written else name for name in keep}
    columns = list(dict.fromkeys([*model.inputs.names, *kept.values()]))
    require(source.columns, [name for name in columns if name not in written])
    if source.rows == 0:
        raise InputError("the data has no rows")
    if (
        isinstance(model, Forecaster) and model.features.nearby[1]
    ):  # Its rows read their neighbours.
        whole = source.reader(0, source.rows, columns)()
        table, notices = _answer_block(Predictor.of(model), request, kept, 0, whole, 0)
        monitor.notice_all(notices)
        yield table
        return
    notices = Notices()
    step = _SPAN_ANSWERS // sum(len(output.names) for output in outputs)
    for first in range(0, source.rows, step):
        span = Span(source, first, min(step, source.rows - first))
        answer = functools.partial(_answer_block, Predictor.of(model), request, kept, first)
        for table, found in executor.scan(span, columns, answer):
            notices += found
            yield table
    monitor.notice_all(notices)


def roles_in(
    source: Source,
    model: Fitted,
    monitor: Monitor,
    targets: Sequence[str] = (),
    weight: str | None = None,
    labelled: bool = True,
) -> Roles:
    """The columns' roles in training, but for ``targets`` or a ``weight`` given here."""
    trained = Schema.of(model)
    if targets and len(targets) != len(trained.targets):
        raise InputError(
            f"the model has {len(trained.targets)} targets, and {len(targets)} are named"
        )
    if labelled and not targets and (absent := set(trained.targets) - set(source.columns)):
        raise InputError(
            f"no column {min(absent)!r}: name the true values with --target; "
            f"the data has: {listing(source.columns)}"
        )
    if weight is None and trained.weight in source.columns:
        weight = trained.weight
    elif weight is None and trained.weight is not None:
        template = "the data has no weight {column!r}, so rows count equally"
        monitor.notice(Notice("no_weight", template, trained.weight))
    roles = Roles(trained.inputs, None, weight)
    if not labelled:
        return roles
    return roles.with_targets(*targets or trained.targets).with_extra(*model.task.label_columns)


def evaluate(
    model: Fitted,
    source: Source,
    executor: Executor,
    monitor: Monitor,
    roles: Roles | None = None,
    by: Sequence[str] = (),
) -> dict[str, Any]:
    """The family's scores. By default, columns have the roles that they had in training.

    The columns ``by`` make a forecaster's segments.
    """
    roles = roles or roles_in(source, model, monitor)
    if isinstance(model, Forecaster):
        forecasts, panel = forecast_known_rows(model, source, roles, executor, monitor)
        return scores_of(forecasts, segments_of(model, panel, by))
    monitor = DistinctNotices(monitor)
    each = {
        name: _scores(one, source, executor, monitor, roles.with_targets(*filter(None, [name])))
        for name, one in zip(roles.target_names or ("",), model.models, strict=True)
    }
    if not (scored := {name: scores for name, scores in each.items() if scores}):
        raise InputError("the data has no rows with a target to score")
    return {"task": model.task.name} | (pooled(scored) if len(each) > 1 else scored.popitem()[1])


def _scores(
    model: Model, source: Source, executor: Executor, monitor: Monitor, roles: Roles
) -> dict[str, Any]:
    """Those of one target, or none if no row has it."""
    predictor = Predictor.of(model)
    roles = replace(roles, inputs=predictor.schema.inputs)
    require(source.columns, roles.columns)
    totals, notices = Totals(), Notices()
    score = functools.partial(_score_block, predictor, roles)
    for part, found in executor.scan(source, roles.columns, score):
        totals, notices = totals + part, notices + found
    if totals.rows == 0:
        return {}
    monitor.notice_all(notices)
    dropped = sum(notice.count or 0 for notice in notices.of_kind("no_target"))
    return totals.scores(model.task) | {"dropped_rows": dropped}


def _answer_block(
    predictor: Predictor,
    request: OutputRequest,
    kept: dict[str, str],
    first: int,
    table: pa.Table,
    start: int,
) -> tuple[pa.Table, Notices]:
    inputs = table.select(predictor.schema.inputs)
    X, notices = predictor.encode_columns(inputs.columns)
    names, columns = list(kept), [table[origin] for origin in kept.values()]
    for output in request.outputs(predictor.fitted):
        values = predictor.map(output.function, X, first + start + np.arange(len(X)))
        names, notices = names + output.names, notices + output.check(values)
        columns.extend(values.T)
    return pa.table(columns, names), notices


def _score_block(
    predictor: Predictor, roles: Roles, table: pa.Table, start: int
) -> tuple[Totals, Notices]:
    rows, _, notices = predictor.encode_labelled(table, roles)
    return Totals.of(predictor.model, rows), notices
