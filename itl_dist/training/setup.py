"""All that a fit settles before its first solve: the task's variant, the anchors and a spec."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.kernel_model import Anchors, KernelModel
from itl_dist.model.tasks import Task
from itl_dist.training import defaults
from itl_dist.training.amounts import Amounts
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
    amounts: Amounts
    history: History

    @classmethod
    def of(cls, job: Job, sample: Sample, solver: Solver, seed: int) -> "Setup":
        """Resolve the job's settings on a sample of its rows."""
        rows, fields = sample.rows, sample.fields
        count = job.observations(sample.total) if job.mean_count else sample.effective_rows
        job = job.with_settings_of(sample.task)
        variants, settings = sample.task.variants(rows.y, rows.weight), job.settings
        spec = Spec.of(settings, sample.task, fields, sample.total)
        if job.roles.target is None:
            spec = unsupervised.settle(rows, fields, spec, settings)
        effort = EFFORTS[settings.effort]
        amounts = Amounts.of(sample.total, len(fields), effort, job.split)
        if settings.kernel_is_free and spec.first(PartitionPart):
            spec = _beside_trees(job, spec, sample.total, amounts)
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
                job.threads,
                screens=_screens(job),
            )
            pilot = Pilot.run(context, variants, spec, settings.kernel is None, effort)
        anchors = place_anchors(pilot.task, settings, count, seed)
        if len(sample.cutoffs):
            count = min(count, job.observations(defaults.TUNING_ROWS))
        specs, history = pilot.starting_specs(count), History(job.monitor)
        return cls(job, sample, solver, seed, pilot.task, specs, anchors, amounts, history)

    @property
    def effort(self) -> Effort:
        """What the job's effort allows."""
        return EFFORTS[self.job.settings.effort]

    @property
    def threads(self) -> int:
        """The driver's threads."""
        return self.job.threads

    @property
    def validates(self) -> bool:
        """Whether any rows are held out."""
        return len(self.sample.cutoffs) > 0

    @property
    def grows(self) -> bool:
        """Whether the first round's features stay, to be solved on the workers and built on."""
        settings, spec = self.job.settings, self.candidates[0]
        if spec.first(PartitionPart) is None or spec.dtype != "float32":
            return False
        if self.task.tree_outputs > 1:  # A round's trees move a whole curve up or down.
            return False
        many = self.amounts.rounds > 1 or not self.tunes_on_all_rows
        free = self.follows_amounts and self.validates and (settings.n_members or 1) == 1
        return (settings.n_rounds or 1) > 1 or (free and many)

    @property
    def most_rounds(self) -> int:
        """The most rounds of trees, the first included."""
        return (self.job.settings.n_rounds or self.amounts.rounds) if self.grows else 1

    @property
    def rounds_before_networks(self) -> int:
        """A network learns each period's errors, so by time no round builds on it."""
        return self.most_rounds if self.job.split.by_time else min(self.amounts.rounds, 2)

    @property
    def most_members(self) -> int:
        """The most kernel members. Rounds grow one."""
        varied = self.learns_kernel and self.candidates[0].first(PartitionPart) is not None
        members = self.job.settings.n_members or (self.amounts.members if varied else 1)
        return 1 if self.grows else members

    @property
    def tunes_on_all_rows(self) -> bool:
        """Whether a trial's solve has every training row."""
        sample = self.sample
        return len(sample.rows) == sample.total <= defaults.TUNING_ROWS / (1 - sample.held_share)

    @property
    def rebuilds(self) -> bool:
        """Whether tuned features are built again with the held-out rows. Rounds build on them."""
        if self.grows:
            return False
        if self.most_members > 1 or (self.tries_network and len(self.sample.cutoffs) > 1):
            return True
        if not self.task.calibration_carries_over:
            return self.sample.total <= defaults.SCARCE_ROWS
        quick = self.effort.search == "quick" and len(self.sample.cutoffs) == 1
        return self.tunes_on_all_rows and (self.job.split.by_time or not quick)

    @property
    def networks_need_tuning(self) -> bool:
        """Whether the first round may change what networks read of a spec: the trend, or κ."""
        return self.job.split.by_time or (self.effort.search == "all" and self.task.tunes_smoothing)

    @property
    def follows_amounts(self) -> bool:
        """A recorded kernel is built as the fit that chose it built it."""
        return self.learns_kernel or self.job.settings.is_recorded

    @property
    def learns_kernel(self) -> bool:
        """Whether the fit may add what the settings do not ask for, such as members or networks."""
        return _learns_kernel(self.job, self.sample)

    @property
    def tries_network(self) -> bool:
        """Whether a network is asked for, or may be added if held-out rows bear it out."""
        if (share := self.job.settings.network_share) is not None:
            return share > 0 and self._allows_network
        enough = self.sample.total >= defaults.FEWEST_NETWORK_ROWS and self.amounts.networks > 0
        return self.learns_kernel and self._allows_network and enough

    @property
    def _allows_network(self) -> bool:
        if self.anchors.basis.rank > OUTPUTS or self.job.roles.target is None:
            return False
        if all(field.sign for field in self.sample.fields):  # It reads only the free fields.
            return False
        # A network would level off a trend that cannot be taken from its target.
        return self.task.fits_residuals or not self.candidates[0].first(TrendPart)

    def network_design(self, rows: int, number: int) -> defaults.NetworkDesign:
        """The design of the network with this number in an average, for so many rows."""
        labels = not self.task.fits_residuals
        return defaults.network_design(rows, self.amounts.network_training, number, labels)

    def context(
        self, rows: Rows, validation: Rows | None = None, budget: TimeBudget | None = None
    ) -> BuildContext:
        """A context for building features from these rows, by default within the fit's budget."""
        has_rounds = self.task.tree_outputs == 1
        return BuildContext(
            rows,
            self.sample.fields,
            self.task,
            self.seed,
            self.threads,
            validation,
            budget or self.solver.budget,
            _screens(self.job),
            self.amounts.first_trees if self.follows_amounts and has_rounds else None,
            len(self.sample.rows) / self.sample.total,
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


def _screens(job: Job) -> bool:
    """A kernel that is given by hand sees every column, unless it is a recorded choice."""
    settings = job.settings
    return job.roles.target is not None and (settings.kernel is None or settings.is_recorded)


def _learns_kernel(job: Job, sample: Sample) -> bool:
    settings = job.settings
    free = settings.kernel_is_free and settings.n_trees is None and settings.basis != "exact"
    return free and job.roles.target is not None and len(sample.cutoffs) > 0


def _beside_trees(job: Job, spec: Spec, rows: int, amounts: Amounts) -> Spec:
    """Dense features take most of a pass's time, and the more rows, the less they add to trees."""
    settings, effort = job.settings, EFFORTS[job.settings.effort]
    if settings.n_centers or settings.bandwidth or settings.basis != "nystrom":
        centers = settings.n_centers or effort.centers(rows) or defaults.centers(rows)
    else:
        centers = round(effort.centers(rows) * amounts.variance)
    if centers < defaults.FEWEST_CENTERS and not settings.n_centers:
        return spec.cheap_parts(linear=job.split.by_time or amounts.variance > 0)
    return spec.with_settings(n_centers=centers)
