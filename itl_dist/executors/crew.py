"""Which workers of a cluster can take work, and waiting that always ends."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker

import itl_dist
from itl_dist.errors import ClusterError
from itl_dist.executors.memory import Means, size

T = TypeVar("T")

ATTEMPTS = 4
"""Work that has lost its worker this many times in a row is taken to be the cause."""
_LOOK_SECONDS = 0.5


class Interrupted(Exception):
    """Workers left while their results were awaited."""

    def __init__(self, addresses: set[str]) -> None:
        self.addresses = addresses


class Crew:
    """The workers that have this release of the package and show signs of life.

    One that is silent or paused for half of ``patience`` seconds is left out until it recovers.
    With no worker or no scheduler for all of that time, every call fails.
    """

    def __init__(self, client: Client, patience: float) -> None:
        self.client, self.patience = client, patience
        self._address = getattr(client.scheduler, "address", "its address")
        self._vetted: dict[str, dict[str, Any]] = {}
        self._signs: dict[str, tuple[float, float]] = {}
        self._workers: dict[str, Means] = {}
        self._looked = -float("inf")
        with self._scheduler():
            _check_release("the scheduler", self._ask("run_on_scheduler", _probe()))

    def workers(self) -> dict[str, Means]:
        """At least one worker, by address."""
        since = time.monotonic()
        while not self._look():
            if time.monotonic() - since > self.patience:
                cause = "no worker"
                if self._signs:
                    cause = "only workers that are silent, or paused for lack of memory,"
                raise ClusterError(
                    f"the Dask scheduler at {self._address} has had {cause} for {self.patience:g} s"
                )
            time.sleep(_LOOK_SECONDS)
        return self._workers

    def result(self, future: "Future[T]", needed: Collection[str]) -> T:
        """A task's result or its error, or `Interrupted` if one of the ``needed`` workers goes."""
        allowed = 2.0
        while True:
            try:
                error = future.exception(timeout=_LOOK_SECONDS)
                if error is None:
                    result: T = future.result(timeout=allowed)
                    return result
            except TimeoutError:
                allowed *= 2 if future.done() else 1  # A large result on a slow link.
            except (CancelledError, OSError, RuntimeError) as failure:
                self._looked = -float("inf")
                self._look()
                raise ClusterError(f"the Dask cluster dropped the work: {failure!r}") from None
            else:
                if isinstance(error, KilledWorker | MemoryError):
                    raise self.exhausted() from None
                raise error
            if gone := set(needed) - set(self._look()):
                raise Interrupted(gone)

    def exhausted(self) -> ClusterError:
        """The error for work that no worker survives."""
        limits = [it["memory"] for it in self._vetted.values()]
        return ClusterError(
            "workers keep dying on the same rows, most likely for lack of memory: give each more "
            f"than {size(min(limits))}, or write the files with smaller row groups"
        )

    def _look(self) -> dict[str, Means]:
        if time.monotonic() - self._looked < _LOOK_SECONDS:
            return self._workers
        with self._scheduler():
            identity = self.client.scheduler.identity
            found = self.client.sync(identity, n_workers=-1, callback_timeout=self.patience)
        listed, now = found["workers"], time.monotonic()
        self._signs = {it: self._sign(it, info, now) for it, info in listed.items()}
        alive = [it for it, (_, at) in self._signs.items() if now - at < self.patience / 2]
        self._vet({it: listed[it] for it in alive if it not in self._vetted})
        ready = {it: self._vetted[it] for it in sorted(alive) if it in self._vetted}
        sharing = Counter(listed[it]["host"] for it in ready)
        self._workers = {
            it: Means(
                listed[it]["nthreads"],
                facts["memory"],
                facts["disk"] // sharing[listed[it]["host"]],
                facts["folder"],
            )
            for it, facts in ready.items()
        }
        self._looked = time.monotonic()
        return self._workers

    def _sign(self, address: str, info: dict[str, Any], now: float) -> tuple[float, float]:
        """A worker's last healthy heartbeat, by the scheduler's clock and by this one."""
        beat, at = self._signs.get(address, (info["last_seen"], now))
        healthy = info["last_seen"] != beat and info["status"] == "running"
        return (info["last_seen"], now) if healthy else (beat, at)

    def _vet(self, new: dict[str, dict[str, Any]]) -> None:
        if not new:
            return
        try:
            answers = self._ask("run", _probe(), workers=list(new), on_error="ignore")
        except (OSError, KeyError):  # One has left already. The rest are asked at the next look.
            return
        for address, facts in answers.items():
            _check_release(f"the worker at {address}", facts)
            neighbours = sum(it["host"] == new[address]["host"] for it in new.values())
            memory = new[address]["memory_limit"] or facts["memory"] // neighbours
            self._vetted[address] = facts | {"memory": memory}

    def _ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call a method of the client, with a time limit."""

        async def call() -> Any:
            return await getattr(self.client, method)(*arguments, **options)

        # A first import on a busy host is slow, however little patience the user has.
        return self.client.sync(call, callback_timeout=max(self.patience, 60))

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        gone = ClusterError(f"the Dask scheduler at {self._address} is gone, or does not answer")
        if self.client.status != "running":
            raise gone
        try:
            yield
        except ClusterError:
            raise
        except (OSError, RuntimeError, AttributeError, CancelledError):
            raise gone from None


def _probe() -> Callable[..., Any]:
    """A function that is sent by value, so that it runs even where the package is missing."""

    async def probe(dask_worker: Any = None) -> dict[str, Any]:
        import asyncio
        import importlib

        async def load(name: str) -> Any:  # Heartbeats go on meanwhile.
            return await asyncio.to_thread(importlib.import_module, name)

        try:
            facts = {"version": (await load("itl_dist")).__version__}
            if dask_worker is not None:
                memory, folder = (
                    await load("itl_dist.executors.memory"),
                    dask_worker.local_directory,
                )
                facts |= {"memory": memory.machine_memory(), "disk": memory.free_disk(folder)}
                facts |= {"folder": folder}
        except Exception as error:
            return {"version": None, "error": str(error)}
        return facts

    return probe


def _check_release(who: str, facts: dict[str, Any]) -> None:
    if facts["version"] is None:
        raise ClusterError(f"{who} cannot import itl-dist {itl_dist.__version__}: {facts['error']}")
    if facts["version"] != itl_dist.__version__:
        raise ClusterError(
            f"{who} has itl-dist {facts['version']}, but this process has "
            f"{itl_dist.__version__}: install the same release everywhere"
        )
