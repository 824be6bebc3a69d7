"""The ``cluster`` section of a config, and the executor that it asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from pydantic import PositiveInt, model_validator

from itl_dist.executors.base import Executor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.fitting.job import thread_count
from itl_dist.pipeline.section import Section


class Cluster(Section):
    """A running Dask scheduler, or the size of a cluster to start on this machine."""

    scheduler: str | None = None
    workers: PositiveInt | None = None
    memory_limit: str | None = None

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.scheduler and (self.workers or self.memory_limit):
            raise ValueError("give a scheduler, or workers and their memory limit, not both")
        return self


@contextmanager
def open_executor(cluster: Cluster, distributed: bool = False) -> Iterator[Executor]:
    """A Dask cluster if one is described or ``distributed`` is set, and else local threads."""
    if cluster == Cluster() and not distributed:
        yield ThreadExecutor(thread_count(None))
        return
    from itl_dist.executors.cluster import ClusterExecutor
    from itl_dist.executors.local_cluster import connect

    workers = cluster.workers or thread_count(None)
    with connect(cluster.scheduler, workers, cluster.memory_limit) as client:
        yield ClusterExecutor(client)
