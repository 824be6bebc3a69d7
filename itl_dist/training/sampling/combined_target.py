"""One made-up target that stands for several, while a fit learns about its input columns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.calibration.dependence import correlations
from itl_dist.data.columns import numbers, require
from itl_dist.data.rows import Roles, Source
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.training.job import Job

COMBINED = "__targets__"
_SAMPLE_ROWS = 20_000
_REACH = 4.0


@dataclass(frozen=True)
class Combined:
    """A `Source` with a column `COMBINED`: the mean of a row's (target - center) / scale."""

    source: Source
    names: tuple[str, ...]
    centers: Array
    scales: Array

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        return [*self.source.columns, COMBINED]

    @property
    def fingerprint(self) -> str:
        return self.source.fingerprint

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        if COMBINED not in columns:
            return self.source.reader(start, stop, columns)
        needed = [name for name in dict.fromkeys([*columns, *self.names]) if name != COMBINED]
        read = self.source.reader(start, stop, needed)
        return functools.partial(_read, read, self.names, self.centers, self.scales, columns)


def with_combined_target(job: Job) -> tuple[Job, Array]:
    """The job whose target is `COMBINED`, and each real target's share of its usable rows."""
    roles, names = replace(job.roles, inputs=()), job.roles.target_names
    require(job.source.columns, job.roles.columns)
    if job.source.rows == 0:
        raise InputError("the data has no rows")
    look = functools.partial(_look, roles, job.task, _SAMPLE_ROWS / job.source.rows)
    counts, samples = zip(*job.executor.scan(job.source, roles.columns, look), strict=True)
    usable, *each = np.sum(counts, axis=0)
    if 0 in each:
        raise InputError(f"no row has both the target {names[each.index(0)]!r} and some weight")
    sample = np.ma.masked_invalid(np.vstack(samples))
    centers, scales = np.ma.median(sample, axis=0).filled(0), sample.std(axis=0).filled(0)
    # Targets that move against each other would otherwise cancel.
    signs = np.where(correlations(sample.filled(np.nan))[0] < 0, -1, 1)
    source = Combined(job.source, names, centers, signs * np.where(scales > 0, scales, 1))
    task = QuantileTask(bounds=(-2 * _REACH, 2 * _REACH), monotonic_cst=job.task.monotonic_cst)
    roles = job.roles.with_targets(COMBINED).with_extra(*names)
    combined = replace(job, source=source, roles=roles, task=task, shares_targets=True)
    return combined, np.array(each) / usable


def _look(
    roles: Roles, task: Task, share: float, table: pa.Table, start: int
) -> tuple[Array, Array]:
    """The count of usable rows and of those with each target, and some rows' targets."""
    used = roles.weights(table, task)[0] > 0
    values = _values(table, roles.target_names)[used]
    drawn = uniform(start + np.flatnonzero(used), 0) < share
    return np.r_[len(values), (~np.isnan(values)).sum(axis=0)], values[drawn]


def _values(table: pa.Table, names: tuple[str, ...]) -> Array:
    return np.column_stack([numbers(table[name], f"the target {name!r}") for name in names])


def _read(
    read: Callable[[], pa.Table],
    names: tuple[str, ...],
    centers: Array,
    scales: Array,
    columns: list[str],
) -> pa.Table:
    table = read()
    scores = np.clip((_values(table, names) - centers) / scales, -_REACH, _REACH)
    mean = np.ma.masked_invalid(scores).mean(axis=1).filled(np.nan)
    return table.append_column(COMBINED, pa.array(mean)).select(columns)
