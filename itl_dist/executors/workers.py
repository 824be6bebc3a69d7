"""Track which workers of a cluster can take work, and wait for results without hanging."""

import asyncio
import importlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from distributed import Client, Future, KilledWorker

from itl_dist._util.errors import ClusterError
from itl_dist.executors.memory import WorkerResources, size

T = TypeVar("T")

ATTEMPTS = 4
"""Work that has lost its worker this many times in a row is taken to be the cause."""
_POLL_SECONDS = 0.5


class Interrupted(Exception):
    """Workers left while their results were awaited."""

    def __init__(self, addresses: set[str]) -> None:
        self.addresses = addresses


class WorkerPool:
    """The workers that have this release of the package and send heartbeats.

    One that is silent or paused for half of ``patience`` seconds is left out until it recovers.
    With no worker or no scheduler for all of that time, every call fails.
    """

    def __init__(self, client: Client, patience: float) -> None:
        self.client: Any = client
        self.patience = patience
        self._address = getattr(client.scheduler, "address", "its address")
        self._probed: dict[str, dict[str, Any]] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._workers: dict[str, WorkerResources] = {}
        self._polled_at, self._lock = -float("inf"), threading.Lock()
        with self._scheduler():
            _check_release("the scheduler", self._call_client("run_on_scheduler", _probe()))

    def workers(self) -> dict[str, WorkerResources]:
        """At least one worker, by address."""
        since = time.monotonic()
        while not self._poll():
            if time.monotonic() - since > self.patience:
                cause = "no worker"
                if self._heartbeats:
                    cause = "only workers that are silent, or paused for lack of memory,"
                raise ClusterError(
                    f"the Dask scheduler at {self._address} has had {cause} for {self.patience:g} s"
                )
            time.sleep(_POLL_SECONDS)
        return self._workers

    def result(self, future: "Future[T]", needed: Collection[str]) -> T:
        """A task's result or its error, or `Interrupted` if one of the ``needed`` workers goes."""

        async def fetch() -> tuple[Any, Exception | None]:
            try:
                return await self.client.gather(future, asynchronous=True), None
            except Exception as error:
                return None, error

        if self.client.status != "running":
            raise self._gone()
        # The fetch is never restarted, as fetches that hang on a silent worker block all others.
        fetching = asyncio.run_coroutine_threadsafe(fetch(), self.client.loop.asyncio_loop)
        while not wait([fetching], _POLL_SECONDS).done:
            if gone := set(needed) - set(self._poll()):
                future.release()
                raise Interrupted(gone)
        if fetching.cancelled():
            raise self._gone()
        result, error = fetching.result()
        if error is None:
            return cast(T, result)
        if isinstance(error, KilledWorker | MemoryError):
            raise self.exhausted() from None
        if future.status == "error":
            raise error
        self._polled_at = -float("inf")
        self._poll()
        raise ClusterError(f"the Dask cluster dropped the work: {error!r}")

    def exhausted(self) -> ClusterError:
        """The error for work that no worker survives."""
        limits = [worker["memory"] for worker in self._probed.values()]
        return ClusterError(
            "workers keep dying on the same rows, most likely for lack of memory: give each more "
            f"than {size(min(limits))}, or write the files with smaller row groups"
        )

    def _poll(self) -> dict[str, WorkerResources]:
        with self._lock:
            if time.monotonic() - self._polled_at >= _POLL_SECONDS:
                self._refresh()
            return self._workers

    def _refresh(self) -> None:
        with self._scheduler():
            identity = self.client.scheduler.identity
            found = self.client.sync(identity, n_workers=-1, callback_timeout=self.patience)
        listed, now = found["workers"], time.monotonic()
        self._heartbeats = {
            name: self._last_heartbeat(name, info, now) for name, info in listed.items()
        }
        alive = [name for name, (_, at) in self._heartbeats.items() if now - at < self.patience / 2]
        self._probe_new({name: listed[name] for name in alive if name not in self._probed})
        ready = {name: self._probed[name] for name in sorted(alive) if name in self._probed}
        sharing = Counter(listed[name]["host"] for name in ready)
        self._workers = {
            name: WorkerResources(
                listed[name]["nthreads"],
                report["memory"],
                report["disk"] // sharing[listed[name]["host"]],
                report["folder"],
            )
            for name, report in ready.items()
        }
        self._polled_at = time.monotonic()

    def _last_heartbeat(
        self, address: str, info: dict[str, Any], now: float
    ) -> tuple[float, float]:
        """A worker's last healthy heartbeat, by the scheduler's clock and by this one."""
        beat, at = self._heartbeats.get(address, (info["last_seen"], now))
        healthy = info["last_seen"] != beat and info["status"] == "running"
        return (info["last_seen"], now) if healthy else (beat, at)

    def _probe_new(self, new: dict[str, dict[str, Any]]) -> None:
        if not new:
            return
        try:
            answers = self._call_client("run", _probe(), workers=list(new), on_error="ignore")
        except (OSError, KeyError):  # One has left already. The rest are asked at the next poll.
            return
        for address, report in answers.items():
            _check_release(f"the worker at {address}", report)
            neighbours = sum(worker["host"] == new[address]["host"] for worker in new.values())
            memory = new[address]["memory_limit"] or report["memory"] // neighbours
            self._probed[address] = report | {"memory": memory}

    def _call_client(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the client, with a time limit."""

        async def call() -> Any:
            return await getattr(self.client, method)(*arguments, **options)

        # A first import on a busy host is slow, so a short ``patience`` does not apply.
        return self.client.sync(call, callback_timeout=max(self.patience, 60))

    def _gone(self) -> ClusterError:
        return ClusterError(f"the Dask scheduler at {self._address} is gone, or does not answer")

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        if self.client.status != "running":
            raise self._gone()
        try:
            yield
        except ClusterError:
            raise
        except (OSError, RuntimeError, AttributeError, CancelledError):
            raise self._gone() from None


def _probe() -> Callable[..., Any]:
    """A function that is sent by value, so that it runs even where the package is missing."""

    async def probe(dask_worker: Any = None) -> dict[str, Any]:
        async def load(name: str) -> Any:  # Heartbeats go on meanwhile.
            return await asyncio.to_thread(importlib.import_module, name)

        try:
            report = {"version": (await load("itl_dist")).__version__}
            if dask_worker is not None:
                memory = await load("itl_dist.executors.memory")
                folder = dask_worker.local_directory
                report |= {"memory": memory.machine_memory(), "disk": memory.free_disk(folder)}
                report |= {"folder": folder}
        except Exception as error:
            return {"version": None, "error": str(error)}
        return report

    return probe


def _check_release(who: str, report: dict[str, Any]) -> None:
    version = importlib.import_module("itl_dist").__version__  # As the probe reads it.
    if report["version"] is None:
        raise ClusterError(f"{who} cannot import itl-dist {version}: {report['error']}")
    if report["version"] != version:
        raise ClusterError(
            f"{who} has itl-dist {report['version']}, but this process has "
            f"{version}: install the same release everywhere"
        )
