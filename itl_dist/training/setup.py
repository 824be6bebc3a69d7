"""All that a fit settles before its first solve: the task's variant, the anchors and a spec."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import thread_count
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.kernel_model import Anchors, KernelModel
from itl_dist.model.tasks import Task
from itl_dist.training import defaults
from itl_dist.training.anchors import place_anchors
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.network import OUTPUTS
from itl_dist.training.builders.trees import PartitionPart
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.effort import EFFORTS, Effort
from itl_dist.training.history import History
from itl_dist.training.job import Job
from itl_dist.training.limits import within_limits
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.solver.solver import Solver
from itl_dist.training.spec import Spec
from itl_dist.training.tuning import unsupervised
from itl_dist.training.tuning.pilot import Pilot
from itl_dist.training.tuning.trials import Attempt


@dataclass(frozen=True)
class Trained:
    """A solved model, the settings that would fit it again, and its held-out rows' attempt."""

    kernel: KernelModel
    spec: Spec
    chosen: dict[str, Any]
    held_out: Attempt | None


@dataclass(frozen=True)
class Setup:
    """A fit whose task and anchors are settled, with the specs that are worth a trial."""

    job: Job
    sample: Sample
    solver: Solver
    seed: int
    task: Task
    candidates: list[Spec]
    anchors: Anchors
    in_rounds: bool
    history: History

    @classmethod
    def of(cls, job: Job, sample: Sample, solver: Solver, seed: int) -> "Setup":
        """Resolve the job's settings on a sample of its rows."""
        rows, fields = sample.rows, sample.fields
        count = job.observations(sample.total) if job.mean_count else sample.effective_rows
        variants, settings = sample.task.variants(rows.y, rows.weight), job.settings
        spec = Spec.of(settings, sample.task, fields, sample.total)
        if job.roles.target is None:
            spec = unsupervised.settle(rows, fields, spec, settings)
        in_rounds = _in_rounds(job, sample, spec)
        if settings.kernel is None and _needs_no_smooth_part(job, spec, in_rounds):
            spec = spec.cheap_parts(linear=job.split.by_time or not in_rounds)
        effort = EFFORTS[settings.effort]
        if (
            effort.saves_time_for_networks
            and _learns_kernel(job, sample)
            and spec.first(PartitionPart)
        ):
            centers = settings.n_centers or defaults.centers_beside_trees(sample.total)
            spec = spec.with_settings(n_centers=centers)
        rank = place_anchors(variants[0], settings, count, seed).basis.rank
        spec = within_limits(job, spec, sample, rank)
        pilot = Pilot(variants[0], [spec])
        if job.roles.target is None:
            # No held-out loss could tune these choices, so they are final.
            job = replace(job, settings=replace(settings, **spec.chosen()))
        elif len(sample.cutoffs):
            rows = sample.split(0)[0] if len(sample.cutoffs) == 1 else rows
            context = BuildContext(
                rows,
                fields,
                variants[0],
                seed,
                thread_count(settings.n_jobs),
                screens=_screens(job),
            )
            pilot = Pilot.run(context, variants, spec, settings.kernel is None, effort)
        anchors = place_anchors(pilot.task, settings, count, seed)
        if len(sample.cutoffs) and not in_rounds:
            count = min(count, job.observations(defaults.TUNING_ROWS))
        specs, history = pilot.starting_specs(count), History(job.monitor)
        return cls(job, sample, solver, seed, pilot.task, specs, anchors, in_rounds, history)

    @property
    def effort(self) -> Effort:
        """What the job's effort allows."""
        return EFFORTS[self.job.settings.effort]

    @property
    def learns_kernel(self) -> bool:
        """Whether the fit may add what the settings do not ask for, such as members or networks."""
        return _learns_kernel(self.job, self.sample)

    @property
    def tries_network(self) -> bool:
        """Whether a network is asked for, or may be added if held-out rows bear it out."""
        if (share := self.job.settings.network_share) is not None:
            return share > 0 and self._allows_network
        return self.learns_kernel and self.tries_network_by_default

    @property
    def tries_network_by_default(self) -> bool:
        """Whether a fit of these rows at this effort would try a network, if left to itself."""
        enough = self.sample.total >= defaults.FEWEST_NETWORK_ROWS
        return self._allows_network and enough and self.effort.networks > 0

    @property
    def _allows_network(self) -> bool:
        if self.anchors.basis.rank > OUTPUTS or self.job.roles.target is None:
            return False
        if all(field.sign for field in self.sample.fields):  # It reads only the free fields.
            return False
        # No trend can be taken from labels, and a network would level it off.
        return not (self.task.tree_objective == "binary" and self.candidates[0].first(TrendPart))

    def network_design(self, rows: int, number: int) -> defaults.NetworkDesign:
        """The design of the network with this number in an average, for so many rows."""
        training = min(self.effort.training or 1, self.job.split.most_network_training)
        return defaults.network_design(rows, training, number, self.task.tree_objective == "binary")

    def context(
        self, rows: Rows, validation: Rows | None = None, budget: TimeBudget | None = None
    ) -> BuildContext:
        """A context for building features from these rows, by default within the fit's budget."""
        threads, budget = thread_count(self.job.settings.n_jobs), budget or self.solver.budget
        fields = self.sample.fields
        return BuildContext(
            rows, fields, self.task, self.seed, threads, validation, budget, _screens(self.job)
        )

    def blank(self, basis: SumBasis) -> KernelModel:
        """A model with all coefficients zero."""
        anchors, penalty = self.anchors, self.candidates[0].penalty
        zeros = np.zeros((basis.size, anchors.basis.rank), basis.dtype)
        bias = np.zeros(anchors.bias_basis.rank)
        return KernelModel(self.task, basis, anchors, penalty, zeros, bias, self._constant)

    @cached_property
    def _constant(self) -> Array:
        return self.task.constant(self.anchors.grid, self.sample.rows.y, self.sample.rows.weight)


def refit_rows(job: Job) -> int:
    """The most rows of a set whose kernel is built on the driver, and from all of them."""
    search = EFFORTS[job.settings.effort].search
    larger = search == "all" or (job.split.by_time and search != "quick")
    return max(defaults.REFIT_ROWS, defaults.LARGE_REFIT_ROWS * larger)


def _screens(job: Job) -> bool:
    """A kernel that is given by hand sees every column, unless it is a recorded choice."""
    settings = job.settings
    return job.roles.target is not None and (settings.kernel is None or settings.is_recorded)


def _learns_kernel(job: Job, sample: Sample) -> bool:
    settings = job.settings
    free = settings.kernel_is_free and settings.n_trees is None and settings.basis != "exact"
    return free and job.roles.target is not None and len(sample.cutoffs) > 0


def _in_rounds(job: Job, sample: Sample, spec: Spec) -> bool:
    settings = job.settings
    if spec.first(PartitionPart) is None or spec.dtype != "float32":
        return False
    if settings.n_rounds is not None:
        return True
    large = sample.total > refit_rows(job) or len(sample.rows) < sample.total
    if EFFORTS[settings.effort].saves_time_for_networks and not job.split.by_time:
        large = large or sample.total > defaults.wide_refit_rows(len(sample.fields))
    return large and _learns_kernel(job, sample) and settings.n_members is None


def _needs_no_smooth_part(job: Job, spec: Spec, in_rounds: bool) -> bool:
    """Its features take most of a pass's time. In rounds, a network follows smooth effects."""
    settings = job.settings
    shaped = settings.n_centers or settings.bandwidth or settings.basis != "nystrom"
    quick = in_rounds or (settings.effort == "fast" and spec.first(PartitionPart) is not None)
    return quick and settings.kernel_is_free and not shaped
