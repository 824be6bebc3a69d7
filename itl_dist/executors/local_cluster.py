"""Start a cluster on this machine, or connect to one that is running."""

import logging
import math
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import psutil
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Security

from itl_dist._util.errors import ClusterError
from itl_dist._util.signals import block_sigint
from itl_dist.executors.memory import LEAST_WORKER

CONNECT_SECONDS = 15
CLOSE_SECONDS = 10
WORKER_THREADS = 8
"""A network trains on one worker's threads, but reading rows partly holds the interpreter lock."""
_LOCAL_SETTINGS = {
    # The profiler samples every thread 100 times a second, for a dashboard that is off.
    "distributed.worker.profile.enabled": False,
    # Dask gives up a killed worker whose successor takes 15 s to start, as on a busy machine.
    "distributed.deploy.lost-worker-timeout": "1h",
}


def share_cores(cores: int, workers: int | None, memory_limit: str | None) -> tuple[int, int]:
    """The number of local workers, and the threads of each. Small workers get fewer threads."""
    if workers is None:
        affordable = parse_bytes(memory_limit) // LEAST_WORKER if memory_limit else WORKER_THREADS
        fewest = math.ceil(cores / min(affordable, WORKER_THREADS))
        # One more worker may leave fewer cores idle.
        workers = min(fewest, fewest + 1, key=lambda count: cores % count)
    return workers, max(cores // workers, 1)


@contextmanager
def connect(
    scheduler: str | None = None,
    workers: int | None = None,
    memory_limit: str | None = None,
    threads: int = 1,
) -> Iterator[Client]:
    """A client of ``scheduler``, or of new workers of ``threads`` each that listen on loopback."""
    with ExitStack() as stack:
        stack.enter_context(_silenced_dask())
        if scheduler is None:
            cluster = block_sigint(
                lambda: stack.enter_context(_local_cluster(workers, threads, memory_limit))
            )
            client = Client(cluster, set_as_default=False)
        else:
            client = _client_of(scheduler)
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(CLOSE_SECONDS)


def _client_of(scheduler: str) -> Client:
    """Connect to a scheduler. Any certificates come from Dask's configuration."""
    secure = scheduler.startswith(("tls://", "wss://"))
    try:
        security: Any = Security()
        if secure and not (security.tls_ca_file and security.tls_client_cert):
            raise ClusterError(
                f"the Dask scheduler at {scheduler} needs a certificate: set "
                "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ...__TLS__CLIENT__CERT and "
                "...__TLS__CLIENT__KEY, or the same keys in Dask's configuration"
            )
        try:
            security.get_connection_args("client")
        except OSError as error:
            raise ClusterError(
                f"cannot use the TLS files in Dask's configuration: {error}"
            ) from None
        return Client(scheduler, timeout=CONNECT_SECONDS, security=security, set_as_default=False)
    except ClusterError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
        hint = "and that it accepts this certificate" if secure else "and whether it needs tls://"
        raise ClusterError(
            f"cannot reach the Dask scheduler at {scheduler} ({cause}): check that it runs, {hint}"
        ) from None


@contextmanager
def _local_cluster(
    workers: int | None, threads: int, memory_limit: str | None
) -> Iterator[LocalCluster]:
    with dask.config.set(_LOCAL_SETTINGS):
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=threads,
                memory_limit=memory_limit or "auto",
                host="127.0.0.1",
                protocol="tcp://",
                # The scheduler serves HTTP even with no dashboard, by default on every interface.
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.CRITICAL,
            )
        except (OSError, RuntimeError) as error:
            raise ClusterError(f"cannot start the workers: {error.__cause__ or error}") from None
        try:
            yield cluster
        finally:
            nannies = list(cluster.workers.values())
            try:
                cluster.close(CLOSE_SECONDS)
            except (OSError, RuntimeError):  # A worker is stuck, or was being restarted.
                for pid in filter(None, (nanny.pid for nanny in nannies)):
                    with suppress(psutil.Error):
                        psutil.Process(pid).kill()


@contextmanager
def _silenced_dask() -> Iterator[None]:
    """Silence Dask's log, since its failures also arrive as exceptions."""
    logger = logging.getLogger("distributed")
    before = logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [logging.NullHandler()], False
    try:
        yield
    finally:
        logger.handlers, logger.propagate = before
