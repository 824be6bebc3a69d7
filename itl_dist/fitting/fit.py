"""The stages of a fit, in order.

Settings are tuned on folds of the driver's sample. If that took in every row, the bases are
built again without folds, solved once on the executor, and given the folds' calibration.
If not, the bases stay, and the path of λ goes on over all rows on the executor.
"""

import math
import secrets
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist.errors import ItlError
from itl_dist.fitting import pilot, unsupervised
from itl_dist.fitting.anchors import place_anchors
from itl_dist.fitting.design import Designer, part_names
from itl_dist.fitting.job import Job, thread_count
from itl_dist.fitting.sample import Sample
from itl_dist.fitting.search import Search, first_penalty, loosen, moves
from itl_dist.fitting.trials import Outcome, Trial, local_blocks, pose
from itl_dist.metrics import Totals
from itl_dist.model import Anchors, Model, Penalty
from itl_dist.rows import Rows
from itl_dist.settings import Settings
from itl_dist.tasks import Task
from itl_dist.training.context import Clock
from itl_dist.training.opening import opening
from itl_dist.training.problem import Problem
from itl_dist.training.solver import Solution, Solver

TUNING_ROWS = 300_000
SEARCH_TOL = 3e-4
FINAL_TOL = 1e-4


def fit(job: Job) -> Model:
    """Fit a model. BLAS runs on one thread, since its rounding depends on how many it has."""
    with threadpool_limits(1, "blas"):
        settings = job.settings
        clock = Clock(settings.time_budget or math.inf)
        solver = Solver(settings.max_iter, job.monitor, job.journal, clock)
        seed = secrets.randbits(32) if settings.random_state is None else settings.random_state
        job.monitor.stage("Surveying the rows")
        sample = Sample.draw(job, seed)
        job.monitor.stage("Choosing the kernel")
        return Fit.plan(job, sample, solver, seed).run()


@dataclass(frozen=True)
class Fit:
    """A fit whose task, kernel and anchors are settled, and whose penalty is a first guess."""

    job: Job
    sample: Sample
    solver: Solver
    seed: int
    task: Task
    settings: Settings
    anchors: Anchors
    penalty: Penalty

    @classmethod
    def plan(cls, job: Job, sample: Sample, solver: Solver, seed: int) -> "Fit":
        """Settle all that needs no solve."""
        rows, count = sample.rows, sample.effective_rows
        variants = sample.task.variants(rows.y, rows.weight)
        settings = job.settings
        if not sample.task.supervised:
            settings = unsupervised.settle(rows, sample.encoder.fields, settings)
        settings = pilot.with_sizes(settings, sample.task, sample.total)
        task, scale = variants[0], pilot.UNTUNED_SCALE
        if len(sample.cutoffs):
            rows = sample.split(0)[0] if len(sample.cutoffs) == 1 else rows
            task, settings, scale = pilot.pilot(
                rows, sample.encoder.fields, variants, settings, seed
            )
        anchors = place_anchors(task, settings, count, seed)
        penalty = first_penalty(task, settings, min(count, TUNING_ROWS), scale)
        return cls(job, sample, solver, seed, task, settings, anchors, penalty)

    def run(self) -> Model:
        """Tune, solve and calibrate."""
        if len(self.sample.cutoffs) == 0:
            return self._refit(self.penalty, None)
        trials, tuned = self._tune()
        tuning_rows = min(int((self.sample.folds != 0).sum()), TUNING_ROWS)
        penalty = tuned.solutions[0].penalty
        if self.settings.regularization is None:  # λ n is the prior's precision, and stays.
            penalty = loosen(penalty, self.sample.total / tuning_rows)
        if self.sample.total <= TUNING_ROWS and len(self.sample.rows) == self.sample.total:
            del trials
            return self._refit(penalty, tuned)
        return self._extend(trials[0], penalty, tuned.solutions[0])

    def _tune(self) -> tuple[list[Trial], Outcome]:
        self.job.monitor.stage("Building the bases")
        trials = []
        for fold in range(len(self.sample.cutoffs)):
            training, held = self.sample.split(fold)
            model = self._blank(training)
            blocks = local_blocks(model, training[:TUNING_ROWS], thread_count(self.settings.n_jobs))
            trials.append(Trial.of(pose(model, blocks, training), held[:30_000]))
        self.job.monitor.stage("Tuning on held-out rows")
        search = Search(trials, self.solver, self.settings.calibration, SEARCH_TOL, 0.5)
        first = search.attempt(self.penalty, [None] * len(trials))
        return trials, search.improve(first, moves(self.task, self.settings))

    def _refit(self, penalty: Penalty, tuned: Outcome | None) -> Model:
        self.job.monitor.stage("Fitting all rows")
        model = self._blank(self.sample.rows)
        problem = pose(model, self.sample.load(self.job, self.task, model.basis), self.sample.rows)
        try:
            start = opening(problem, penalty, self.solver, with_held=True)
            solution = self.solver.solve(problem, penalty, start, self._tol, with_held=True)
        finally:
            problem.blocks.release()
        return self._finish(problem, solution, tuned)

    def _extend(self, trial: Trial, penalty: Penalty, start: Solution) -> Model:
        self.job.monitor.stage("Fitting all rows")
        trial.problem.blocks.release()
        blocks = self.sample.load(self.job, self.task, trial.problem.model.basis)
        try:
            problem = replace(trial.problem, blocks=blocks)
            trials = [Trial.of(problem, self.sample.split(0)[1])]
            search = Search(trials, self.solver, self.settings.calibration, self._tol, 0.9)
            best = search.attempt(penalty, [start])
            best = search.improve(best, [loosen] if self.settings.regularization is None else [])
            solution = best.solutions[0]
            if not self.sample.holdout.random:
                solution = self.solver.solve(problem, solution.penalty, solution, self._tol, True)
        finally:
            blocks.release()
        return self._finish(problem, solution, best)

    @property
    def _tol(self) -> float:
        return FINAL_TOL if self.settings.tol is None else self.settings.tol

    def _blank(self, rows: Rows) -> Model:
        """A model with bases built on these rows, and all coefficients zero."""
        encoder, anchors, every = self.sample.encoder, self.anchors, self.sample.rows
        basis = Designer(rows, encoder.fields, self.task, self.settings, self.seed).basis()
        zeros = np.zeros((basis.size, anchors.basis.rank), basis.dtype)
        bias = np.zeros(anchors.bias_basis.rank)
        constant = self.task.constant(anchors.grid, every.y, every.weight)
        return Model(encoder, self.task, basis, anchors, self.penalty, zeros, bias, constant)

    def _finish(self, problem: Problem, solution: Solution, held: Outcome | None) -> Model:
        if solution.stop == "not_finite":
            raise ItlError("the objective is not finite: look for extreme values in the data")
        if solution.stop != "converged":
            self.job.monitor.notice(f"the solver stopped before it converged: {solution.stop}")
        model, roles = problem.model_at(solution.point, solution.penalty), self.job.roles
        summary = {
            "target": roles.target,
            "weight": roles.weight,
            "rows": self.sample.total,
            "dropped_rows": self.sample.dropped,
            "chosen": self._chosen(solution.penalty),
            "solver": solution.account() | {"passes": self.solver.passes},
            "held_out": held and Totals.of_curves(model, held.curves, held.held).scores(self.task),
            "seconds": self.solver.clock.elapsed,
        }
        return replace(model, calibration=held.calibration if held else (), summary=summary)

    def _chosen(self, penalty: Penalty) -> dict[str, Any]:
        """Each choice, under the name of the setting that would fix it."""
        names = "metric", "bandwidth", "n_centers", "n_trees", "n_leaves"
        return {
            "kernel": "+".join(part_names(self.settings)),
            "kernel_weights": list(penalty.weights),
            "level_weights": list(penalty.level_weights),
            **{name: getattr(self.settings, name) for name in names},
            "regularization": penalty.regularization,
            "smoothing": penalty.smoothing,
            **self.task.choices(),
        }
