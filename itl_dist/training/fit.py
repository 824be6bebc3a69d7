"""A fit from nothing: survey the rows, settle the setup, train, and calibrate."""

from collections.abc import Callable

import pyarrow as pa
from threadpoolctl import threadpool_limits

from itl_dist.model.fitted import Model
from itl_dist.model.joint import JointModel
from itl_dist.training.finish import Solved
from itl_dist.training.job import Job
from itl_dist.training.lasso.fit import fit_lasso
from itl_dist.training.loop import train
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.sampling.spoiled_periods import survey_sound_rows
from itl_dist.training.sampling.weights import with_evidence
from itl_dist.training.setup import Setup
from itl_dist.training.several_targets import fit_several_targets
from itl_dist.training.solver.solver import Solver
from itl_dist.training.stacking.classes import solve_classes


def fit(job: Job) -> Model | JointModel:
    """Fit a model. BLAS runs on one thread, since its rounding depends on how many it has."""
    with threadpool_limits(1, "blas"):
        return (fit_several_targets if job.roles.other_targets else TRAINERS[job.task.trainer])(job)


def solve(job: Job) -> Solved:
    """Fit a kernel model, starting from a sample of the rows."""
    solver, seed = job.solver(), job.seed()
    job.monitor.stage("Surveying the rows")
    job, sample = sampled(job, seed)
    job.monitor.stage("Choosing the kernel")
    return KERNEL_FITS[sample.task.kernel_fit](job, sample, solver, seed)


def solve_by_loop(job: Job, sample: Sample, solver: Solver, seed: int) -> Solved:
    """The model that the training loop gives."""
    setup = Setup.of(job, sample, solver, seed)
    return Solved.of(setup, train(setup))


def sampled(job: Job, seed: int) -> tuple[Job, Sample]:
    """The job on its sound rows, and the driver's sample of them."""
    job, found = survey_sound_rows(with_evidence(job, seed), seed)
    sample = Sample.draw(job, found, seed)
    del found  # Its table is as large as the encoded sample, and Arrow would keep the pages.
    pa.default_memory_pool().release_unused()
    return job, sample


TRAINERS: dict[str, Callable[[Job], Model]] = {
    "sampled": lambda job: solve(job).finished(),
    "lasso": fit_lasso,
}
"""By the name that a task gives as its ``trainer``."""
KERNEL_FITS = {"loop": solve_by_loop, "classes": solve_classes}
"""By the name that a task gives as its ``kernel_fit``, once the sample has shown its form."""
