"""Counting a column that has too many values for the survey's pass to bring to the driver."""

import functools
import math

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist.data.columns import MAX_CATEGORIES
from itl_dist.data.counts import Counts, Tally
from itl_dist.data.privacy import IDENTIFIER_SHARE
from itl_dist.data.rows import Roles
from itl_dist.model.tasks import Task
from itl_dist.training.job import Job


def count_many_values(job: Job, name: str, sample: pa.ChunkedArray, rows: int) -> Counts:
    """The counts over all ``rows``, or the sample's if its rare values hardly repeat in those."""
    counts = Counts.of(sample)
    if len(sample) == rows:
        return counts
    once, twice = counts.occurring(1), counts.occurring(2)
    # By Good and Turing, a value that the sample has once has this many more rows on average.
    more_rows = 2 * twice / once * rows / len(sample) if once else math.inf
    if math.exp(-more_rows) > IDENTIFIER_SHARE:
        return counts.repeated()
    # Chao's estimate of the values that the other rows add, which errs on the low side.
    unseen = once**2 / (2 * twice + 2) * -math.expm1(-more_rows * (1 - len(sample) / rows))
    _check_count(name, len(counts) + 0.8 * unseen)
    tally, count = Tally(), functools.partial(_count, job.roles, job.task, name)
    for block in job.executor.scan(job.source, job.roles.columns, count):
        tally.add(block)
        _check_count(name, len(tally))
    _check_count(name, len(tally.sum()))
    return tally.sum()


def _count(roles: Roles, task: Task, name: str, table: pa.Table, start: int) -> Counts:
    return Counts.of(table[name].filter(roles.weights(table, task)[0] > 0))


def _check_count(name: str, count: float) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"column {name!r} has over {MAX_CATEGORIES:,} distinct values, and they repeat: drop "
            "it, or group its values"
        )
