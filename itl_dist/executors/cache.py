"""Blocks that are built on first use, and kept wherever their process has room.

Dask does not manage this memory. Its spilling evicts the least recently used block, which in a
cyclic scan is always the next one needed.
"""

import functools
import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.executors.blocks import Arrays, Block, Chunk, Keeper, in_memory
from itl_dist.executors.memory import Allowance
from itl_dist.model.bases.base import SumBasis

T = TypeVar("T")

_ALIGNMENT = 64


class ByteBudget:
    """The bytes that the living blocks of this process hold, over all of its fits."""

    def __init__(self) -> None:
        self._held: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()

    def reserve(self, owner: object, count: int, limit: int) -> bool:
        """Reserve bytes for as long as ``owner`` lives, unless the total would pass the limit."""
        with self._lock:
            if fits := sum(self._held.values()) + count <= limit:
                self._held[owner] = count
            return fits


class SpillFile:
    """A file with no name, which the system frees even if the process is killed."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def keep(self, arrays: Arrays) -> Callable[[], Arrays]:
        """Append arrays, and return the function that maps them again. This is a `Keeper`."""
        with self._lock:
            start, placed = self._skip_to(mmap.ALLOCATIONGRANULARITY), []
            for array in arrays:
                at = self._skip_to(_ALIGNMENT) - start if array.size else 0
                placed.append((array.shape, array.dtype, at))
                self._file.write(array.ravel().data)
            self._file.flush()
            length = max(at + dtype.itemsize * int(np.prod(shape)) for shape, dtype, at in placed)
            return functools.partial(self._fetch, start, length, placed)

    def _skip_to(self, multiple: int) -> int:
        return self._file.seek(-self._file.tell() % multiple, 1)

    def _fetch(self, start: int, length: int, placed: list[tuple[Any, Any, int]]) -> Arrays:
        # Mapped pages count against a worker's limit, so a map lasts only as long as its arrays.
        # A private map is writable, which spares Numba a second compilation.
        pages = mmap.mmap(self._file.fileno(), length, access=mmap.ACCESS_COPY, offset=start)
        return tuple(np.ndarray(shape, dtype, pages, at) for shape, dtype, at in placed)


_MEMORY, _DISK = ByteBudget(), ByteBudget()
# Blocks share a file, since a process may hold more of them than it may open files.
_SPILL_FILES: weakref.WeakValueDictionary[Allowance, SpillFile] = weakref.WeakValueDictionary()


class CachedBlock:
    """The block of the row matrix that ``read`` returns."""

    def __init__(self, read: Callable[[], Array], allowance: Allowance, basis: SumBasis) -> None:
        self._read, self._allowance, self._basis = read, allowance, basis
        self._block: Block | None = None
        self._tried = False
        self._lock = threading.Lock()

    def chunks(self, with_held: bool) -> list[Chunk]:
        return self.built().chunks(with_held)

    def built(self) -> Block:
        """The kept block, or a new one if there is nowhere to keep it."""
        with self._lock:
            if self._block is not None:
                return self._block
            matrix, allowed = self._read(), self._allowance
            pa.default_memory_pool().release_unused()
            build = functools.partial(Block.build, matrix, self._basis)
            if not self._tried:
                count, self._tried = len(matrix) * allowed.row_bytes, True
                self._block = reserve(self, count, allowed, functools.partial(build, allowed.lean))
            return self._block or build(not self._basis.parts, None)


class FixedBlock:
    """A block whose basis never changes, and reaches its worker with the first pass."""

    def __init__(self, read: Callable[[], Array], allowance: Allowance) -> None:
        self._read, self._allowance = read, allowance
        self._cached: dict[Hashable, CachedBlock] = {}

    def under(self, parts: Mapping[Hashable, SumBasis]) -> CachedBlock:
        """The block with the features of the one named basis."""
        [(name, basis)] = parts.items()
        return self._cached.setdefault(name, CachedBlock(self._read, self._allowance, basis))


def reserve(
    owner: object, count: int, allowed: Allowance, build: Callable[[Keeper], T]
) -> T | None:
    """Build something of ``count`` bytes in memory, or else on disk, if either has room."""
    if _MEMORY.reserve(owner, count, allowed.memory):
        return build(in_memory)
    if _DISK.reserve(owner, count, allowed.disk):
        with suppress(OSError):  # Something else has filled the disk.
            return build(_SPILL_FILES.setdefault(allowed, SpillFile(allowed.folder)).keep)
    return None
