"""The stages of a fit from nothing, in order.

The spec is tuned on folds of the driver's sample. On a small set, the features are then built
again without folds, solved once on the executor, and given the folds' calibration. On a large
one, the features stay, and the search for λ goes on over all rows on the executor.
"""

import math
import secrets
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import thread_count
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.fitted import Anchors, Model
from itl_dist.model.tasks import Task
from itl_dist.training import defaults
from itl_dist.training.anchors import place_anchors
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.final import FinalFit
from itl_dist.training.finish import HeldOut, finish_cold
from itl_dist.training.job import Job
from itl_dist.training.limits import within_limits
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.solver.solver import Solver
from itl_dist.training.spec import Spec
from itl_dist.training.tuning import unsupervised
from itl_dist.training.tuning.pilot import Pilot
from itl_dist.training.tuning.trials import Attempt, build_problem
from itl_dist.training.tuning.tuner import Tuner


def fit(job: Job) -> Model:
    """Fit a model. BLAS runs on one thread, since its rounding depends on how many it has."""
    with threadpool_limits(1, "blas"):
        settings = job.settings
        budget = TimeBudget(settings.time_budget or math.inf)
        solver = Solver(settings.max_iter, job.monitor, job.journal, budget)
        seed = secrets.randbits(32) if settings.random_state is None else settings.random_state
        job.monitor.stage("Surveying the rows")
        sample = Sample.draw(job, seed)
        job.monitor.stage("Choosing the kernel")
        return Fit.plan(job, sample, solver, seed).run()


@dataclass(frozen=True)
class Fit:
    """A fit whose task and anchors are settled, with the specs that are worth a trial."""

    job: Job
    sample: Sample
    solver: Solver
    seed: int
    task: Task
    candidates: list[Spec]
    anchors: Anchors

    @classmethod
    def plan(cls, job: Job, sample: Sample, solver: Solver, seed: int) -> "Fit":
        """Settle all that needs no solve."""
        rows, count, fields = sample.rows, sample.effective_rows, sample.fields
        variants, settings = sample.task.variants(rows.y, rows.weight), job.settings
        spec = Spec.of(settings, sample.task, fields, sample.total)
        if job.roles.target is None:
            spec = unsupervised.settle(rows, fields, spec, settings)
        rank = place_anchors(variants[0], settings, count, seed).basis.rank
        spec = within_limits(job, spec, sample, rank)
        if (
            job.roles.target is None
        ):  # No held-out loss could tune these choices, so they are final.
            job = replace(job, settings=replace(settings, **spec.chosen()))
        pilot = Pilot(variants[0], [spec])
        if len(sample.cutoffs) and job.roles.target is not None:
            rows = sample.split(0)[0] if len(sample.cutoffs) == 1 else rows
            context = BuildContext(rows, fields, variants[0], seed, thread_count(settings.n_jobs))
            pilot = Pilot.run(context, variants, spec, settings.kernel is None)
        anchors = place_anchors(pilot.task, settings, count, seed)
        count = min(count, defaults.TUNING_ROWS) if len(sample.cutoffs) else count
        return cls(job, sample, solver, seed, pilot.task, pilot.starting_specs(count), anchors)

    def run(self) -> Model:
        """Tune, solve and calibrate."""
        sample = self.sample
        if len(sample.cutoffs) == 0:
            return self._refit(self.candidates[0], None)
        most = defaults.REFIT_ROWS if self.task.calibration_carries_over else defaults.SCARCE_ROWS
        refits = len(sample.rows) == sample.total <= most
        if not refits:
            sample = replace(sample, cutoffs=sample.cutoffs[:1])
        self.job.monitor.stage("Tuning on held-out rows")
        contexts = [
            self._context(rows, validation[: defaults.EARLY_STOPPING_ROWS], self.solver.budget)
            for rows, validation in map(sample.split, range(len(sample.cutoffs)))
        ]
        tuned = Tuner(self.job, sample.total, contexts, self._blank, self.solver).run(
            self.candidates
        )
        spec, attempt = tuned.spec.with_settings(n_trees=tuned.trees), tuned.attempt
        problem = tuned.search.trials[0].problem
        for trial in tuned.search.trials:
            trial.problem.blocks.release()
        del contexts, tuned
        if self.job.settings.regularization is None:
            # A fixed prior would keep λ n. But more rows bear out rarer effects as well.
            growth = sample.total / min(int((sample.folds != 0).sum()), defaults.TUNING_ROWS)
            growth = growth if refits else growth**1.5
            spec = replace(spec, regularization=spec.regularization / growth)
        if refits:
            return self._refit(spec, attempt)
        self.job.monitor.stage("Fitting all rows")
        final = FinalFit(self.job, self.sample, self.solver)
        validation = self.sample.split(0)[1]
        return self._finish(
            spec, *final.run(problem, spec.penalty, attempt.solutions[0], validation)
        )

    def _refit(self, spec: Spec, tuned: Attempt | None) -> Model:
        self.job.monitor.stage("Fitting all rows")
        rows = self.sample.rows
        budget = TimeBudget() if tuned else self.solver.budget  # Tuning found a count that fits.
        problem = build_problem(self._blank(spec.build(self._context(rows, None, budget))), rows)
        model, _ = FinalFit(self.job, self.sample, self.solver).run(problem, spec.penalty)
        return self._finish(spec, model, tuned)

    def _context(self, rows: Rows, validation: Rows | None, budget: TimeBudget) -> BuildContext:
        threads, fields = thread_count(self.job.settings.n_jobs), self.sample.fields
        return BuildContext(rows, fields, self.task, self.seed, threads, validation, budget)

    def _blank(self, basis: SumBasis) -> Model:
        """A model with all coefficients zero."""
        encoder, anchors, penalty = self.sample.encoder, self.anchors, self.candidates[0].penalty
        zeros = np.zeros((basis.size, anchors.basis.rank), basis.dtype)
        bias = np.zeros(anchors.bias_basis.rank)
        return Model(encoder, self.task, basis, anchors, penalty, zeros, bias, self._constant)

    @cached_property
    def _constant(self) -> Array:
        return self.task.constant(self.anchors.grid, self.sample.rows.y, self.sample.rows.weight)

    def _finish(self, spec: Spec, model: Model, tuned: Attempt | None) -> Model:
        """Calibrate the model on the held-out rows, and complete its summary."""
        roles = self.job.roles
        for text in spec.idle_settings(self.job.settings):
            self.job.monitor.notice(text)
        summary = {
            "target": roles.target,
            "weight": roles.weight,
            "chosen": spec.with_penalty(model.penalty).chosen() | self.task.choices(),
        }
        model = replace(model, summary=summary | model.summary)
        held_out = HeldOut(tuned.validation, tuned.curves, tuned.calibration) if tuned else None
        return finish_cold(self.job, model, self.sample.rows, held_out)
