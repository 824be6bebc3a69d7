"""The extents of the inputs and of the target in training, and the notices about wild values."""

import functools
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.encoder import Encoder
from itl_dist.data.extents import DATES, NUMBERS, TARGETS, Extent, Extents, Limits, Strays, outside
from itl_dist.data.rows import Roles, observed
from itl_dist.data.strays import stray_notices
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.columns import exposure_name
from itl_dist.training.job import Job
from itl_dist.training.sampling.survey import Survey, ordered_values


def target_limits(job: Job, found: Survey) -> tuple[Extent, Limits]:
    """The extent of a numeric target, and the limits beyond which it is wild.

    On a side where the user gave a bound, every target within it is taken as true.
    """
    task = job.task
    y = observed(job.roles.targets(found.sample, task))
    # The rows outside the sample reach further into the tail.
    extent = Extent.of(y, replace(TARGETS, rarity=TARGETS.rarity + math.log(found.rows / len(y))))
    low, high = task.bounds or (None, None)
    return extent, (
        extent.limits[0] if low is None else low,
        extent.limits[1] if high is None else high,
    )


def without_wild_targets(job: Job, found: Survey) -> Survey:
    """The survey with limits for a numeric target, less the rows beyond them."""
    if (name := job.roles.target) is None or not job.task.numeric_target:
        return found
    extent, limits = target_limits(job, found)
    wild = outside(observed(job.roles.targets(found.sample, job.task)), limits)
    if not (count := _count_outside(job, found, name, limits, int(wild.sum()))):
        return replace(found, target_limits=limits)
    template = (
        "the target {column!r} lies far outside its usual range, {span[0]:g} to {span[1]:g}, in "
        "{count:,} of the rows, which were left out"
    )
    job.monitor.notice(Notice.of("wild_targets", template, name, count, span=extent.range))
    return replace(
        found,
        rows=found.rows - count,
        sample=found.sample.filter(~wild),
        numbers=found.numbers[~wild],
        target_limits=limits,
    )


def with_extents(job: Job, found: Survey, encoder: Encoder, X: Array) -> Encoder:
    """The encoder with the extents of the sample's encoded rows.

    Level sets replace nothing, since wild rows are what they look for.
    """
    extents, complete = [], np.logical_not(np.isnan(X).any(axis=0))[encoder.main_fields]
    asked = job.task.exposure_column
    exposure = None if asked is None else exposure_name(asked, encoder.names)
    for k, (column, field) in enumerate(zip(encoder.columns, encoder.main_fields, strict=True)):
        if column.name == exposure:  # Answers are in proportion to it, however far it goes.
            extents.append(Extent())
            complete[k] = False
        elif column.kind == "category":
            extents.append(Extent())
            complete[k] &= found.categories[column.name].total >= found.rows
        else:
            extents.append(Extent.of(X[:, field], NUMBERS if column.kind == "number" else DATES))
            complete[k] &= column.name not in found.incomplete
    return replace(encoder, extents=Extents.of(extents, complete, job.task.supervised))


def screened(job: Job, found: Survey, encoder: Encoder, X: Array) -> Array:
    """The sample's encoded rows with wild values replaced, and a notice for each such column."""
    X, strays = encoder.screen(X)
    if encoder.extents is None or not encoder.extents.replaces:
        return X
    wild = Counter[int]()
    for k, (low, high) in enumerate(encoder.extents.limits):
        wild[k] = _count_outside(job, found, encoder.names[k], (low, high), strays.wild[k])
    job.monitor.notice_all(stray_notices(encoder, Strays(Counter(), +wild, Counter())))
    return X


def _count_outside(job: Job, found: Survey, name: str, limits: Limits, in_sample: int) -> int:
    """The values outside the limits in all rows. Only if there are some are those read again."""
    if name not in found.ranges or not outside(np.array(found.ranges[name]), limits).any():
        return in_sample
    count = functools.partial(_count_block, job.roles, job.task, name, limits)
    return sum(job.executor.scan(job.source, job.roles.columns, count))


def _count_block(
    roles: Roles, task: Task, name: str, limits: Limits, table: pa.Table, start: int
) -> int:
    values = ordered_values(table[name].filter(roles.weights(table, task)[0] > 0), name)
    return 0 if values is None else int(outside(values, limits).sum())
