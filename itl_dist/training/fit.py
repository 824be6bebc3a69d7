"""The stages of a fit, in order.

Settings are tuned on folds of the driver's sample. On a small set, the bases are then built
again without folds, solved once on the executor, and given the folds' calibration. On a large
one, the bases stay, and the path of λ goes on over all rows on the executor.
"""

import math
import secrets
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.errors import ItlError
from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.inference.calibration import caught_up
from itl_dist.inference.metrics import Totals
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.curves import adjust
from itl_dist.model.fitted import Anchors, Model, Penalty
from itl_dist.model.kernels import PROFILES
from itl_dist.model.tasks import Task
from itl_dist.training.anchors import place_anchors
from itl_dist.training.builders.basis import BasisBuilder, part_names
from itl_dist.training.job import Job
from itl_dist.training.limits import within_limits
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.settings import TREE_KERNELS, Settings
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.solver.problem import Problem
from itl_dist.training.solver.solver import Solution, Solver
from itl_dist.training.tuning import unsupervised
from itl_dist.training.tuning.pilot import Pilot, with_sizes
from itl_dist.training.tuning.search import Search, first_penalty, scale_regularization
from itl_dist.training.tuning.trials import Attempt, Trial, build_problem
from itl_dist.training.tuning.tuner import TUNING_ROWS, Tuner

REFIT_ROWS = 100_000
"""Up to this size, the bases are built again from the held-out rows too."""
SCARCE_ROWS = 2000
"""Up to this size, that is worth it even where the calibration suffers."""
FINAL_TOL = 3e-4


def fit(job: Job) -> Model:
    """Fit a model. BLAS runs on one thread, since its rounding depends on how many it has."""
    with threadpool_limits(1, "blas"):
        settings = job.settings
        clock = TimeBudget(settings.time_budget or math.inf)
        solver = Solver(settings.max_iter, job.monitor, job.journal, clock)
        seed = secrets.randbits(32) if settings.random_state is None else settings.random_state
        job.monitor.stage("Surveying the rows")
        sample = Sample.draw(job, seed)
        job.monitor.stage("Choosing the kernel")
        return Fit.plan(job, sample, solver, seed).run()


def final_tol(settings: Settings) -> float:
    """The tolerance of the solves over all rows."""
    return FINAL_TOL if settings.tol is None else settings.tol


def summary_of(sample: Sample, solver: Solver, solution: Solution) -> dict[str, Any]:
    """The part of the summary that cold and warm fits share. A bad end is reported here."""
    if solution.stop == "not_finite":
        raise ItlError("the objective is not finite: look for extreme values in the data")
    if solution.stop != "converged":
        solver.monitor.notice(f"the solver stopped before it converged: {solution.stop}")
    return {
        "rows": sample.total,
        "dropped_rows": sample.dropped,
        "solver": solution.summary() | {"passes": solver.passes},
        "seconds": solver.clock.elapsed,
    }


@dataclass(frozen=True)
class Fit:
    """A fit whose task, kernel and anchors are settled, and whose penalty is a first guess."""

    job: Job
    sample: Sample
    solver: Solver
    seed: int
    task: Task
    candidates: list[Settings]
    anchors: Anchors
    penalty: Penalty

    @classmethod
    def plan(cls, job: Job, sample: Sample, solver: Solver, seed: int) -> "Fit":
        """Settle all that needs no solve."""
        rows, count, fields = sample.rows, sample.effective_rows, sample.encoder.fields
        variants, settings = sample.task.variants(rows.y, rows.weight), job.settings
        if not sample.task.supervised:
            settings = unsupervised.settle(rows, fields, settings)
        settings = within_limits(
            job, with_sizes(settings, sample.task, fields, sample.total), sample
        )
        pilot = Pilot(variants[0], [settings])
        if len(sample.cutoffs) and sample.task.supervised:
            rows = sample.split(0)[0] if len(sample.cutoffs) == 1 else rows
            pilot = Pilot.run(rows, fields, variants, settings, job.settings.kernel is None, seed)
        anchors = place_anchors(pilot.task, settings, count, seed)
        count = min(count, TUNING_ROWS) if len(sample.cutoffs) else count
        penalty = first_penalty(pilot, count)
        return cls(job, sample, solver, seed, pilot.task, pilot.candidates, anchors, penalty)

    def run(self) -> Model:
        """Tune, solve and calibrate."""
        sample = self.sample
        if len(sample.cutoffs) == 0:
            return self._refit(self.candidates[0], self.penalty, None)
        most = REFIT_ROWS if self.task.calibration_carries_over else SCARCE_ROWS
        refits = len(sample.rows) == sample.total <= most
        if not refits:
            sample = replace(sample, cutoffs=sample.cutoffs[:1])
        self.job.monitor.stage("Tuning on held-out rows")
        tuner = Tuner(self.job.settings, sample, self.task, self._blank, self.solver, self.seed)
        tuned = tuner.run(self.candidates, self.penalty)
        settings, penalty = replace(tuned.settings, n_trees=tuned.trees), tuned.penalty
        outcome, problem = tuned.outcome, tuned.search.trials[0].problem
        for trial in tuned.search.trials:
            trial.problem.blocks.release()
        del tuner, tuned
        if settings.regularization is None:
            # A fixed prior would keep λ n. But more rows bear out rarer effects as well.
            growth = sample.total / min(int((sample.folds != 0).sum()), TUNING_ROWS)
            penalty = scale_regularization(penalty, growth if refits else growth**1.5)
        if refits:
            return self._refit(settings, penalty, outcome)
        return self._extend(settings, penalty, problem, outcome.solutions[0])

    def _refit(self, settings: Settings, penalty: Penalty, tuned: Attempt | None) -> Model:
        self.job.monitor.stage("Fitting all rows")
        rows = self.sample.rows
        clock = (
            TimeBudget() if tuned else self.solver.clock
        )  # Tuning has set a tree count that fits.
        builder = BasisBuilder(rows, self.sample.encoder.fields, self.task, self.seed, clock=clock)
        model = self._blank(builder.basis(settings))
        problem = build_problem(model, self.sample.load(self.job, self.task, model.basis), rows)
        try:
            start = initial_point(problem, penalty, self.solver, with_held=True)
            solution = self.solver.solve(
                problem, penalty, start, final_tol(settings), with_held=True
            )
        finally:
            problem.blocks.release()
        return self._finish(settings, problem, solution, tuned)

    def _extend(
        self, settings: Settings, penalty: Penalty, problem: Problem, start: Solution
    ) -> Model:
        self.job.monitor.stage("Fitting all rows")
        problem = replace(
            problem, blocks=self.sample.load(self.job, self.task, problem.model.basis)
        )
        try:
            trials = [Trial.of(problem, self.sample.split(0)[1])]
            search = Search(trials, self.solver, settings.calibration, final_tol(settings), 0.9)
            best = search.attempt(penalty, [start])
            best = search.improve(
                best, [scale_regularization] if settings.regularization is None else [], 0.003
            )
            solution = best.solutions[0]
            # Random rows that are few add little, and the calibration is exact without them.
            many = len(best.held) > 0.05 * self.sample.total
            if (many and self.task.calibration_carries_over) or not self.sample.holdout.random:
                solution = self.solver.solve(
                    problem, solution.penalty, solution, final_tol(settings), True
                )
        finally:
            problem.blocks.release()
        return self._finish(settings, problem, solution, best)

    def _blank(self, basis: SumBasis) -> Model:
        """A model with all coefficients zero."""
        encoder, anchors = self.sample.encoder, self.anchors
        zeros = np.zeros((basis.size, anchors.basis.rank), basis.dtype)
        bias = np.zeros(anchors.bias_basis.rank)
        return Model(encoder, self.task, basis, anchors, self.penalty, zeros, bias, self._constant)

    @cached_property
    def _constant(self) -> Array:
        return self.task.constant(self.anchors.grid, self.sample.rows.y, self.sample.rows.weight)

    def _finish(
        self, settings: Settings, problem: Problem, solution: Solution, held: Attempt | None
    ) -> Model:
        model, roles = problem.model_at(solution.point, solution.penalty), self.job.roles
        scores = None
        if held is not None:
            curves, calibration = adjust(held.curves, held.calibration), held.calibration
            scores = Totals.of_curves(model, curves, held.held).scores(self.task)
            if calibration and settings.time_column is not None and self.task.supervised:
                calibration = caught_up(model, held.curves, held.held)
            model = replace(model, calibration=calibration)
        summary = {
            "target": roles.target,
            "weight": roles.weight,
            "chosen": self._chosen(settings, solution.penalty),
            "held_out": scores,
            **summary_of(self.sample, self.solver, solution),
        }
        return replace(model, summary=summary)

    def _chosen(self, settings: Settings, penalty: Penalty) -> dict[str, Any]:
        """Each choice, under the name of the setting that would fix it."""
        parts = set(part_names(settings))
        names = ["metric", "bandwidth", "n_centers"] if parts & set(PROFILES) else []
        names += ["n_trees", "n_leaves", "trend_steps"] if parts & set(TREE_KERNELS) else []
        return {
            "kernel": "+".join(part_names(settings)),
            "kernel_weights": list(penalty.weights),
            "level_weights": list(penalty.level_weights),
            **{name: getattr(settings, name) for name in names},
            "regularization": penalty.regularization,
            "smoothing": penalty.smoothing,
            **self.task.choices(),
        }
