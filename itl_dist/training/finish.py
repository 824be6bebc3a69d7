"""The end of cold and warm fits alike: from a solved kernel model to a model that can answer."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from itl_dist._util.threads import Background
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.scores import held_out_scores
from itl_dist.calibration.stages import fit_steps, stages_of
from itl_dist.model.fitted import Model
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import Step
from itl_dist.training.all_rows import Trained
from itl_dist.training.background import with_background
from itl_dist.training.job import Job
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.setup import Setup
from itl_dist.training.solver.order import in_order
from itl_dist.training.solver.solver import Solution, Solver


@dataclass(frozen=True)
class Solved:
    """A kernel model, the sample of its rows, and any rows that were held out on the way."""

    job: Job
    kernel: KernelModel
    sample: Sample
    held_out: HeldOut | None
    summary: dict[str, Any]

    @classmethod
    def of(cls, setup: Setup, trained: Trained) -> "Solved":
        """The end of the training loop."""
        job, sample = setup.job, setup.sample
        job.monitor.notice_all(trained.spec.idle_settings(job.settings, trained.chosen))
        summary = {
            "target": job.roles.target,
            "weight": job.roles.weight,
            "chosen": trained.spec.chosen() | trained.chosen | setup.task.choices(),
            "rounds": setup.history.rounds,
        } | solve_summary(job, sample, setup.solver)
        return cls(job, trained.kernel, sample, trained.held_out, summary)

    def calibrated(self, previous: tuple[Step, ...] = (), skipped: str | None = None) -> Model:
        """The model with the output steps of every stage but a ``skipped`` one.

        After a warm start, some may stay as they were in ``previous``.
        """
        by_time, held_out, rows = self.job.split.by_time, self.held_out, self.sample.rows
        calibrates = self.job.settings.calibration and self.kernel.task.calibration is not None
        if held_out is not None and calibrates and by_time:
            held_out = held_out.shifted_to(self.kernel)
        # Averaging and pruning come after the solves, and may leave leaves slightly out of order.
        model = Model(self.sample.encoder, in_order(self.kernel), summary=self.summary)
        stages = [stage for stage in stages_of(model.task) if stage != skipped]
        evidence = Evidence(held_out, rows, previous, calibrates, by_time, threads=self.job.threads)
        return fit_steps(model, evidence, stages)

    def scored(self, model: Model) -> Model:
        """The model with its scores on the held-out rows in its summary."""
        encoder, time, scores = model.encoder, str(self.job.settings.time_column), None
        if self.held_out is not None:
            field = int(encoder.positions([time])[0]) if time in encoder.names else None
            scores = held_out_scores(model, self.held_out, field, self.job.threads)
        return model.with_summary(model.summary | {"held_out": scores})

    def with_background(self, model: Model) -> Model:
        """The model with a background for its explanations."""
        return with_background(model, self.sample.rows, self.job.threads)

    def finished(self, previous: tuple[Step, ...] = ()) -> Model:
        """The `calibrated` and `scored` model, `with_background`."""
        model = self.calibrated(previous)
        with Background(self.job.threads) as background:
            scored = background.start(partial(self.scored, model))
            return self.with_background(model).with_summary(scored().summary)


def solve_summary(job: Job, sample: Sample, solver: Solver) -> dict[str, Any]:
    """What a model's summary says of its rows and its last solve."""
    return {
        "rows": job.observations(sample.total),
        "dropped_rows": sample.dropped,
        "solver": cast(Solution, solver.final).summary() | {"passes": solver.passes},
        "seconds": solver.budget.elapsed,
    }
