"""A bounded, encoded sample of labelled rows, for a model that is already fitted."""

import functools
import warnings
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError, ItlWarning
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import Encoder, require
from itl_dist.data.rows import Roles, Rows, Source
from itl_dist.estimators.inputs import describe_unseen
from itl_dist.executors.base import Executor
from itl_dist.model.fitted import Model
from itl_dist.model.tasks import Task
from itl_dist.training.sampling.survey import SAMPLE_CELLS


@dataclass(frozen=True)
class Draw:
    """The rows with the smallest random keys, and counts over all the rows that were read."""

    rows: Rows
    keys: Array
    dropped: int
    unseen: dict[str, Counter[str]]

    def notices(self, unseen: str) -> list[str]:
        """What the user should know. ``unseen`` is the setting of that name."""
        dropped = [f"{self.dropped:,} rows have no target and were dropped"] if self.dropped else []
        return dropped + describe_unseen(self.unseen, unseen)

    def merged(self, other: "Draw", limit: int) -> "Draw":
        """The draw of both sets of rows."""
        keys = np.r_[self.keys, other.keys]
        kept = np.argsort(keys)[:limit]
        unseen = self.unseen | {
            name: counts + self.unseen.get(name, Counter()) for name, counts in other.unseen.items()
        }
        rows = Rows.join([self.rows, other.rows])[kept]
        return Draw(rows, keys[kept], self.dropped + other.dropped, unseen)


def labelled_rows(
    model: Model,
    source: Source,
    roles: Roles,
    executor: Executor,
    limit: int,
    named: bool,
    unseen: str,
) -> Rows:
    """`draw_rows` for an estimator's arguments, whose columns are matched as `predict` does."""
    columns, given, names = model.summary["columns"], roles.inputs, model.encoder.names
    if not named or (columns[0] == "0" and not set(columns) <= set(given)):
        if len(given) != len(columns):
            raise InputError(f"X has {len(given)} columns, but the model has {len(columns)}")
        names = [given[columns.index(name)] for name in names]
    require(given, names)
    draw = draw_rows(model, source, replace(roles, inputs=tuple(names)), executor, limit)
    for text in draw.notices(unseen):
        warnings.warn(text, ItlWarning, stacklevel=4)
    return draw.rows


def draw_rows(model: Model, source: Source, roles: Roles, executor: Executor, limit: int) -> Draw:
    """At most ``limit`` usable rows in random order, the same however the source is cut up.

    ``roles.inputs`` are the source's names for the model's columns, in the model's order.
    """
    require(source.columns, roles.columns)
    if source.rows == 0:
        raise InputError("the data has no rows")
    limit = min(limit, SAMPLE_CELLS // len(model.encoder.fields))
    look = functools.partial(_draw_block, model.encoder, model.task, roles, limit)
    blocks = executor.scan(source, roles.columns, look)
    draw = functools.reduce(lambda so_far, block: so_far.merged(block, limit), blocks)
    if len(draw.rows) == 0:
        raise InputError("no row has both a target and some weight")
    return draw


def _draw_block(
    encoder: Encoder, task: Task, roles: Roles, limit: int, table: pa.Table, start: int
) -> Draw:
    weight, dropped = roles.weights(table, task)
    table, keys = table.filter(weight > 0), uniform(start + np.flatnonzero(weight > 0), 0)
    X, unseen = encoder.encode(table.select(roles.inputs).rename_columns(encoder.names))
    kept = np.argsort(keys)[:limit]
    rows = Rows(X, roles.targets(table, task), weight[weight > 0])
    return Draw(rows[kept], keys[kept], dropped, unseen)
