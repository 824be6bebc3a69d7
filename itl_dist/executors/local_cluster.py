"""Start a cluster on this machine, or connect to one that is running."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client, LocalCluster

from itl_dist.errors import ClusterError

CONNECT_SECONDS = 15


@contextmanager
def connect(
    scheduler: str | None = None, workers: int | None = None, memory_limit: str | None = None
) -> Iterator[Client]:
    """A client of ``scheduler``, or of new single-threaded workers that listen on loopback."""
    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
        with client:
            yield client
        return
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit or "auto",
        host="127.0.0.1",
        protocol="tcp://",
        # The scheduler serves HTTP even with no dashboard, by default on every interface.
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
