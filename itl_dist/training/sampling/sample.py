"""The driver's bounded, encoded sample of the rows, cut into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.columns import listing
from itl_dist.data.encoder import Encoder, Field
from itl_dist.data.extents import Limits
from itl_dist.data.rows import Rows
from itl_dist.executors.arrays import encoded_array
from itl_dist.executors.blocks import ROW_FIELDS, boundaries, row_matrix
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.columns import signs_by_field
from itl_dist.training import defaults
from itl_dist.training.job import Job
from itl_dist.training.sampling.column_notices import column_notices
from itl_dist.training.sampling.discovery import discover
from itl_dist.training.sampling.holdout import Holdout
from itl_dist.training.sampling.rare_values import with_useful_rare_values
from itl_dist.training.sampling.reader import RowReader
from itl_dist.training.sampling.repeats import find_repeats
from itl_dist.training.sampling.survey import Survey
from itl_dist.training.sampling.value_effects import LeaveOneOut, learn_value_effects
from itl_dist.training.sampling.wild_values import screened, with_extents, without_wild_targets

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True)
class Sample:
    """Rows in random order, with their numbers and folds, and the counts of all rows.

    ``encoder`` is for new rows. With ``leave_one_out``, it must not read those of the fit.
    """

    rows: Rows
    numbers: Array
    folds: Array
    cutoffs: Array
    holdout: Holdout
    encoder: Encoder
    task: Task
    weight_unit: float
    total: int
    dropped: int
    target_limits: Limits
    leave_one_out: LeaveOneOut | None = None

    @classmethod
    def draw(cls, job: Job, found: Survey, seed: int) -> "Sample":
        """Learn the columns of a surveyed source."""
        roles, task, found = job.roles, job.task, without_wild_targets(job, found)
        if roles.target is not None:
            target = found.sample[roles.target]
            target = pa.chunked_array([*target.chunks, *found.classes], target.type)
            task = task.bind(target, roles.target)
        for name in roles.inputs:
            job.monitor.notice_all(column_notices(name, found.sample[name], found.categories))
        encoder = Encoder.learn(found.sample, roles.inputs, found.categories)
        signs_by_field(task.monotonic_cst, encoder)  # Refuses a category now, not after the fit.
        rows = _encoded(job, found.sample, encoder, task)
        encoder = with_extents(job, found, encoder, rows.X)
        rows = replace(rows, X=screened(job, found, encoder, rows.X))
        holdout = _holdout(job, found, seed).with_time_limits(found.sample)
        keys = holdout.keys(found.sample, found.numbers)
        fraction = job.settings.validation_fraction
        cutoffs = holdout.cutoffs(keys, found.rows, fraction, len(encoder.fields))
        folds = np.searchsorted(cutoffs, keys)
        useful = with_useful_rare_values(encoder, rows, found.categories)
        if useful.fields != encoder.fields:
            encoder, rows = useful, _encoded(job, found.sample, useful, task)
        encoder = discover(job, encoder, rows, folds < min(len(cutoffs), 2))
        if encoder.fields != useful.fields:
            rows = _encoded(job, found.sample, encoder, task)
        unit = float(rows.weight.mean())
        counts = found.rows, found.dropped, found.target_limits
        sample = cls(rows, found.numbers, folds, cutoffs, holdout, encoder, task, unit, *counts)
        sample = replace(sample, rows=replace(rows, weight=rows.weight / unit))
        return sample._with_value_effects(job, found)

    def _with_value_effects(self, job: Job, found: Survey) -> "Sample":
        held = self.folds < min(len(self.cutoffs), 1)
        reader = self._reader(job)
        encoder, others = learn_value_effects(job, reader, found.sample, found.categories, held)
        if others is None:
            return self
        rows = others(
            self.numbers, replace(self.rows, X=others.encoder.encode(found.sample)[0]), held
        )
        return replace(self, rows=rows, encoder=encoder, leave_one_out=others)

    def _reader(self, job: Job) -> RowReader:
        cutoff = self.cutoffs[0] if len(self.cutoffs) else -np.inf
        encoder = (self.leave_one_out or self).encoder
        limits = cutoff, self.weight_unit, self.target_limits
        return RowReader(job.roles, encoder, self.task, self.holdout, *limits)

    @cached_property
    def fields(self) -> list[Field]:
        """What each column of the encoded rows holds. A constrained one is never a steady trend."""
        fields = self.encoder.fields_with_time(self.holdout.time_column)
        for j, sign in signs_by_field(self.task.monotonic_cst, self.encoder).items():
            fields[j] = replace(fields[j], sign=sign, steady=False)
        return fields

    @property
    def effective_rows(self) -> float:
        """The number of rows, counting small whole weights as repeats."""
        repeats = self.rows.weight / self.rows.weight.min()
        whole = np.allclose(repeats, np.rint(repeats), rtol=1e-9) and repeats.mean() <= 20
        return float(np.rint(self.total * repeats.mean())) if whole else self.total

    @cached_property
    def held_share(self) -> float:
        """The share of all rows that the first fold holds out. The sample has all random ones."""
        held = np.count_nonzero(self.folds == 0) if len(self.cutoffs) else 0
        return held / (self.total if self.holdout.random else len(self.rows))

    def held(self, fold: int) -> Rows:
        """The rows inside a fold."""
        return self.rows[np.flatnonzero(self.folds == fold)[: defaults.MAX_VALIDATION_ROWS]]

    def split(self, fold: int) -> tuple[Rows, Rows]:
        """The rows outside a fold, and those inside it."""
        return self.rows[self.folds != fold], self.held(fold)

    def encoded(self, job: Job, task: Task, fold: int = 0) -> "da.Array":
        """The lazy row matrix of every row of the source, with one fold held out."""
        width = len(self.encoder.fields) + ROW_FIELDS
        encode = _Encode(self._reader(job), self.leave_one_out, task, width, self.cutoffs, fold)
        return encoded_array(job.source, job.roles.columns, encode, width)


@dataclass(frozen=True)
class _Encode:
    """A block's row matrix. Rows that are left out stay in it, with no weight."""

    reader: RowReader
    leave_one_out: LeaveOneOut | None
    task: Task
    width: int
    cutoffs: Array
    fold: int

    def __call__(self, table: pa.Table, start: int) -> Array:
        matrix = np.zeros((len(table), self.width))
        for numbers, rows, held in self.reader.slices(table, start):
            if self.leave_one_out:
                rows = self.leave_one_out(numbers, rows, held)
            matrix[numbers - start] = row_matrix(rows, self.task)
            if self.fold:
                keys = self.reader.holdout.keys(table.take(numbers - start), numbers)
                held = np.searchsorted(self.cutoffs, keys) == self.fold
            matrix[numbers - start, -1] = held
        return matrix


def _encoded(job: Job, table: pa.Table, encoder: Encoder, task: Task) -> Rows:
    def of_block(span: tuple[int, int]) -> Rows:
        return Rows.of(table[slice(*span)], job.roles, encoder, task)

    spans = boundaries(len(table), table.num_columns)
    return Rows.join(list(ordered_map(of_block, spans, job.threads)))


def _holdout(job: Job, found: Survey, seed: int) -> Holdout:
    """The settings' rule, or where they leave it to chance, one that keeps repeats together."""
    holdout, roles = Holdout.of(job.settings, seed), job.roles
    if not holdout.random or job.settings.validation_fraction == 0:
        return holdout
    if job.mean_count is not None:  # The pieces of a counted row are separate observations.
        return holdout
    if repeats := find_repeats(found.sample, roles.inputs, roles.target, found.rows):
        template = (
            "many rows are equal in {columns}, as copies or one subject's rows are, so they are "
            "held out together"
        )
        columns = listing([repr(name) for name in repeats], 5)
        job.monitor.notice(Notice.of("repeated_rows", template, columns=columns))
    return replace(holdout, repeats=repeats)
