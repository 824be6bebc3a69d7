"""Score a candidate and the current version on the same rows, with standard errors."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Roles, Rows
from itl_dist.inference.metrics import Totals
from itl_dist.inference.schema import Schema
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Fitted, Model, chunks
from itl_dist.model.tasks import Task
from itl_dist.training.job import Job
from itl_dist.training.sampling.periods import Periods
from itl_dist.training.sampling.weights import with_evidence
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.retrain.targets import for_each_target

Grouping = Callable[[pa.Table], Array]
"""Gives the group of each row of a table."""


@dataclass(frozen=True)
class Mean:
    """A weighted mean and its standard error, from the sums of w, wd, w², w²d and w²d²."""

    sums: Array = field(default_factory=lambda: np.zeros(5))

    @classmethod
    def of(cls, values: Array, weight: Array) -> "Mean":
        """The mean of these values."""
        terms = weight, weight * values, weight**2, weight**2 * values, (weight * values) ** 2
        return cls(np.sum(terms, axis=1))

    def __add__(self, other: "Mean") -> "Mean":
        return Mean(self.sums + other.sums)

    @property
    def value(self) -> float:
        """Σ w d / Σ w."""
        return float(self.sums[1] / self.sums[0])

    @property
    def error(self) -> float:
        """√(Σ w² (d − mean)²) / Σ w."""
        squares = float(self.sums[2:] @ [self.value**2, -2 * self.value, 1])
        return float(np.sqrt(max(squares, 0)) / self.sums[0])

    @property
    def rows(self) -> float:
        """The number of equally weighted rows that would be as informative."""
        return float(self.sums[0] ** 2 / self.sums[2])


@dataclass(frozen=True)
class Contrast:
    """Both models' totals, and the candidate's ``saving`` in loss over a constant.

    ``excess`` is how far its criterion lies above the current version's, which is ``baseline``.
    """

    candidate: Totals = field(default_factory=Totals)
    current: Totals = field(default_factory=Totals)
    saving: Mean = field(default_factory=Mean)
    excess: Mean = field(default_factory=Mean)
    baseline: Mean = field(default_factory=Mean)

    def __add__(self, other: "Contrast") -> "Contrast":
        return Contrast(*(sums + vars(other)[name] for name, sums in vars(self).items()))

    def scores(self, candidate: Model, current: Model | None) -> dict[str, Any]:
        """Plain numbers. Errors are standard errors, and changes are shares of the loss."""
        if self.candidate.rows == 0:
            return {"rows": 0}
        candidate_scores = self.candidate.scores(candidate.task)
        scores = {
            "rows": self.candidate.rows,
            "effective_rows": self.saving.rows,
            "candidate": candidate_scores,
            "skill_error": self.saving.error / (abs(candidate_scores["constant_loss"]) or 1.0),
        }
        if current is not None:
            scores["current"] = self.current.scores(current.task)
        # Losses are not compared without a target, since flagging nothing would always win.
        if current is not None and Schema.of(candidate).target is not None:
            unit = abs(self.baseline.value) or abs(self.excess.value) or 1.0
            scores["loss_change"] = self.excess.value / unit
            scores["loss_change_error"] = self.excess.error / unit
        return scores


def compare(job: Job, candidate: Fitted, current: Fitted | None) -> dict[str, Any]:
    """Scores on a job's rows, and under ``new`` on those that came after the current version."""
    return for_each_target(_compare, job, candidate, current)


def _compare(job: Job, candidate: Model, current: Model | None) -> dict[str, Any]:
    by_newness = _contrasts(job, candidate, current, _is_new, NEW_ROWS)
    scores = sum(by_newness.values(), Contrast()).scores(candidate, current)
    return scores | {"new": by_newness[True].scores(candidate, current)}


def compare_periods(
    job: Job, periods: Periods, candidate: Fitted, current: Fitted | None
) -> dict[str, Any]:
    """Scores on a job's rows, whose errors allow for what the rows of one period have in common.

    ``coverage_noise`` is the standard error of the worst level's coverage, between periods.
    """
    return for_each_target(functools.partial(_compare_periods, periods), job, candidate, current)


def _compare_periods(
    periods: Periods, job: Job, candidate: Model, current: Model | None
) -> dict[str, Any]:
    by_period = _contrasts(job, candidate, current, periods.locate).values()
    total = sum(by_period, Contrast())
    scores = total.scores(candidate, current)
    scores["periods"] = len(by_period)
    if len(by_period) < 2:
        return scores
    weights = np.array([period.candidate.weight for period in by_period])

    def error(values: list[float]) -> float:
        return Mean.of(np.array(values), weights).error

    overall = scores["candidate"]
    between = error([period.saving.value for period in by_period])
    unit = abs(overall["constant_loss"]) or 1
    scores["skill_error"] = max(scores["skill_error"], between / unit)
    if "loss_change" in scores and total.baseline.value:
        between = error([period.excess.value for period in by_period]) / abs(total.baseline.value)
        scores["loss_change_error"] = max(scores["loss_change_error"], between)
    if "coverage" in overall:
        worst = np.abs(np.subtract(overall["coverage"], overall["levels"])).argmax()
        scores["coverage_noise"] = error(
            [period.candidate.scores(candidate.task)["coverage"][worst] for period in by_period]
        )
    return scores


def _is_new(table: pa.Table) -> Array:
    return np.asarray(table[NEW_ROWS].to_numpy())


def _contrasts(
    job: Job, candidate: Model, current: Model | None, group_of: Grouping, *extra: str
) -> dict[float, Contrast]:
    """The contrast in each group of rows. ``group_of`` may also read the ``extra`` columns."""
    job = with_evidence(job, 0)
    current_inputs = [] if current is None else current.encoder.names
    columns = list(dict.fromkeys([*job.roles.columns, *current_inputs, *extra]))
    score = functools.partial(_score_block, job.roles, candidate, current, group_of)
    by_group: dict[float, Contrast] = defaultdict(Contrast)
    for block in job.executor.scan(job.source, columns, score):
        for group, contrast in block:
            by_group[group] += contrast
    return by_group


def _score_block(
    roles: Roles,
    candidate: Model,
    current: Model | None,
    group_of: Grouping,
    table: pa.Table,
    start: int,
) -> list[tuple[float, Contrast]]:
    table = table.filter(roles.weights(table, candidate.task)[0] > 0)
    groups, roles = group_of(table), replace(roles, keep=None)
    return [
        (group, _contrast(roles, candidate, current, chunk))
        for group in np.unique(groups)
        for chunk in chunks(table.filter(groups == group))
    ]


def _contrast(roles: Roles, candidate: Model, current: Model | None, table: pa.Table) -> Contrast:
    task = candidate.task
    rows, curves, totals = _score(roles, candidate, table)
    constant = task.level_losses(candidate.kernel.constant_curves(len(rows)), rows.y)
    saving = Mean.of((constant - task.level_losses(curves, rows.y)).mean(axis=1), rows.weight)
    if current is None:
        return Contrast(totals, saving=saving)
    current_rows, current_curves, current_totals = _score(roles, current, table)
    losses = _criterion(task, current.task, curves, rows)
    current_losses = _criterion(current.task.scored_like(task), task, current_curves, current_rows)
    excess = Mean.of(losses - current_losses, rows.weight)
    baseline = Mean.of(current_losses, rows.weight)
    return Contrast(totals, current_totals, saving, excess, baseline)


def _score(roles: Roles, model: Model, table: pa.Table) -> tuple[Rows, Curves, Totals]:
    rows = Rows.of(table, roles, model.encoder, model.task)
    features = model.kernel.basis.features(rows.X)
    curves = model.curves_from(rows.X, features)
    return rows, curves, Totals.of_curves(model, curves, rows, features)


def _criterion(task: Task, other: Task, curves: Curves, rows: Rows) -> Array:
    """The task's criterion. If its levels follow the data, only those of both tasks count."""
    shared = np.isin(task.score_levels, other.score_levels)
    if shared.all():
        return task.criterion(curves, rows.y)
    return np.asarray(task.level_losses(curves, rows.y)[:, shared].mean(axis=1))
