"""What a fit is asked to do, and with which resources."""

import math
import secrets
from dataclasses import dataclass, field, replace

from itl_dist._util.errors import InputError
from itl_dist._util.journal import Journal
from itl_dist._util.progress import Monitor, TimeBudget
from itl_dist._util.threads import thread_count
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.columns import check_named_columns
from itl_dist.settings import Settings
from itl_dist.training.builders import check_kernel
from itl_dist.training.defaults import SAMPLE_CELLS
from itl_dist.training.effort import EFFORTS
from itl_dist.training.solver.solver import Solver
from itl_dist.training.split import AT_RANDOM, BY_TIME, Split


@dataclass(frozen=True)
class Job:
    """One fit. The executor, monitor and journal decide only how the model is computed.

    ``checks_periods`` is false for rows that have already been checked for spoiled periods.
    """

    source: Source
    roles: Roles
    task: Task
    settings: Settings
    executor: Executor
    monitor: Monitor = field(default_factory=Monitor)
    journal: Journal = field(default_factory=Journal)
    mean_count: float | None = None
    """If the source's rows are pieces of counted rows, the observations in one, on average."""
    checks_periods: bool = True
    checks_weights: bool = True
    """Whether the weights are a user's, which may be counts or may overwhelm the others."""
    sample_cells: int = SAMPLE_CELLS
    """The most values in the driver's sample of the rows."""
    shares_targets: bool = False
    """Whether several rows have one observed target, as a forecaster's do at several horizons."""

    def check_settings(self) -> None:
        """Refuse wrong names in the settings, which takes no row."""
        check_kernel(self.settings.kernel)
        check_named_columns(self.task.monotonic_cst, self.task.exposure_column, self.roles.inputs)

    def with_settings_of(self, task: Task) -> "Job":
        """The job with the settings that a task dictates, unless the user asked for others."""
        for name, value in task.fixed_settings.items():
            if getattr(self.settings, name) not in (value, getattr(Settings, name)):
                raise InputError(f"{name} cannot be set, since {task.description}")
        return replace(self, settings=replace(self.settings, **task.fixed_settings))

    def beside_forest(self) -> "Job":
        """The job of the training loop, where point models will join its kernel."""
        effort = EFFORTS[self.settings.effort].beside_forest
        return replace(self, settings=replace(self.settings, effort=effort))

    def seed(self) -> int:
        """The user's seed, or else a fresh one."""
        given = self.settings.random_state
        return secrets.randbits(32) if given is None else given

    def solver(self) -> Solver:
        """A solver whose time budget starts now."""
        budget = TimeBudget(self.settings.time_budget or math.inf)
        return Solver(self.settings.max_iter, self.monitor, self.journal, budget)

    @property
    def threads(self) -> int:
        """The driver's threads."""
        return thread_count(self.settings.n_jobs)

    def observations(self, rows: int) -> int:
        """How many raw rows so many of the source's stand for."""
        return round(rows * (self.mean_count or 1))

    @property
    def split(self) -> Split:
        """How the rows are held out. With no target, nothing is predicted for later times."""
        timed = self.settings.time_column is not None and self.roles.target is not None
        return BY_TIME if timed else AT_RANDOM
