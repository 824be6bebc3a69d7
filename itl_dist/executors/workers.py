"""Track which workers of a cluster can take work, and wait for results without hanging."""

import asyncio
import importlib
import time
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

from distributed import Client, Future, KilledWorker

from itl_dist._util.errors import ClusterError
from itl_dist.executors import calls
from itl_dist.executors.calls import Interrupted, Link
from itl_dist.executors.memory import WorkerResources, size

T = TypeVar("T")

ATTEMPTS = 4
"""Work that has lost its worker this many times in a row is taken to be the cause."""
POLL_SECONDS = 0.5
_REACH_SECONDS = 3


class WorkerPool:
    """The workers that have this release of the package and send heartbeats.

    One that is silent or paused for half of ``patience`` seconds is left out until it recovers.
    With no worker or no scheduler for all of that time, every call fails. The scheduler is asked
    in the background, so no work waits for its answer.
    """

    def __init__(self, client: Client, patience: float) -> None:
        self.client: Any = client
        self.patience = patience
        self._address = getattr(client.scheduler, "address", "its address")
        self._probed: dict[str, dict[str, Any]] = {}
        self._heartbeats: dict[str, tuple[float, float]] = {}
        self._suspected: dict[str, float] = {}
        self._workers: dict[str, WorkerResources] = {}
        self._polled_at = -float("inf")
        self._error: Exception | None = None
        with self._scheduler():
            report = client.sync(self._ask, "run_on_scheduler")
        _check_release("the scheduler", report)
        self.wait(self._start(self._poll()))
        self._start(self._watch(weakref.ref(self)))

    def workers(self) -> dict[str, WorkerResources]:
        """At least one worker, by address."""
        deadline = time.monotonic() + self.patience
        while not (workers := self._usable()):
            if self._polled_at > deadline:
                cause = "no worker"
                if self._heartbeats:
                    cause = "only workers that are silent, or paused for lack of memory,"
                raise ClusterError(
                    f"the Dask scheduler at {self._address} has had {cause} for {self.patience:g} s"
                )
            time.sleep(POLL_SECONDS / 5)
        return workers

    def suspect(self, addresses: Collection[str]) -> None:
        """Leave out workers that did not answer, until they send another heartbeat."""
        # The next poll may still bring a heartbeat from before.
        self._suspected |= dict.fromkeys(addresses, time.monotonic() + 2 * POLL_SECONDS)

    def submit(self, key: str, address: str, task: Callable[[], T]) -> "Future[T]":
        """Start a task on one worker. Values travel inside it, where Dask never searches them."""
        with warnings.catch_warnings():
            # Dask's advice is to scatter, but what is scattered dies with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            try:
                return cast("Future[T]", self.client.submit(task, key=key, workers=[address]))
            except Exception:
                if self.client.status == "running":
                    raise
                raise self._gone() from None

    def result(self, future: "Future[T]", needed: Collection[str]) -> T:
        """A task's result or its error, or `Interrupted` if one of the ``needed`` workers goes."""

        async def fetch() -> tuple[Any, Exception | None]:
            try:
                return await self.client.gather(future, asynchronous=True), None
            except Exception as error:
                return None, error

        # The fetch is never restarted, as fetches that hang on a silent worker block all others.
        fetching = self._start(fetch())
        while not futures.wait([fetching], POLL_SECONDS).done:
            if gone := set(needed) - set(self._usable()):
                future.release()
                raise Interrupted(gone)
        result, error = self.wait(fetching)
        if error is None:
            return cast(T, result)
        if isinstance(error, KilledWorker | MemoryError):
            raise self.exhausted() from None
        if future.status == "error":
            raise error
        self.wait(self._start(self._poll()))
        self._usable()
        raise ClusterError(f"the Dask cluster dropped the work: {error!r}")

    def call(
        self, link: Link, needed: Collection[str], method: str, *arguments: Any
    ) -> futures.Future[Any]:
        """Start a call to a worker. It is `Interrupted` if one of the ``needed`` workers goes."""

        async def watched() -> Any:
            reply = asyncio.create_task(calls.call(self._send, link, method, *arguments))
            try:
                while not (await asyncio.wait([reply], timeout=POLL_SECONDS))[0]:
                    if gone := set(needed) - set(self._usable()):
                        raise Interrupted(gone)
                return reply.result()
            finally:
                reply.cancel()

        return self._start(watched())

    def wait(self, started: futures.Future[T]) -> T:
        """The result of a `call`, or its error."""
        try:
            while not futures.wait([started], POLL_SECONDS).done:
                self._check_client()
            return started.result()
        except futures.CancelledError:
            raise self._gone() from None
        except MemoryError:
            raise self.exhausted() from None
        finally:
            started.cancel()

    def exhausted(self) -> ClusterError:
        """The error for work that no worker survives."""
        limits = [worker["memory"] for worker in self._probed.values()]
        return ClusterError(
            "workers keep dying on the same rows, most likely for lack of memory: give each more "
            f"than {size(min(limits))}, or write the files with smaller row groups"
        )

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> futures.Future[T]:
        if self.client.status != "running":
            coroutine.close()
            raise self._gone()
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)

    async def _send(self, address: str, message: dict[str, Any]) -> Any:
        if self._probed[address]["direct"]:
            return await calls.sender(self.client.rpc)(address, message)
        return await self.client.scheduler.proxy(msg=message, worker=address)

    def _usable(self) -> dict[str, WorkerResources]:
        self._check_client()
        if self._error is not None:
            raise self._error
        heartbeats = self._heartbeats
        return {
            name: worker
            for name, worker in self._workers.items()
            if name in heartbeats and heartbeats[name][1] > self._suspected.get(name, -float("inf"))
        }

    @staticmethod
    async def _watch(reference: "weakref.ref[WorkerPool]") -> None:
        """Poll for as long as the pool is in use, and its client is open."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (pool := reference()) is None or pool.client.status in ("closing", "closed"):
                return
            await pool._poll()
            del pool

    async def _poll(self) -> None:
        try:
            with self._scheduler():
                await self._refresh()
            self._error, self._polled_at = None, time.monotonic()
        except Exception as error:
            self._error = error

    async def _refresh(self) -> None:
        found = await asyncio.wait_for(self.client.scheduler.identity(n_workers=-1), self.patience)
        listed, now = found["workers"], time.monotonic()
        self._heartbeats = {
            name: self._last_heartbeat(name, info, now) for name, info in listed.items()
        }
        alive = [name for name, (_, at) in self._heartbeats.items() if now - at < self.patience / 2]
        await self._probe_new({name: listed[name] for name in alive if name not in self._probed})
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

    def _last_heartbeat(
        self, address: str, info: dict[str, Any], now: float
    ) -> tuple[float, float]:
        """A worker's last healthy heartbeat, by the scheduler's clock and by this one."""
        beat, at = self._heartbeats.get(address, (info["last_seen"], now))
        healthy = info["last_seen"] != beat and info["status"] == "running"
        return (info["last_seen"], now) if healthy else (beat, at)

    async def _probe_new(self, new: dict[str, dict[str, Any]]) -> None:
        if not new:
            return
        try:
            answers = await self._ask("run", workers=list(new), on_error="ignore")
        except (OSError, KeyError):  # One has left already. The rest are asked at the next poll.
            return
        for address, report in answers.items():
            _check_release(f"the worker at {address}", report)
        reached = await asyncio.gather(*(self._reaches(it, answers[it]["id"]) for it in answers))
        for (address, report), direct in zip(answers.items(), reached, strict=True):
            neighbours = sum(worker["host"] == new[address]["host"] for worker in new.values())
            memory = new[address]["memory_limit"] or report["memory"] // neighbours
            self._probed[address] = report | {"memory": memory, "direct": direct}

    async def _reaches(self, address: str, worker_id: str) -> bool:
        """Whether the driver can connect to a worker. If not, the scheduler relays its calls."""
        if self.client.direct_to_workers is not False:
            with suppress(Exception):
                found = await asyncio.wait_for(self.client.rpc(address).identity(), _REACH_SECONDS)
                return bool(found["id"] == worker_id)
        return False

    async def _ask(self, method: str, **options: Any) -> Any:
        """Run the probe through a method of the client, with a time limit."""
        # A first import on a busy host is slow, so a short ``patience`` does not apply.
        asking = getattr(self.client, method)(_probe(), **options)
        return await asyncio.wait_for(asking, max(self.patience, 60))

    def _gone(self) -> ClusterError:
        return ClusterError(f"the Dask scheduler at {self._address} is gone, or does not answer")

    def _check_client(self) -> None:
        if self.client.status != "running":
            raise self._gone()

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        self._check_client()
        try:
            yield
        except ClusterError:
            raise
        except (OSError, RuntimeError, AttributeError, futures.CancelledError):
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
                report |= {"folder": folder, "id": dask_worker.id}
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
