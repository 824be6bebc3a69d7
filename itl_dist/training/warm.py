"""A fit that starts from an earlier model: its bases, anchors, penalty and coefficients.

Nothing is grown or tuned, and one solve on all rows moves the coefficients. The old trees have
seen the old rows, so none of those can calibrate the result. With a time column, the rows that
are marked as new do, as the newest rows do in a cold fit. Without one, new rows need not be a
fair sample of all, and the calibration stays: it was made for these same bases, on one that was.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.errors import InputError
from itl_dist.calibration.evidence import HeldOut
from itl_dist.data.columns import kind_of, words
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.kernel_model import KernelModel
from itl_dist.settings import Settings
from itl_dist.training import defaults
from itl_dist.training.averaging.members import average, members_of
from itl_dist.training.final import FinalFit, Member
from itl_dist.training.finish import Solved, solve_summary
from itl_dist.training.fit import fit
from itl_dist.training.job import Job
from itl_dist.training.sampling.holdout import Holdout
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.sampling.survey import Survey, survey
from itl_dist.training.sampling.weights import with_evidence
from itl_dist.training.sampling.wild_values import without_wild_targets
from itl_dist.training.solver.solver import Solver
from itl_dist.training.tuning.search import scale_regularization
from itl_dist.training.tuning.trials import build_problem

NEW_ROWS = "__new_row__"
"""A boolean column that a source may have: true where the earlier model never saw the row."""

MAX_GENERATIONS = 10
MAX_TURNOVER = 0.3
"""Rows added or removed since the bases were built, as a share of those they were built on."""
MAX_UNSEEN_SHARE = 0.02
"""The share of rows that may hold a category that the bases do not know."""
MAX_STRAY_SHARE = 0.002
"""The share of rows that may hold a wild value, or a gap where there were none."""
MAX_TARGET_SHIFT = 0.1
"""How far the constant's curve may move, as a share of its rise over the inner levels."""

_SAMPLE_ROWS = 100_000
_FEWEST_NEW_ROWS = 2000
"""Fewer new rows than this would add more noise to the calibration than they would remove."""
_FREE_SETTINGS = "n_jobs", "max_iter", "tol", "time_budget", "unseen"


class _ColdError(Exception):
    """The reason why the earlier model is no start for this fit."""


def refit(job: Job, start: Fitted) -> Fitted:
    """Fit from ``start`` where that is valid, and else from nothing, saying why."""
    solver, previous = job.solver(), start.model
    try:
        if job.roles.other_targets or len(start.models) > 1:
            raise _ColdError("several targets share a forest, which is grown anew")
        _check_job(job, previous)
        job.monitor.stage("Surveying the rows")
        weighed = with_evidence(job, job.settings.random_state or 0)
        sample, new, lineage = _draw(weighed, previous)
    except _ColdError as reason:
        job.monitor.inform(f"Fitting afresh: {reason}")
    else:
        job.monitor.stage("Fitting all rows from a warm start")
        with threadpool_limits(1, "blas"):
            model = _solve(weighed, previous, sample, new, solver).finished(previous.steps)
        return model.with_summary(model.summary | {"warm": lineage})
    return fit(job)


def _check_job(job: Job, previous: Model) -> None:
    summary, roles = previous.summary, job.roles
    if job.task.name != previous.task.name:
        raise _ColdError("the task is another")
    if not (previous.task.warm_starts and job.task.warm_starts):
        raise _ColdError(previous.task.description)
    if (roles.target, roles.weight) != (summary["target"], summary["weight"]):
        raise _ColdError("the target or the weight is another column")
    if set(roles.inputs) != set(previous.encoder.names):
        raise _ColdError("the input columns have changed")
    now = vars(job.settings) | vars(job.task)
    # A setting that is newer than the earlier model had its default there.
    defaults_now = vars(Settings()) | {
        name: getattr(type(job.task), name) for name in job.task.options
    }
    for name, value in (defaults_now | summary["settings"]).items():
        if name not in _FREE_SETTINGS and json.dumps(value) != json.dumps(now.get(name, value)):
            raise _ColdError(f"the setting {name} has changed")
    if job.settings.basis == "exact":
        raise _ColdError("the exact basis needs every row as a centre")
    if previous.task.constrained and not previous.kernel.constrained:
        raise _ColdError("an earlier release fitted the kernel without its constraints")
    if summary.get("warm", {}).get("generation", 0) >= MAX_GENERATIONS:
        raise _ColdError(f"the bases have served {MAX_GENERATIONS} warm starts")


def _draw(job: Job, previous: Model) -> tuple[Sample, Rows, dict[str, Any]]:
    """A sample in the earlier model's encoding, its new rows, and the new model's lineage."""
    roles, seed = job.roles, job.settings.random_state or 0
    marked = NEW_ROWS in job.source.columns
    if marked:
        roles = replace(roles, extra=(*roles.extra, NEW_ROWS))
    found = without_wild_targets(job, survey(replace(job, roles=roles), seed))
    is_new = found.sample[NEW_ROWS].to_numpy() if marked else np.zeros(len(found.sample), bool)
    total = job.observations(found.rows)
    counts = roles.weights(found.sample, job.task)[0] if job.mean_count else None
    lineage = _lineage(previous, total, float(np.average(is_new, weights=counts)) * total)
    _check_columns(previous, found)
    try:
        rows, new = (
            Rows.of(table, roles, previous.encoder, previous.task)
            for table in (
                found.sample[:_SAMPLE_ROWS],
                found.sample.filter(is_new)[: defaults.MAX_VALIDATION_ROWS],
            )
        )
    except InputError as error:
        raise _ColdError(str(error)) from None
    _check_target(previous, rows)
    _check_extents(previous, found)
    unit = float(rows.weight.mean())
    sample = Sample(
        rows=replace(rows, weight=rows.weight / unit),
        numbers=found.numbers[: len(rows)],
        folds=np.zeros(len(rows), int),
        cutoffs=np.empty(0),
        holdout=Holdout(seed, None, None),
        encoder=previous.encoder,
        task=previous.task,
        weight_unit=unit,
        total=found.rows,
        dropped=found.dropped,
        target_limits=found.target_limits,
    )
    return sample, new, lineage


def _lineage(previous: Model, rows: int, new: float) -> dict[str, Any]:
    before = previous.summary["rows"]
    past = previous.summary.get("warm", {"generation": 0, "base_rows": before, "turnover": 0.0})
    # A rolling window keeps its size while all its rows are replaced.
    turnover = past["turnover"] + max(new, abs(rows - before)) / past["base_rows"]
    if turnover > MAX_TURNOVER:
        raise _ColdError(f"the rows have changed by {turnover:.0%} since the bases were built")
    return past | {"generation": past["generation"] + 1, "turnover": turnover}


def _check_columns(previous: Model, found: Survey) -> None:
    for column in previous.encoder.columns:
        if kind_of(column.name, found.sample[column.name].type) != column.kind:
            raise _ColdError(f"column {column.name!r} is no longer a {column.kind}")
        if column.effects:  # They hold the old rows' targets, so those rows cannot be fitted again.
            raise _ColdError(f"the effects of the many values of {column.name!r} are learned anew")
        if column.categories is not None:
            counts = found.categories[column.name]
            present = words(counts.values).is_valid().to_numpy(zero_copy_only=False)
            share = counts[present & np.isnan(column.known.find(counts.values))].total / found.rows
            if share > MAX_UNSEEN_SHARE + column.rare_share:
                raise _ColdError(f"{share:.0%} of the rows have a new category in {column.name!r}")


def _check_extents(previous: Model, found: Survey) -> None:
    """The encoder replaces values that its training never saw the like of, which must stay rare."""
    encoder, some = previous.encoder, found.sample[:_SAMPLE_ROWS]
    strays = encoder.screen(encoder.encode_columns([some[name] for name in encoder.names])[0])[1]
    for k in strays.columns:
        replaced = strays.wild[k] + strays.missing[k] * (encoder.columns[k].kind == "number")
        if replaced > MAX_STRAY_SHARE * len(some):
            raise _ColdError(f"column {encoder.names[k]!r} has gaps or values of a new size")


def _check_target(previous: Model, rows: Rows) -> None:
    """The scale, the smoothing and the penalty all assume targets like the earlier ones."""
    task, grid = previous.task, previous.kernel.anchors.grid
    inner = slice(len(grid) // 4, len(grid) - len(grid) // 4)
    old, new = previous.kernel.constant[inner], task.constant(grid, rows.y, rows.weight)[inner]
    # A constant that is flat in the level has the unit of the encoded targets to go by.
    if not np.abs(new - old).mean() <= MAX_TARGET_SHIFT * max(float(np.ptp(old)), 1.0):
        raise _ColdError("the scale of the target has moved")
    if task.out_of_reach(rows.y).mean() > 0.002:
        raise _ColdError("the target takes values that the earlier model cannot predict")


def _solve(job: Job, start: Model, sample: Sample, new: Rows, solver: Solver) -> Solved:
    """The earlier model's errors on the ``new`` rows stand for held-out ones, if they can."""
    settings, shares = job.settings, start.kernel.basis.shares
    factor = 1.0
    if settings.regularization is None and job.roles.target is not None:
        factor = job.observations(sample.total) / start.summary["rows"]  # λ n stays as tuned.

    def member(model: KernelModel) -> Member:
        problem, penalty = (
            build_problem(model, sample.rows),
            scale_regularization(model.penalty, factor),
        )
        point = problem.point_of(model)
        return Member(
            problem, penalty, problem.start(penalty, point.coordinates) if shares else point
        )

    grown = (start.summary["chosen"].get("n_rounds") or 1) > 1
    tol = defaults.ROUND_TOL if grown else defaults.FINAL_TOL
    members = map(member, members_of(start.kernel))
    kernel = average(FinalFit(job, sample, solver, tol).each(members), shares)
    chosen = start.summary["chosen"] | {"regularization": kernel.penalty.regularization}
    summary = start.summary | solve_summary(job, sample, solver) | {"chosen": chosen}
    wanted = settings.time_column is not None and settings.validation_fraction != 0
    calibrates = wanted and settings.calibration and len(new) >= _FEWEST_NEW_ROWS
    held_out = HeldOut.of(start.kernel, new) if calibrates else None
    # ``constant`` stays as it was: later runs check the target's scale against it.
    return Solved(job, kernel, sample, held_out, summary)
