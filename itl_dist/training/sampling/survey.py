"""One pass over the source: check and count its rows, and draw the driver's sample."""

import functools
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import MAX_CODES, days, kind_of, numbers, require
from itl_dist.data.counts import Counts, Tally, count_categories
from itl_dist.data.extents import UNLIMITED, Limits
from itl_dist.data.rows import Roles
from itl_dist.data.weights.pieces import random_keys
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.labels import MAX_CLASSES
from itl_dist.training.defaults import SAMPLE_ROWS
from itl_dist.training.job import Job
from itl_dist.training.sampling.many_values import count_many_values


@dataclass(frozen=True)
class Survey:
    """Counts over the usable rows, and a sample of them with their row numbers.

    The sample is in the order of `random_keys`, so that any leading part of it is a sample too.
    If it is not all rows, ``ranges`` has the least and greatest of each number or date in them,
    and ``incomplete`` names those with gaps. Rows beyond ``target_limits`` are not usable.
    A column of very many ``categories`` that hardly repeat has the counts of the sample.
    ``classes`` are each block's distinct labels, of which the sample may lack a rare one.
    """

    rows: int
    dropped: int
    categories: dict[str, Counts]
    sample: pa.Table
    numbers: Array
    ranges: dict[str, Limits] = field(default_factory=dict)
    incomplete: set[str] = field(default_factory=set)
    target_limits: Limits = UNLIMITED
    classes: list[pa.Array] = field(default_factory=list)


def survey(job: Job, seed: int) -> Survey:
    """Survey the job's rows. The result does not depend on how they are cut into files."""
    columns, total = job.roles.columns, job.source.rows
    require(job.source.columns, columns)
    if not job.roles.inputs:
        raise InputError("no input column is left to learn from")
    if total == 0:
        raise InputError("the data has no rows")
    wanted = min(SAMPLE_ROWS, job.sample_cells // len(columns))
    found = _scan(job, seed, wanted / total)
    if len(found.sample) < min(found.rows, 0.8 * wanted):  # Many rows were left out.
        found = _scan(job, seed, wanted / found.rows)
    if found.rows == 0:
        cause = "has a target" if found.dropped == total else "has both a target and some weight"
        raise InputError(f"none of the {total:,} rows {cause}: all weights are zero or unusable")
    for name in job.roles.inputs:
        if name not in found.categories and kind_of(name, found.sample[name].type) == "category":
            found.categories[name] = count_many_values(job, name, found.sample[name], found.rows)
    return found


def _scan(job: Job, seed: int, share: float) -> Survey:
    look = functools.partial(_look, job.roles, job.task, seed, share)
    rows = dropped = 0
    tallies = {name: Tally() for name in job.roles.inputs}
    ranges: dict[str, Limits] = {}
    classes: list[pa.Array] = []
    tables, row_numbers, incomplete = [], [], set[str]()
    for block in job.executor.scan(job.source, job.roles.columns, look):
        rows, dropped = rows + block.rows, dropped + block.dropped
        tables.append(block.sample)
        row_numbers.append(block.numbers)
        incomplete |= block.incomplete
        classes += block.classes
        for name, (low, high) in block.ranges.items():
            least, greatest = ranges.get(name, (low, high))
            ranges[name] = min(low, least), max(high, greatest)
        for name in list(tallies):
            if name in block.categories and len(tallies[name]) <= MAX_CODES:
                tallies[name].add(block.categories[name])
            else:
                del tallies[name]
    sums = ((name, tally.sum()) for name, tally in tallies.items())
    categories = {name: counts for name, counts in sums if len(counts) <= MAX_CODES}
    sample, drawn = pa.concat_tables(tables), np.concatenate(row_numbers)
    order = np.argsort(random_keys(sample, drawn, seed))
    sample = sample.take(order)
    return Survey(
        rows, dropped, categories, sample, drawn[order], ranges, incomplete, classes=classes
    )


def _look(roles: Roles, task: Task, seed: int, share: float, table: pa.Table, start: int) -> Survey:
    weight, dropped = roles.weights(table, task)
    table, row_numbers = table.filter(weight > 0), start + np.flatnonzero(weight > 0)
    drawn = random_keys(table, row_numbers, seed) < share
    categories = count_categories(table, roles.inputs)
    found = Survey(len(table), dropped, categories, table.filter(drawn), row_numbers[drawn])
    if share >= 1:
        return found
    if roles.target is not None and not task.numeric_target:
        found.classes.append(pc.unique(table[roles.target])[: MAX_CLASSES + 1])
    for name in (*roles.inputs, *filter(None, [roles.target])):
        if (values := ordered_values(table[name], name)) is None:
            continue
        if (gaps := np.isnan(values)).any():
            found.incomplete.add(name)
            values = values[~gaps]
        if len(values):
            found.ranges[name] = float(values.min()), float(values.max())
    return found


def ordered_values(values: pa.ChunkedArray, name: str) -> Array | None:
    """A column's numbers, or its dates in days, or None for categories."""
    if (kind := kind_of(name, values.type)) == "category":
        return None
    return (numbers if kind == "number" else days)(values, f"column {name!r}")
