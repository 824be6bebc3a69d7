"""Blocks: the rows that one worker task handles, with their features.

Block and chunk boundaries depend on the data alone, never on the workers, so neither do sums.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from itl_dist.bases.base import Features, SumBasis
from itl_dist.model import CHUNK_ROWS
from itl_dist.records import Array
from itl_dist.rows import Rows
from itl_dist.tasks import Task

ROW_FIELDS = 4
"""A row matrix holds the encoded inputs, then target, half-width, weight, and 1 if held out."""

_BLOCK_CELLS = 2**24
_DENSE_BYTES = 2**28


def row_matrix(rows: Rows, task: Task) -> Array:
    """The row matrix of encoded rows, none of them held out."""
    return np.column_stack([rows.X, *task.encode(rows.y), rows.weight, np.zeros(len(rows))])


def boundaries(rows: int, columns: int) -> list[tuple[int, int]]:
    """Equal ranges of row numbers: few, since each costs a Dask task, but of bounded size."""
    count = 1 if rows < 2048 else 2 ** max(1, math.ceil(math.log2(rows / 2**15) / 2))
    while rows / count > min(2**20, _BLOCK_CELLS / columns):
        count *= 2
    return [(k * rows // count, (k + 1) * rows // count) for k in range(count)]


@dataclass(frozen=True)
class Chunk:
    """Target, half-width and weight (3, n) of a few rows, and a way to get their features."""

    rows: Array
    features: Callable[[], Features]


@dataclass(frozen=True)
class Block:
    """The chunks of one range of rows, with the held-out rows apart."""

    training: list[Chunk]
    held: list[Chunk]

    @classmethod
    def build(cls, matrix: Array, basis: SumBasis) -> "Block":
        """Compute the features of a row matrix. Large dense ones are recomputed in each pass."""
        dense_columns = sum(part.size for part in basis.parts if not part.sparse)
        keep = len(matrix) * dense_columns * np.dtype(basis.dtype).itemsize <= _DENSE_BYTES

        def chunks(selected: Array) -> list[Chunk]:
            index = np.flatnonzero(selected & (matrix[:, -2] > 0))
            found = []
            for start in range(0, len(index), CHUNK_ROWS):
                part = matrix[index[start : start + CHUNK_ROWS]]
                X, rows = part[:, :-ROW_FIELDS].copy(), part[:, -ROW_FIELDS:-1].T.copy()
                held = _Kept(basis.features(X)) if keep else _Recomputed(basis, basis.leaves(X), X)
                found.append(Chunk(rows, held))
            return found

        return cls(chunks(matrix[:, -1] == 0), chunks(matrix[:, -1] != 0))


@dataclass(frozen=True)
class _Kept:
    features: Features

    def __call__(self) -> Features:
        return self.features


@dataclass(frozen=True)
class _Recomputed:
    basis: SumBasis
    leaves: Array
    X: Array

    def __call__(self) -> Features:
        return Features(self.leaves, self.basis.offsets, self.basis.dense(self.X))
