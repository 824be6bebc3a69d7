"""What a fit is asked to do, and with which resources."""

from dataclasses import dataclass, field

from itl_dist._util.journal import Journal
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Roles, Source
from itl_dist.executors.base import Executor
from itl_dist.model.tasks import Task
from itl_dist.training.settings import Settings


@dataclass(frozen=True)
class Job:
    """One fit. The first four fields decide the model, and the rest only how it is computed."""

    source: Source
    roles: Roles
    task: Task
    settings: Settings
    executor: Executor
    monitor: Monitor = field(default_factory=Monitor)
    journal: Journal = field(default_factory=Journal)

    @property
    def forecasts(self) -> bool:
        """Whether the model is to predict a target for times after its rows."""
        return self.settings.time_column is not None and self.roles.target is not None
