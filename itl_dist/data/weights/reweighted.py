"""A source whose weights are a function of those of another."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.rows import Roles, Source


@dataclass(frozen=True)
class Reweighted:
    """A `Source` with the weights that ``weigh`` gives to a table of the columns of ``roles``."""

    source: Source
    roles: Roles
    weigh: Callable[[pa.Table], Array]

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint} reweighted"

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        if self.roles.weight not in columns:
            return self.source.reader(start, stop, columns)
        read = self.source.reader(start, stop, [*dict.fromkeys([*self.roles.columns, *columns])])
        return functools.partial(_read, read, str(self.roles.weight), self.weigh, columns)


def _read(
    read: Callable[[], pa.Table], name: str, weigh: Callable[[pa.Table], Array], columns: list[str]
) -> pa.Table:
    table = read()
    return table.drop_columns(name).append_column(name, pa.array(weigh(table))).select(columns)
