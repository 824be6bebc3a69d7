"""Score a candidate and the current version on the same rows, with the noise of each contrast."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Roles, Rows
from itl_dist.inference.metrics import Totals
from itl_dist.inference.schema import Schema
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model, chunks
from itl_dist.model.tasks import Task
from itl_dist.training.job import Job
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.periods import Periods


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
        return Contrast(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def scores(self, candidate: Model, current: Model | None) -> dict[str, Any]:
        """Plain numbers. Errors are standard errors, and changes are shares of the loss."""
        if self.candidate.rows == 0:
            return {"rows": 0}
        own = self.candidate.scores(candidate.task)
        scores = {
            "rows": self.candidate.rows,
            "effective_rows": self.saving.rows,
            "candidate": own,
            "skill_error": self.saving.error / (abs(own["constant_loss"]) or 1.0),
        }
        if current is not None:
            scores["current"] = self.current.scores(current.task)
        # With no target, a model that flags nothing has the least loss, so loss ranks no models.
        if current is not None and Schema.of(candidate).target is not None:
            unit = abs(self.baseline.value) or abs(self.excess.value) or 1.0
            scores["loss_change"] = self.excess.value / unit
            scores["loss_change_error"] = self.excess.error / unit
        return scores


def compare(job: Job, candidate: Model, current: Model | None) -> dict[str, Any]:
    """Scores on a job's rows, and under ``new`` on those that came after the current version."""
    rivals = [] if current is None else current.encoder.names
    columns = list(dict.fromkeys([*job.roles.columns, *rivals, NEW_ROWS]))
    score = functools.partial(_score_block, job.roles, candidate, current)
    every, new = Contrast(), Contrast()
    for of_old, of_new in job.executor.scan(job.source, columns, score):
        every, new = every + of_old + of_new, new + of_new
    return every.scores(candidate, current) | {"new": new.scores(candidate, current)}


def compare_periods(
    job: Job, periods: Periods, candidate: Model, current: Model | None
) -> dict[str, Any]:
    """Scores on a job's rows, whose errors allow for what the rows of one period have in common.

    ``coverage_noise`` is the standard error of the worst level's coverage, between periods.
    """
    rivals = [] if current is None else current.encoder.names
    columns = list(dict.fromkeys([*job.roles.columns, *rivals]))
    score = functools.partial(_score_periods, job.roles, periods, candidate, current)
    each: dict[float, Contrast] = defaultdict(Contrast)
    for found in job.executor.scan(job.source, columns, score):
        for position, contrast in found:
            each[position] += contrast
    total = sum(each.values(), Contrast())
    scores = total.scores(candidate, current)
    scores["periods"] = len(each)
    if len(each) < 2:
        return scores
    weights = np.array([part.candidate.weight for part in each.values()])

    def error(values: list[float]) -> float:
        return Mean.of(np.array(values), weights).error

    own = scores["candidate"]
    between = error([part.saving.value for part in each.values()]) / (
        abs(own["constant_loss"]) or 1
    )
    scores["skill_error"] = max(scores["skill_error"], between)
    if "loss_change" in scores and total.baseline.value:
        between = error([part.excess.value for part in each.values()]) / abs(total.baseline.value)
        scores["loss_change_error"] = max(scores["loss_change_error"], between)
    if "coverage" in own:
        worst = np.abs(np.subtract(own["coverage"], own["levels"])).argmax()
        shares = [
            part.candidate.scores(candidate.task)["coverage"][worst] for part in each.values()
        ]
        scores["coverage_noise"] = error(shares)
    return scores


def _score_periods(
    roles: Roles,
    periods: Periods,
    candidate: Model,
    current: Model | None,
    table: pa.Table,
    start: int,
) -> list[tuple[float, Contrast]]:
    table = table.filter(roles.weights(table, candidate.task)[0] > 0)
    positions, roles = periods.locate(table), replace(roles, keep=None)
    return [
        (position, _contrast(roles, candidate, current, chunk))
        for position in np.unique(positions)
        for chunk in chunks(table.filter(positions == position))
    ]


def _score_block(
    roles: Roles, candidate: Model, current: Model | None, table: pa.Table, start: int
) -> list[Contrast]:
    table = table.filter(roles.weights(table, candidate.task)[0] > 0)
    new, roles, found = table[NEW_ROWS].to_numpy(), replace(roles, keep=None), []
    for part in (table.filter(~new), table.filter(new)):
        contrasts = (_contrast(roles, candidate, current, chunk) for chunk in chunks(part))
        found.append(sum(contrasts, Contrast()))
    return found


def _contrast(roles: Roles, candidate: Model, current: Model | None, table: pa.Table) -> Contrast:
    task = candidate.task
    rows, curves, totals = _score(roles, candidate, table)
    constant = task.level_losses(candidate.constant_curves(len(rows)), rows.y)
    saving = Mean.of((constant - task.level_losses(curves, rows.y)).mean(axis=1), rows.weight)
    if current is None:
        return Contrast(totals, saving=saving)
    rival_rows, rival_curves, rival_totals = _score(roles, current, table)
    own = _criterion(task, current.task, curves, rows)
    rival = _criterion(current.task, task, rival_curves, rival_rows)
    excess, baseline = Mean.of(own - rival, rows.weight), Mean.of(rival, rows.weight)
    return Contrast(totals, rival_totals, saving, excess, baseline)


def _score(roles: Roles, model: Model, table: pa.Table) -> tuple[Rows, Curves, Totals]:
    rows = Rows.of(table, roles, model.encoder, model.task)
    features = model.basis.features(rows.X)
    curves = model.curves(rows.X, features)
    return rows, curves, Totals.of_curves(model, curves, rows, features)


def _criterion(task: Task, other: Task, curves: Curves, rows: Rows) -> Array:
    """The task's criterion. If its levels follow the data, only those of both tasks count."""
    shared = np.isin(task.score_levels, other.score_levels)
    if shared.all():
        return task.criterion(curves, rows.y)
    return np.asarray(task.level_losses(curves, rows.y)[:, shared].mean(axis=1))
