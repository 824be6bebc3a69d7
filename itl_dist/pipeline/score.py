"""Predict and evaluate, block by block."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist.columns import require
from itl_dist.errors import InputError
from itl_dist.estimators.inputs import describe_unseen
from itl_dist.executors.base import Executor
from itl_dist.metrics import Totals
from itl_dist.model import CHUNK_ROWS, Model
from itl_dist.records import Array
from itl_dist.rows import Roles, Rows, Source
from itl_dist.training.context import Monitor

Unseen = dict[str, Counter[str]]


def predict(
    model: Model,
    source: Source,
    executor: Executor,
    monitor: Monitor,
    levels: Sequence[float] | None = None,
    keep: Sequence[str] = (),
) -> Iterator[pa.Table]:
    """Tables of the kept columns and one column a level, in the order of the source's rows."""
    task = model.task
    asked = task.check_levels(list(dict.fromkeys(levels or [task.default_level])))
    if (thin := task.thin_levels(asked, model.summary["rows"])).any():
        monitor.notice(f"level {asked[thin][0]:g} has too few training rows beyond it")
    columns = list(dict.fromkeys([*model.encoder.names, *keep]))
    require(source.columns, columns)
    if source.rows == 0:
        raise InputError("the data has no rows")
    answer = functools.partial(_predict_block, model, asked, list(dict.fromkeys(keep)))
    unseen: Unseen = {}
    for table, strangers in executor.scan(source, columns, answer):
        _count(model, unseen, strangers)
        yield table
    for text in describe_unseen(unseen, "missing"):
        monitor.notice(text)


def evaluate(
    model: Model, source: Source, executor: Executor, monitor: Monitor, roles: Roles | None = None
) -> dict[str, Any]:
    """The family's scores. By default, columns have the roles that they had in training."""
    if roles is None:
        weight = model.summary["weight"] if model.summary["weight"] in source.columns else None
        roles = Roles(tuple(model.encoder.names), model.summary["target"], weight)
    require(source.columns, roles.columns)
    totals, dropped = Totals(), 0
    unseen: Unseen = {}
    score = functools.partial(_score_block, model, roles)
    for part, without, strangers in executor.scan(source, roles.columns, score):
        totals, dropped = totals + part, dropped + without
        _count(model, unseen, strangers)
    if totals.rows == 0:
        raise InputError("the data has no rows with a target to score")
    if dropped:
        monitor.notice(f"{dropped:,} rows have no target and were dropped")
    for text in describe_unseen(unseen, "missing"):
        monitor.notice(text)
    return {"task": model.task.name, **totals.scores(model.task), "dropped_rows": dropped}


def _count(model: Model, total: Unseen, found: Unseen) -> None:
    describe_unseen(found, model.summary["settings"]["unseen"])
    for name, counts in found.items():
        total.setdefault(name, Counter()).update(counts)


def _predict_block(
    model: Model, levels: Array, keep: list[str], table: pa.Table, start: int
) -> tuple[pa.Table, Unseen]:
    X, unseen = model.encoder.encode(table)
    chunks = (X[k : k + CHUNK_ROWS] for k in range(0, len(X), CHUNK_ROWS))
    answers = np.vstack([model.task.answer(model.curves(chunk), levels) for chunk in chunks])
    names = [model.task.prefix + np.format_float_positional(it, trim="-") for it in levels]
    if clash := set(names) & set(keep):
        raise InputError(f"the kept column {clash.pop()!r} has the name of a prediction")
    return pa.table([*table.select(keep).columns, *answers.T], [*keep, *names]), unseen


def _score_block(
    model: Model, roles: Roles, table: pa.Table, start: int
) -> tuple[Totals, int, Unseen]:
    weight, dropped = roles.weights(table, model.task)
    table = table.filter(weight > 0)
    X, unseen = model.encoder.encode(table)
    rows = Rows(X, roles.targets(table, model.task), weight[weight > 0])
    return Totals.of(model, rows), dropped, unseen
