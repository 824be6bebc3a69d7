"""A worker's side of a fit: its share of the blocks, and the passes and jobs that it runs.

A pass spreads from one worker along a tree, and its sums are added on their way back. A job
draws from every worker directly, since draws are joined and do not shrink.
"""

import asyncio
import contextvars
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from distributed import Status, WorkerPlugin, get_worker
from distributed.core import error_message
from distributed.protocol import to_serialize
from distributed.threadpoolexecutor import ThreadPoolExecutor
from distributed.utils import sync

from itl_dist._util.records import Array
from itl_dist.executors.base import Node, add_siblings, add_up
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.calls import Boxed, Interrupted, Link, call, sender, unpacked

T = TypeVar("T")

FAN_OUT = 4


@dataclass(frozen=True)
class Visit:
    """An operation for every block, under the ``parts`` with these names, or None for no features.

    A part that the workers have already is None.
    """

    operation: Callable[[Chunked], Any]
    parts: Mapping[Hashable, Any] | None


def branches(peers: Sequence[T]) -> Iterator[Sequence[T]]:
    """Runs of the workers after the first, which calls the first of each run. Longest first."""
    while len(peers) > 1:
        size = math.ceil(len(peers) / FAN_OUT)
        yield from (peers[k : k + size] for k in range(size, len(peers), size))
        peers = peers[:size]


def open_share(key: str, threads: int) -> None:
    """The Dask task ``key``, which gives its worker a `Share` until the task is forgotten.

    The scheduler forgets it when the driver drops its future, or dies.
    """
    worker = get_worker()
    sync(worker.loop, worker.plugin_add, Share(key, threads), key, catch_errors=False)


class Share(WorkerPlugin):
    """Answers `call`. A request names the ``version`` of the assignment that it was made for."""

    def __init__(self, key: str, threads: int) -> None:
        self._key, self._version = key, -1
        self._context = contextvars.copy_context()  # In a task's context, get_worker works.
        self._route: Sequence[Link] = ()
        self._blocks: dict[int, Any] = {}
        self._parts: dict[Hashable, Any] = {}
        self._threads, self._pool = threads, ThreadPoolExecutor(threads)

    def setup(self, worker: Any) -> None:
        self._worker, self._link = worker, Link(worker.address, self._key)
        self._superseded = asyncio.Event()
        worker.handlers[self._key] = self._answer

    def transition(self, key: Any, start: str, finish: str, **_: Any) -> None:
        if key == self._key and finish in ("released", "forgotten"):
            self.teardown(self._worker)
            # Dask is looping over its plugins.
            self._worker.loop.add_callback(self._worker.plugins.pop, self._key, None)

    def teardown(self, worker: Any) -> None:
        worker.handlers.pop(self._key, None)
        self._version, self._blocks, self._parts = -1, {}, {}
        self._superseded.set()
        self._pool.shutdown(wait=False)

    async def assign(self, version: int, route: Sequence[Link], kept: set[int], new: Array) -> None:
        """Hold the ``kept`` blocks and the packed ``new`` ones, and interrupt earlier visits.

        ``route`` lists the workers that hold blocks.
        """
        blocks = await asyncio.to_thread(unpacked, new)
        if not self._blocks.keys() >= kept:  # A new worker has taken over the address.
            raise Interrupted([self._link.address])
        self._blocks = blocks | {k: self._blocks[k] for k in kept}
        self._version, self._route = version, route
        self._superseded.set()
        self._superseded = asyncio.Event()

    async def total(self, version: int, visit: Array) -> Any:
        """The one sum of a packed `Visit` over all blocks, from the first worker of the route."""
        nodes = await self.subtotals(version, visit, self._route)
        return await asyncio.to_thread(add_up, nodes.items())

    async def subtotals(self, version: int, visit: Array, peers: Sequence[Link]) -> dict[Node, Any]:
        """The sums over the blocks of ``peers``, of which this worker is the first."""
        return await self._collect(version, visit, list(branches(peers)))

    async def job(self, version: int, visit: Array, work: Array, threads: int) -> Any:
        """Work on what a visit draws, on a new thread, so that no pass waits for it."""
        others = [[link] for link in self._route if link != self._link]
        nodes = await self._collect(version, visit, others)
        thread = ThreadPoolExecutor(1)
        try:
            return await self._run(thread, lambda: unpacked(work)(add_up(nodes.items()), threads))
        finally:
            thread.shutdown(wait=False)

    async def _answer(self, request: Boxed) -> Any:
        method, arguments = request.value
        try:
            return {"result": to_serialize(Boxed(await getattr(self, method)(*arguments)))}
        except Exception as error:
            closing = self._worker.status in (Status.closing, Status.closed)
            return (
                None if closing or self._key not in self._worker.handlers else error_message(error)
            )

    async def _collect(
        self, version: int, visit: Array, runs: Sequence[Sequence[Link]]
    ) -> dict[Node, Any]:
        """The sums over this worker's blocks and those of each run of workers."""
        if version != self._version:
            raise Interrupted([self._link.address] if version > self._version else [])
        send = sender(self._worker.rpc)
        calls = [call(send, run[0], "subtotals", version, visit, run) for run in runs]
        tasks = [*map(asyncio.create_task, calls)]
        tasks.append(asyncio.create_task(self._visit(visit, self._blocks)))
        superseded, pending = asyncio.create_task(self._superseded.wait()), set(tasks)
        try:
            while pending:
                done, _ = await asyncio.wait({*pending, superseded}, return_when="FIRST_COMPLETED")
                if superseded in done:
                    raise Interrupted
                for task in done:
                    task.result()
                pending -= done
        finally:
            for task in (*tasks, superseded):
                task.cancel()
        return await _merged([task.result() for task in tasks])

    async def _visit(self, pickled: Array, blocks: Mapping[int, Any]) -> dict[Node, Any]:
        """The sums over this worker's blocks, with a run of them for each thread."""
        if not blocks:
            return {}
        visit, parts, ended = await asyncio.to_thread(unpacked, pickled), None, False
        if visit.parts is not None:
            parts = self._parts = {
                name: self._parts[name] if part is None else part
                for name, part in visit.parts.items()
            }

        def sums(run: list[int]) -> dict[Node, Any]:
            return add_siblings(
                ((0, k), visit.operation(block.rows() if parts is None else block.under(parts)))
                for k in run
                for block in [blocks[k]]
                if not ended
            )

        runs = np.array_split(sorted(blocks), min(len(blocks), self._threads))
        try:
            return await _merged(
                await asyncio.gather(*(self._run(self._pool, sums, run.tolist()) for run in runs))
            )
        finally:
            ended = True

    async def _run(self, pool: Executor, function: Callable[..., T], *arguments: Any) -> T:
        while self._worker.status == Status.paused:  # Dask pauses a worker that is short of memory.
            await asyncio.sleep(0.1)
        run = self._context.copy().run
        return await asyncio.wrap_future(pool.submit(run, function, *arguments))


async def _merged(parts: Sequence[dict[Node, Any]]) -> dict[Node, Any]:
    if len(parts) == 1:
        return parts[0]
    return await asyncio.to_thread(add_siblings, [node for part in parts for node in part.items()])
