"""The ``cluster`` section of a config, and the executor that it asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from dask.utils import parse_bytes
from pydantic import PositiveFloat, PositiveInt, field_validator, model_validator

from itl_dist._util.threads import thread_count
from itl_dist.executors.base import PATIENCE, Executor
from itl_dist.executors.memory import LEAST_WORKER, size
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.section import Section


class Cluster(Section):
    """A running Dask scheduler, or the size of a cluster to start on this machine.

    A fit stops after ``timeout`` seconds without a worker or without the scheduler.
    """

    scheduler: str | None = None
    workers: PositiveInt | None = None
    memory_limit: str | None = None
    timeout: PositiveFloat = PATIENCE

    @field_validator("memory_limit")
    @classmethod
    def _a_size(cls, text: str | None) -> str | None:
        if text is not None:
            try:
                limit = parse_bytes(text)
            except (ValueError, OverflowError):
                raise ValueError(f"{text!r} is not a size such as 2GB") from None
            if limit < LEAST_WORKER:
                raise ValueError(f"{text!r} is too little: a worker needs {size(LEAST_WORKER)}")
        return text

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.memory_limit):
            raise ValueError("give a scheduler, or workers and their memory limit, not both")
        return self


@contextmanager
def open_executor(
    cluster: Cluster, distributed: bool = False, n_jobs: int | None = None
) -> Iterator[Executor]:
    """A Dask cluster if one is described or ``distributed`` is set, and else local threads.

    ``n_jobs`` is the number of threads, which local workers share.
    """
    if not (cluster.scheduler or cluster.workers or cluster.memory_limit or distributed):
        yield ThreadExecutor(thread_count(n_jobs))
        return
    from itl_dist.executors.cluster import ClusterExecutor
    from itl_dist.executors.local_cluster import connect, share_cores

    workers, threads = share_cores(thread_count(n_jobs), cluster.workers, cluster.memory_limit)
    with connect(cluster.scheduler, workers, cluster.memory_limit, threads) as client:
        yield ClusterExecutor(client, cluster.timeout)
