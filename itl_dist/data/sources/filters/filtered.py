"""The rows of a source that pass a filter."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.threads import ordered_map, thread_count
from itl_dist.data.columns import Kind, listing
from itl_dist.data.rows import Source
from itl_dist.data.sources.listing import fingerprint
from itl_dist.data.sources.request import ReadRequest
from itl_dist.data.sources.row_sets import RowSet, row_set, take
from itl_dist.data.sources.view import View

if TYPE_CHECKING:
    from itl_dist.data.sources.filters.condition import Condition

NO_ROWS = "the filter leaves no rows"

Scan = Callable[[Source, list[str], Callable[[pa.Table, int], RowSet]], Iterator[RowSet]]

_TESTED_ROWS = 2**18
_READ_CELLS = 2**22
"""Cells that are read at once, so that memory stays bounded however few of their rows pass."""


def scan_here(
    source: Source, columns: list[str], test: Callable[[pa.Table, int], RowSet]
) -> Iterator[RowSet]:
    """A `Scan` on this process's threads."""

    def block(start: int) -> RowSet:
        return test(source.reader(start, min(start + _TESTED_ROWS, source.rows), columns)(), start)

    return ordered_map(block, range(0, source.rows, _TESTED_ROWS), thread_count(None))


@dataclass(frozen=True)
class Filtered:
    """A `Source` of the rows that pass. ``scan`` tests them when they are first counted or read.

    The condition sees the column ``origins[name]`` as ``name``, as a `View` would give it.
    """

    source: Source
    condition: "Condition"
    origins: Mapping[str, str]
    types: Mapping[str, Kind]
    missing: tuple[str, ...]
    scan: Scan = scan_here

    @classmethod
    def under(cls, view: View, condition: "Condition") -> "Filtered":
        """Filter a view's source. Refuses a condition that does not suit its columns."""
        names = {view.origins[name]: name for name in view.columns}
        origins = ReadRequest(where=condition).tested(list(names))
        if absent := [name for name in condition.columns if name not in origins]:
            raise InputError(
                f"the filter names no column {absent[0]!r}; the data has: {listing(list(names))}. "
                "If it is text, put it in 'single quotes'"
            )
        types = {
            name: view.types[names[origin]]
            for name, origin in origins.items()
            if names[origin] in view.types
        }
        filtered = cls(view.source, condition, origins, types, view.missing)
        condition.holds(filtered._tested.reader(0, 0, list(origins))())
        return filtered

    @functools.cached_property
    def passing(self) -> RowSet:
        """The numbers of the source's rows that pass, which may be none."""
        passing, test = RowSet(), functools.partial(_test, self.condition)
        for rows in self.scan(self._tested, list(self.origins), test):
            passing |= rows
        return passing

    @property
    def rows(self) -> int:
        if not self.passing:
            raise InputError(NO_ROWS)
        return len(self.passing)

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return fingerprint((), self.source.fingerprint, self.condition)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        step = min(max(_READ_CELLS // max(len(columns), 1), 1), _TESTED_ROWS)
        wanted, parts = self.passing[start:stop], []
        while wanted:
            rows = wanted[: wanted.rank(wanted.min() + step - 1)]
            parts.append((self.source.reader(rows.min(), rows.max() + 1, columns), rows))
            wanted -= rows
        return functools.partial(_read, parts) if parts else self.source.reader(0, 0, columns)

    @property
    def _tested(self) -> View:
        return View(self.source, self.origins, self.types, self.missing)


def _test(condition: "Condition", table: pa.Table, start: int) -> RowSet:
    return row_set(start + np.flatnonzero(condition.holds(table)))


def _read(parts: Sequence[tuple[Callable[[], pa.Table], RowSet]]) -> pa.Table:
    return pa.concat_tables([take(read(), rows) for read, rows in parts])
