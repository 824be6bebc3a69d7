"""The fit of several targets. One sample, encoder, forest and smooth kernel serve them all.

Each target adds its own scale, a few boosted trees, its coefficients and its output steps.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.journal import PrefixedJournal
from itl_dist._util.progress import DistinctNotices, TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.calibration.dependence import correlations, fit_copula, normal_scores
from itl_dist.calibration.evidence import HeldOut
from itl_dist.data.extents import Limits, outside
from itl_dist.inference.pooling import pooled
from itl_dist.model.fitted import Model
from itl_dist.model.joint import MAX_TARGETS, JointModel
from itl_dist.training.finish import Solved
from itl_dist.training.job import Job
from itl_dist.training.loop import train
from itl_dist.training.sampling.combined_target import with_combined_target
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.sampling.spoiled_periods import survey_sound_rows
from itl_dist.training.sampling.survey import Survey
from itl_dist.training.sampling.weights import with_evidence
from itl_dist.training.sampling.wild_values import without_wild_targets
from itl_dist.training.setup import Setup
from itl_dist.training.stacking.point_models import PointModels
from itl_dist.training.stacking.quantiles import QuantileStacking
from itl_dist.training.stacking.stack import stacked

_FITTED_ROWS = 5000
"""With no row held out, so many training rows show the dependence."""
_FEWEST_HELD_ROWS = 400
_SIDE_BY_SIDE_CELLS = 2**22
"""On so few values one loop cannot keep several threads busy, so each target gets its own."""
_LOOP_TIME = 0.7
"""The share of a time budget that the targets' loops divide among them."""


@dataclass(frozen=True)
class _Target:
    """One target's job, its ``total`` of rows, and its values at some ``positions`` of a sample."""

    job: Job
    positions: Array
    y: Array
    total: int
    dropped: int
    limits: Limits

    @classmethod
    def of(cls, job: Job, found: Survey, share: float) -> "_Target":
        """The rows of a survey that have the job's target, as a ``share`` of all its rows do."""
        y = job.roles.targets(found.sample, job.task)
        present, rows = ~np.isnan(y), max(round(share * found.rows), 1)
        if not present.any():
            raise InputError(f"the target {job.roles.target!r} is in too few of the rows")
        own = replace(
            found, rows=rows, sample=found.sample.filter(present), numbers=found.numbers[present]
        )
        own = without_wild_targets(job, own)
        positions = np.flatnonzero(present & ~outside(y, own.target_limits))
        counts = max(own.rows, len(positions)), found.dropped + found.rows - rows
        return cls(job, positions, y[positions], *counts, own.target_limits)

    def sample(self, shared: Sample) -> Sample:
        """Its part of the shared sample. Folds that have none of its rows are left out."""
        every = len(self.positions) == len(shared.rows)
        rows, folds = (
            shared.rows if every else shared.rows[self.positions],
            shared.folds[self.positions],
        )
        filled = np.isin(np.arange(len(shared.cutoffs)), folds) & (np.ptp(folds) > 0)
        return replace(
            shared,
            rows=replace(rows, y=self.y),
            numbers=shared.numbers[self.positions],
            folds=folds,
            cutoffs=shared.cutoffs[: np.cumprod(filled).sum()],
            task=self.job.task,
            total=self.total,
            dropped=self.dropped,
            target_limits=self.limits,
        )


def fit_several_targets(job: Job) -> JointModel:
    """A model of each of the job's targets, and the copula between them."""
    _check(job)
    seed, budget, names = job.seed(), job.solver().budget, job.roles.target_names
    job.monitor.stage("Surveying the rows")
    combined, shares = with_combined_target(job)
    combined, found = survey_sound_rows(with_evidence(combined, seed), seed)
    shared = _with_fewer_folds(Sample.draw(combined, found, seed), len(names))
    small = shared.total * len(shared.fields) <= _SIDE_BY_SIDE_CELLS
    at_once = min(job.threads, len(names)) if small else 1
    own = replace(combined.beside_forest(), task=job.task, monitor=DistinctNotices(job.monitor))
    own = replace(own, settings=replace(own.settings, n_jobs=job.threads // at_once))
    roles = replace(own.roles, extra=tuple(it for it in own.roles.extra if it not in names))
    jobs = (
        replace(own, roles=roles.with_targets(name), journal=PrefixedJournal(job.journal, name))
        for name in names
    )
    targets = [_Target.of(it, found, share) for it, share in zip(jobs, shares, strict=True)]
    del found

    def settled(target: _Target) -> Setup:
        # A target's own copy of the sample is made again when its turn comes.
        setup = Setup.of(target.job, target.sample(shared), target.job.solver(), seed)
        return replace(setup, sample=shared, amounts=setup.amounts.among(len(names), shared.total))

    job.monitor.stage("Choosing the kernel")
    setups = list(ordered_map(settled, targets, job.threads))
    rows = replace(shared.rows, y=_outputs(len(shared.rows), targets, setups))
    context = replace(
        setups[0].context(shared.rows), task=shared.task, threads=job.threads, budget=budget
    )
    point_models = PointModels(rows, shared.folds, context, job.settings.effort, False)

    def fitted(k: int) -> tuple[Model, Array, Array]:
        budget_of_one = TimeBudget(_LOOP_TIME * budget.budget * at_once / len(names))
        solver = replace(setups[k].solver, budget=budget_of_one)
        return _fit_one(
            replace(setups[k], sample=targets[k].sample(shared), solver=solver),
            point_models,
            k,
            targets[k].positions,
        )

    job.monitor.stage(f"Fitting {len(names)} targets")
    models, scores = [], np.full((2, *rows.y.shape), np.nan)
    for k, (model, positions, found_scores) in enumerate(
        ordered_map(fitted, range(len(names)), at_once)
    ):
        scores[:, targets[k].positions[positions], k] = found_scores
        models.append(model)
    scored = ~np.isnan(scores[0]).all(axis=1)
    summary = _summary(models) | {
        "rows": combined.observations(shared.total),
        "dropped_rows": shared.dropped,
        "seconds": budget.elapsed,
    }
    return JointModel(tuple(models), fit_copula(*scores[:, scored]), summary)


def _check(job: Job) -> None:
    names, task = job.roles.target_names, job.task
    if len(names) > MAX_TARGETS:
        raise InputError(f"there are {len(names):,} targets, and the limit is {MAX_TARGETS}")
    if len(set(names)) < len(names):
        raise InputError(f"the target {max(names, key=names.count)!r} is named twice")
    if "distribution" not in task.answers:
        raise InputError(f"several targets need quantiles, but {task.description}")
    if task.exposure_column is not None or task.label_columns:
        raise InputError("exposure_column and censored_column are for one target, not several")


def _with_fewer_folds(sample: Sample, targets: int) -> Sample:
    """Each fold costs every target its trees again, so the more targets, the fewer are judged."""
    held = np.cumsum([np.count_nonzero(sample.folds == k) for k in range(len(sample.cutoffs))])
    wanted = max(held[-1] * 2 / targets, _FEWEST_HELD_ROWS) if len(held) else 0
    count = int(np.searchsorted(held, wanted)) + 1
    return replace(sample, cutoffs=sample.cutoffs[:count], folds=np.minimum(sample.folds, count))


def _outputs(rows: int, targets: list[_Target], setups: list[Setup]) -> Array:
    """The encoded targets (rows, targets). A missing one is its regression on the row's others."""
    Y = np.full((rows, len(targets)), np.nan)
    for k, (target, setup) in enumerate(zip(targets, setups, strict=True)):
        Y[target.positions, k] = setup.task.point_target(target.y)
    if not (missing := np.isnan(Y)).any():
        return Y
    values, vectors = np.linalg.eigh(correlations(Y))
    precision = (vectors / np.maximum(values, 0.02)) @ vectors.T
    Y[missing] = 0
    for _ in range(10):  # Gauss-Seidel steps towards each row's conditional mean.
        for k, gaps in enumerate(missing.T):
            Y[gaps, k] -= Y[gaps] @ precision[k] / precision[k, k]
    return Y


def _fit_one(
    setup: Setup, shared: PointModels, output: int, places: Array
) -> tuple[Model, Array, Array]:
    """A target's model, and the positions in its sample and the `normal_scores` of some rows."""
    trained = train(setup)
    if not setup.task.constrained:  # Point models keep no order.
        trained = stacked(setup, trained, shared, QuantileStacking(output), places)
    model = Solved.of(setup, trained).finished()
    held, positions = trained.held_out, trained.held_positions
    if held is None:
        held = HeldOut.of(model.kernel, setup.sample.rows[:_FITTED_ROWS])
        positions = np.arange(len(held))
    return model, positions, normal_scores(model.task, held.through(model.curves), held.rows.y)


def _summary(models: list[Model]) -> dict[str, Any]:
    """The solver and the choices are those of the first target whose solve ended worst."""
    each = {model.summary["target"]: model.summary for model in models}
    worst = max(each.values(), key=lambda summary: summary["solver"]["stop"] != "converged")
    held_out = {name: summary["held_out"] for name, summary in each.items() if summary["held_out"]}
    passes = sum(summary["solver"]["passes"] for summary in each.values())
    return {
        "target": next(iter(each)),
        "targets": list(each),
        "weight": worst["weight"],
        "chosen": worst["chosen"],
        "solver": worst["solver"] | {"passes": passes},
        "held_out": pooled(held_out) if held_out else None,
    }
