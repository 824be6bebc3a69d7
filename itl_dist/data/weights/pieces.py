"""A source in which each counted row is cut into pieces, which a fit then takes for rows.

A small count becomes that many rows. A large one becomes a fixed number of pieces, whose weights
vary as they would if its observations had been dealt out at random. Such a row gives every fold
its share of pieces, so the folds differ only by as much as those of the raw rows would.
"""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.rows import Roles, Source, TargetReader

PIECE_KEY = "__piece_key__"
"""The column with each piece's place in the random order of the rows, from 0 to 1."""
_STRIDE = 1024
"""The driver keeps the number of the first piece for one row in this many."""


def random_keys(table: pa.Table, numbers: Array, seed: int) -> Array:
    """The places in a random order, from 0 to 1, of a table's rows, which have these numbers."""
    if PIECE_KEY in table.column_names:
        return np.asarray(table[PIECE_KEY].to_numpy())
    return uniform(numbers, seed)


@dataclass(frozen=True)
class Cutter:
    """Cuts rows whose observations each weigh ``unit`` into ``most`` pieces or fewer."""

    roles: Roles
    task: TargetReader
    unit: float
    most: int
    seed: int

    def counts(self, table: pa.Table) -> tuple[Array, Array]:
        """Each row's observations and pieces. A row that is left out stays, as one piece."""
        counts = self.roles.weights(table, self.task)[0] / self.unit
        counts = np.where(counts > 0, np.maximum(np.rint(counts), 1), 0)
        return counts, np.clip(counts, 1, self.most).astype(np.int64)

    def tally(self, table: pa.Table, start: int) -> tuple[Array, Array, Array]:
        """Some row numbers, the pieces from each to the next, and the sums that `Pieces` needs."""
        counts, pieces = self.counts(table)
        firsts = np.arange(0, len(table), _STRIDE)
        sums = np.array([counts.sum(), pieces[counts > 0].sum()])
        return start + firsts, np.add.reduceat(pieces, firsts), sums

    def cut(self, table: pa.Table, first: int, wanted: slice) -> pa.Table:
        """Some of the pieces of a table's rows, which are numbered from ``first``."""
        counts, pieces = self.counts(table)
        row = np.repeat(np.arange(len(table)), pieces)
        numbers, large = first + np.arange(len(row)), (counts > pieces)[row]
        # Lognormal factors with the variance of a Poisson count over its squared mean.
        spread = np.sqrt(np.log1p(pieces / np.maximum(counts, 1)))[row] * large
        factors = np.exp(spread * ndtri(np.maximum(uniform(numbers, self.seed + 1), 1e-16)))
        weight = counts[row] * factors / np.bincount(row, factors)[row]
        keys, position = (
            uniform(numbers, self.seed),
            numbers - first - (pieces.cumsum() - pieces)[row],
        )
        keys = np.where(large, (position + keys) / self.most, keys)
        name = str(self.roles.weight)
        table = table.drop_columns(name).take(row[wanted])
        table = table.append_column(name, pa.array(weight[wanted]))
        return table.append_column(PIECE_KEY, pa.array(keys[wanted]))


@dataclass(frozen=True)
class Pieces:
    """A `Source` of pieces. Row ``first_rows[k]`` of ``source`` starts at ``first_pieces[k]``."""

    source: Source
    cutter: Cutter
    first_rows: Array
    first_pieces: Array
    mean_count: float
    """The observations that a piece stands for, on average."""

    @classmethod
    def of(
        cls, source: Source, cutter: Cutter, tallies: list[tuple[Array, Array, Array]]
    ) -> "Pieces":
        """The view, from `Cutter.tally` of each block."""
        rows, pieces, sums = zip(*tallies, strict=True)
        observations, used = np.sum(sums, axis=0)
        first_rows = np.append(np.concatenate(rows), source.rows)
        first_pieces = np.append(0, np.concatenate(pieces).cumsum())
        return cls(source, cutter, first_rows, first_pieces, float(observations / used))

    @property
    def rows(self) -> int:
        return int(self.first_pieces[-1])

    @property
    def columns(self) -> list[str]:
        return [*self.source.columns, PIECE_KEY]

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint} in {self.rows} pieces"

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        low, high = bisect_right(self.first_pieces, start) - 1, bisect_left(self.first_pieces, stop)
        needed = dict.fromkeys([*self.cutter.roles.columns, *columns])
        needed.pop(PIECE_KEY, None)
        read = self.source.reader(int(self.first_rows[low]), int(self.first_rows[high]), [*needed])
        first = int(self.first_pieces[low])
        wanted = slice(start - first, stop - first)
        return functools.partial(_read, read, self.cutter, first, wanted, columns)


def _read(
    read: Callable[[], pa.Table], cutter: Cutter, first: int, wanted: slice, columns: list[str]
) -> pa.Table:
    return cutter.cut(read(), first, wanted).select(columns)
