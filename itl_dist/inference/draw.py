"""A bounded, encoded sample of labelled rows, for a model that is already fitted."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import require
from itl_dist.data.rows import Roles, Rows, Source, observed
from itl_dist.data.weights.ceilings import Ceiling
from itl_dist.data.weights.counts import count_unit
from itl_dist.executors.base import Executor
from itl_dist.inference.predictor import Predictor
from itl_dist.model.tasks import Task

MAX_CELLS = 2**25
"""The most encoded values in a sample, which bounds its memory on wide tables."""


@dataclass(frozen=True)
class Draw:
    """The rows with the smallest random keys, and notices on all the rows that were read."""

    rows: Rows
    keys: Array
    notices: Notices

    def merged(self, other: "Draw", limit: int) -> "Draw":
        """The draw of both sets of rows."""
        keys = np.r_[self.keys, other.keys]
        kept = np.argsort(keys)[:limit]
        rows = Rows.join([self.rows, other.rows])[kept]
        return Draw(rows, keys[kept], self.notices + other.notices)


def draw_rows(
    predictor: Predictor, source: Source, roles: Roles, executor: Executor, limit: int
) -> Draw:
    """At most ``limit`` usable rows in random order, the same however the source is cut up.

    ``roles.inputs`` are the source's names for the model's inputs, in the model's order.
    """
    require(source.columns, roles.columns)
    if source.rows == 0:
        raise InputError("the data has no rows")
    limit = min(limit, MAX_CELLS // len(predictor.model.encoder.fields))
    draw_block = functools.partial(_draw_block, predictor, roles, limit)
    blocks = executor.scan(source, roles.columns, draw_block)
    draw = functools.reduce(lambda so_far, block: so_far.merged(block, limit), blocks)
    if len(draw.rows) == 0:
        raise InputError("no row has both a target and some weight")
    return draw


def as_evidence(rows: Rows, task: Task, limit: int) -> tuple[Rows, Notices]:
    """Counted rows as ``limit`` raw ones at most, and others with no overwhelming weight."""
    bits = np.array(rows.X.T, np.float64).view(np.uint64)
    y = observed(rows.y) if task.supervised else None
    if (unit := count_unit(bits, y, rows.weight)) is not None:
        ends = np.rint(rows.weight / unit).cumsum()
        count = int(min(ends[-1], limit, MAX_CELLS // len(bits)))
        raw = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
        rows = rows[raw[np.argsort(uniform(np.arange(count), 0))]]
        return replace(rows, weight=np.ones(count)), Notices()
    labels, notices = np.zeros(len(rows)) if task.numeric_target else rows.y, []
    for label in np.unique(labels):
        weight = rows.weight[labels == label]
        if ceiling := Ceiling.find(label, weight, weight, len(weight)):
            rows = replace(rows, weight=ceiling(rows.weight, labels))
            notices.append(ceiling.notice(None))
    return rows, Notices(notices)


def _draw_block(
    predictor: Predictor, roles: Roles, limit: int, table: pa.Table, start: int
) -> Draw:
    rows, positions, notices = predictor.encode_labelled(table, roles)
    keys = uniform(start + positions, 0)
    kept = np.argsort(keys)[:limit]
    return Draw(rows[kept], keys[kept], notices)
