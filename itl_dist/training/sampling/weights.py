"""A job whose rows carry the evidence that their weights stand for.

Counted rows are cut into pieces, and a few overwhelming weights of any other kind are lowered.
"""

import functools
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.hashing import uniform
from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.columns import require
from itl_dist.data.keys import value_bits
from itl_dist.data.rows import Roles, observed
from itl_dist.data.weights.ceilings import MOST_HEAVY_ROWS, Ceiling
from itl_dist.data.weights.counts import common_unit, count_unit
from itl_dist.data.weights.pieces import PIECE_KEY, Cutter, Pieces
from itl_dist.data.weights.reweighted import Reweighted
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.labels import MAX_CLASSES
from itl_dist.training import defaults
from itl_dist.training.job import Job

_DOMINANT = (
    "the weight {column!r} holds counts, and one row's, {largest:g}, is {share:.1%} of them all"
)


@dataclass(frozen=True)
class Weights:
    """The weights of a job's usable rows: a ``sample`` of them, with each one's class label.

    For each label, ``rows`` has the number of all rows and ``heaviest`` their largest weights.
    ``unit`` is the weight of one observation, if the weights are counts.
    """

    sample: Array
    labels: Array
    rows: Counter[float]
    heaviest: dict[float, Array]
    unit: float | None = None

    @classmethod
    def of(cls, job: Job) -> "Weights | None":
        """Read the job's weights, if it has any. Its inputs are read only if they may be counts."""
        roles, source = job.roles, job.source
        if roles.weight is None or not roles.inputs or source.rows == 0:
            return None
        require(source.columns, roles.columns)
        share = min(defaults.SAMPLE_ROWS, defaults.SAMPLE_CELLS // len(roles.columns)) / source.rows
        look = functools.partial(_look, roles, job.task, share)
        blocks = list(job.executor.scan(source, replace(roles, inputs=()).columns, look))
        rows = sum((block.rows for block in blocks), Counter[float]())
        heaviest = {
            label: np.concatenate([block.heaviest.get(label, []) for block in blocks])
            for label in sorted(rows)
        }
        sample = np.concatenate([block.sample for block in blocks])
        found = cls(sample, np.concatenate([block.labels for block in blocks]), rows, heaviest)
        if common_unit(sample) is None:
            return found
        names = [*roles.inputs, *filter(None, [job.settings.group_column])]
        values = functools.partial(_values, roles, job.task, [*map(str, names)], share)
        columns, y = map(
            np.hstack, zip(*job.executor.scan(source, roles.columns, values), strict=True)
        )
        return replace(found, unit=count_unit(columns, y if roles.target else None, sample))

    @property
    def total(self) -> float:
        """About the sum of all weights."""
        return float(self.sample.mean() * self.rows.total())

    def ceilings(self) -> list[Ceiling]:
        """The ceiling of each class in which a few weights overwhelm the rest."""
        each = (
            Ceiling.find(label, heaviest, self.sample[self.labels == label], self.rows[label])
            for label, heaviest in self.heaviest.items()
        )
        return [ceiling for ceiling in each if ceiling]


def with_evidence(job: Job, seed: int) -> Job:
    """The job on pieces of its rows, or with its overwhelming weights lowered, or as it is."""
    if not job.checks_weights or (weights := Weights.of(job)) is None:
        return job
    ceilings = weights.ceilings()
    if weights.unit is not None:
        largest = max((ceiling.heavy[0] for ceiling in ceilings), default=0.0)
        if (share := min(largest / weights.total, 1)) > 0.5:
            details = {"largest": largest, "share": share}
            job.monitor.notice(Notice("heavy_count", _DOMINANT, job.roles.weight, 1, details))
        return in_pieces(job, weights, seed)
    return _under(job, ceilings)


def with_ceilings(job: Job) -> Job:
    """The job with its overwhelming weights lowered, for a fit that takes counts as they are."""
    weights = Weights.of(job) if job.checks_weights else None
    return _under(job, weights.ceilings()) if weights and weights.unit is None else job


def _under(job: Job, ceilings: list[Ceiling]) -> Job:
    if not ceilings:
        return job
    job.monitor.notice_all(ceiling.notice(job.roles.weight) for ceiling in ceilings)
    lowered = functools.partial(_lowered, job.roles, job.task, ceilings)
    return replace(job, source=Reweighted(job.source, job.roles, lowered))


def in_pieces(job: Job, weights: Weights, seed: int) -> Job:
    """The job on pieces of its rows, whose weights are counts."""
    assert weights.unit is not None
    counts, roles = weights.sample / weights.unit, job.roles
    exact = job.settings.basis == "exact"
    budget, step = (defaults.EXACT_PIECES, 1) if exact else (defaults.PIECES, defaults.FOLD_PIECES)
    limits = range(step, budget + 1, step)
    fitting = bisect_right(
        limits, budget / weights.rows.total(), key=lambda most: np.minimum(counts, most).mean()
    )
    cutter = Cutter(roles, job.task, weights.unit, limits[max(fitting - 1, 0)], seed)
    tallies = job.executor.scan(job.source, replace(roles, inputs=()).columns, cutter.tally)
    source = Pieces.of(job.source, cutter, list(tallies))
    roles = replace(roles, extra=(*roles.extra, PIECE_KEY))
    return replace(job, source=source, roles=roles, mean_count=source.mean_count)


def _labels(roles: Roles, task: Task, table: pa.Table) -> Array:
    """Each row's class, in a type that needs no look at the other rows."""
    if roles.target is None or task.numeric_target:
        return np.zeros(len(table))
    return value_bits(table[roles.target], roles.target).astype(float)


def _look(roles: Roles, task: Task, share: float, table: pa.Table, start: int) -> Weights:
    weight = roles.weights(table, task)[0]
    used = np.flatnonzero(weight > 0)
    weight, labels = weight[used], _labels(roles, task, table)[used]
    drawn = uniform(start + used, 0) < share
    classes = np.unique(labels)[:MAX_CLASSES]  # A target with more is refused later.
    by_label = {float(label): weight[labels == label] for label in classes}
    rows = Counter({label: len(values) for label, values in by_label.items()})
    heaviest = {
        label: np.sort(values)[-MOST_HEAVY_ROWS - 1 :] for label, values in by_label.items()
    }
    return Weights(weight[drawn], labels[drawn], rows, heaviest)


def _values(
    roles: Roles, task: Task, names: list[str], share: float, table: pa.Table, start: int
) -> tuple[Array, Array]:
    """The bits (names, n) and the targets (n,) of the rows that `_look` draws."""
    used = roles.weights(table, task)[0] > 0
    table = table.filter(used & (uniform(start + np.arange(len(table)), 0) < share))
    y = roles.targets(table, task) if task.numeric_target else _labels(roles, task, table)
    return np.array([value_bits(table[name], name) for name in names]), observed(y)


def _lowered(roles: Roles, task: Task, ceilings: list[Ceiling], table: pa.Table) -> Array:
    weight, labels = roles.weights(table, task)[0], _labels(roles, task, table)
    for ceiling in ceilings:
        weight = ceiling(weight, labels)
    return weight
