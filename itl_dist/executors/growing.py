"""Blocks that keep their inputs, so that the parts of their basis can come and go."""

import functools
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from itl_dist._util.records import Array
from itl_dist.executors.blocks import Arrays, Block, Chunk, Chunked
from itl_dist.executors.cache import CachedBlock, reserve
from itl_dist.executors.memory import Allowance
from itl_dist.model.bases.base import Basis, SumBasis

if TYPE_CHECKING:
    import dask.array as da

NO_PARTS = SumBasis(())


class _PartFeatures:
    """One part's features for each chunk of a block: kept if there is room, else recomputed."""

    def __init__(self, part: Basis, chunks: Sequence[Chunk], allowance: Allowance) -> None:
        self._part = part
        rows = sum(chunk.rows for chunk in chunks)
        row_bytes = 2 * len(SumBasis((part,)).offsets) if part.sparse else 4 * part.size
        self._kept = reserve(
            self,
            rows * row_bytes,
            allowance,
            lambda keep: [keep(self._of(chunk)) for chunk in chunks],
        )

    def fetch(self, index: int, chunk: Chunk) -> Array:
        return (self._kept[index]() if self._kept is not None else self._of(chunk))[0]

    def _of(self, chunk: Chunk) -> Arrays:
        return (self._part.features(chunk.inputs(), NO_PARTS.dtype),)


class GrowingBlock:
    """The rows that ``read`` returns, and the features of the parts that were last in use."""

    def __init__(self, read: Callable[[], Array], allowance: Allowance) -> None:
        self._read, self._allowance = read, allowance
        self._rows = CachedBlock(read, allowance, NO_PARTS)
        self._features: dict[Hashable, _PartFeatures] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return GrowingBlock, (self._read, self._allowance)

    def rows(self) -> Chunked:
        """The block with no features."""
        return self._rows.built()

    def under(self, parts: Mapping[Hashable, Basis]) -> Chunked:
        """The block with these parts' features, cached by name. Other parts' features are freed."""
        rows = self._rows.built()
        training, held = rows.training, rows.held
        with self._lock:
            self._features = {name: kept for name, kept in self._features.items() if name in parts}
            for name in [name for name in parts if name not in self._features]:
                self._features[name] = _PartFeatures(parts[name], training + held, self._allowance)
            features = [self._features[name] for name in parts]
        basis = SumBasis(tuple(parts.values()))
        joined = [
            Chunk(
                basis, False, functools.partial(_join, basis, features, k, chunk), chunk.rows, chunk
            )
            for k, chunk in enumerate(training + held)
        ]
        return Block(joined[: len(training)], joined[len(training) :])


def _join(basis: SumBasis, features: Sequence[_PartFeatures], index: int, chunk: Chunk) -> Arrays:
    rows, no_leaves, _ = chunk.fetch()
    leaves, dense = [no_leaves], [np.empty((chunk.rows, 0), basis.dtype)]
    for part, part_features in zip(basis.parts, features, strict=True):
        (leaves if part.sparse else dense).append(part_features.fetch(index, chunk))
    return rows, np.vstack(leaves), dense[-1] if len(dense) < 3 else np.hstack(dense)


def shuffled(rows: "da.Array") -> "da.Array":
    """Each block's rows in a fixed random order, so that any run of them is a sample of it."""
    return rows.map_blocks(_shuffle, meta=np.empty((0, 0)))


def _shuffle(matrix: Array) -> Array:
    return matrix[np.random.default_rng(len(matrix)).permutation(len(matrix))]


@dataclass(frozen=True)
class RowRange:
    """The training rows from the share ``start`` of each block on, wrapping round at its end.

    ``with_held`` adds the same range of the held-out rows.
    """

    start: float
    share: float
    with_held: bool = False

    def of(self, block: Chunked) -> list[tuple[Chunk, slice]]:
        """The chunks that hold some of those rows, and which."""
        training = block.chunks(False)
        return self._among(training) + self._among(block.chunks(self.with_held)[len(training) :])

    def _among(self, chunks: list[Chunk]) -> list[tuple[Chunk, slice]]:
        total = sum(chunk.rows for chunk in chunks)
        first = round(self.start % 1 * total)
        last, found = first + round(min(self.share, 1) * total), []
        for chunk in chunks * 2:
            if first < chunk.rows and last > max(first, 0):
                found.append((chunk, slice(max(first, 0), last)))
            first, last = first - chunk.rows, last - chunk.rows
        return found
