"""Blocks: the rows that one worker task handles, with their features.

Block and chunk boundaries depend on the data alone, never on the workers, so neither do sums.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import Features, SumBasis
from itl_dist.model.tasks import Task

ROW_FIELDS = 4
"""A row matrix holds the encoded inputs, then target, half-width, weight, and 1 if held out."""

_BLOCK_CELLS = 2**24
_DENSE_BYTES = 2**28
_CHUNK_BYTES = 2**23
_CHUNK_ROWS = 2**13, 2**16


def row_matrix(rows: Rows, task: Task) -> Array:
    """The row matrix of encoded rows, none of them held out."""
    return np.column_stack([rows.X, *task.encode(rows.y), rows.weight, np.zeros(len(rows))])


def boundaries(rows: int, columns: int) -> list[tuple[int, int]]:
    """Equal ranges of row numbers: few, since each costs a Dask task, but of bounded size."""
    count = 1 if rows < 2048 else 2 ** max(1, math.ceil(math.log2(rows / 2**15) / 2))
    while rows / count > min(2**20, _BLOCK_CELLS / columns):
        count *= 2
    return [(k * rows // count, (k + 1) * rows // count) for k in range(count)]


def chunk_rows(columns: int, basis: SumBasis) -> int:
    """The rows of a chunk. A pass reads every tree's leaves from memory once a chunk, so many."""
    row_bytes = 8 * columns + 2 * len(basis.offsets) + dense_bytes(basis)
    return int(np.clip(_CHUNK_BYTES // row_bytes, *_CHUNK_ROWS))


Arrays = tuple[Array, ...]
Keeper = Callable[[Arrays], Callable[[], Arrays]]
"""Puts arrays away, and returns the function that fetches them."""


def in_memory(arrays: Arrays) -> Callable[[], Arrays]:
    """The `Keeper` that holds on to the arrays."""
    return functools.partial(tuple, arrays)


@dataclass(frozen=True)
class Chunk:
    """A few rows, kept as (rows, leaves, dense features), or if ``lean`` (rows, leaves, inputs).

    ``source`` is a lean chunk of the same rows, if this one is not lean and there is one.
    """

    basis: SumBasis
    lean: bool
    fetch: Callable[[], Arrays]
    rows: int
    source: "Chunk | None" = None

    def open(self) -> tuple[Array, Features]:
        """Target, half-width and weight (3, n), and the features."""
        rows, leaves, last = self.fetch()
        dense = self.basis.dense(last) if self.lean else last
        return rows, Features(leaves, self.basis.offsets, dense)

    def targets(self) -> Array:
        """Target, half-width and weight (3, n)."""
        return (self.source or self).fetch()[0]

    def inputs(self) -> Array:
        """The encoded inputs (n, fields), which only a lean chunk keeps."""
        source = self.source or self
        assert source.lean
        return source.fetch()[2]


class Chunked(Protocol):
    """A range of rows, wherever it is kept."""

    def chunks(self, with_held: bool) -> list[Chunk]:
        """The training rows, and then the held-out ones if they are asked for."""


@dataclass(frozen=True)
class Block:
    """The chunks of one range of rows, with the held-out rows apart."""

    training: list[Chunk]
    held: list[Chunk]

    @classmethod
    def build(
        cls,
        matrix: Array,
        basis: SumBasis,
        lean: bool | None = None,
        keep: Keeper | None = in_memory,
    ) -> "Block":
        """Compute the features of a row matrix, or with nowhere to ``keep`` them, do so on use.

        A ``lean`` block recomputes its dense features in each pass. By default large ones are.
        """
        if lean is None:
            lean = len(matrix) * dense_bytes(basis) > _DENSE_BYTES

        size = chunk_rows(matrix.shape[1], basis)

        def arrays(index: Array) -> Arrays:
            part = matrix[index]
            X, rows = part[:, :-ROW_FIELDS].copy(), part[:, -ROW_FIELDS:-1].T.copy()
            return rows, basis.leaves(X), X if lean else basis.dense(X)

        def chunks_of(selected: Array) -> list[Chunk]:
            index = np.flatnonzero(selected & (matrix[:, -2] > 0))
            return [
                Chunk(
                    basis,
                    lean,
                    keep(arrays(part)) if keep else functools.partial(arrays, part),
                    len(part),
                )
                for part in (index[k : k + size] for k in range(0, len(index), size))
            ]

        return cls(chunks_of(matrix[:, -1] == 0), chunks_of(matrix[:, -1] != 0))

    def chunks(self, with_held: bool) -> list[Chunk]:
        return self.training + self.held if with_held else self.training


def dense_bytes(basis: SumBasis) -> int:
    """The size of one row's dense features."""
    return (
        sum(part.size for part in basis.parts if not part.sparse) * np.dtype(basis.dtype).itemsize
    )
