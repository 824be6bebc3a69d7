"""What a fit is asked to do, and with which means."""

import os
from dataclasses import dataclass, field

from itl_dist.executors.base import Executor
from itl_dist.rows import Roles, Source
from itl_dist.settings import Settings
from itl_dist.tasks import Task
from itl_dist.training.context import Journal, Monitor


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


def thread_count(n_jobs: int | None) -> int:
    """``n_jobs`` if it is positive, else every core that this process may use."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
