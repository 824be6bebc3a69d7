"""Row masks: boolean columns that select the rows of a source for a fit or for scoring."""

import functools
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Source
from itl_dist.training.sampling.periods import Periods

_PIECE_BYTES = 2**20


class RowFlags:
    """A flag for each row, clear at first, kept in a memory-mapped temporary file."""

    def __init__(self, rows: int) -> None:
        with tempfile.TemporaryFile() as file:
            # Writing the zeros makes a full disk an OSError. A sparse map would die of SIGBUS.
            for left in range(rows // 8 + 1, 0, -_PIECE_BYTES):
                file.write(bytes(min(left, _PIECE_BYTES)))
            self._packed = np.asarray(np.memmap(file, np.uint8, "r+"))

    def put(self, rows: Array, flags: Array | bool) -> None:
        """Set or clear the flags of some rows of one block, whose numbers ascend."""
        if len(rows):
            packed = self._packed[rows[0] // 8 : rows[-1] // 8 + 1]
            unpacked = np.unpackbits(packed)
            unpacked[rows - rows[0] // 8 * 8] = flags
            packed[:] = np.packbits(unpacked)

    def get(self, rows: Array) -> Array:
        """The flags of some rows."""
        return np.asarray(self._packed[rows >> 3] >> (7 - (rows & 7)) & 1 == 1)

    def count(self) -> int:
        """The number of flags that are set."""
        pieces = np.array_split(self._packed, len(self._packed) // _PIECE_BYTES + 1)
        return sum(int(np.count_nonzero(np.unpackbits(piece))) for piece in pieces)

    def reader(self, start: int, stop: int) -> Callable[[], Array]:
        """A function that reads these rows' flags. They stay on disk until it is pickled."""
        packed = self._packed[start // 8 : stop // 8 + 1]
        return functools.partial(_unpack, packed, start % 8, stop - start)


@dataclass(frozen=True)
class RowMask:
    """Keeps the rows for which one of some boolean columns is true.

    With ``periods``, a row must also lie in period ``first`` or later, and before period ``end``.
    """

    columns: tuple[str, ...]
    periods: Periods | None = None
    first: float = -math.inf
    end: float = math.inf

    def __call__(self, table: pa.Table) -> Array:
        kept = np.any([table[name].to_numpy() for name in self.columns], axis=0)
        if self.periods is not None:
            positions = self.periods.locate(table)
            kept &= (self.first <= positions) & (positions < self.end)
        return np.asarray(kept)


@dataclass(frozen=True)
class MaskedSource:
    """A `Source` with some more boolean columns."""

    source: Source
    masks: dict[str, RowFlags]
    fingerprint: str

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        return [*self.source.columns, *self.masks]

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        read = self.source.reader(start, stop, [name for name in columns if name not in self.masks])
        masks = {
            name: self.masks[name].reader(start, stop) for name in columns if name in self.masks
        }
        return functools.partial(_read, read, masks, columns)


def _unpack(packed: Array, skip: int, count: int) -> Array:
    return np.unpackbits(packed)[skip : skip + count].view(bool)


def _read(
    read: Callable[[], pa.Table], masks: dict[str, Callable[[], Array]], columns: list[str]
) -> pa.Table:
    table = read()
    for name, flags in masks.items():
        table = table.append_column(name, pa.array(flags()))
    return table.select(columns)
