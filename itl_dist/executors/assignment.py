"""Which worker holds which blocks.

The driver decides. Left to itself, Dask would pile the blocks on the survivors of a failure and
leave new workers idle.
"""

import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from distributed import Future

from itl_dist._util.errors import ClusterError
from itl_dist.executors.calls import Interrupted, Link, packed
from itl_dist.executors.memory import Allowance, Footprint, Plan, WorkerResources, within_memory
from itl_dist.executors.share import open_share
from itl_dist.executors.workers import ATTEMPTS, WorkerPool


@dataclass(frozen=True)
class Layout:
    """One version of an assignment: each worker's link, usable threads and blocks, by address."""

    version: int
    links: Mapping[str, Link]
    threads: Mapping[str, int]
    shares: Mapping[str, Sequence[int]]

    @functools.cached_property
    def route(self) -> list[Link]:
        """The workers that hold blocks, in the order of their first ones."""
        firsts = {share[0]: address for address, share in self.shares.items() if share}
        return [self.links[firsts[k]] for k in sorted(firsts)]


class Assignment:
    """Keeps the blocks on the workers that there are. Any thread may call it.

    ``block(k, allowance)`` makes a block that is not built yet, to be sent to its worker.
    """

    def __init__(
        self,
        pool: WorkerPool,
        footprint: Footprint,
        block: Callable[[int, Allowance], Any],
        inform: Callable[[str], None],
    ) -> None:
        self._pool, self._footprint, self._block, self._inform = pool, footprint, block, inform
        self._opened: dict[str, Future[None]] = {}
        self._held: dict[str, Sequence[int]] = {}
        self._layout, self._settled, self._released = Layout(0, {}, {}, {}), False, False
        self._lock = threading.RLock()

    def current(self) -> Layout:
        """The layout, after moving blocks if workers have come or gone."""
        losses: Counter[int] = Counter()
        with self._lock:
            while not self._released:
                workers = self._pool.workers()
                self._drop(self._opened.keys() - workers.keys())
                if self._settled and workers.keys() == self._opened.keys():
                    return self._layout
                try:
                    self._assign(workers)
                except Interrupted as lost:
                    self.recover(self._layout, lost, losses)
        raise ClusterError("the blocks have been released")

    def recover(self, layout: Layout, lost: Interrupted, losses: Counter[int]) -> None:
        """Give up the workers that interrupted some work, and add their blocks to its ``losses``.

        Fails if the same block has been lost too often.
        """
        with self._lock:
            kept = {name for name, link in layout.links.items() if link == self._link(name)}
            self._pool.suspect(kept & lost.addresses)
            self._drop(kept & lost.addresses)
        # A worker with no blocks may still have died of a job, which counts as block -1.
        gone = (layout.links.keys() - kept) | lost.addresses
        losses.update({k for name in gone for k in layout.shares[name] or [-1]})
        if max(losses.values(), default=0) >= ATTEMPTS:
            raise self._pool.exhausted() from None

    def release(self) -> None:
        """Free the blocks on every worker."""
        self._released = True
        for future in list(self._opened.values()):
            future.release()

    def _link(self, address: str) -> Link | None:
        return Link(address, str(self._opened[address].key)) if address in self._opened else None

    def _drop(self, addresses: set[str]) -> None:
        if addresses:
            self._settled = False
            for address in addresses:
                self._opened.pop(address).release()
                self._held.pop(address, None)
            self._inform(f"Lost the worker at {', '.join(sorted(addresses))}")

    def _assign(self, found: Mapping[str, WorkerResources]) -> None:
        self._settled = False
        workers = {name: within_memory(self._footprint, worker) for name, worker in found.items()}
        self.plan = plan = Plan.of(self._footprint, list(workers.values()))
        self._inform(plan.describe())
        threads = {name: worker.threads for name, worker in workers.items()}
        if (used := sum(threads.values())) < (had := sum(it.threads for it in found.values())):
            self._inform(f"The workers have memory for {used} of their {had} threads")
        new = workers.keys() - self._opened.keys()
        for address in new:
            key = f"blocks-{uuid4().hex}"
            self._opened[address] = self._pool.submit(
                key, address, functools.partial(open_share, key, threads[address])
            )
        self._layout = layout = Layout(
            self._layout.version + 1,
            {name: Link(name, str(self._opened[name].key)) for name in workers},
            threads,
            assign_blocks(self._footprint.blocks, threads, self._held),
        )
        sending, lost = {}, set[str]()
        for address, share in layout.shares.items():
            try:
                if address in new:
                    self._pool.result(self._opened[address], [address])
            except Interrupted:
                lost.add(address)
                continue
            kept, allowance = set(self._held.get(address, ())), plan.allowance(workers[address])
            blocks = packed({k: self._block(k, allowance) for k in share if k not in kept})
            request = layout.version, layout.route, kept & set(share), blocks
            sending[address] = self._pool.call(layout.links[address], [address], "assign", *request)
        # Every call is awaited, so that what each remaining worker holds is known.
        for address, sent in sending.items():
            try:
                self._pool.wait(sent)
                self._held[address] = layout.shares[address]
            except Interrupted:
                lost.add(address)
        if lost:
            raise Interrupted(lost)
        self._settled = True


def assign_blocks(
    blocks: int, threads: Mapping[str, int], before: Mapping[str, Sequence[int]]
) -> dict[str, list[int]]:
    """Each worker's blocks, in proportion to its threads, with as few of them moved as can be."""
    total = sum(threads.values())
    quota = {name: blocks * count // total for name, count in threads.items()}
    uneven = [name for name in threads if quota[name] < math.ceil(blocks * threads[name] / total)]
    uneven.sort(key=lambda name: len(before.get(name, ())) <= quota[name])
    for address in uneven[: blocks - sum(quota.values())]:
        quota[address] += 1
    kept = {name: list(before.get(name, ()))[: quota[name]] for name in threads}
    free = iter(sorted(set(range(blocks)).difference(*kept.values())))
    return {
        name: sorted(share + [next(free) for _ in range(quota[name] - len(share))])
        for name, share in kept.items()
    }
