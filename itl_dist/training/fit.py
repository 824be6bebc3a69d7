"""A fit from nothing: survey the rows, settle the setup, train, and calibrate."""

import math
import secrets

import pyarrow as pa
from threadpoolctl import threadpool_limits

from itl_dist._util.progress import TimeBudget
from itl_dist.model.fitted import Model
from itl_dist.training.finish import Solved, solve_summary
from itl_dist.training.job import Job
from itl_dist.training.loop import train
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.sampling.spoiled_periods import survey_sound_rows
from itl_dist.training.sampling.weights import with_evidence
from itl_dist.training.setup import Setup
from itl_dist.training.solver.solver import Solver


def fit(job: Job) -> Model:
    """Fit a model. BLAS runs on one thread, since its rounding depends on how many it has."""
    with threadpool_limits(1, "blas"):
        return solve(job).finished()


def solve(job: Job) -> Solved:
    """Fit a kernel model."""
    settings = job.settings
    budget = TimeBudget(settings.time_budget or math.inf)
    solver = Solver(settings.max_iter, job.monitor, job.journal, budget)
    seed = secrets.randbits(32) if settings.random_state is None else settings.random_state
    job.monitor.stage("Surveying the rows")
    job = with_evidence(job, seed)
    job, found = survey_sound_rows(job, seed)
    sample = Sample.draw(job, found, seed)
    del found  # Its table is as large as the encoded sample, and Arrow would keep the pages.
    pa.default_memory_pool().release_unused()
    job.monitor.stage("Choosing the kernel")
    setup = Setup.of(job, sample, solver, seed)
    trained = train(setup)
    job.monitor.notice_all(trained.spec.idle_settings(settings, trained.chosen))
    summary = {
        "target": job.roles.target,
        "weight": job.roles.weight,
        "chosen": trained.spec.chosen() | trained.chosen | setup.task.choices(),
        "rounds": setup.history.rounds,
    }
    return Solved(
        job, trained.kernel, sample, trained.held_out, summary | solve_summary(job, sample, solver)
    )
