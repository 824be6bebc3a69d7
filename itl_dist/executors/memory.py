"""The memory plan: where the features of a fit are kept between passes."""

import math
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import psutil

from itl_dist._util.errors import InputError
from itl_dist.executors.blocks import ROW_FIELDS, chunk_rows, dense_bytes
from itl_dist.model.bases.base import SumBasis

LIBRARIES = 300_000_000
"""The bytes that a worker holds before it has any rows."""
LEAST_WORKER = 500_000_000
# Dask starts to spill at 60% of a worker's limit, and pauses the worker at 80%.
_CACHE_SHARE, _PAUSE_SHARE = 0.6, 0.8
_DISK_SHARE = 0.8
_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"

Place = Literal["memory", "disk", "source"]


def size(count: float) -> str:
    """A number of bytes as text, such as 1.5 GB."""
    power = min(int(math.log10(max(count * 1.001, 1))) // 3, 5)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def machine_memory() -> int:
    """The bytes that this machine has, or this container."""
    limits = [psutil.virtual_memory().total]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return int(min(limits))


def free_disk(folder: str) -> int:
    """The bytes that may be written under a folder: none if its files would live in memory."""
    try:
        path = Path(folder).resolve()
        mounts = [
            mount for mount in psutil.disk_partitions(True) if path.is_relative_to(mount.mountpoint)
        ]
        mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
        if mount is not None and mount.fstype in ("tmpfs", "ramfs"):
            return 0
        return int(_DISK_SHARE * shutil.disk_usage(path).free)
    except OSError:
        return 0


@dataclass(frozen=True)
class WorkerResources:
    """A worker's threads, its bytes of memory, and the bytes that it may write to ``folder``."""

    threads: int
    memory: int
    disk: int
    folder: str

    @classmethod
    def here(cls, threads: int, folder: str) -> "WorkerResources":
        """The resources that are still free for this process."""
        unused = machine_memory() - psutil.Process().memory_info().rss
        free = min(psutil.virtual_memory().available, unused)
        return cls(threads, max(free, 0) + LIBRARIES, free_disk(folder), folder)


@dataclass(frozen=True)
class GrowthLimits:
    """The most trees, dense columns and features that a basis will reach, and a job's bytes."""

    trees: int
    dense: int
    features: int
    job: int


@dataclass(frozen=True)
class Footprint:
    """The bytes that a fit needs for each row, and the ``working`` bytes for each thread.

    A row is ``full`` with all features, and ``lean`` with inputs in place of the dense ones.
    ``growth`` is the bytes a row that later features may add, and ``job`` the bytes of one job.
    """

    rows: int
    blocks: int
    full: int
    lean: int
    working: int
    growth: int = 0
    job: int = 0

    @classmethod
    def of(cls, lengths: Sequence[int], width: int, basis: SumBasis) -> "Footprint":
        """For blocks of these lengths, encoded as row matrices of ``width`` columns."""
        rows, blocks, longest = sum(lengths), len(lengths), max(lengths)
        common = 3 * 8 + 2 * len(basis.offsets)
        full, lean = common + dense_bytes(basis), common + 8 * (width - ROW_FIELDS)
        # A block's table and row matrix, a chunk's features, and the gradients in the tree.
        gradients = _gradient_bytes(blocks, basis.size)
        working = (
            16 * longest * width + 2 * min(longest, chunk_rows(width, basis)) * full + gradients
        )
        return cls(rows, blocks, full, lean, working)

    @classmethod
    def growing(cls, lengths: Sequence[int], width: int, limits: GrowthLimits) -> "Footprint":
        """For blocks that keep their inputs, and gain features up to these limits."""
        bare = cls.of(lengths, width, SumBasis(()))
        # A thread builds its blocks and makes passes at different times.
        working = max(bare.working, _gradient_bytes(bare.blocks, limits.features))
        growth = 2 * limits.trees + 4 * limits.dense
        return cls(bare.rows, bare.blocks, bare.lean, bare.lean, working, growth, limits.job)


@dataclass(frozen=True)
class Allowance:
    """What one process may keep, in bytes. A block that fits nowhere is read again in each pass."""

    lean: bool
    row_bytes: int
    memory: int
    disk: int
    folder: str


@dataclass(frozen=True)
class Plan:
    """The fastest ``place`` with room for every worker's share of the rows.

    A cache that held part of them would gain little over the page cache, at a cost in memory
    that rises with the rows.
    """

    footprint: Footprint
    workers: Sequence[WorkerResources]
    place: Place
    lean: bool

    @classmethod
    def of(cls, footprint: Footprint, workers: Sequence[WorkerResources]) -> "Plan":
        """The plan for these workers, or an error if one could not even work on a block."""
        for worker in workers:
            needed = _in_use(footprint, worker) / _PAUSE_SHARE
            if needed > worker.memory:
                fewer = ", or fewer threads" if worker.threads > 1 else ""
                raise InputError(
                    f"a worker with {size(worker.memory)} of memory is too small for this fit: "
                    f"give each {size(math.ceil(needed / 1e8) * 1e8)}{fewer}"
                )
        # Dense features are quicker to compute again than to read from a disk.
        lean = footprint.lean < footprint.full
        options: list[tuple[Place, bool]] = [("memory", False), ("memory", lean), ("disk", lean)]
        plans = (cls(footprint, workers, *option) for option in options)
        return next(
            (plan for plan in plans if plan._fits()), cls(footprint, workers, "source", lean)
        )

    @property
    def row_bytes(self) -> int:
        """The bytes kept for each row."""
        footprint = self.footprint
        return (footprint.lean if self.lean else footprint.full) + footprint.growth

    def allowance(self, worker: WorkerResources) -> Allowance:
        """A worker's bounds. They hold even if it inherits the blocks of others."""
        room = int(_CACHE_SHARE * worker.memory) - _in_use(self.footprint, worker)
        memory = max(room, 0) if self.place == "memory" else 0
        lean, row_bytes = self.lean or self.footprint.growth > 0, self.row_bytes
        return Allowance(
            lean, row_bytes - self.footprint.growth, memory, worker.disk, worker.folder
        )

    def describe(self) -> str:
        """The plan in one line."""
        rows, count = self.footprint.rows, len(self.workers)
        where = {
            "memory": "cached in memory",
            "disk": "mapped from disk",
            "source": "recomputed from the source in each pass, as far as the disk is too small",
        }[self.place]
        dense = ", with the dense ones recomputed" if self.lean and self.place != "source" else ""
        most = "up to " if self.footprint.growth else ""
        least = size(min(worker.memory for worker in self.workers))
        return (
            f"Memory plan for {rows:,} rows on {count} worker{'s' * (count > 1)} of {least}: "
            f"{most}{size(rows * self.row_bytes)} of features ({self.row_bytes} bytes a row) "
            f"{where}{dense}"
        )

    def _fits(self) -> bool:
        blocks, threads = self.footprint.blocks, sum(worker.threads for worker in self.workers)
        block = math.ceil(self.footprint.rows / blocks) * self.row_bytes
        return all(
            math.ceil(blocks * worker.threads / threads) * block
            <= (self.allowance(worker).memory if self.place == "memory" else worker.disk)
            for worker in self.workers
        )


def within_memory(footprint: Footprint, worker: WorkerResources) -> WorkerResources:
    """The worker with as many of its threads as it has memory for, and at least one."""
    while worker.threads > 1 and _in_use(footprint, worker) / _PAUSE_SHARE > worker.memory:
        worker = replace(worker, threads=worker.threads - 1)
    return worker


def _gradient_bytes(blocks: int, features: int) -> int:
    return (4 + 2 * blocks.bit_length()) * 32 * features


def _in_use(footprint: Footprint, worker: WorkerResources) -> int:
    """Each thread works on a block or on a job, and one more job may run beside them."""
    on_blocks = min(worker.threads, footprint.blocks)
    busy = on_blocks * max(footprint.working, footprint.job)
    return LIBRARIES + busy + (worker.threads - on_blocks + 1) * footprint.job
