"""The gate's share of counted rows: some of each row's observations, and not some of the rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.stats import binom

from itl_dist._util.hashing import uniform
from itl_dist.data.keys import row_keys
from itl_dist.data.rows import Roles, Source, TargetReader


@dataclass(frozen=True)
class Divider:
    """Makes two rows of each, and gives the second about the ``share`` of its count.

    ``masks`` name the columns that mark the first and the second. One observation weighs ``unit``.
    """

    roles: Roles
    task: TargetReader
    unit: float
    share: float
    masks: tuple[str, str]

    def __call__(self, table: pa.Table) -> pa.Table:
        roles, name = self.roles, str(self.roles.weight)
        counts = np.rint(roles.weights(table, self.task)[0] / self.unit)
        # The draw ignores the count, so the gate keeps its observations when a count grows.
        chance = uniform(row_keys(table, [*roles.inputs, *filter(None, [roles.target])]), 0)
        held_out = np.maximum(binom.ppf(chance, counts, self.share), 0)
        kept = np.ones(len(table), bool) if roles.keep is None else roles.keep(table)
        columns = {
            name: np.column_stack([counts - held_out, held_out]) * self.unit,
            self.masks[0]: np.outer(kept, [True, False]),
            self.masks[1]: np.outer(kept, [False, True]),
        }
        table = table.select([other for other in table.column_names if other not in columns])
        table = table.take(np.arange(2 * len(counts)) // 2)
        for column, values in columns.items():
            table = table.append_column(column, pa.array(values.ravel()))
        return table


@dataclass(frozen=True)
class Divided:
    """A `Source` with two rows for each row of another."""

    source: Source
    divider: Divider

    @property
    def rows(self) -> int:
        return 2 * self.source.rows

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint} divided"

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        needed = list(dict.fromkeys([*self.divider.roles.columns, *columns]))
        read = self.source.reader(start // 2, (stop + 1) // 2, needed)
        return functools.partial(_read, read, self.divider, start % 2, stop - start, columns)


def _read(
    read: Callable[[], pa.Table], divider: Divider, skip: int, count: int, columns: list[str]
) -> pa.Table:
    return divider(read()).slice(skip, count).select(columns)
